package overlay

import (
	"slices"

	"golang.org/x/sys/unix"
)

// linkIndex holds the workspace files that have several names, by inode number.
// Nothing short of a scan finds a file's other names, so one is made when such a
// file first changes, and is reused for as long as it proves right.
type linkIndex map[uint64]linkSet

type linkSet struct {
	nlink uint32
	paths []string
}

// placesOfLink returns every place at which the mount shows an unpinned file.
func (t *Tree) placesOfLink(known place, live *Node) []place {
	if set := t.links[live.Ino]; set.nlink != live.Nlink || !slices.Contains(set.paths, live.Origin) ||
		slices.ContainsFunc(set.paths, func(path string) bool { return !t.workspace.hasIno(path, live.Ino) }) {
		t.links = linkIndex{}
		t.links.scan(t.workspace, ".")
	}
	places := []place{known}
	for _, path := range t.links[live.Ino].paths {
		if _, changed := t.tables.base(baseKeyOf(path)); changed || path == live.Origin {
			continue
		}
		dir, name := split(path)
		if parent := t.showing(dir); parent != nil {
			places = append(places, place{parent, name})
		}
	}
	return places
}

func (w *workspace) hasIno(path string, ino uint64) bool {
	var st unix.Stat_t
	found, _ := w.stat(path, &st)
	return found && w.ino(&st) == ino
}

// scan passes over what it cannot read, since the mount cannot show that either.
func (index linkIndex) scan(w *workspace, dir string) {
	entries, _ := w.list(dir)
	var below []string
	f := w.folder(dir)
	for _, e := range entries {
		var st unix.Stat_t
		switch found, _ := f.stat(e.Name, &st); {
		case found && Mode(st.Mode).IsDir():
			below = append(below, join(dir, e.Name))
		case found && st.Nlink > 1:
			ino := w.ino(&st)
			index[ino] = linkSet{nlink: uint32(st.Nlink), paths: append(index[ino].paths, join(dir, e.Name))}
		}
	}
	f.close()
	for _, sub := range below {
		index.scan(w, sub)
	}
}

// showing returns the directory through which a workspace directory's names
// show, wherever it has been moved, or nil.
func (t *Tree) showing(origin string) *inode {
	if origin == "." {
		return t.root
	}
	var in *inode
	if b, changed := t.tables.base(baseKeyOf(origin)); !changed {
		above, name := split(origin)
		if parent := t.showing(above); parent != nil {
			in, _, _ = t.child(place{parent, name})
		}
	} else if b != nil && t.tables.node(b.ID).IsDir() {
		in, _ = t.walk(t.tables.pathOf(t.tables.node(b.ID).names[0]))
	}
	if in == nil || in.dir == nil || in.dir.origin != origin {
		return nil
	}
	return in
}
