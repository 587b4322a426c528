package overlay

import (
	"maps"
	"slices"

	"golang.org/x/sys/unix"
)

// This file keeps the kernel's caches true to the owner's edits.

// needsWatch reports whether the watch on an inode's parent is not enough. A
// hard link can be edited under another name, and a pinned file may have moved.
func needsWatch(in *inode, found finding) bool {
	return in.dir != nil || in.node != nil || found.attr.Nlink > 1
}

// unwatched reports whether the owner could change a directory unnoticed.
func (in *inode) unwatched() bool { return in.dir.origin != "" && in.rare().watch == 0 }

// keepWatching watches the workspace file behind an inode if that is needed, and
// reports whether it has just started to. f, if given, is the parent's origin.
func (t *Tree) keepWatching(in *inode, found finding, f *folder) bool {
	if t.watcher == nil || found.live == (Stamp{}) || !needsWatch(in, found) ||
		in.rare().watchedIno == found.live.Ino || in.origin() == "" {
		return false
	}
	if t.looked != nil && in.lookups == 0 {
		return false // Only a patch is passing, and the kernel will cache nothing of it.
	}
	known := in.extra != nil && in.lookups > 0 && in.dir != nil
	t.watchOrigin(in, found.live.Ino, f)
	if known {
		// Another directory has taken its place.
		t.rescan(in)
	}
	return true
}

func (t *Tree) watchOrigin(in *inode, ino uint64, f *folder) {
	if t.unwatch(in); t.watcher == nil || in.origin() == "" {
		return
	}
	in.more().watchedIno = ino
	dir, name := split(in.origin())
	if f == nil || f.path != dir {
		own := t.workspace.folder(dir)
		defer own.close()
		f = &own
	}
	t.watcher.add(in, f, name)
}

func (t *Tree) unwatch(in *inode) {
	if in.extra == nil {
		return
	}
	if in.extra.watch != 0 {
		t.watcher.remove(in)
	}
	in.extra.watch, in.extra.watchedIno = 0, 0
}

func (t *Tree) drainEvents() {
	if t.watcher == nil {
		return
	}
	// A queue holds no more than this many reads, so a busy owner cannot keep us here.
	const maxReads = 256
	for range maxReads {
		events := t.watcher.pending()
		if len(events) == 0 {
			return
		}
		t.overlay.revision.Add(1)
		for _, e := range slices.Compact(events) {
			if e.mask&unix.IN_Q_OVERFLOW != 0 {
				t.rescanAll()
			}
			for _, in := range slices.Clone(t.watcher.watching[e.watch]) {
				t.handle(in, e)
			}
		}
	}
}

func (t *Tree) handle(in *inode, e event) {
	switch {
	case e.name != "":
		f := t.workspace.folder(in.dir.origin)
		defer f.close()
		at := place{in, e.name}
		if e.mask&unix.IN_MODIFY != 0 {
			t.noteOverwritten(&f, e.name)
		}
		if t.refresh(at, &f) == nil && e.mask&nameEvents != 0 {
			t.staleName(at)
		} else if e.mask&nameEvents != 0 {
			t.staleInode(in, true)
		}
		if len(t.formerlyAt) > 0 && e.mask&unix.IN_ISDIR != 0 {
			t.admitReturns()
		}
	case in.dir == nil || e.mask&(selfEvents|unix.IN_IGNORED|unix.IN_UNMOUNT) != 0:
		// It may no longer be the file at that path. The next look watches anew.
		t.unwatch(in)
		if in == t.root && e.mask&selfEvents != 0 {
			t.overlay.options.Log.Warn("the workspace was moved or deleted; the mount keeps to that directory until it is unmounted")
		}
		t.staleInode(in, true)
		if in.dir != nil {
			t.rescan(in)
		}
	default:
		t.staleInode(in, false)
	}
}

// noteOverwritten spoils the stamp of a base whose bytes were not kept, so that
// the owner's write counts even if it leaves the size and mtime as they were.
func (t *Tree) noteOverwritten(f *folder, name string) {
	key := baseKey{f.path, name}
	b, _ := t.tables.base(key)
	if b == nil || !b.Borrowed {
		return
	}
	if n := t.tables.node(b.ID); n != nil && n.Borrowed {
		return // The mount shows the new bytes.
	}
	// The event may be older than the base.
	var st unix.Stat_t
	if there, _ := f.stat(name, &st); there && st.Ino == b.Stamp.Ino && timeOf(st.Ctim) != b.Stamp.Ctime {
		b = b.clone()
		b.Stamp.Ino = 0
		t.amend(func() { t.overlay.put(putBase(key, b)) })
	}
}

// refresh takes in the owner's edit of a name, and returns the inode that is
// still there, if any.
func (t *Tree) refresh(at place, f *folder) *inode {
	known := at.parent.dir.children[at.name]
	if known == nil {
		return nil
	}
	if in, _, _ := t.childIn(at, f); in != known {
		return nil
	}
	if known.node == nil || known.node.follows() {
		t.staleInode(known, true)
	}
	return known
}

// rescan is for when anything in a directory may have changed unnoticed.
func (t *Tree) rescan(dir *inode) {
	f := t.workspace.folder(dir.dir.origin)
	var below []*inode
	for _, name := range slices.Collect(maps.Keys(dir.dir.children)) {
		if in := t.refresh(place{dir, name}, &f); in != nil && in.dir != nil {
			below = append(below, in)
		}
	}
	f.close()
	// The kernel may have cached that a name does not exist.
	names, _ := t.names(dir)
	for _, name := range names {
		if dir.dir.children[name] == nil {
			t.staleName(place{dir, name})
		}
	}
	t.staleInode(dir, true)
	for _, in := range below {
		t.rescan(in)
	}
}

// rescanAll is for when events were lost, among them those that end a watch.
func (t *Tree) rescanAll() {
	for _, in := range slices.Collect(maps.Values(t.inodes)) {
		if ino := in.rare().watchedIno; ino != 0 {
			t.watchOrigin(in, ino, nil)
			t.staleInode(in, false)
		}
	}
	t.rescan(t.root)
}
