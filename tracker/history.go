package tracker

import (
	"errors"
	"fmt"
	"path"
	"slices"

	"patchfs/delta"
	"patchfs/internal/gitdata"
	"patchfs/overlay"
)

// Actor is whoever asks for an undo or a redo.
type Actor int

// The actors. The agent cannot go back past anything that the owner did.
const (
	Agent Actor = iota
	Owner
)

var (
	// ErrNothingToUndo means that no turn within reach changed anything.
	ErrNothingToUndo = errors.New("nothing to undo")
	// ErrNothingToRedo means that the last change was not an undo.
	ErrNothingToRedo = errors.New("nothing to redo")
	// ErrOwnersAction means that the agent asked to take back what the owner did.
	ErrOwnersAction = errors.New("only the owner can take that back")
)

// Next ends the open turn and returns the new one, which label names.
func (t *Tracker) Next(label string) (overlay.Turn, error) {
	t.history.Lock()
	defer t.history.Unlock()
	return t.announced(t.overlay.Mark(label))
}

func (t *Tracker) announced(entry overlay.Turn, err error) (overlay.Turn, error) {
	if err == nil {
		t.Announce(entry)
	}
	return entry, err
}

// Undo takes back the latest turn that changed something. Repeating it goes
// further back, as far as the last commit. It returns its own entry in the log.
func (t *Tracker) Undo(by Actor) (overlay.Turn, error) {
	return t.restore(overlay.KindUndo, by, t.undoTarget)
}

// UndoTo returns to the end of turn n, even one that was undone. Turn 0 ends
// where the overlay starts. It is for the owner.
func (t *Tracker) UndoTo(n int) (overlay.Turn, error) {
	return t.restore(overlay.KindUndo, Owner, func(snapshot *overlay.Snapshot, _ Actor) (int, error) {
		if err := checkTurn(n, t.overlay.Oldest()-1, snapshot.Turn()); err != nil {
			return 0, err
		}
		commit, committed, err := t.lastCommit()
		if err == nil && committed && n < commit.Number {
			err = fmt.Errorf("cannot go back to turn %d: %s", n, committedAt(commit))
		}
		return n, err
	})
}

// Redo reverses the latest undo, unless something was written since.
func (t *Tracker) Redo(by Actor) (overlay.Turn, error) {
	return t.restore(overlay.KindRedo, by, t.redoTarget)
}

func (t *Tracker) restore(kind overlay.Kind, by Actor, choose func(*overlay.Snapshot, Actor) (int, error)) (overlay.Turn, error) {
	t.history.Lock()
	defer t.history.Unlock()
	snapshot := t.overlay.Snapshot()
	target, err := choose(snapshot, by)
	snapshot.Release()
	if err != nil {
		return overlay.Turn{}, err
	}
	return t.announced(t.overlay.Restore(overlay.Turn{Kind: kind, ByOwner: by == Owner, Restores: target}))
}

func (t *Tracker) undoTarget(snapshot *overlay.Snapshot, by Actor) (int, error) {
	commit, committed, err := t.lastCommit()
	if err != nil {
		return 0, err
	}
	oldest := t.overlay.Oldest()
	for n := snapshot.Turn(); ; n-- {
		switch {
		case committed && n <= commit.Number:
			return 0, fmt.Errorf("%w: %s", ErrNothingToUndo, committedAt(commit))
		case n < 1:
			return 0, fmt.Errorf("%w: no turn that still stands changed anything", ErrNothingToUndo)
		case n < oldest:
			return 0, fmt.Errorf("%w: gc has dropped the turns before %d", ErrNothingToUndo, oldest)
		}
		turn, err := t.overlay.Turn(n)
		if err != nil {
			return 0, err
		}
		if turn.Kind == overlay.KindCommit || turn.Kind == overlay.KindUncommit {
			continue // This commit was reversed, so the pair changed nothing.
		}
		if err := checkActor(by, turn); err != nil {
			return 0, err
		}
		if turn.Kind == overlay.KindUndo {
			n = min(turn.Restores+1, n)
		} else if changed, err := t.changedIn(snapshot, n); changed || err != nil {
			return t.before(snapshot, turn), err
		}
	}
}

// before returns the turn to go to in order to take back another. It passes over
// the empty turn that a command ended, since the log does not show that number.
func (t *Tracker) before(snapshot *overlay.Snapshot, turn overlay.Turn) int {
	n := turn.Number - 1
	if turn.Kind == overlay.KindEdit {
		return n
	}
	if changes, err := snapshot.Between(n-1, n); err == nil && len(changes) == 0 {
		return n - 1
	}
	return n
}

func (t *Tracker) redoTarget(snapshot *overlay.Snapshot, by Actor) (int, error) {
	for n := snapshot.Turn(); n >= max(t.overlay.Oldest(), 1); n-- {
		turn, err := t.overlay.Turn(n)
		if err != nil {
			return 0, err
		}
		switch turn.Kind {
		case overlay.KindUndo:
			return t.before(snapshot, turn), checkActor(by, turn)
		case overlay.KindRedo:
			n = min(turn.Restores+1, n)
		case overlay.KindCommit, overlay.KindUncommit, overlay.KindSync:
			return 0, fmt.Errorf("%w: turn %d was a %s, and no undo followed", ErrNothingToRedo, n, turn.Kind)
		case overlay.KindEdit, overlay.KindDiscard:
			if changed, err := t.changedIn(snapshot, n); err != nil {
				return 0, err
			} else if changed {
				return 0, fmt.Errorf("%w: turn %d changed files, and no undo followed; `patchfs undo --to N` reaches any turn in `patchfs log`",
					ErrNothingToRedo, n)
			}
		}
	}
	return 0, fmt.Errorf("%w: nothing was undone", ErrNothingToRedo)
}

// lastCommit leaves out a commit that is older than all the kept turns.
func (t *Tracker) lastCommit() (commit overlay.Turn, ok bool, err error) {
	if commit, ok, err = t.overlay.LastCommit(); errors.Is(err, overlay.ErrCollected) {
		err = nil
	}
	return commit, ok, err
}

func (t *Tracker) changedIn(snapshot *overlay.Snapshot, turn int) (bool, error) {
	changes, err := snapshot.Between(turn-1, turn)
	return slices.ContainsFunc(changes, func(c overlay.Change) bool {
		// One of git's directories comes back by itself when the owner's git uses it.
		return t.differs(c) && (!isDir(c) || classOf(c) != gitdata.Data)
	}), err
}

// Discard drops the uncommitted changes at or below the paths, or all of them
// if none is given. It is for the owner, and Undo brings them back. If a path
// has no changes, nothing is dropped.
func (t *Tracker) Discard(paths []string) (overlay.Turn, error) {
	t.history.Lock()
	defer t.history.Unlock()
	var selected func(string) bool
	if len(paths) > 0 {
		ends, err := t.toDiscard(paths)
		if err != nil {
			return overlay.Turn{}, err
		}
		selected = Selector(ends)
	}
	return t.announced(t.overlay.Discard(overlay.Turn{Kind: overlay.KindDiscard, ByOwner: true}, selected))
}

func (t *Tracker) toDiscard(paths []string) ([]string, error) {
	snapshot := t.overlay.Snapshot()
	defer snapshot.Release()
	r, err := t.reviewUncommitted(snapshot)
	if err != nil {
		return nil, err
	}
	// changed holds the selected paths that really differ, and all above them.
	changed, selected := map[string]bool{".": true}, Selector(paths)
	for _, c := range r.changes {
		if selected(c.Path) && t.differs(c) {
			for name := c.Path; !changed[name]; name = delta.Dir(name) {
				changed[name] = true
			}
		}
	}
	for _, name := range paths {
		if !changed[path.Clean(name)] {
			return nil, fmt.Errorf("%s has no uncommitted changes; `patchfs status` lists those that do", delta.Quote(name))
		}
	}
	return r.bothEnds(paths)
}

func checkActor(by Actor, turn overlay.Turn) error {
	if by == Agent && (turn.ByOwner || turn.Kind == overlay.KindSync) {
		return fmt.Errorf("turn %d is the owner's %s: %w", turn.Number, turn.Kind, ErrOwnersAction)
	}
	return nil
}

func checkTurn(n, first, last int) error {
	switch {
	case n >= first && n <= last:
		return nil
	case n >= 0 && n < first:
		return fmt.Errorf("turn %d: %w; `patchfs log` lists those that are left", n, overlay.ErrCollected)
	default:
		return fmt.Errorf("turn %d: %w; give a number from %d to %d, or see `patchfs log`", n, overlay.ErrNoTurn, first, last)
	}
}

func committedAt(commit overlay.Turn) string {
	return fmt.Sprintf("turn %d committed the earlier changes to the workspace; `patchfs uncommit` reverses that", commit.Number)
}
