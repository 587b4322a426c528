package overlay

import (
	"cmp"
	"slices"

	"golang.org/x/sys/unix"

	"patchfs/internal/journal"
)

// AttrChange lists the attributes to set. Nil leaves one as it is.
type AttrChange struct {
	Perm         *Mode
	UID, GID     *uint32
	Size         *int64
	Atime, Mtime *Time
	// DropPrivileges clears the setuid and setgid bits, as a write does.
	DropPrivileges bool
}

// SetAttr changes a file's attributes.
func (t *Tree) SetAttr(h Handle, change AttrChange) (entry Entry, err error) {
	err = t.change(func() error {
		in, err := t.writableInode(h)
		if err == nil {
			err = t.setAttr(in, change)
		}
		if err == nil {
			entry, err = t.describe(in)
		}
		return err
	})
	return entry, err
}

func (t *Tree) setAttr(in *inode, change AttrChange) error {
	var n *Node
	var err error
	if change.Size != nil {
		n, err = t.resized(in, *change.Size)
	} else {
		n, err = t.pinAfresh(in)
	}
	if err != nil {
		return err
	}
	n.Ctime = Now()
	if change.DropPrivileges {
		n.dropPrivileges()
	}
	if change.Perm != nil {
		n.Mode = n.Mode.Type() | change.Perm.Perm()
	}
	n.UID, n.GID = *cmp.Or(change.UID, &n.UID), *cmp.Or(change.GID, &n.GID)
	n.Atime, n.Mtime = *cmp.Or(change.Atime, &n.Atime), *cmp.Or(change.Mtime, &n.Mtime)
	t.save(in, n)
	return nil
}

// resized is pin for a file that is truncated or extended to size.
func (t *Tree) resized(in *inode, size int64) (*Node, error) {
	keep := keepAll
	if size == 0 {
		keep, t.overlay.batch.priority = keepEvidence, journal.Urgent
	}
	n, err := t.pinFile(in, keep)
	if err != nil {
		return nil, err
	}
	t.cut(n, size, n.Size)
	n.Borrowed, n.Size = false, size
	return n, nil
}

func (n *Node) dropPrivileges() {
	n.Mode &^= unix.S_ISUID
	// Without group execute, the setgid bit grants nothing.
	if n.Mode&unix.S_IXGRP != 0 {
		n.Mode &^= unix.S_ISGID
	}
}

// Xattrs returns a file's extended attributes, which the caller must not change.
func (t *Tree) Xattrs(h Handle) ([]Xattr, error) {
	n, err := t.current(h)
	if err != nil {
		return nil, err
	}
	return n.Xattrs, nil
}

// maxXattrBytes bounds the names and values of one file together.
const maxXattrBytes = 128 << 10

// SetXattr sets an extended attribute. flags are those of setxattr(2).
func (t *Tree) SetXattr(h Handle, x Xattr, flags int) error {
	return t.editXattr(h, x.Name, func(others []Xattr, at int, existed bool) ([]Xattr, error) {
		size := len(x.Name) + len(x.Value)
		for _, other := range others {
			size += len(other.Name) + len(other.Value)
		}
		switch {
		case existed && flags&unix.XATTR_CREATE != 0:
			return nil, unix.EEXIST
		case !existed && flags&unix.XATTR_REPLACE != 0:
			return nil, unix.ENODATA
		case size > maxXattrBytes:
			return nil, unix.ENOSPC
		}
		return slices.Insert(others, at, x), nil
	})
}

// RemoveXattr removes an extended attribute.
func (t *Tree) RemoveXattr(h Handle, name string) error {
	return t.editXattr(h, name, func(others []Xattr, _ int, existed bool) ([]Xattr, error) {
		if !existed {
			return nil, unix.ENODATA
		}
		return others, nil
	})
}

// editXattr gives edit the attributes other than name, and where that one belongs.
func (t *Tree) editXattr(h Handle, name string, edit func(others []Xattr, at int, existed bool) ([]Xattr, error)) error {
	return t.change(func() error {
		in, err := t.writableInode(h)
		if err != nil {
			return err
		}
		n, err := t.pinAfresh(in)
		if err != nil {
			return err
		}
		others := slices.Clone(n.Xattrs)
		at, existed := slices.BinarySearchFunc(others, name, func(x Xattr, name string) int { return cmp.Compare(x.Name, name) })
		if existed {
			others = slices.Delete(others, at, at+1)
		}
		if n.Xattrs, err = edit(others, at, existed); err != nil {
			return err
		}
		n.Ctime = Now()
		t.save(in, n)
		return nil
	})
}
