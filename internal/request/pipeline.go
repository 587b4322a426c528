// Package request carries out what is written to an overlay's .turn directory.
//
// A patch flows one way: parse, verify, policy, pre-hook, approval, one overlay
// transaction, the tracker's record, post-hook, reply. Whatever happens to it or
// to its writer, it gets one delta and one end event.
package request

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"

	"patchfs/engine"
	"patchfs/overlay"
	"patchfs/patchctl"
	"patchfs/tracker"
)

// Config is what a Pipeline works on, and the owner's policy.
type Config struct {
	// Name is the overlay's name: the only Environment ID that a patch may give,
	// and the source of its mounts in a mount table.
	Name      string
	Workspace string
	// Mountpoint is where most writers see the overlay. It may be empty: the
	// writer's own mount table is consulted when it matters.
	Mountpoint string

	Overlay *overlay.Overlay
	Tracker *tracker.Tracker
	// History is held around ctl's commands, to keep them apart from the owner's.
	History sync.Locker

	Policy      engine.Policy
	LineEndings engine.LineEndings
	// PreHook and PostHook are shell commands, or empty.
	PreHook, PostHook string

	Log *slog.Logger
}

// Pipeline is the backend of one overlay's .turn directory.
//
// Lock order: open, then History or applying, then the overlay's and tracker's own.
type Pipeline struct {
	Config

	// stopping ends whatever waits for a hook or for the owner.
	stopping context.Context
	stop     context.CancelFunc
	// open is held for reading by every call, so that Close can wait for them all.
	open   sync.RWMutex
	closed bool

	// applying keeps deltas in the order of their transactions.
	applying sync.Mutex
	// arriving holds each *session that has part of a request.
	arriving sync.Map
	// running maps the id of each request under way to its *claim.
	running sync.Map
	waiters waiters
	latest  atomic.Pointer[patchctl.Result]
}

var _ patchctl.Backend = (*Pipeline)(nil)

// New returns a pipeline, which must be closed before its tracker and overlay.
func New(config Config) *Pipeline {
	p := &Pipeline{Config: config}
	p.stopping, p.stop = context.WithCancel(context.Background())
	return p
}

// Close aborts every request that waits or is unfinished, and lets the others
// end. Afterwards the pipeline no longer touches the overlay or the tracker.
func (p *Pipeline) Close() {
	p.stop()
	p.open.Lock()
	defer p.open.Unlock()
	p.closed = true
	for key := range p.arriving.Range {
		s := key.(*session)
		_ = s.finish(s.current.fail(errStopping)) // Its writer hears at the next write.
	}
}

func (p *Pipeline) whileOpen(call func() error) error {
	p.open.RLock()
	defer p.open.RUnlock()
	if p.closed {
		return &patchctl.Error{Record: recordOf(errStopping)}
	}
	return call()
}

// Open implements patchctl.Backend.
func (p *Pipeline) Open(endpoint patchctl.Endpoint) patchctl.Session {
	if endpoint == patchctl.EndpointControl {
		return &controlSession{replies: replies{pipeline: p}}
	}
	return &session{replies: replies{pipeline: p}, endpoint: endpoint}
}

// MayWait implements patchctl.Backend.
func (p *Pipeline) MayWait() bool {
	asks := p.Policy.Approval == engine.ApprovalOnRequest || p.Policy.Approval == engine.ApprovalUntrusted
	return asks || p.PreHook != "" || p.PostHook != ""
}
