package engine

import (
	"fmt"
	"path"

	"patchfs/delta"
)

// A unified diff names no directories. As in git apply and patch, one goes with its last file.

// destinations holds the paths that a diff creates, and their parents.
type destinations struct{ files, dirs map[string]bool }

func (v *verifier) destinations(plans []plan) destinations {
	taken := destinations{map[string]bool{}, map[string]bool{}}
	for i := range plans {
		if p := &plans[i]; p.op() == OpAdd || p.op() == OpMove {
			name, _ := v.fold(p.to) // A bad path is reported when its turn comes.
			taken.files[name] = true
			for dir := path.Dir(name); dir != "." && !taken.dirs[dir]; dir = path.Dir(dir) {
				taken.dirs[dir] = true
			}
		}
	}
	return taken
}

// replace reports whether a new file takes the place of name or of a directory above it.
func (d destinations) replace(name string) bool {
	for ; name != "."; name = path.Dir(name) {
		if d.files[name] {
			return true
		}
	}
	return false
}

// prune removes the directories that have gone empty with a name, as far as it may.
func (v *verifier) prune(gone place, taken destinations) {
	if len(gone.links) > 0 {
		return // A link would be left dangling.
	}
	cwd, _ := v.fold(".")
	for dir := gone.dirPath; dir != "." && !taken.dirs[dir] && !delta.AtOrBelow(dir, cwd); dir = path.Dir(dir) {
		// Policy judges the new file that replaces a directory, but no other removal.
		if v.opts.Writable != nil && !v.opts.Writable(dir) && !taken.replace(dir) {
			return
		}
		if at, err := v.resolve(dir, false); err != nil || v.removeDir(at) != nil {
			return
		}
	}
}

// removeDir removes a directory that the steps so far leave empty.
func (v *verifier) removeDir(at place) error {
	n := at.node
	if !n.counted {
		// Each file of the diff takes at most one name out of a directory.
		stored, err := v.files.CountNames(at.path, len(v.patch.diffs)+1)
		if err != nil {
			return fmt.Errorf("list %q: %w", at.path, err)
		}
		n.names, n.counted = n.names+stored, true
	}
	if n.names > 0 || n == v.root {
		return &fault{kind: ErrMismatch, help: fmt.Sprintf("%q is a directory, and holds names that the diff does not remove.", at.path)}
	}
	if err := v.unlink(at); err != nil {
		return err
	}
	v.steps = append(v.steps, Step{Kind: StepRemoveDir, Path: at.path})
	return nil
}
