package commit

import (
	"errors"
	"path"

	"golang.org/x/sys/unix"

	"patchfs/internal/beneath"
	"patchfs/overlay"
)

const (
	reasonRaced  = "was changed in the workspace while the commit ran"
	reasonBusy   = "is open for writing in another program"
	reasonLocked = "exists: git is at work in the workspace, or crashed there and left this file to remove"
)

// A raceError says that the workspace is no longer as planned. Planning again
// turns it into a merge or a conflict.
type raceError struct{ Note }

func (e *raceError) Error() string { return e.String() }

func raced(name, reason string) error { return &raceError{note(name, reason)} }

// asRace recognises the errors that only someone else's change explains.
func asRace(name string, err error) error {
	if beneath.IsAbsent(err) || errors.Is(err, unix.EEXIST) || errors.Is(err, overlay.ErrGone) {
		return raced(name, reasonRaced)
	}
	return err
}

// A publisher carries out the steps. When it fails, the caller rolls back.
type publisher struct {
	*tree
	// ignoreWriters lets a forced commit replace a file that is open for writing.
	ignoreWriters bool
}

func (p publisher) publish(waves []wave) error {
	for i := range waves {
		if err := p.runWave(&waves[i]); err != nil {
			return err
		}
	}
	return nil
}

func (p publisher) runWave(w *wave) error {
	for _, s := range w.Swaps {
		if err := p.swap(s); err != nil {
			return err
		}
	}
	for _, s := range w.Shifts {
		if err := p.shift(s); err != nil {
			return err
		}
	}
	for _, r := range w.Retouches {
		if err := p.retouch(r); err != nil {
			return err
		}
	}
	if err := p.flush(w.touched()); err != nil {
		return err
	}
	// Nothing can open the displaced files by name any more, and the sync gave
	// calls that were already under way the time to finish.
	for _, s := range w.Swaps {
		if s.Old != nil {
			if err := p.verify(s.During.Scratch, s.Before.Path, s.Old, (*mark).matches); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p publisher) swap(s swap) error {
	if s.Old == nil {
		err := p.move(s.During.Scratch, s.During.Path)
		if s.Temporary && errors.Is(err, unix.EEXIST) {
			return raced(s.During.Path, reasonLocked)
		}
		return asRace(s.After.Path, err)
	}
	held, err := p.guard(s.During.Path, s.Before.Path, s.Old)
	if err != nil {
		return err
	}
	defer held.release()
	if err := p.expect(s.During.Path, s.Before.Path, s.Old, (*mark).untouched); err != nil {
		return err
	}
	if s.New == nil {
		return asRace(s.Before.Path, p.move(s.During.Path, s.During.Scratch))
	}
	if err := p.exchange(s.During.Scratch, s.During.Path); err != nil {
		return asRace(s.Before.Path, err)
	}
	err = p.expect(s.During.Scratch, s.Before.Path, s.Old, (*mark).matches)
	if err == nil && held.contested() {
		err = raced(s.Before.Path, reasonBusy)
	}
	if err != nil {
		// Going back at once, under the lease, keeps one program's writes in one file.
		if undoErr := p.exchange(s.During.Scratch, s.During.Path); undoErr != nil {
			return undoErr
		}
	}
	return err
}

func (p publisher) guard(name, shown string, m *mark) (lease, error) {
	if p.ignoreWriters || !m.Mode.IsRegular() {
		return lease{}, nil
	}
	held, busy := p.takeLease(name)
	if busy {
		return held, raced(shown, reasonBusy)
	}
	return held, nil
}

func (p publisher) expect(name, shown string, m *mark, test func(*mark, *sighting) bool) error {
	seen, err := p.stat(name)
	if err == nil && !test(m, seen) {
		return raced(shown, reasonRaced)
	}
	return err
}

// verify checks that a displaced tree holds nothing but what was planned for.
func (p publisher) verify(name, shown string, m *mark, test func(*mark, *sighting) bool) error {
	held, err := p.guard(name, shown, m)
	if err != nil {
		return err
	}
	held.release()
	if err := p.expect(name, shown, m, test); err != nil || !m.Mode.IsDir() {
		return err
	}
	entries, err := p.list(name)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		child, childShown := m.Children[entry.Name], path.Join(shown, entry.Name)
		if child == nil {
			return raced(childShown, reasonRaced)
		}
		if err := p.verify(path.Join(name, entry.Name), childShown, child, (*mark).untouched); err != nil {
			return err
		}
	}
	return nil
}

func (p publisher) shift(s shift) error {
	if err := p.expect(s.From, s.From, s.Dir, (*mark).is); err != nil {
		return err
	}
	return asRace(s.To, p.move(s.From, s.To))
}

func (p publisher) retouch(r retouch) error {
	seen, err := p.inspect(r.Path)
	if err != nil {
		return err
	}
	if !r.Inode.matches(seen) || !seen.same(r.Old) {
		return raced(r.Path, reasonRaced)
	}
	return p.setAttrs(r.Path, r.Old, r.New)
}
