// Package commit lands an overlay's changes in its workspace, and takes them
// back. It is the only code that writes to a workspace.
//
// A commit compares each change with what the workspace holds now, merges or
// refuses where the owner has edited too, stages the new files beside their
// places, and renames them in. It happens whole or not at all, across errors
// and crashes. docs/commit.md states the invariants.
package commit

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"patchfs/overlay"
)

// Target is one overlay together with its workspace. The caller must keep the
// overlay's undo, redo and discard from running during a call on it.
type Target struct {
	Workspace
	Overlay *overlay.Overlay
	// Name tells the overlay from the others on the workspace.
	Name string
	// Hidden reports the paths that are never overwritten, moved or deleted.
	// It is asked about parents first, and may be nil.
	Hidden func(path string) bool
}

// Options choose what a commit lands, and how.
type Options struct {
	// Paths selects these files and everything below these directories, from
	// the workspace's root. Empty selects all. A path without a change is an error.
	Paths []string
	// Partial gives, for selected files, the bytes to land in place of the
	// overlay's. The rest of the edit stays uncommitted.
	Partial map[string][]byte
	// DryRun plans and checks for conflicts, and changes nothing.
	DryRun bool
	// Force takes the overlay's side in every conflict.
	Force bool
	// NoGit leaves everything under a .git in the overlay.
	NoGit bool
	// GitConfig also lands what could make git run code: hooks, configuration and the like.
	GitConfig bool
	// Progress, if set, is called as the work goes on, never concurrently.
	Progress func(Progress)
}

// Commit lands the selected changes of snapshot and releases them from the
// overlay; what was written since the snapshot stays. Conflicts are reported as
// a *ConflictError. Cancelling ctx stops a commit that is not yet renaming, and
// leaves the workspace as it was.
func (t Target) Commit(ctx context.Context, snapshot *overlay.Snapshot, opts Options) (*Result, error) {
	changes, err := snapshot.Uncommitted()
	if err != nil {
		return nil, err
	}
	chosen, err := t.choose(changes, opts)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(chosen.changes, func(c overlay.Change) bool { return !onlyAnAncestor(c) }) {
		return &Result{DryRun: opts.DryRun, Changes: []Entry{}, Held: chosen.held}, nil
	}
	s, err := t.begin(ctx)
	if err != nil {
		return nil, err
	}
	defer s.close()
	id := newID()
	tx := &transaction{
		session: s,
		intent:  intent{Overlay: t.Name, Commit: id},
		input: planInput{
			changes: chosen.changes, incomplete: chosen.incomplete,
			source: overlaySource{t.Overlay}, hidden: t.hidden, force: opts.Force,
		},
		dryRun: opts.DryRun,
		advice: "Run `patchfs sync` to resolve them in the mount, or `patchfs commit --force` to take the overlay's side.",
		meter:  &meter{report: opts.Progress},
		land: func(publish func() error) (overlay.Turn, error) {
			return t.Overlay.Land(id, chosen.changes, publish)
		},
	}
	result, err := tx.run(ctx)
	if err != nil {
		return nil, err
	}
	result.Held = chosen.held
	result.Notes = append(result.Notes, s.recovery.Notes...)
	return result, nil
}

// begin takes the workspace's turn, with nothing left over from earlier ones.
func (t Target) begin(ctx context.Context) (*session, error) {
	s, err := t.lock(ctx)
	if errors.Is(err, context.Canceled) {
		return nil, interruptedError{}
	} else if err != nil {
		return nil, err
	}
	if err = t.checkRoot(s); err == nil {
		err = t.resolvePending(s)
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

// checkRoot refuses a workspace other than the directory that the overlay has
// open. The mount would go on showing that one, without what was committed.
func (t Target) checkRoot(s *session) error {
	if s.work == nil {
		return fmt.Errorf("the workspace %s has gone; put it back and run the command again", quote(t.Root))
	}
	named, err := s.work.stat(".")
	if err != nil {
		return err
	}
	opened, err := t.Overlay.Original(".")
	if err == nil && (named == nil || opened == nil || opened.Stamp.Ino != named.number) {
		return fmt.Errorf("the workspace %s was replaced by another directory while mounted; unmount, which keeps the changes, and run the command again", quote(t.Root))
	}
	return err
}

func (t Target) hidden(path string) bool {
	return IsScratch(path) || t.Hidden != nil && t.Hidden(path)
}
