// Package tracker is the history and review of an overlay: the diff of any
// turn, the status of what is uncommitted, undo and redo, the record of each
// patch request, and the event log.
//
// Every report is made from one overlay snapshot, at a cost that follows what
// changed. A Tracker is safe for concurrent use.
package tracker

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"patchfs/overlay"
)

// Options say where a tracker keeps its files and what it describes.
type Options struct {
	// Dir holds the deltas and events. It is created if missing.
	Dir string
	// Workspace is the absolute path of the overlay's workspace. A repository
	// around it, or that its .git file points to, is read for ignore rules and
	// tracked files.
	Workspace string
}

// Tracker reports on one overlay.
type Tracker struct {
	overlay   *overlay.Overlay
	workspace string

	deltas  *deltaStore
	patched *patchedPaths
	events  *eventLog
	caches  *caches

	// history is held from choosing a turn to restore until it is restored.
	history sync.Mutex
}

// Open returns the tracker of o. Requests that a killed daemon left unfinished
// are recorded as applied or aborted, whichever they were.
// The caller must hold o open until Close.
func Open(o *overlay.Overlay, opts Options) (_ *Tracker, err error) {
	t := &Tracker{overlay: o, workspace: opts.Workspace, caches: newCaches()}
	defer func() {
		if err != nil {
			err = errors.Join(fmt.Errorf("open the history in %s: %w", opts.Dir, err), t.Close())
		}
	}()
	if err := os.MkdirAll(opts.Dir, 0o700); err != nil {
		return nil, err
	}
	if t.deltas, err = openDeltaStore(opts.Dir); err != nil {
		return nil, err
	}
	if t.patched, err = openPatchedPaths(filepath.Join(opts.Dir, patchedFile)); err != nil {
		return nil, err
	}
	if t.events, err = openEventLog(filepath.Join(opts.Dir, "events")); err != nil {
		return nil, err
	}
	// A full disk must not keep the owner from mounting to make room.
	if err := t.endUnfinished(); err != nil && !isFull(err) {
		return nil, err
	}
	return t, nil
}

// Close closes the tracker's files, but not the overlay.
func (t *Tracker) Close() error {
	var errs []error
	if t.deltas != nil {
		errs = append(errs, t.deltas.close())
	}
	if t.patched != nil {
		errs = append(errs, t.patched.file.Close())
	}
	if t.events != nil {
		errs = append(errs, t.events.file.Close())
	}
	return errors.Join(errs...)
}

// Fork makes an independent copy of the overlay in overlayDir, and in
// trackerDir what its tracker needs to show the same review. Deltas and events
// stay with the original.
func (t *Tracker) Fork(overlayDir, trackerDir string) error {
	if err := t.overlay.Fork(overlayDir); err != nil {
		return err
	}
	if err := os.MkdirAll(trackerDir, 0o700); err != nil {
		return err
	}
	return t.patched.copyTo(filepath.Join(trackerDir, patchedFile))
}

// GC drops all but the last keepTurns turns, with their deltas and events.
func (t *Tracker) GC(keepTurns int) error {
	t.history.Lock()
	defer t.history.Unlock()
	if err := t.overlay.GC(keepTurns); err != nil {
		return err
	}
	oldest := t.overlay.Oldest()
	return errors.Join(t.deltas.dropBefore(oldest), t.events.dropBefore(oldest))
}
