package overlay

import (
	"maps"
	"slices"
)

// reconciliation brings the inodes into line after the tables were replaced. It
// keeps every inode that it can, first by node and then by path, so that open
// files and working directories carry on through an undo or a commit.
type reconciliation struct {
	*Tree
	before tables
	scope  *scope
	// lost holds the inodes whose nodes have just left the tables.
	lost map[*inode]bool
	// was holds the directories' identities from before.
	was     map[*inode]dirIdentity
	visited map[*inode]bool
	// covering holds the places whose new rows may cover later work of the owner's.
	covering []place
}

type dirIdentity struct {
	id     ID
	origin string
}

func identityOf(dir *inode) dirIdentity {
	if dir.node == nil || dir.unlinked {
		return dirIdentity{origin: dir.dir.origin}
	}
	return dirIdentity{dir.node.ID, dir.dir.origin}
}

func (t *Tree) reconcile(before tables, changed *scope) {
	r := reconciliation{Tree: t, before: before, scope: changed, lost: map[*inode]bool{}, was: map[*inode]dirIdentity{}, visited: map[*inode]bool{}}
	var dirs []*inode
	for id, in := range changed.inodes(t.pinned) {
		if in.dir != nil {
			r.was[in] = identityOf(in)
			dirs = append(dirs, in)
		}
		if n := t.tables.node(id); n != nil {
			r.rebind(in, n, n.Attr)
		} else if !in.unlinked && in != t.root {
			r.lost[in] = true
			t.orphan(in)
		}
	}
	r.rebind(t.root, t.tables.node(rootID), Attr{})
	r.visit(t.root)
	slices.SortFunc(dirs, func(a, b *inode) int { return comparePaths(r.was[a].origin, r.was[b].origin) })
	for _, dir := range dirs {
		if r.lost[dir] {
			r.sendHome(dir)
		}
		if !dir.unlinked {
			r.visit(dir)
		}
	}
	for in := range r.lost {
		if in.dir == nil {
			r.sendHome(in)
		}
		// A file below a lost directory is pruned with it, and is not worth a message.
		if in.unlinked && (in.dir != nil || in.parent == nil) {
			t.staleInode(in, false)
		}
	}
	for _, at := range r.covering {
		_, _, _ = t.child(at) // A look is enough to let that work show.
	}
}

// rebind gives an inode its new node, nil for the workspace's, described by attr.
func (r *reconciliation) rebind(in *inode, n *Node, attr Attr) {
	old := in.node
	if old == n && !in.unlinked {
		return
	}
	if _, known := r.was[in]; in.dir != nil && !known {
		r.was[in] = identityOf(in)
	}
	delete(r.lost, in)
	if n == nil && old.Ino&madeIno != 0 && old.Mtime == attr.Mtime {
		in.more().shownIno = old.Ino
	} else if in.extra != nil {
		in.extra.shownIno = 0
	}
	r.bind(in, n)
	if !identical(old, n) || old.Attr != n.Attr {
		in.seen = 0
		r.staleInode(in, in.dir == nil && (old == nil || old.Mtime != attr.Mtime || old.Size != attr.Size || old.Mode != attr.Mode))
	}
}

func (r *reconciliation) visit(dir *inode) {
	if r.visited[dir] {
		return
	}
	r.visited[dir] = true
	now := identityOf(dir)
	was, changed := r.was[dir]
	if !changed {
		was = now
	}
	within := r.scope
	if was != now {
		within = nil
	}
	// doubtful holds the names that may stand for something else now.
	doubtful := map[string]bool{}
	for e := range within.entriesIn(r.before.entries, was.id) {
		child, ok := r.tables.entry(entryKey{now.id, e.name})
		if n := r.tables.node(child); !ok || child != e.child || n.IsDir() || !identical(n, r.before.node(child)) {
			doubtful[e.name] = true
		}
	}
	for e := range within.entriesIn(r.tables.entries, now.id) {
		if child, ok := r.before.entry(entryKey{was.id, e.name}); !ok || child != e.child {
			doubtful[e.name] = true
		}
	}
	if was.origin != now.origin {
		names, _ := r.names(dir)
		for _, name := range slices.AppendSeq(names, maps.Keys(dir.dir.children)) {
			doubtful[name] = true
		}
		r.staleInode(dir, false)
	}
	f := r.workspace.folder(now.origin)
	var below []*inode
	for name := range doubtful {
		at := place{dir, name}
		if in := dir.dir.children[name]; in == nil || !r.keep(in, at, &f) {
			r.detach(at)
			r.staleName(at)
			if in == nil && dir.lookups > 0 {
				// The directory's watchers hear of a file even if they never looked at it.
				if unseen, _, _ := r.childIn(at, &f); unseen != nil {
					r.staleInode(unseen, true)
				}
			}
			continue
		}
		in := dir.dir.children[name]
		if in.dir != nil {
			below = append(below, in)
		}
		if now.origin != "" && in.node != nil && !in.node.follows() || in.moved() || in.node != nil && len(in.node.formerOrigins) > 0 {
			r.covering = append(r.covering, at)
		}
	}
	f.close()
	for _, in := range below {
		r.visit(in)
	}
}

// keep reports whether an inode can stay at a place, and rebinds it if need be.
func (r *reconciliation) keep(in *inode, at place, f *folder) bool {
	found, _ := r.find(at, f)
	free := r.lost[in] || in.node == nil && len(in.rare().otherPlaces) == 0
	switch {
	case !found.exists || found.attr.Mode.Type() != in.kind:
		return false
	case !free:
		return r.standsFor(in, found)
	case found.node != nil && r.pinned[found.node.ID] != nil, found.node == nil && r.linked[found.live.Ino] != nil:
		return r.standsFor(in, found)
	case found.node != nil:
		r.rebind(in, found.node, found.attr)
	default:
		r.giveBack(in, at, found)
	}
	return true
}

// giveBack makes an inode stand for the workspace file at a place where it is attached.
func (r *reconciliation) giveBack(in *inode, at place, found finding) {
	if _, known := r.was[in]; in.dir != nil && !known {
		r.was[in] = identityOf(in)
	}
	if others := in.rare().otherPlaces; len(others) > 0 {
		// Its other names stay only if they lead to the same workspace file.
		if i := slices.Index(others, at); i >= 0 {
			in.place, others[i] = at, in.place
		}
		in.extra.linkedIno, r.linked[found.live.Ino] = found.live.Ino, in
	}
	if in.node == nil {
		r.bind(in, nil)
		r.staleInode(in, false)
	}
	r.rebind(in, nil, found.attr)
	if in.dir != nil && r.was[in].origin != in.dir.origin {
		// visit looks at all its names, so there is no need for the rescan of a new watch.
		r.watchOrigin(in, found.live.Ino, nil)
	}
}

// sendHome puts a lost inode back where it came from, if its move was taken back.
func (r *reconciliation) sendHome(in *inode) {
	if in.node.Origin == "" || in.lookups == 0 {
		return
	}
	dir, name := split(in.node.Origin)
	parent := r.showing(dir)
	if parent == nil {
		return
	}
	// An inode that was made only to wake watchers gives way.
	if other := parent.dir.children[name]; other != nil {
		if r.releaseIfUnused(other); parent.dir.children[name] != nil {
			return
		}
	}
	f := r.workspace.folder(dir)
	defer f.close()
	at := place{parent, name}
	if found, _ := r.find(at, &f); found.exists && found.node == nil && found.attr.Mode.Type() == in.kind && r.linked[found.live.Ino] == nil {
		for in.parent != nil {
			r.staleName(in.place)
			r.detach(in.place)
		}
		r.attach(in, at)
		r.giveBack(in, at, found)
		// Looking it up there tells the kernel where a working directory has gone.
		r.staleInode(in, true)
	}
}
