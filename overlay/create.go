package overlay

import (
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// Owner is a user and a group.
type Owner struct{ UID, GID uint32 }

// Spec describes a file to be made.
type Spec struct {
	Owner
	// Mode has the umask applied.
	Mode   Mode
	Rdev   uint32
	Target string
}

func daemonOwner() Owner { return Owner{UID: uint32(os.Geteuid()), GID: uint32(os.Getegid())} }

func newNode(mode Mode, owner Owner) *Node {
	now := Now()
	n := &Node{Attr: Attr{Mode: mode, UID: owner.UID, GID: owner.GID, Atime: now, Mtime: now, Ctime: now}}
	if mode.IsDir() {
		n.Nlink, n.Size, n.Blocks = 1, 4096, 8
	}
	return n
}

// Create makes a file of any type. It counts as a Lookup.
func (t *Tree) Create(parent Handle, name string, spec Spec) (entry Entry, err error) {
	return t.changeEntry(func() (*inode, error) {
		at, err := t.creatablePlace(parent, name, spec.Mode)
		if err != nil {
			return nil, err
		}
		return t.create(at, spec)
	})
}

// CreateUnnamed makes a regular file with no name, as O_TMPFILE does.
func (t *Tree) CreateUnnamed(parent Handle, spec Spec) (Entry, error) {
	entry, err := t.changeEntry(func() (*inode, error) {
		dir, err := t.directory(parent)
		if err != nil {
			return nil, err
		}
		in, n, err := t.fresh(dir, spec)
		if err == nil {
			t.save(in, n)
		}
		return in, err
	})
	// The kernel takes this link away again as it opens the file.
	entry.Nlink = 1
	return entry, err
}

// Link gives a file another name. It counts as a Lookup.
func (t *Tree) Link(h, parent Handle, name string) (Entry, error) {
	return t.changeEntry(func() (*inode, error) {
		in, err := t.writableInode(h)
		if err != nil {
			return nil, err
		}
		at, err := t.writablePlace(parent, name)
		if err == nil {
			err = t.requireVacant(at)
		}
		if err != nil {
			return nil, err
		}
		n, err := t.pin(in, keepEvidence)
		if err != nil {
			return nil, err
		}
		return in, t.addName(in, n, at)
	})
}

// changeEntry is change for an operation that hands the kernel an inode.
func (t *Tree) changeEntry(op func() (*inode, error)) (entry Entry, err error) {
	err = t.change(func() error {
		in, err := op()
		if err == nil {
			entry, err = t.describe(in)
		}
		if err == nil {
			in.lookups++
			t.overlay.onRollback(func() { in.lookups-- })
		}
		return err
	})
	return entry, err
}

func (t *Tree) create(at place, spec Spec) (*inode, error) {
	if err := t.requireVacant(at); err != nil {
		return nil, err
	}
	in, n, err := t.fresh(at.parent, spec)
	if err != nil {
		return nil, err
	}
	var removed *Node
	if n.IsDir() {
		removed = t.removedDirectory(at)
	}
	if removed == nil {
		return in, t.addName(in, n, at)
	}
	// A checkout there and back must not cut the directory off from the owner's later work.
	n.Origin, n.Stamp = removed.Origin, removed.Stamp
	if err = t.addName(in, n, at); err == nil {
		t.reopen(n, removed)
	}
	return in, err
}

// fresh makes an inode and its node, which has no name yet.
func (t *Tree) fresh(dir *inode, spec Spec) (*inode, *Node, error) {
	parent, err := t.describe(dir)
	if err != nil {
		return nil, nil, err
	}
	if parent.Mode&unix.S_ISGID != 0 {
		if spec.GID = parent.GID; spec.Mode.IsDir() {
			spec.Mode |= unix.S_ISGID
		}
	}
	n := newNode(spec.Mode, spec.Owner)
	n.ID, n.Rdev, n.Target = t.newID(), spec.Rdev, spec.Target
	n.Ino, n.Size = madeIno|uint64(n.ID), n.Size+int64(len(spec.Target))
	return t.newInode(spec.Mode.Type()), n, nil
}

func (t *Tree) requireVacant(at place) error {
	if at.parent.unlinked {
		return unix.ENOENT
	}
	existing, _, err := t.child(at)
	if existing != nil {
		return unix.EEXIST
	}
	if err != nil {
		return err
	}
	return t.requireVisible(at)
}

// addName saves n, a pinned copy of the inode's node, with a name at a vacant place.
func (t *Tree) addName(in *inode, n *Node, at place) error {
	dir, err := t.touchDirectory(at.parent, n, 1)
	if err != nil {
		return err
	}
	key := entryKey{dir.ID, at.name}
	t.dropVanished(key)
	if _, recorded := t.tables.base(baseKey{dir.Origin, at.name}); !recorded && dir.Origin != "" {
		t.overlay.put(putBase(baseKey{dir.Origin, at.name}, nil))
	}
	n.names, n.Nlink, n.Ctime = append(slices.Clip(n.names), key), n.Nlink+1, dir.Ctime
	t.save(in, n)
	t.overlay.put(putEntry(key, n.ID))
	t.move(in, at)
	return nil
}

// touchDirectory records that a directory gains or loses a child.
func (t *Tree) touchDirectory(in *inode, child *Node, gain int) (*Node, error) {
	dir, err := t.pin(in, keepNothing)
	if err != nil {
		return nil, err
	}
	if child.IsDir() {
		dir.countSubdirectory(gain)
	}
	dir.Mtime = Now()
	dir.Ctime = dir.Mtime
	t.save(in, dir)
	return dir, nil
}

func (n *Node) countSubdirectory(gain int) {
	// Some filesystems give every directory one link.
	if n.Nlink > 2 || n.Nlink == 2 && gain > 0 {
		n.Nlink = uint32(int(n.Nlink) + gain)
	}
}
