package tracker

import (
	"path"
	"slices"

	"patchfs/delta"
	"patchfs/overlay"
)

// Selector returns a test for being one of the paths, which are relative to the
// root, or lying below one. With no paths it selects everything.
func Selector(paths []string) func(string) bool {
	named := make(map[string]bool, len(paths))
	for _, name := range paths {
		named[path.Clean(name)] = true
	}
	if len(paths) == 0 || named["."] {
		return func(string) bool { return true }
	}
	return func(name string) bool {
		for ; name != "."; name = delta.Dir(name) {
			if named[name] {
				return true
			}
		}
		return false
	}
}

// BothEnds returns paths, and the other end of each uncommitted rename that they
// cover. Review pairs some files that the overlay does not know to be related,
// and a partial commit or discard should act on what review showed.
func (t *Tracker) BothEnds(snapshot *overlay.Snapshot, paths []string) ([]string, error) {
	if len(paths) == 0 {
		return nil, nil
	}
	r, err := t.reviewUncommitted(snapshot)
	if err != nil {
		return nil, err
	}
	return r.bothEnds(paths)
}

func (r *review) bothEnds(paths []string) ([]string, error) {
	pairs, _, err := r.shown(false, paths)
	selected := Selector(paths)
	paths = slices.Clone(paths)
	for _, p := range pairs {
		for _, end := range []string{p.oldPath, p.newPath} {
			// The name of a directory would select all that is in it.
			if c, found := findChange(r.changes, end); found && !selected(end) && !c.Old.IsDir() && !c.New.IsDir() {
				paths = append(paths, end)
			}
		}
	}
	return paths, err
}
