package overlay

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sys/unix"
)

// This file handles directory moves that the workspace has made too, as when a
// fork commits one that it shares with this overlay. Such a move is no change any
// more, and what the overlay did below it counts from the new path. If the
// workspace takes it back, as a checkout or an uncommit does, it is a change again.

type moves struct {
	// to maps workspace directories from where they were to where they are.
	to map[string]string
	// taken holds the directories by those destinations.
	taken map[string]*Node
	// back lists the destinations that are former origins.
	back []string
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
		if m.taken[dir] != nil {
			return ""
		}
	}
	return path
}

// alongWith adds to a directory's former origins where the moves have taken those
// places: several moves need not be taken back in the order in which they were seen.
func (m moves) alongWith(origins []string) (all []string) {
	for _, origin := range origins {
		if above, name := split(origin); m.after(above) != "" {
			if now := join(m.after(above), name); !slices.Contains(origins, now) {
				all = append(all, now)
			}
		}
		all = append(all, origin)
	}
	return all
}

// shelfOf returns where the bases wait that a directory displaced on arriving at
// a path, in case it goes back. No workspace path starts with a slash.
func shelfOf(dir *Node, path string) string { return fmt.Sprintf("/%d/%s", dir.ID, path) }

// shelfFor returns the shelf for a path that a move has replaced.
func (m moves) shelfFor(path string) string {
	for ; path != "."; path, _ = split(path) {
		if dir := m.taken[path]; dir != nil {
			return shelfOf(dir, path)
		}
	}
	return ""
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
	if born, known := t.workspace.birth(to); known && dir.Stamp.Ctime.after(born) {
		return false
	}
	replaced, _ := t.tables.base(baseKeyOf(to))
	return (!replaced.IsDir() || !t.workspace.isSame(there, replaced)) && t.hasLeft(dir) && t.resembles(dir, to)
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
	return !known || dir.Stamp.Ctime == (Time{}) || !born.after(dir.Stamp.Ctime)
}

// admitMoves reports whether there were any to take in.
func (t *Tree) admitMoves() bool {
	t.admitting = true
	defer func() { t.admitting = false }()
	if !t.admit(t.movesMadeToo()) {
		return false
	}
	t.admit(t.movesMadeToo()) // These may have uncovered a former origin.
	return true
}

// admit takes moves all at once, because one may go where another has left.
func (t *Tree) admit(made moves) bool {
	if len(made.to) == 0 {
		return false
	}
	var carried []*Node
	for _, n := range t.tables.nodes.Values() {
		switch origin, former := made.after(n.Origin), made.alongWith(n.formerOrigins); {
		case origin == n.Origin && len(former) == len(n.formerOrigins):
		case origin == "" && n.follows() && (len(made.back) == 0 || !t.inPlace(n)):
			return false // The overlay still shows something that the workspace has replaced.
		case made.to[n.Origin] != "" && n.IsDir():
			carried = append(carried, t.arrived(n, origin))
		default:
			n = n.withOrigin(origin)
			n.formerOrigins, carried = former, append(carried, n)
		}
	}
	if !t.amend(func() {
		t.moveBases(made)
		t.moveOrigins(carried)
		for _, origin := range made.back {
			t.coverAgain(origin)
		}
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

// inPlace reports whether n is a directory that was never moved. One that gives
// way to a returning directory was made in the mount, under the name that was free.
func (t *Tree) inPlace(n *Node) bool {
	return n.IsDir() && len(n.formerOrigins) == 0 && t.tables.pathOf(n.names[0]) == n.Origin
}

// arrived returns a directory as it is once its origin has moved.
func (t *Tree) arrived(dir *Node, origin string) *Node {
	n := dir.withOrigin(origin)
	if i := slices.Index(n.formerOrigins, origin); i >= 0 {
		n.formerOrigins = n.formerOrigins[:i]
	} else {
		n.formerOrigins = append(slices.Clip(n.formerOrigins), dir.Origin)
	}
	if live, _ := t.workspace.node(origin); live != nil {
		n.Stamp = live.Stamp
	}
	return n
}

// coverAgain keeps a directory that is back at a former origin from showing there too.
func (t *Tree) coverAgain(origin string) {
	above, name := split(origin)
	parent := t.showing(above)
	if parent == nil {
		return
	}
	dir, err := t.pin(parent, keepNothing)
	if err != nil {
		return // The workspace has lost it again.
	}
	if _, covered := t.tables.entry(entryKey{dir.ID, name}); !covered {
		t.overlay.put(putEntry(entryKey{dir.ID, name}, 0))
		t.staleName(place{parent, name})
	}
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

func (t *Tree) moveBases(made moves) {
	before := t.tables.copy()
	var carried []record
	before.bases.Scan(func(b base) bool {
		was := join(b.dir, b.name)
		path := made.after(was)
		if path == was {
			return true
		}
		t.overlay.put(dropBase(b.baseKey))
		switch {
		case path != "" && b.node != nil:
			carried = append(carried, putBase(baseKeyOf(path), b.node.withOrigin(path)))
		case path != "":
			carried = append(carried, putBase(baseKeyOf(path), nil))
		case b.node != nil && made.shelfFor(was) != "" && len(made.back) == 0:
			t.overlay.put(putBase(baseKey{made.shelfFor(was), was}, b.node))
		}
		return true
	})
	for _, origin := range made.back {
		dir := made.taken[origin]
		for b := range before.basesIn(shelfOf(dir, dir.Origin)) {
			carried = append(carried, dropBase(b.baseKey), putBase(baseKeyOf(b.name), b.node))
		}
	}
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
		}
		if dir := t.pinned[parent.ID]; dir != nil {
			t.staleName(place{dir, name})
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
