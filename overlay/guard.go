package overlay

import (
	"errors"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// This file enforces Options.Writable and Options.Hidden.

// CheckWritable fails with EACCES if the file may not be opened for writing.
func (t *Tree) CheckWritable(h Handle) error {
	t.lock()
	defer t.unlock()
	_, err := t.writableInode(h)
	return err
}

func (t *Tree) writablePlace(parent Handle, name string) (place, error) {
	dir, err := t.directory(parent)
	if err != nil {
		return place{}, err
	}
	at := place{dir, name}
	if t.Restricted() && !t.writable(t.pathAt(at)) {
		return at, unix.EACCES
	}
	return at, nil
}

// creatablePlace is writablePlace for a new file of some type.
func (t *Tree) creatablePlace(parent Handle, name string, kind Mode) (place, error) {
	at, err := t.writablePlace(parent, name)
	if errors.Is(err, unix.EACCES) && kind.IsDir() && t.overlay.options.AboveWritable(t.pathAt(at)) {
		return at, nil
	}
	return at, err
}

// writableInode requires every name of the file to be writable, since a write
// through one shows under all.
func (t *Tree) writableInode(h Handle) (*inode, error) {
	in, err := t.inode(h)
	if err != nil || !t.Restricted() || in.unlinked {
		return in, err
	}
	paths := []string{t.path(in)}
	if in.node != nil {
		for _, key := range in.node.names {
			paths = append(paths, t.tables.pathOf(key))
		}
	} else if live, _ := t.original(in); live != nil && live.Nlink > 1 && !live.IsDir() {
		for _, at := range t.placesOfLink(in.place, live) {
			paths = append(paths, t.pathAt(at))
		}
	}
	if slices.ContainsFunc(paths, func(path string) bool { return !t.writable(path) }) {
		return nil, unix.EACCES
	}
	return in, nil
}

func (t *Tree) writable(path string) bool { return path != "" && t.overlay.options.Writable(path) }

// requireVisible refuses a new name that is hidden, or that covers a hidden one.
func (t *Tree) requireVisible(at place) error {
	if t.workspace.hidden == nil {
		return nil
	}
	path, origin := t.pathAt(at), at.origin()
	if t.workspace.hides(path) || origin != "" && origin != path && t.workspace.hides(origin) {
		return unix.EACCES
	}
	return nil
}

// requireMovable refuses to move a directory into itself, or in such a way that
// something in it would leave or enter hiding.
func (t *Tree) requireMovable(in *inode, to place) error {
	if in.dir == nil {
		return nil
	}
	from, path := t.path(in), t.pathAt(to)
	if strings.HasPrefix(path, from+"/") {
		return unix.EINVAL
	}
	if showsAll := t.overlay.options.ShowsAllBelow; t.workspace.hidden == nil || showsAll != nil && showsAll(from) && showsAll(path) {
		return nil
	}
	var id ID
	if in.node != nil {
		id = in.node.ID
	}
	if t.holdsHidden(id, in.dir.origin, path) {
		return unix.EACCES
	}
	return nil
}

// holdsHidden reports whether anything below a directory is hidden now, or would
// be if the directory were at path.
func (t *Tree) holdsHidden(id ID, origin, path string) bool {
	for e := range entriesIn(t.tables.entries, id) {
		n, below := t.tables.node(e.child), join(path, e.name)
		if n != nil && (t.workspace.hides(below) || n.IsDir() && t.holdsHidden(n.ID, n.Origin, below)) {
			return true
		}
	}
	entries, _ := t.workspace.list(origin)
	for _, e := range entries {
		if _, overridden := t.tables.entry(entryKey{id, e.Name}); overridden {
			continue
		}
		from, to := join(origin, e.Name), join(path, e.Name)
		if t.workspace.hides(from) || t.workspace.hides(to) ||
			(e.Type == unix.DT_DIR || e.Type == unix.DT_UNKNOWN) && t.holdsHidden(0, from, to) {
			return true
		}
	}
	return false
}

// hiddenSince recognises what an undo has brought back from before it was
// hidden. No node made since Open can be, which spares those the making of a path.
func (t *Tree) hiddenSince(n *Node, at place) bool {
	return n.Origin != "" && t.workspace.hides(n.Origin) || n.ID <= t.overlay.lastStoredID && t.workspace.hides(t.pathAt(at))
}

// Hides reports whether a path, or a directory above it, is hidden.
func (o *Overlay) Hides(path string) bool {
	dir, _ := split(path)
	return path != "." && (o.Hides(dir) || o.workspace.hides(path))
}

// Visible returns a list of changes without what the mount hides now.
func (o *Overlay) Visible(changes []Change) []Change {
	hidden := map[string]bool{}
	visible := make([]Change, 0, len(changes))
	for _, c := range changes {
		if dir, _ := split(c.Path); hidden[dir] || o.workspace.hides(c.Path) {
			hidden[c.Path] = true
			continue
		}
		for _, n := range []**Node{&c.Old, &c.New} {
			if *n != nil && (*n).Origin != "" && (*n).Origin != c.Path && o.workspace.hides((*n).Origin) {
				*n = nil
			}
		}
		if c.Old != nil || c.New != nil {
			visible = append(visible, c)
		}
	}
	return visible
}
