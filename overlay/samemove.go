package overlay

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// This file recognises directory moves that the workspace has made too, as when a
// fork commits one that it shares with this overlay. Such a move is no change any
// more, and what the overlay did below it counts from the new path. If the
// workspace takes it back, as a checkout or an uncommit does, it is a change again.

// AdmitMoves takes in the moves that the workspace has made too. The mount does
// so by itself when it meets one.
func (o *Overlay) AdmitMoves() {
	o.enter()
	defer o.leave()
	o.tree.admitMoves()
}

// moved reports whether an inode is a workspace directory in another place than its own.
func (in *inode) moved() bool {
	return in.node.IsDir() && in.node.follows() && in.parent != nil && in.node.Origin != in.place.origin()
}

// admitMove reports whether an inode's move had been made too or taken back, and is now taken in.
func (t *Tree) admitMove(in *inode) bool {
	if !in.node.IsDir() || t.admitting {
		return false
	}
	return (in.moved() && t.movedToo(in.node, cmp.Or(in.place.origin(), t.path(in))) || t.wentBack(in.node)) && t.admitMoves()
}

// admitReturn is admitMove for a directory that the workspace has at a former origin.
func (t *Tree) admitReturn(at place) bool {
	return !t.admitting && t.wentBack(t.tables.node(t.formerlyAt[at.origin()])) && t.admitMoves()
}

// admitReturns takes in the moves that the workspace has taken back.
func (t *Tree) admitReturns() {
	for _, id := range t.formerlyAt {
		if t.wentBack(t.tables.node(id)) {
			t.admitMoves()
			return
		}
	}
}

// wentBack reports whether the workspace has a directory at a former origin again.
func (t *Tree) wentBack(dir *Node) bool {
	return dir != nil && slices.ContainsFunc(dir.formerOrigins, func(origin string) bool { return t.movedToo(dir, origin) })
}

// mayReturn reports whether a name that has vanished could come back by an edit
// somewhere else in the workspace.
func (t *Tree) mayReturn(at place) bool {
	if len(t.formerlyAt) == 0 || at.parent.node == nil {
		return false
	}
	id, _ := t.tables.entry(entryKey{at.parent.node.ID, at.name})
	return id != 0
}

// movedToo reports whether the workspace has moved a directory's origin to a path.
func (t *Tree) movedToo(dir *Node, to string) bool {
	if to == "" || to == dir.Origin {
		return false
	}
	there, _ := t.workspace.node(to)
	if !there.IsDir() || t.workspace.isSame(there, dir) {
		return there.IsDir()
	}
	// A checkout makes the move with new directories.
	if born, known := t.workspace.birth(to); known && dir.Stamp.Ctime.After(born) {
		return false
	}
	replaced, _ := t.tables.base(baseKeyOf(to))
	return !replaced.IsDir() && t.hasLeft(dir) && t.resembles(dir, to)
}

// hasLeft reports whether a directory has left its origin. Another one there is
// the same made anew, unless the overlay too has given that name to another.
func (t *Tree) hasLeft(dir *Node) bool {
	left, err := t.workspace.node(dir.Origin)
	if !left.IsDir() {
		return err == nil
	}
	above, name := split(dir.Origin)
	parent, _ := t.tables.base(baseKeyOf(above))
	if parent == nil || t.workspace.isSame(left, dir) {
		return false
	}
	successor, _ := t.tables.entry(entryKey{parent.ID, name})
	return successor != 0 && successor != dir.ID
}

// resembles tells a directory from an unrelated one at path, by the only names
// of its origin that are on record: those that were changed and are still there.
func (t *Tree) resembles(dir *Node, path string) bool {
	f := t.workspace.folder(path)
	defer f.close()
	known := false
	for e := range entriesIn(t.tables.entries, dir.ID) {
		if b, _ := t.tables.base(baseKey{dir.Origin, e.name}); b != nil && e.child != 0 {
			if there, _ := f.stat(e.name, new(unix.Stat_t)); there {
				return true
			}
			known = true
		}
	}
	return !known
}

// hasLost reports whether a directory is no longer at its origin.
func (w *workspace) hasLost(dir *Node) bool {
	left, err := w.node(dir.Origin)
	return err == nil && (!left.IsDir() || !w.isSame(left, dir))
}

// isSame reports whether live is the directory that dir was taken from. The
// number does not tell: ext4 gives a deleted directory's to the next new one.
func (w *workspace) isSame(live, dir *Node) bool {
	if live.Stamp.Ino != dir.Stamp.Ino {
		return false
	}
	born, known := w.birth(live.Origin)
	return !known || dir.Stamp.Ctime == (Time{}) || !born.After(dir.Stamp.Ctime)
}

// admitMoves reports whether there were any to take in.
func (t *Tree) admitMoves() bool {
	t.admitting = true
	defer func() { t.admitting = false }()
	if !t.admit(t.settledMoves()) {
		return false
	}
	t.admit(t.settledMoves()) // These may have uncovered a former origin.
	return true
}

// settledMoves finds none while a commit is under way, and has them looked for again
// soon. Half of a commit's renames can pass for other moves than it makes.
func (t *Tree) settledMoves() moves {
	const retryDelay = 20 * time.Millisecond
	o, committing := t.overlay, t.overlay.options.Committing
	if !committing() {
		if made := t.movesMadeToo(); !committing() {
			t.movesDue = false
			return made
		}
	}
	if t.movesDue = true; !t.retryPlanned {
		t.retryPlanned = true
		time.AfterFunc(retryDelay, func() {
			o.mu.Lock()
			t.retryPlanned = false
			o.mu.Unlock()
			o.enter()
			o.leave()
		})
	}
	return moves{}
}

func (t *Tree) movesMadeToo() moves {
	moved := map[string]*Node{}
	t.tables.nodes.Scan(func(id ID, n *Node) bool {
		if n.IsDir() && n.Origin != "" && id != rootID {
			if path := t.tables.pathOf(n.names[0]); path != "" && (path != n.Origin || len(n.formerOrigins) > 0) {
				moved[path] = n
			}
		}
		return true
	})
	made := moves{to: map[string]string{}, taken: map[string]*Node{}}
	for _, path := range slices.Sorted(maps.Keys(moved)) {
		above, name := split(path)
		n, places := moved[path], []string{path}
		// The overlay alone may have moved a directory above it.
		if parent, _ := t.walk(above); parent != nil && made.after(parent.origin()) != "" {
			places = append(places, join(made.after(parent.origin()), name))
		}
		for _, to := range append(places, n.formerOrigins...) {
			if made.after(n.Origin) != to && t.movedToo(n, to) {
				made.to[n.Origin], made.taken[to] = to, n
				if slices.Contains(n.formerOrigins, to) {
					made.back = append(made.back, to)
				}
				break
			}
		}
	}
	return made
}

// admitted gives a moved directory the origin that it has on the other side, if
// that side has taken in a move by the workspace, either way. here is its place there.
func (c *comparison) admitted(dir *Node, here string) *Node {
	for _, side := range []tables{c.before, c.after} {
		other := side.node(dir.ID)
		if !other.IsDir() || other.Origin == dir.Origin {
			continue
		}
		related := other.Origin == here || other.Origin == "" || other.Stamp == dir.Stamp || slices.Contains(dir.formerOrigins, other.Origin)
		if related && c.workspace.hasLost(dir) {
			return dir.withOrigin(other.Origin)
		}
	}
	return dir
}
