package overlay

import (
	"cmp"
	"maps"
	"slices"
)

// This file handles directory moves that the workspace has made too, as when a
// fork commits one that it shares with this overlay. Such a move is no change any
// more, and what the overlay did below it counts from the new path.

type moves struct {
	// to maps workspace directories from where they were to where they are.
	to map[string]string
	// taken is the set of those destinations.
	taken map[string]bool
}

// after returns where a workspace path is now, or "" if a move has replaced it.
func (m moves) after(path string) string {
	carrier := "."
	for dir := path; dir != "."; dir, _ = split(dir) {
		if to, ok := m.to[dir]; ok {
			carrier, path = to, to+path[len(dir):]
			break
		}
	}
	for dir := path; dir != carrier; dir, _ = split(dir) {
		if m.taken[dir] {
			return ""
		}
	}
	return path
}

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

// admitMove reports whether an inode's move had been made too, and is now taken in.
func (t *Tree) admitMove(in *inode) bool {
	return in.moved() && !t.admitting && t.movedToo(in.node, cmp.Or(in.place.origin(), t.path(in))) && t.admitMoves()
}

// movedToo reports whether the workspace has moved a directory's origin to a path.
func (t *Tree) movedToo(dir *Node, to string) bool {
	if to == "" || to == dir.Origin {
		return false
	}
	there, _ := t.workspace.node(to)
	if !there.IsDir() || there.Stamp.Ino == dir.Stamp.Ino {
		return there.IsDir()
	}
	// A checkout makes the move with new directories.
	replaced, _ := t.tables.base(baseKeyOf(to))
	return (!replaced.IsDir() || replaced.Stamp.Ino != there.Stamp.Ino) && t.workspace.hasLost(dir)
}

// hasLost reports whether a directory is no longer at its origin.
func (w *workspace) hasLost(dir *Node) bool {
	left, err := w.node(dir.Origin)
	return err == nil && (!left.IsDir() || left.Stamp.Ino != dir.Stamp.Ino)
}

// admitMoves takes them all at once, because one may go where another has left.
func (t *Tree) admitMoves() bool {
	t.admitting = true
	defer func() { t.admitting = false }()
	made := t.movesMadeToo()
	if len(made.to) == 0 {
		return false
	}
	var carried []*Node
	for _, n := range t.tables.nodes.Values() {
		switch origin := made.after(n.Origin); {
		case origin == n.Origin:
		case origin == "" && n.follows():
			return false // The overlay still shows something that the workspace has replaced.
		default:
			carried = append(carried, n.withOrigin(origin))
		}
	}
	if !t.amend(func() {
		t.moveBases(made)
		t.moveOrigins(carried)
	}) {
		return false
	}
	for _, n := range carried {
		if in := t.pinned[n.ID]; in != nil && in.dir != nil {
			t.unwatch(in)
			t.rescan(in)
		}
	}
	return true
}

func (t *Tree) movesMadeToo() moves {
	moved := map[string]*Node{}
	t.tables.nodes.Scan(func(id ID, n *Node) bool {
		if n.IsDir() && n.Origin != "" && id != rootID {
			if path := t.tables.pathOf(n.names[0]); path != "" && path != n.Origin {
				moved[path] = n
			}
		}
		return true
	})
	made := moves{to: map[string]string{}, taken: map[string]bool{}}
	for _, path := range slices.Sorted(maps.Keys(moved)) {
		above, name := split(path)
		n, places := moved[path], []string{path}
		// The overlay alone may have moved a directory above it.
		if parent, _ := t.walk(above); parent != nil && made.after(parent.origin()) != "" {
			places = append(places, join(made.after(parent.origin()), name))
		}
		for _, to := range places {
			if made.after(n.Origin) != to && t.movedToo(n, to) {
				made.to[n.Origin], made.taken[to] = to, true
				break
			}
		}
	}
	return made
}

func (t *Tree) moveBases(made moves) {
	before := t.tables.copy()
	var carried []record
	before.bases.Scan(func(b base) bool {
		was := join(b.dir, b.name)
		path := made.after(was)
		if path != was {
			t.overlay.put(dropBase(b.baseKey))
		}
		if n := b.node; path != was && path != "" {
			if n != nil {
				n = n.withOrigin(path)
			}
			carried = append(carried, putBase(baseKeyOf(path), n))
		}
		return true
	})
	for from := range made.to {
		above, name := split(from)
		parent, _ := before.base(baseKeyOf(above))
		if above = made.after(above); parent == nil || above == "" {
			continue
		}
		// The old name has nothing left to cover.
		t.overlay.put(putBase(baseKey{above, name}, nil))
		if child, ok := before.entry(entryKey{parent.ID, name}); ok && child == 0 {
			t.overlay.put(dropEntry(entryKey{parent.ID, name}))
			if dir := t.pinned[parent.ID]; dir != nil {
				t.staleName(place{dir, name})
			}
		}
	}
	for _, r := range carried {
		t.overlay.put(r)
	}
}

func (t *Tree) moveOrigins(nodes []*Node) {
	var dirs []*inode
	refresh := func() {
		for _, dir := range dirs {
			t.refreshOrigins(dir)
		}
	}
	t.overlay.onRollback(refresh)
	for _, n := range nodes {
		in := t.pinned[n.ID]
		if in == nil {
			t.overlay.put(putNode(n))
			continue
		}
		if t.save(in, n); in.dir != nil {
			dirs = append(dirs, in)
		}
	}
	refresh()
}

// refreshOrigins passes a directory's new origin on to the unpinned ones below it.
func (t *Tree) refreshOrigins(dir *inode) {
	for _, in := range dir.dir.children {
		if in.dir != nil && in.node == nil {
			t.bind(in, nil)
			t.refreshOrigins(in)
		}
	}
}

// admitted gives a moved directory the origin that it has on the other side, if
// that side has taken in the same move by the workspace. here is its place there.
func (c *comparison) admitted(dir *Node, here string) *Node {
	for _, side := range []tables{c.before, c.after} {
		if other := side.node(dir.ID); other.IsDir() && other.Origin == here && dir.Origin != here && c.workspace.hasLost(dir) {
			return dir.withOrigin(here)
		}
	}
	return dir
}
