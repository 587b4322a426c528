package overlay

import (
	"slices"

	"golang.org/x/sys/unix"

	"patchfs/internal/journal"
)

// Remove removes a name: that of an empty directory if isDir, else any other.
func (t *Tree) Remove(parent Handle, name string, isDir bool) error {
	return t.change(func() error {
		at, err := t.writablePlace(parent, name)
		if err != nil {
			return err
		}
		t.overlay.batch.priority = journal.Urgent
		return t.remove(at, isDir)
	})
}

func (t *Tree) existing(at place) (*inode, error) {
	in, _, err := t.child(at)
	if in == nil && err == nil {
		err = unix.ENOENT
	}
	return in, err
}

func (t *Tree) remove(at place, isDir bool) error {
	in, err := t.existing(at)
	switch {
	case err != nil:
		return err
	case isDir && in.dir == nil:
		return unix.ENOTDIR
	case !isDir && in.dir != nil:
		return unix.EISDIR
	case isDir:
		if err := t.requireEmpty(in); err != nil {
			return err
		}
	}
	n, err := t.pin(in, keepEvidence)
	if err != nil {
		return err
	}
	if isDir {
		t.dropEntries(n, false)
		if b, _ := t.tables.base(baseKeyOf(n.Origin)); b != nil {
			b = b.clone()
			b.emptied = true
			t.overlay.put(putBase(baseKeyOf(n.Origin), b))
		}
	}
	if n, err = t.removeName(n, at); err != nil {
		return err
	}
	t.save(in, n)
	if isDir {
		// The kernel has marked it dead, so an undo must not bring this inode back.
		delete(t.pinned, n.ID)
	}
	return nil
}

// removeName vacates a place and returns n without that name, for the caller to save.
func (t *Tree) removeName(n *Node, at place) (*Node, error) {
	dir, err := t.touchDirectory(at.parent, n, -1)
	if err != nil {
		return nil, err
	}
	key, below := entryKey{dir.ID, at.name}, baseKey{dir.Origin, at.name}
	if b, recorded := t.tables.base(below); b != nil {
		t.overlay.put(putEntry(key, 0))
	} else if t.overlay.put(dropEntry(key)); recorded {
		t.overlay.put(dropBase(below))
	}
	t.move(nil, at)
	n = n.withoutName(key)
	n.Ctime = dir.Ctime
	return n, nil
}

func (n *Node) withoutName(key entryKey) *Node {
	n = n.clone()
	n.names = slices.DeleteFunc(slices.Clone(n.names), func(k entryKey) bool { return k == key })
	n.Nlink -= min(n.Nlink, 1)
	return n
}
