package commit

import (
	"context"
	"errors"
	"fmt"
	"path"

	"golang.org/x/sys/unix"

	"patchfs/internal/beneath"
	"patchfs/overlay"
)

// ErrNoCommit is Uncommit's error when there is nothing to reverse.
var ErrNoCommit = errors.New("this overlay has no commit to reverse")

// Uncommit puts the files of the overlay's last commit back as they were, and
// returns that commit's changes to the overlay. Edits made in the workspace
// since are merged or conflict, as in Commit. progress may be nil.
func (t Target) Uncommit(ctx context.Context, progress func(Progress)) (*Result, error) {
	s, err := t.begin(ctx)
	if err != nil {
		return nil, err
	}
	defer s.close()
	for {
		last, found, err := t.Overlay.LastCommit()
		switch {
		case errors.Is(err, overlay.ErrCollected):
			return nil, fmt.Errorf("the last commit can no longer be reversed: %w", err)
		case err != nil:
			return nil, err
		case !found:
			return nil, ErrNoCommit
		}
		result, empty, err := t.reverse(ctx, s, last, progress)
		// A commit that had nothing to land is not the one that the owner means.
		if err != nil || !empty {
			return result, err
		}
	}
}

func (t Target) reverse(ctx context.Context, s *session, commit overlay.Turn, progress func(Progress)) (_ *Result, empty bool, _ error) {
	in := intent{Overlay: t.Name, Commit: commit.Commit, Reverses: true}
	saved := &savedCommit{state: s.state, dir: in.savedDir()}
	var err error
	if saved.record, err = loadFrom[record](s.state, path.Join(saved.dir, recordName)); err != nil {
		return nil, false, err
	} else if saved.record == nil {
		return nil, false, fmt.Errorf("%w: the commit in turn %d was made before a fork, or its saved files were removed", ErrNoCommit, commit.Number)
	}
	changes := saved.reversal()
	if err := t.refuseHidden(changes); err != nil {
		return nil, false, err
	}
	tx := &transaction{
		session: s,
		intent:  in,
		input:   planInput{changes: changes, source: saved, hidden: t.hidden, reversedAt: &saved.Time},
		advice:  "They were changed in the workspace after the commit. Undo those edits, or move aside what the commit added or you made anew, then run `patchfs uncommit` again.",
		meter:   &meter{report: progress},
		land:    func(publish func() error) (overlay.Turn, error) { return t.Overlay.Unland(commit, publish) },
	}
	result, err := tx.run(ctx)
	return result, saved.Empty, err
}

func (t Target) refuseHidden(changes []overlay.Change) error {
	for _, c := range changes {
		if c.Path != "." && t.hidden(c.Path) {
			return fmt.Errorf("cannot put back %s, which has been hidden since the commit; take it out of --hide first", quote(c.Path))
		}
	}
	return nil
}

// Prune drops the saved files of commits that the overlay no longer remembers.
// Call it after the overlay's GC.
func (t Target) Prune(ctx context.Context) error {
	if beneath.IsAbsent(unix.Access(t.SavedDir(t.Name), unix.F_OK)) {
		return nil
	}
	s, err := t.lock(ctx)
	if err != nil {
		return err
	}
	defer s.close()
	if err := t.resolvePending(s); err != nil {
		return err
	}
	remembered := map[string]bool{}
	for number := t.Overlay.Oldest(); number < t.Overlay.Current().Number; number++ {
		turn, err := t.Overlay.Turn(number)
		if err != nil {
			return err
		}
		remembered[turn.Commit] = turn.Kind == overlay.KindCommit
	}
	entries, err := s.state.list(savedDirOf(t.Name))
	for _, entry := range entries {
		if err == nil && !remembered[entry.Name] {
			err = s.dropSaved(path.Join(savedDirOf(t.Name), entry.Name))
		}
	}
	return err
}
