package daemon

import (
	"fmt"
	"os"
	"slices"
	"sync/atomic"

	"patchfs/delta"
	"patchfs/internal/state"
	"patchfs/overlay/commit"
)

// hiding says what does not exist in a mount.
type hiding struct {
	// byPolicy is nil if the policy has no globs.
	byPolicy func(path string) bool
	// absent paths are hidden themselves. Emptied ones stay, with nothing in them.
	absent, emptied []string
	mountpoints     func() []string
}

// hidingInWorkspace hides the policy's globs, patchfs's own files, and what
// other overlays show.
func hidingInWorkspace(entry *state.Entry, table *mountTable) hiding {
	h := hiding{
		absent:      relativeTo(entry.Workspace, entry.Store.Dir, entry.Store.Runtime, entry.Runtime),
		mountpoints: mountpointsIn(entry.Workspace, table),
	}
	if len(entry.Policy.Hide) > 0 {
		h.byPolicy = entry.Policy.HiddenFunc()
	}
	return h
}

// hidingInHome leaves each of dirs in place but empty, for the sandbox to mount on.
func hidingInHome(home string, dirs []string, table *mountTable) hiding {
	return hiding{emptied: relativeTo(home, dirs...), mountpoints: mountpointsIn(home, table)}
}

func (h hiding) hides(path string) bool {
	return commit.IsScratch(path) || h.byPolicy != nil && h.byPolicy(path) ||
		slices.ContainsFunc(h.absent, func(dir string) bool { return delta.AtOrBelow(dir, path) }) ||
		belowAny(h.emptied, path) || belowAny(h.mountpoints(), path)
}

// showsAllBelow leaves commit's scratch names out of account: they are hidden wherever they are.
func (h hiding) showsAllBelow(dir string) bool {
	return h.byPolicy == nil && !slices.ContainsFunc(slices.Concat(h.absent, h.emptied, h.mountpoints()),
		func(path string) bool { return delta.AtOrBelow(dir, path) })
}

// checkNewlyHidden refuses a new glob that matches something the overlay holds.
// The mount would go on showing it, and no commit could land it.
func (s *session) checkNewlyHidden() error {
	policy := s.entry.Policy
	if len(policy.Hide) == 0 || !s.entry.Exists() {
		return nil
	}
	if stored, err := s.entry.Store.Get(s.entry.Name); err != nil || slices.Equal(stored.Policy.Hide, policy.Hide) {
		return err
	}
	snapshot := s.overlay.Snapshot()
	defer snapshot.Release()
	changes, err := snapshot.Uncommitted()
	if err != nil {
		return err
	}
	hidden := policy.HiddenFunc()
	for _, change := range changes {
		if hidden(change.Path) || change.New != nil && change.New.Origin != "" && hidden(change.New.Origin) {
			return fmt.Errorf("cannot hide %s: the overlay %s has uncommitted changes there; commit or discard them first", delta.Quote(change.Path), s.entry.Name)
		}
	}
	return nil
}

// mountpointsIn follows the patchfs mounts under root, also those made later.
func mountpointsIn(root string, table *mountTable) func() []string {
	// Mount points are common under the home directory, so there each lookup pays
	// a system call to be sure. Elsewhere the table's watcher is prompt enough.
	mounts := table.recent
	if home, err := state.RealPath(os.Getenv("HOME")); err == nil && len(relativeTo(root, home)) > 0 {
		mounts = table.current
	}
	type view struct {
		of     *[]state.Mount
		points []string
	}
	var cached atomic.Pointer[view]
	return func() []string {
		now, seen := mounts(), cached.Load()
		if seen == nil || seen.of != now {
			seen = &view{of: now}
			for _, mount := range *now {
				if mount.Point != root {
					seen.points = append(seen.points, relativeTo(root, mount.Point)...)
				}
			}
			cached.Store(seen)
		}
		return seen.points
	}
}

func belowAny(dirs []string, path string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return path != dir && delta.AtOrBelow(dir, path) })
}

// relativeTo returns those of paths that lie in root, relative to it.
func relativeTo(root string, paths ...string) []string {
	var inside []string
	for _, path := range paths {
		if rel, ok := state.Within(root, path); ok {
			inside = append(inside, rel)
		}
	}
	return inside
}
