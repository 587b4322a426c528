package overlay

import (
	"fmt"
	"slices"
)

// This file carries the tables along with directories that the workspace has moved.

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
