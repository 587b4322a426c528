package overlay

import (
	"path"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"patchfs/internal/beneath"
	"patchfs/internal/gitdata"
)

// This file lets the owner's work show where a row of the tables covers it
// although the agent's changes do not.

// clockSlack is how far a file time may lag behind the clock.
const clockSlack = 20 * time.Millisecond

// admitOwner reports whether it changed what a pinned inode stands for. f is
// the origin of the inode's parent.
func (t *Tree) admitOwner(in *inode, at place, f *folder) bool {
	if f.path == "" || in.node.follows() {
		return t.admitMove(in)
	}
	switch b, _ := t.tables.base(baseKey{f.path, at.name}); {
	case in.node.IsDir() && b == nil:
		return t.joinDirectory(in, at, f)
	case b != nil && b.Mode.Type() == in.kind && (in.kind.IsRegular() || in.kind.IsSymlink()):
		return t.releaseUnchanged(in, b, at, f)
	}
	return false
}

// joinDirectory makes one directory of two that both sides created under one
// name. Otherwise the mount would show the owner's new git commits without
// those objects whose first two digits one of the agent's has too.
func (t *Tree) joinDirectory(in *inode, at place, f *folder) bool {
	live, _ := f.node(at.name)
	if !live.IsDir() {
		return false
	}
	n := in.node.clone()
	n.Origin, n.Stamp, n.Nlink = live.Origin, live.Stamp, n.Nlink+max(live.Nlink, 2)-2
	// The agent's attributes are no change to the owner's directory.
	live.ID, live.Mode, live.UID, live.GID, live.Xattrs = n.ID, n.Mode, n.UID, n.GID, n.Xattrs
	joined := t.amend(func() {
		t.overlay.put(putBase(baseKeyOf(n.Origin), live))
		for e := range entriesIn(t.tables.entries, n.ID) {
			if _, recorded := t.tables.base(baseKey{n.Origin, e.name}); !recorded {
				t.overlay.put(putBase(baseKey{n.Origin, e.name}, nil))
			}
		}
		t.save(in, n)
	})
	if joined {
		t.watchOrigin(in, live.Ino, f)
		t.rescan(in)
	}
	return joined
}

// releaseUnchanged gives a file that the agent rewrote to no effect back to the
// workspace, once the owner changes it. Otherwise one `git status` in the mount
// would keep the old index there through all the owner's checkouts.
func (t *Tree) releaseUnchanged(in *inode, b *Node, at place, f *folder) bool {
	n := in.node
	if n.Size != b.Size && at.name != "index" || n.Size > textEvidence || in.rare().changed == n {
		return false
	}
	// The base must serve this name alone.
	if other := t.tables.node(b.ID); other != nil && other != n || n.Origin != "" && n.Origin != b.Origin || n.Nlink > 1 || b.Nlink > 1 {
		return false
	}
	if !ownerWroteLast(n, b, f, at.name) {
		return false
	}
	if !t.sameAsBase(n, b) {
		in.more().changed = n
		return false
	}
	return t.amend(func() {
		t.overlay.put(dropEntry(n.names[0]))
		t.overlay.put(dropNode(n.ID))
		t.overlay.put(dropBase(baseKey{f.path, at.name}))
		t.overlay.onRollback(func() { t.bind(in, n) })
		t.bind(in, nil)
		// No workspace file has this sum, so the cached bytes are dropped.
		in.seen = 2
		t.staleInode(in, true)
	})
}

// ownerWroteLast keeps a file that is still being written from being taken
// away at a moment when it happens to equal its base.
func ownerWroteLast(n, b *Node, f *folder, name string) bool {
	var st unix.Stat_t
	if there, err := f.stat(name, &st); !there {
		return err == nil && n.Size > 0
	}
	live := StampOf(&st)
	written := time.Unix(n.Ctime.Sec, int64(n.Ctime.Nsec))
	return (live.Ino != b.Stamp.Ino || live.Size != b.Size || live.Mtime != b.Mtime || Mode(st.Mode) != b.Mode) &&
		time.Unix(st.Ctim.Unix()).Add(clockSlack).After(written)
}

func (t *Tree) sameAsBase(n, b *Node) bool {
	o := t.overlay
	if !gitdata.IsIndex(b.Origin) {
		differs, err := o.Differs(Change{Old: b, New: n})
		return !differs && err == nil
	}
	before, oldErr := o.ReadAll(b)
	after, newErr := o.ReadAll(n)
	return oldErr == nil && newErr == nil && gitdata.SameStage(before, after, o.siblingOf(b.Origin, t.tables))
}

// siblingOf reads the files beside a git index, from the mount or else the workspace.
func (o *Overlay) siblingOf(index string, side tables) gitdata.Sibling {
	return func(name string) []byte {
		name = join(path.Dir(index), name)
		c := comparison{workspace: o.workspace, before: side, after: side}
		n, _ := c.lookup(side, name)
		if n == nil || n.Borrowed {
			n, _ = o.workspace.node(name)
		}
		data, _ := o.ReadAll(n) // What cannot be read is an index that cannot be parsed.
		return data
	}
}

// removedGitDirectory returns the base of a directory of git's data that was
// removed in the mount. Git removes those that it empties, as in `git gc`, and
// that must not hide what the owner's git puts there later.
func (t *Tree) removedGitDirectory(at place) *Node {
	if gitdata.Dir(at.parent.dir.origin) == "" || at.parent.node == nil {
		return nil
	}
	if b := t.removedDirectory(at); b != nil && gitdata.Classify(b.Origin, unix.S_IFDIR) == gitdata.Data {
		return b
	}
	return nil
}

// removedDirectory returns the base of a directory that was removed in the mount
// and that the workspace still has.
func (t *Tree) removedDirectory(at place) *Node {
	b, _ := t.tables.base(baseKey{at.parent.dir.origin, at.name})
	if !b.IsDir() || !b.emptied || at.parent.node == nil {
		return nil
	}
	// A directory that follows its origin would vanish with it.
	if live, _ := t.workspace.node(b.Origin); !live.IsDir() {
		return nil
	}
	return b
}

// reviveForOwner brings back a removed directory if the owner has put something in it.
func (t *Tree) reviveForOwner(b *Node, at place) bool {
	key := entryKey{at.parent.node.ID, at.name}
	if id, _ := t.tables.entry(key); id != 0 {
		return false
	}
	entries, _ := t.workspace.list(b.Origin)
	return slices.ContainsFunc(entries, func(e beneath.Entry) bool {
		old, _ := t.tables.base(baseKey{b.Origin, e.Name})
		return old == nil
	}) && t.amend(func() {
		n := b.clone()
		n.ID, n.names, n.emptied = t.newID(), []entryKey{key}, false
		t.overlay.put(putNode(n))
		t.overlay.put(putEntry(key, n.ID))
		t.reopen(n, b)
		t.staleName(at)
	})
}

// reopen has a removed directory's names show through n, less those that it had.
func (t *Tree) reopen(n, removed *Node) {
	for old := range t.tables.basesIn(removed.Origin) {
		if old.node != nil {
			t.overlay.put(putEntry(entryKey{n.ID, old.name}, 0))
		}
	}
	b := removed.clone()
	b.ID, b.emptied = n.ID, false
	t.overlay.put(putBase(baseKeyOf(b.Origin), b))
}

// amend changes the tables in the transaction that is under way, or in one of its own.
func (t *Tree) amend(change func()) (ok bool) {
	if t.overlay.batch.open {
		change()
		return true
	}
	return t.overlay.transact(func() error {
		change()
		return nil
	}) == nil
}
