package overlay

import (
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// finding is what a name stands for right now.
type finding struct {
	exists bool
	// node is nil if the name is the workspace's.
	node *Node
	attr Attr
	// live is the stamp of the workspace file that shows through, if one does.
	live Stamp
}

// Lookup resolves a name. Each non-zero handle must be given to Forget in the end.
func (t *Tree) Lookup(parent Handle, name string) (Entry, error) {
	t.lock()
	defer t.unlock()
	dir, err := t.directory(parent)
	if err != nil {
		return Entry{}, err
	}
	in, entry, err := t.child(place{dir, name})
	if in != nil {
		in.lookups++
	}
	return entry, err
}

// GetAttr describes a file.
func (t *Tree) GetAttr(h Handle) (Entry, error) {
	t.lock()
	defer t.unlock()
	in, err := t.inode(h)
	if err != nil {
		return Entry{}, err
	}
	t.admitMove(in)
	return t.describe(in)
}

// Readlink returns a symbolic link's text.
func (t *Tree) Readlink(h Handle) (string, error) {
	n, err := t.current(h)
	if err != nil {
		return "", err
	}
	if !n.Mode.IsSymlink() {
		return "", unix.EINVAL
	}
	return n.Target, nil
}

func (t *Tree) current(h Handle) (*Node, error) {
	t.lock()
	defer t.unlock()
	in, err := t.inode(h)
	if err != nil {
		return nil, err
	}
	return t.version(in)
}

// version returns an inode's node as the mount shows it, without pinning it.
func (t *Tree) version(in *inode) (*Node, error) {
	if in.node != nil && !in.node.follows() {
		return in.node, nil
	}
	live, err := t.original(in)
	switch {
	case err != nil:
		return nil, err
	case live == nil && !in.node.IsDir():
		return nil, unix.ESTALE
	case live == nil:
		return in.node, nil
	case in.node == nil:
		return live, nil
	}
	return t.following(in.node, live), nil
}

// original returns the workspace file behind an inode, or nil if it is gone.
func (t *Tree) original(in *inode) (*Node, error) {
	if in.origin() == "" {
		return nil, nil
	}
	if live := t.looked[in]; live != nil {
		return live.clone(), nil
	}
	live, err := t.workspace.node(in.origin())
	if live == nil || live.Mode.Type() != in.kind {
		return nil, err
	}
	if t.looked != nil {
		t.looked[in] = live.clone()
	}
	return live, nil
}

// follows reports whether the owner's later edits show in a pinned node.
func (n *Node) follows() bool { return n.Borrowed || n.IsDir() && n.Origin != "" }

// following returns a pinned node with the owner's edits since its base.
func (t *Tree) following(n, live *Node) *Node {
	merged := n.clone()
	merged.Attr, merged.Stamp = t.followingAttr(n, live.Attr), live.Stamp
	if b, _ := t.tables.base(baseKeyOf(n.Origin)); b != nil && slices.Equal(n.Xattrs, b.Xattrs) {
		merged.Xattrs = live.Xattrs
	}
	return merged
}

// followingAttr takes from live each attribute that the agent has left as it was.
func (t *Tree) followingAttr(n *Node, live Attr) Attr {
	attr := n.Attr
	attr.Size, attr.Blocks = live.Size, live.Blocks
	b, _ := t.tables.base(baseKeyOf(n.Origin))
	if b == nil || b.Ctime == live.Ctime && b.Nlink == live.Nlink && b.Mode == live.Mode {
		return attr
	}
	if n.Mode == b.Mode {
		attr.Mode = live.Mode
	}
	if n.UID == b.UID && n.GID == b.GID {
		attr.UID, attr.GID = live.UID, live.GID
	}
	if n.IsDir() && n.Nlink+live.Nlink > b.Nlink {
		attr.Nlink = n.Nlink + live.Nlink - b.Nlink
	}
	if live.Ctime.After(n.Ctime) {
		if attr.Ctime = live.Ctime; live.Mtime != b.Mtime {
			attr.Mtime = live.Mtime
		}
	}
	return attr
}

// find resolves a name through the tables and then f, the parent's origin.
func (t *Tree) find(at place, f *folder) (finding, error) {
	if dir := at.parent.node; dir != nil {
		if id, ok := t.tables.entry(entryKey{dir.ID, at.name}); ok {
			n := t.tables.node(id)
			if n == nil || t.hiddenSince(n, at) {
				return finding{}, nil
			}
			found, err := t.inspect(n)
			if found.exists && n.Borrowed && len(n.names) > 1 {
				found.exists = t.stillLinked(n, found, at, f)
			}
			if found.exists || err != nil || n.Origin != at.origin() && t.coversAnother(n, at) {
				return found, err
			}
			// The owner has removed or replaced it, and it held nothing of the agent's.
		}
	}
	var st unix.Stat_t
	if found, err := f.stat(at.name, &st); !found {
		return finding{}, err
	}
	return t.unpinned(&st), nil
}

// stillLinked reports whether one of a workspace file's names still leads to it.
func (t *Tree) stillLinked(n *Node, found finding, at place, f *folder) bool {
	if b, _ := t.tables.base(baseKey{f.path, at.name}); b == nil || b.ID != n.ID {
		return true // The agent gave it this name.
	}
	var st unix.Stat_t
	there, _ := f.stat(at.name, &st)
	return there && t.workspace.ino(&st) == found.live.Ino
}

// coversAnother reports whether n has replaced a file that the workspace had at a place.
func (t *Tree) coversAnother(n *Node, at place) bool {
	b, _ := t.tables.base(baseKey{at.parent.dir.origin, at.name})
	return b != nil && b.ID != n.ID
}

func (t *Tree) unpinned(st *unix.Stat_t) finding {
	found := finding{exists: true, attr: t.workspace.attr(st), live: StampOf(st)}
	found.live.Ino = found.attr.Ino
	if t.claimed[found.attr.Ino] > 0 {
		found.attr.Ino |= reusedIno
	}
	return found
}

func (t *Tree) inspect(n *Node) (finding, error) {
	found := finding{exists: true, node: n, attr: n.Attr}
	if !n.follows() {
		return found, nil
	}
	var st unix.Stat_t
	there, err := t.workspace.stat(n.Origin, &st)
	if there && Mode(st.Mode).Type() == n.Mode.Type() {
		live := t.unpinned(&st)
		found.attr, found.live = t.followingAttr(n, live.attr), live.live
	} else {
		found.exists = n.IsDir() && t.holdsWork(n)
	}
	return found, err
}

// holdsWork reports whether anything would be lost if a pinned node vanished
// with its origin.
func (t *Tree) holdsWork(n *Node) bool {
	if n == nil || n.Borrowed {
		return false
	}
	if !n.follows() || len(n.names) == 0 || t.tables.pathOf(n.names[0]) != n.Origin || t.wentBack(n) {
		return true
	}
	for e := range entriesIn(t.tables.entries, n.ID) {
		if child := t.tables.node(e.child); t.holdsWork(child) || child != nil && child.Origin != join(n.Origin, e.name) {
			return true
		}
	}
	return false
}

// child returns the inode for a name, or nil if there is no such name.
func (t *Tree) child(at place) (*inode, Entry, error) {
	if len(at.name) > unix.NAME_MAX {
		return nil, Entry{}, unix.ENAMETOOLONG
	}
	f := t.workspace.folder(at.parent.dir.origin)
	defer f.close()
	return t.childIn(at, &f)
}

func (t *Tree) childIn(at place, f *folder) (*inode, Entry, error) {
	found, err := t.find(at, f)
	if err != nil {
		return nil, Entry{}, err
	}
	if len(t.formerlyAt) > 0 && found.attr.Mode.IsDir() && t.admitReturn(at) {
		return t.child(at)
	}
	in := at.parent.dir.children[at.name]
	if in != nil && !t.standsFor(in, found) {
		t.detach(at)
		t.staleName(at)
		in = nil
	}
	if !found.exists {
		removed := t.removedGitDirectory(at)
		if removed != nil && t.reviveForOwner(removed, at) {
			return t.childIn(at, f)
		}
		return nil, Entry{Volatile: removed != nil || at.parent.unwatched() || t.mayReturn(at)}, nil
	}
	if in == nil {
		in = t.inodeFor(found)
		t.attach(in, at)
	}
	t.leaveDeadPlaces(in)
	if in.node != nil && t.admitOwner(in, at, f) {
		return t.child(at) // The parent's origin may have moved.
	}
	if t.keepWatching(in, found, f) {
		// What was read before the watch began may be stale without an event to say so.
		if again, err := t.find(at, f); err == nil && t.standsFor(in, again) {
			found = again
		}
	}
	return in, t.observe(in, found), nil
}

func (t *Tree) standsFor(in *inode, found finding) bool {
	if !found.exists || in.kind != found.attr.Mode.Type() || in.node != found.node {
		return false
	}
	if in.node != nil {
		return true
	}
	if ino := in.rare().linkedIno; ino != 0 {
		return ino == found.live.Ino
	}
	return t.linked[found.live.Ino] == nil
}

func (t *Tree) inodeFor(found finding) *inode {
	kind := found.attr.Mode.Type()
	if found.node == nil {
		if in := t.linked[found.live.Ino]; in != nil && in.kind == kind {
			return in
		} else if in != nil {
			t.unshare(in)
		}
		return t.newInode(kind)
	}
	in := t.pinned[found.node.ID]
	if in == nil {
		in = t.newInode(kind)
		t.bind(in, found.node)
	}
	return in
}

// describe is childIn for an inode that is already known.
func (t *Tree) describe(in *inode) (Entry, error) {
	var found finding
	var err error
	switch {
	case in.unlinked:
		found = finding{exists: true, node: in.node, attr: in.node.Attr}
		found.attr.Nlink = 0
	case in.node != nil:
		found, err = t.inspect(in.node)
	case in.origin() != "":
		var st unix.Stat_t
		if found.exists, err = t.workspace.stat(in.origin(), &st); found.exists {
			found = t.unpinned(&st)
		}
	}
	if err != nil {
		return Entry{}, err
	}
	if !t.standsFor(in, found) {
		return Entry{}, unix.ESTALE
	}
	if t.keepWatching(in, found, nil) {
		return t.describe(in)
	}
	return t.observe(in, found), nil
}

// observe notes what the kernel is about to be told.
func (t *Tree) observe(in *inode, found finding) Entry {
	entry := Entry{Handle: in.handle, Attr: found.attr}
	if ino := in.rare().shownIno; ino != 0 {
		entry.Ino = ino
	}
	if found.live == (Stamp{}) {
		entry.Volatile = in.dir != nil && in.unwatched() || in.parent != nil && in.parent.unwatched()
		return entry
	}
	if in.node == nil && in.dir == nil && found.attr.Nlink > 1 {
		in.more().linkedIno, t.linked[found.live.Ino] = found.live.Ino, in
	}
	if in.dir == nil {
		seen := found.live.sum()
		entry.Outdated, in.seen = in.seen != seen && in.seen != 0, seen
	}
	entry.Volatile = needsWatch(in, found) && in.rare().watch == 0 || in.node == nil && in.parent != nil && in.parent.unwatched()
	if in.moved() && found.live.Ino != in.node.Stamp.Ino {
		// Its origin may be on the way to where the agent has moved it, which no watch need see.
		entry.Volatile = true
	}
	return entry
}

func (s Stamp) sum() uint64 {
	return mix(mix(mix(uint64(s.Size))+uint64(s.Mtime.Sec)<<30+uint64(s.Mtime.Nsec))+uint64(s.Ctime.Sec)<<30+uint64(s.Ctime.Nsec)) | 1
}

// walk returns the inode at a path, or nil. It follows no symbolic link.
func (t *Tree) walk(path string) (*inode, error) {
	in := t.root
	if path == "." {
		return in, nil
	}
	for name := range strings.SplitSeq(path, "/") {
		if in.dir == nil {
			return nil, unix.ENOTDIR
		}
		var err error
		if in, _, err = t.child(place{in, name}); in == nil {
			return nil, err
		}
	}
	return in, nil
}
