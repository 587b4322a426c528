package request

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"patchfs/delta"
	"patchfs/patchctl"
	"patchfs/tracker"
)

// Approval is a patch that waits for the owner.
type Approval struct {
	// ID is what Approve and Deny take. It is never chosen by the agent.
	ID string `json:"id"`
	// Request is the id of the patch request.
	Request  string         `json:"request"`
	Since    time.Time      `json:"since"`
	Reason   string         `json:"reason"`
	Warnings []string       `json:"warnings,omitempty"`
	Changes  []delta.Change `json:"changes"`
	Diff     delta.Text     `json:"diff"`
}

// waiter is an Approval and the way back to its writer.
type waiter struct {
	Approval
	job *job
	// decision is nil to approve. Its buffer holds the only one ever sent.
	decision chan error
}

// waiters is the queue of approvals, oldest first.
type waiters struct {
	mu    sync.Mutex
	queue []*waiter
}

func (w *waiters) add(added *waiter) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.queue = append(w.queue, added)
}

// take removes a waiter. Whoever gets it decides its fate.
func (w *waiters) take(id string) *waiter {
	w.mu.Lock()
	defer w.mu.Unlock()
	i := slices.IndexFunc(w.queue, func(w *waiter) bool { return w.ID == id })
	if i < 0 {
		return nil
	}
	taken := w.queue[i]
	w.queue = slices.Delete(w.queue, i, i+1)
	return taken
}

// Approvals lists the patches that wait, oldest first.
func (p *Pipeline) Approvals() []Approval {
	p.waiters.mu.Lock()
	defer p.waiters.mu.Unlock()
	list := make([]Approval, len(p.waiters.queue))
	for i, w := range p.waiters.queue {
		list[i] = w.Approval
	}
	return list
}

// Approve lets a waiting patch through and returns its delta. It fails, and the
// patch with it, if the change is no longer the one that was shown.
func (p *Pipeline) Approve(id string) (delta.Record, error) {
	record, err := p.decide(id, nil)
	if err == nil && record.Status != delta.Applied {
		err = fmt.Errorf("patch %s was not applied: %w", id, &patchctl.Error{Record: record})
	}
	return record, err
}

// Deny refuses a waiting patch. Its writer is told the reason, which may be empty.
func (p *Pipeline) Deny(id, reason string) error {
	if reason != "" {
		reason = ": " + reason
	}
	_, err := p.decide(id, rejectedf("denied by the owner%s", reason))
	return err
}

func (p *Pipeline) decide(id string, decision error) (delta.Record, error) {
	w := p.waiters.take(id)
	if w == nil {
		return delta.Record{}, fmt.Errorf("no patch waits as %q; `patchfs approvals` lists those that do", id)
	}
	w.decision <- decision
	return <-w.job.recorded, nil
}

// askOwner blocks until the owner decides or ctx ends.
func (j *job) askOwner(ctx context.Context, shown delta.Record, reason string) error {
	j.recorded = make(chan delta.Record, 1)
	w := &waiter{job: j, decision: make(chan error, 1), Approval: Approval{
		ID: randomID(), Request: j.ID, Since: time.Now(), Reason: reason,
		Warnings: shown.Warnings, Changes: shown.Changes, Diff: shown.Diff,
	}}
	j.pipeline.waiters.add(w)
	defer j.pipeline.waiters.take(w.ID)
	j.emit(tracker.Event{Type: eventWaiting, Label: delta.Text(reason)})
	select {
	case decision := <-w.decision:
		return decision
	case <-ctx.Done():
		return ctx.Err()
	}
}
