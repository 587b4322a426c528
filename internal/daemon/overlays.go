package daemon

import (
	"context"
	"errors"
	"fmt"

	"patchfs/internal/state"
	"patchfs/overlay"
	"patchfs/tracker"
)

// Fork makes an independent overlay with the current changes and policy.
type Fork struct{ Name string }

func (op Fork) run(_ context.Context, c *call) (*state.Entry, error) {
	return changeHistory(c, func() (*state.Entry, error) {
		return c.entry.Fork(op.Name, func(fork *state.Entry) error { return c.tracker.Fork(fork.Dir, fork.HistoryDir()) })
	})
}

// GC drops all history but the last Keep turns.
type GC struct{ Keep int }

// Collected is what GC did.
type Collected struct {
	Oldest int   `json:"oldest_turn"`
	Freed  int64 `json:"freed_bytes"`
}

func (op GC) run(ctx context.Context, c *call) (Collected, error) {
	return changeHistory(c, func() (Collected, error) {
		before := DiskUse(c.entry)
		if err := c.tracker.GC(op.Keep); err != nil {
			return Collected{}, err
		}
		err := errors.Join(c.target.Prune(ctx), c.entry.Store.Sweep())
		return Collected{Oldest: c.overlay.Oldest(), Freed: max(0, before-DiskUse(c.entry))}, err
	})
}

// DiskUse returns the bytes that an overlay takes, with what it keeps for
// uncommit. Data that it shares with a fork counts for both.
func DiskUse(entry *state.Entry) int64 {
	return state.DiskUse(entry.Dir) + state.DiskUse(workspaceOf(entry).SavedDir(entry.Name))
}

// Remove deletes the overlay called name, and returns what had changed in its
// home layer. Without force it refuses one that is mounted, has uncommitted
// changes or cannot be read.
func Remove(ctx context.Context, store state.Store, name string, force bool, stream Stream) (homeChanges []string, err error) {
	entry, err := store.Get(name)
	if err != nil {
		if force && !errors.Is(err, state.ErrNotFound) {
			return nil, removeUnreadable(ctx, store, name, stream)
		}
		return nil, err
	}
	if force {
		if _, err := Unmount(ctx, entry, true, stream); err != nil {
			return nil, err
		}
	}
	return reach(ctx, entry, entry.Lock, refuseRemoval{}, stream, func(state.Gate) ([]string, error) {
		var inHome []string
		err := withSession(ctx, entry, stream, func(s *session) (err error) {
			inHome, err = s.checkRemovable()
			return err
		})
		if errors.Is(err, overlay.ErrBusy) || errors.Is(err, state.ErrNotFound) {
			return nil, err
		} else if err != nil && !force {
			return nil, fmt.Errorf("%w; `patchfs rm --force %s` deletes it all the same", err, name)
		}
		if err := errors.Join(clearLeftovers(entry), workspaceOf(entry).Forget(ctx, name)); err != nil {
			return nil, err
		}
		return inHome, entry.Remove()
	})
}

// removeUnreadable deletes an overlay whose settings are damaged.
func removeUnreadable(ctx context.Context, store state.Store, name string, stream Stream) error {
	entry, err := store.Entry(name)
	if err != nil {
		return err
	}
	_, err = reach(ctx, entry, entry.Lock, refuseRemoval{}, stream, func(state.Gate) ([]string, error) { return nil, entry.Remove() })
	return err
}

func (s *session) checkRemovable() (inHome []string, err error) {
	if s.entry.Home != "" {
		if inHome, err = changedInStoredHome(s.entry.HomeDir(), s.entry.Home, s.log); err != nil {
			return nil, err
		}
	}
	return inHome, s.checkClean()
}

func (s *session) checkClean() error {
	status, err := s.tracker.Status(tracker.StatusOptions{})
	if err == nil && !status.Clean() {
		err = fmt.Errorf("the overlay %s has uncommitted changes: see `patchfs -n %[1]s status`, then commit or discard them", s.entry.Name)
	}
	return err
}

// refuseRemoval is what rm sends to a daemon.
type refuseRemoval struct{}

func (refuseRemoval) run(_ context.Context, c *call) ([]string, error) {
	if !c.daemon.checkMounted() {
		return nil, errAgain
	}
	mounted := fmt.Errorf("the overlay %s is mounted at %s; run `patchfs -n %[1]s unmount` first, or add --force", c.entry.Name, c.daemon.mountpoint)
	return nil, errors.Join(c.checkClean(), mounted)
}

// Presence says whether an overlay is being served.
type Presence string

// A stale mount is one whose daemon has died.
const (
	Mounted   Presence = "mounted"
	Unmounted Presence = "unmounted"
	Stale     Presence = "stale"
)

// Locate returns where in mounts an overlay is, if it is there at all.
func Locate(entry *state.Entry, mounts []state.Mount) (mountpoint string, presence Presence) {
	for _, point := range []string{entry.PrivateMountpoint(), entry.Mountpoint} {
		if _, ok := entry.MountAt(point, mounts); ok {
			if state.IsStale(point) {
				return point, Stale
			}
			return point, Mounted
		}
	}
	return entry.Mountpoint, Unmounted
}
