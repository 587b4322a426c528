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

// hiddenInWorkspace returns the test for what does not exist in the mount: the
// policy's globs, patchfs's own files, and what other overlays show.
func hiddenInWorkspace(entry *state.Entry, table *mountTable) func(path string) bool {
	byPolicy := entry.Policy.HiddenFunc()
	own := relativeTo(entry.Workspace, entry.Store.Dir, entry.Store.Runtime, entry.Runtime)
	inMount := hiddenInMounts(entry.Workspace, table)
	return func(path string) bool {
		return commit.IsScratch(path) || byPolicy(path) || inMount(path) ||
			slices.ContainsFunc(own, func(dir string) bool { return state.AtOrBelow(dir, path) })
	}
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

// hiddenInHome leaves each of dirs in place but empty, for the sandbox to mount on.
func hiddenInHome(home string, dirs []string, table *mountTable) func(path string) bool {
	emptied := relativeTo(home, dirs...)
	inMount := hiddenInMounts(home, table)
	return func(path string) bool { return commit.IsScratch(path) || inMount(path) || belowAny(emptied, path) }
}

// hiddenInMounts returns the test for a path inside a patchfs mount under root,
// also one made later.
func hiddenInMounts(root string, table *mountTable) func(path string) bool {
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
	return func(path string) bool {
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
		return belowAny(seen.points, path)
	}
}

func belowAny(dirs []string, path string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return path != dir && state.AtOrBelow(dir, path) })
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
