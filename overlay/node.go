package overlay

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// ID names a node in an overlay's tables. All hard links to a file share one.
// Zero means that the overlay holds no record: the node is the workspace's.
type ID uint64

// Mode holds st_mode: the file type and the permission bits.
type Mode uint32

// Type returns the S_IFMT bits.
func (m Mode) Type() Mode { return m & unix.S_IFMT }

// Perm returns the permission bits, setuid, setgid and sticky included.
func (m Mode) Perm() Mode { return m & 0o7777 }

// IsDir reports whether m describes a directory.
func (m Mode) IsDir() bool { return m.Type() == unix.S_IFDIR }

// IsRegular reports whether m describes a regular file.
func (m Mode) IsRegular() bool { return m.Type() == unix.S_IFREG }

// IsSymlink reports whether m describes a symbolic link.
func (m Mode) IsSymlink() bool { return m.Type() == unix.S_IFLNK }

// Time is a file time. It is not a count of nanoseconds because utimensat
// accepts years that such a count cannot hold.
type Time struct {
	Sec  int64
	Nsec uint32
}

// Now returns the current time.
func Now() Time {
	now := time.Now()
	return Time{Sec: now.Unix(), Nsec: uint32(now.Nanosecond())}
}

// Timespec returns t as system calls take it.
func (t Time) Timespec() unix.Timespec { return unix.Timespec{Sec: t.Sec, Nsec: int64(t.Nsec)} }

// After reports whether t is later than u.
func (t Time) After(u Time) bool { return t.Sec > u.Sec || t.Sec == u.Sec && t.Nsec > u.Nsec }

func timeOf(ts unix.Timespec) Time { return Time{Sec: ts.Sec, Nsec: uint32(ts.Nsec)} }

// Attr is what stat reports.
type Attr struct {
	Ino                 uint64
	Size, Blocks        int64
	Atime, Mtime, Ctime Time
	Mode                Mode
	Nlink               uint32
	UID, GID            uint32
	Rdev                uint32
}

// Stamp identifies one state of a workspace file. Equal stamps mean that
// nobody touched it; with unequal ones only the content can tell.
type Stamp struct {
	Ino          uint64
	Size         int64
	Mtime, Ctime Time
}

// StampOf returns the stamp of the file that st describes.
func StampOf(st *unix.Stat_t) Stamp {
	return Stamp{Ino: st.Ino, Size: st.Size, Mtime: timeOf(st.Mtim), Ctime: timeOf(st.Ctim)}
}

// Xattr is one extended attribute.
type Xattr struct{ Name, Value string }

// Node is one version of a file, directory, link or special file. A Node is
// immutable once it has been handed out: a change makes a new one.
type Node struct {
	ID ID
	Attr
	// Xattrs is sorted by name.
	Xattrs []Xattr
	// Target is a symbolic link's text.
	Target string
	// Origin is the workspace path that the node came from, "." for the root,
	// and empty for a node made in the mount. It survives renames and edits.
	Origin string
	// Stamp is the state of the file at Origin when the node was taken from it.
	Stamp Stamp
	// Borrowed says that a regular file's bytes are not stored: they are those
	// of the workspace file at Origin.
	Borrowed bool

	// extents place the stored bytes, in file order. Gaps are holes.
	extents []extent
	// memory, if set, is the file's bytes. No node in the tables has it.
	memory []byte
	// names are the directory entries that lead to the node.
	names []entryKey
	// formerOrigins are where a directory came from before each of its moves that
	// the workspace has made too, oldest first.
	formerOrigins []string
	// emptied marks the base of a directory that was removed. Its children all
	// have bases of their own, so any other name in it is the owner's.
	emptied bool
}

// IsDir reports whether n exists and is a directory.
func (n *Node) IsDir() bool { return n != nil && n.Mode.IsDir() }

// IsRegular reports whether n exists and is a regular file.
func (n *Node) IsRegular() bool { return n != nil && n.Mode.IsRegular() }

// SharesContent reports, without reading, that two regular files have the same
// bytes because they keep them in the same place. False proves nothing.
func (n *Node) SharesContent(other *Node) bool {
	if !n.IsRegular() || !other.IsRegular() || n.Borrowed != other.Borrowed {
		return false
	}
	if n.Borrowed {
		return n.Origin == other.Origin || n.Ino == other.Ino && n.Stamp == other.Stamp
	}
	return n.Size == other.Size && slices.Equal(n.extents, other.extents)
}

// SameMetadata reports whether two nodes agree in type, permissions, owner,
// link text and extended attributes. Times are not compared.
func (n *Node) SameMetadata(other *Node) bool {
	return n.Mode == other.Mode && n.UID == other.UID && n.GID == other.GID && n.Rdev == other.Rdev &&
		n.Target == other.Target && slices.Equal(n.Xattrs, other.Xattrs)
}

func (n *Node) clone() *Node {
	c := *n
	return &c
}
