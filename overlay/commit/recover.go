package commit

import (
	"context"
	"path"

	"patchfs/overlay"
)

// Settle recovers the workspace and, if the overlay was stopped in the middle
// of a commit or an uncommit, tells it how that ended. Call it after
// overlay.Open, before anything else uses the overlay.
func (t Target) Settle(ctx context.Context) (Recovery, error) {
	if _, pending := t.Overlay.Pending(); !pending {
		return t.Recover(ctx)
	}
	s, err := t.lock(ctx)
	if err != nil {
		return Recovery{}, err
	}
	defer s.close()
	return s.recovery, t.resolvePending(s)
}

func (t Target) resolvePending(s *session) error {
	entry, pending := t.Overlay.Pending()
	if !pending {
		return nil
	}
	published, err := s.decided(&intent{Overlay: t.Name, Commit: entry.Commit, Reverses: entry.Kind == overlay.KindUncommit})
	if err != nil {
		return err
	}
	return t.Overlay.ResolvePending(published)
}

func (s *session) recover() (Recovery, error) {
	in, err := loadFrom[intent](s.state, intentFile)
	if err != nil {
		return Recovery{}, err
	}
	if in == nil {
		return Recovery{}, s.state.removeAll(activeDir)
	}
	steps, err := loadFrom[[]wave](s.state, stepsFile)
	if err != nil {
		return Recovery{}, err
	}
	var waves []wave
	if steps != nil {
		waves = *steps
	}
	// A killed process may have passed the commit point, or gone back over it, without syncing.
	if err := s.state.syncDir(in.savedDir(), s.state.disk.sync); err != nil {
		return Recovery{}, err
	}
	recovery := Recovery{Overlay: in.Overlay}
	if recovery.Finished, err = s.decided(in); err != nil {
		return Recovery{}, err
	}
	if recovery.Finished {
		return recovery, s.finish(in, waves)
	}
	recovery.Notes, err = s.abandon(in, waves)
	return recovery, err
}

func (s *session) rollback(in *intent) *rollback {
	return &rollback{tree: s.work, state: s.state, rescueDir: path.Join(rescuedDir, in.Attempt)}
}

// finish clears away what a decided transaction has displaced.
func (s *session) finish(in *intent, waves []wave) error {
	dirty := &unsynced{}
	var displaced []string
	for _, w := range waves {
		for _, step := range w.Swaps {
			switch {
			case step.Temporary:
				if _, err := s.rollback(in).prune(step.After.Path, step.New); err != nil {
					return err
				}
				dirty.addDir(path.Dir(step.After.Path))
			case step.Old != nil:
				displaced = append(displaced, step.After.Scratch)
			}
		}
	}
	return s.end(in, displaced, dirty, in.Reverses)
}

// abandon puts the workspace back as it was before an undecided transaction.
// Without waves, nothing but staging has happened.
func (s *session) abandon(in *intent, waves []wave) ([]Note, error) {
	undo := s.rollback(in)
	if err := undo.reverse(waves); err != nil {
		return nil, err
	}
	var staged []string
	if waves == nil {
		staged = in.Scratch
	}
	return undo.notes, s.end(in, staged, &unsynced{}, !in.Reverses)
}

// end removes what is left under scratch names, and retires the intent. That
// needs no sync of its own: if a crash brings the intent back, recovery finds
// nothing left to do.
func (s *session) end(in *intent, scratch []string, dirty *unsynced, dropSaved bool) error {
	if err := s.work.removeAll(scratch...); err != nil {
		return err
	}
	for _, name := range scratch {
		dirty.addDir(path.Dir(name))
	}
	if err := s.work.flush(dirty); err != nil {
		return err
	}
	if dropSaved {
		if err := s.state.removeAll(in.savedDir()); err != nil {
			return err
		}
	}
	if err := s.state.remove(intentFile, false); err != nil {
		return err
	}
	return s.state.removeAll(activeDir)
}
