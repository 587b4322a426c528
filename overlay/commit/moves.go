package commit

import (
	"errors"
	"maps"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"patchfs/internal/beneath"
	"patchfs/overlay"
)

// A moveFinder picks the directory moves that can be one rename. The others
// land file by file.
type moveFinder struct {
	*plan
	changeAt map[string]overlay.Change
	// pairs maps each directory's new path to its old one, and paired is the
	// set of those old paths. Most are where they were or go with their parent.
	pairs  map[string]string
	paired map[string]bool
	// hides remembers which directories hold a hidden path.
	hides map[string]bool
}

func (p *plan) findMoves() {
	p.sources, p.destinations = map[string]string{}, map[string]string{}
	if p.fileByFile {
		return
	}
	f := &moveFinder{plan: p, pairs: map[string]string{}, paired: map[string]bool{}, hides: map[string]bool{}}
	f.pairDirectories()
	// Giving up one move can make moves of its subdirectories, and block others.
	for settled := false; !settled; {
		settled = true
		clear(p.sources)
		for _, to := range slices.Sorted(maps.Keys(f.pairs)) {
			switch from := f.pairs[to]; {
			case f.place(to) == from:
			case f.safe(from, to):
				p.sources[to] = from
			default:
				delete(f.pairs, to)
				delete(f.paired, from)
				settled = false
			}
		}
	}
	for to, from := range p.sources {
		p.destinations[from] = to
	}
}

func (f *moveFinder) pairDirectories() {
	oldPaths := map[identity]string{}
	for _, c := range f.changes {
		if c.Old.IsDir() && c.Path != "." {
			for _, id := range identitiesOf(c.Old) {
				oldPaths[id] = c.Path
			}
		}
	}
	for _, c := range f.changes {
		if !c.New.IsDir() {
			continue
		}
		for _, id := range identitiesOf(c.New) {
			if from, ok := oldPaths[id]; ok && !f.paired[from] {
				f.pairs[c.Path], f.paired[from] = from, true
				break
			}
		}
	}
}

// place returns the workspace path of the name that to will have: the same
// name in whichever directory becomes its parent. It is empty if the parent is new.
func (f *moveFinder) place(to string) string {
	dir := path.Dir(to)
	if dir == "." {
		return to
	}
	parent, ok := f.pairs[dir]
	if !ok {
		if parent = f.place(dir); parent == "" || f.paired[parent] {
			return ""
		}
	}
	return path.Join(parent, path.Base(to))
}

func (f *moveFinder) change(name string) overlay.Change {
	if f.changeAt == nil {
		f.changeAt = make(map[string]overlay.Change, len(f.changes))
		for _, c := range f.changes {
			f.changeAt[c.Path] = c
		}
	}
	return f.changeAt[name]
}

func (f *moveFinder) safe(from, to string) bool {
	if f.incomplete[from] || f.incomplete[to] {
		return false
	}
	source, err := f.work.stat(from)
	f.check(err)
	if !source.isDir() || source.mountPoint || f.holdsHidden(from) {
		return false
	}
	// With a directory under the old name again, an unlisted file may belong to either.
	if f.change(from).New.IsDir() && !f.accountedFor(from) {
		return false
	}
	occupied := f.place(to)
	if occupied == "" || f.paired[occupied] && f.pairs[to] != occupied {
		return true
	}
	occupant, err := f.work.stat(occupied)
	f.check(err)
	if occupant == nil {
		return true
	}
	return f.change(occupied).Old != nil && (!occupant.isDir() || f.accountedFor(occupied))
}

func (f *moveFinder) holdsHidden(dir string) bool {
	hides, known := f.hides[dir]
	if !known {
		// What we cannot list, the agent could not reach wherever it is.
		hides, _ = f.anyChild(dir, func(child string, isDir bool) bool {
			return f.hidden(child) || isDir && f.holdsHidden(child)
		})
		f.hides[dir] = hides
	}
	return hides
}

// accountedFor reports whether the changes say what becomes of everything in dir.
func (f *moveFinder) accountedFor(dir string) bool {
	unlisted, readable := f.anyChild(dir, func(child string, isDir bool) bool {
		return f.change(child).Old == nil || isDir && !f.accountedFor(child)
	})
	return readable && !unlisted
}

func (f *moveFinder) anyChild(dir string, test func(child string, isDir bool) bool) (found, readable bool) {
	entries, err := f.work.list(dir)
	if !errors.Is(err, os.ErrPermission) {
		f.check(asRace(dir, err))
	}
	return slices.ContainsFunc(entries, func(entry beneath.Entry) bool {
		return test(path.Join(dir, entry.Name), entry.Type == unix.DT_DIR)
	}), err == nil
}
