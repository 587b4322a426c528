package overlay

import "slices"

// inode is a file that the kernel knows. There is one for each visited file of
// the workspace, so it is kept small: attributes are read afresh when asked for.
type inode struct {
	handle  Handle
	lookups uint64
	// node is nil while the file is the workspace's, untouched.
	node *Node
	// place is where the inode was last seen. It has no parent once detached.
	place
	// seen sums up the workspace file whose bytes the kernel may have cached.
	seen  uint64
	dir   *directory
	extra *inodeExtra
	kind  Mode
	// unlinked says that node is not in the tables; it lives on only while open.
	unlinked bool
	// paged says that the kernel may hold pages of the file.
	paged bool
}

type place struct {
	parent *inode
	name   string
}

type directory struct {
	// origin is the workspace directory whose names show through, if any.
	origin   string
	children map[string]*inode
	// listing is kept while a reader pages through it.
	listing []listed
	// unfetched holds the names that a sweep has yet to prefetch.
	unfetched []string
	// swept says that they were collected since the last listing. Doing so again for
	// each file that is then looked up alone would take quadratic time.
	swept bool
}

// inodeExtra holds what most files do not need.
type inodeExtra struct {
	// otherPlaces are further names of a hard link.
	otherPlaces []place
	// linkedIno is the inode's key in Tree.linked.
	linkedIno uint64
	// shownIno keeps the number of a file made in the mount through its commit.
	shownIno uint64
	// watchedIno is the workspace inode for which a watch was last asked.
	watchedIno uint64
	watch      watchID
	// changed is the version that was last found to differ from its base.
	changed *Node
}

func (in *inode) more() *inodeExtra {
	if in.extra == nil {
		in.extra = &inodeExtra{}
	}
	return in.extra
}

// rare returns the extra fields for reading.
func (in *inode) rare() inodeExtra {
	if in.extra == nil {
		return inodeExtra{}
	}
	return *in.extra
}

func (in *inode) places() []place {
	if in.parent == nil {
		return nil
	}
	return append([]place{in.place}, in.rare().otherPlaces...)
}

// origin returns the workspace path that an inode came from, or "".
func (in *inode) origin() string {
	switch {
	case in.dir != nil:
		return in.dir.origin
	case in.node != nil:
		return in.node.Origin
	}
	return in.place.origin()
}

func (p place) origin() string {
	if p.parent == nil || p.parent.dir.origin == "" {
		return ""
	}
	return join(p.parent.dir.origin, p.name)
}

func (t *Tree) newInode(kind Mode) *inode {
	t.lastHandle++
	in := &inode{handle: t.lastHandle, kind: kind}
	if kind.IsDir() {
		in.dir = &directory{}
	}
	t.inodes[in.handle] = in
	t.mostInodes = max(t.mostInodes, len(t.inodes))
	t.passed = append(t.passed, in)
	return in
}

// bind makes n, which is in the tables, the inode's node. Nil gives the inode
// back to the workspace.
func (t *Tree) bind(in *inode, n *Node) {
	if in.node != nil && (n == nil || n.ID != in.node.ID) && t.pinned[in.node.ID] == in {
		delete(t.pinned, in.node.ID)
	}
	in.node, in.unlinked = n, false
	switch {
	case n != nil:
		t.pinned[n.ID] = in
		t.unshare(in)
		if in.dir != nil {
			in.dir.origin = n.Origin
		}
	case in.dir != nil && in != t.root:
		in.dir.origin = in.place.origin()
	}
}

// orphan marks an inode whose node has left the tables.
func (t *Tree) orphan(in *inode) {
	if in.unlinked = true; in.dir != nil {
		in.dir.origin, in.dir.listing = "", nil
	}
}

func (t *Tree) unshare(in *inode) {
	if ino := in.rare().linkedIno; ino != 0 {
		delete(t.linked, ino)
		in.extra.linkedIno = 0
	}
}

func (t *Tree) attach(in *inode, at place) {
	if at.parent.dir.children == nil {
		at.parent.dir.children = map[string]*inode{}
	}
	at.parent.dir.children[at.name] = in
	if in.parent == nil {
		in.place = at
	} else {
		in.more().otherPlaces = append(in.more().otherPlaces, at)
	}
	if in.dir != nil && in.node == nil {
		in.dir.origin = at.origin()
	}
}

// detach takes whichever inode is at a place away from it.
func (t *Tree) detach(at place) {
	dir := at.parent.dir
	in := dir.children[at.name]
	if in == nil {
		return
	}
	if delete(dir.children, at.name); len(dir.children) == 0 {
		dir.children = nil
		t.passed = append(t.passed, at.parent)
	}
	t.passed = append(t.passed, in)
	others := in.rare().otherPlaces
	switch {
	case in.place != at:
		in.extra.otherPlaces = slices.DeleteFunc(others, func(p place) bool { return p == at })
	case len(others) > 0:
		in.place, in.extra.otherPlaces = others[0], others[1:]
	default:
		in.place = place{}
		t.unshare(in)
		if in.dir != nil && in.node == nil {
			in.dir.origin = ""
		}
	}
}

// leaveDeadPlaces makes sure that a workspace file with several names is reached
// by one that the mount still shows: an undo may have taken a directory away.
func (t *Tree) leaveDeadPlaces(in *inode) {
	for in.node == nil && len(in.rare().otherPlaces) > 0 && t.pathAt(in.place) == "" {
		t.detach(in.place)
	}
}

// move changes which inode is at a place, as part of a transaction.
func (t *Tree) move(in *inode, at place) {
	put := func(in *inode) {
		t.detach(at)
		if in != nil {
			t.attach(in, at)
		}
	}
	before := at.parent.dir.children[at.name]
	t.overlay.onRollback(func() { put(before) })
	put(in)
}

func (t *Tree) releaseIfUnused(in *inode) {
	if in.lookups > 0 || in.dir != nil && len(in.dir.children) > 0 || t.inodes[in.handle] != in {
		return
	}
	delete(t.inodes, in.handle)
	for in.parent != nil {
		t.detach(in.place)
	}
	t.unwatch(in)
	if in.unlinked {
		t.dropBytes(in.node, in.node.extents)
	}
	t.bind(in, nil)
}

// path returns where the mount shows an inode, or "" if nowhere.
func (t *Tree) path(in *inode) string {
	switch {
	case in == t.root:
		return "."
	case in.unlinked:
		return ""
	case in.node != nil:
		return t.tables.pathOf(in.node.names[0])
	case in.parent == nil:
		return ""
	}
	return t.pathAt(in.place)
}

func (t *Tree) pathAt(at place) string {
	if dir := t.path(at.parent); dir != "" {
		return join(dir, at.name)
	}
	return ""
}

// staleName notes that a name now stands for something else, or nothing.
func (t *Tree) staleName(at place) {
	if at.parent.dir.listing = nil; t.kernel != nil && at.parent.lookups > 0 {
		t.stale = append(t.stale, Stale{Parent: at.parent.handle, Name: at.name})
		t.staleInode(at.parent, true)
	}
}

// staleInode notes that an inode's attributes and content have changed.
func (t *Tree) staleInode(in *inode, wake bool) {
	t.revokePrefetch(in)
	if in.dir != nil {
		in.dir.listing = nil
	}
	if t.kernel == nil {
		return
	}
	if in.lookups == 0 {
		// A directory's watcher hears of files that it never looked at.
		if wake && in.dir == nil && in.parent != nil && in.parent.lookups > 0 {
			t.stale = append(t.stale, Stale{Parent: in.parent.handle, Name: in.name, Wake: t.path(in)})
		}
		return
	}
	s := Stale{Handle: in.handle, Name: in.name}
	if in.parent != nil {
		s.Parent = in.parent.handle
	}
	if wake {
		s.Wake = t.path(in)
	}
	t.stale = append(t.stale, s)
}
