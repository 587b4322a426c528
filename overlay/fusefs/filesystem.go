package fusefs

import (
	"errors"
	"log/slog"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"patchfs/overlay"
)

const (
	// cacheTime stands for "until told otherwise".
	cacheTime = 1000 * time.Hour
	// volatileTime bounds how late an edit shows where the workspace cannot be watched.
	volatileTime = 40 * time.Millisecond
	// blockSize is what buffered writers take as a hint. Each write is a round trip.
	blockSize = 64 << 10

	turnName   = ".turn"
	turnHandle = 1 << 62
	turnIno    = 1<<53 - 1
)

// filesystem translates requests into calls on the tree. What it does not
// implement, OPENDIR among it, gets ENOSYS and is never sent again.
type filesystem struct {
	fuse.RawFileSystem
	tree       *overlay.Tree
	device     int
	notifier   *notifier
	prefetcher *prefetcher
	log        *slog.Logger
	turnTarget string
	wakeTime   overlay.Time
	// directIsCoherent says that the kernel flushes and drops cached pages before a
	// direct write, as it does from Linux 6.6.
	directIsCoherent atomic.Bool
}

type cancel = <-chan struct{}

const (
	opRead     = 15
	opFsync    = 20
	opInit     = 26
	opFsyncDir = 30
)

// intercept sees each request before go-fuse does, for what its interface has no room for.
func (f *filesystem) intercept(request *fuse.InHeader, stepAside func()) (answered bool) {
	switch request.Opcode {
	case opInit:
		f.directIsCoherent.Store((*fuse.InitIn)(unsafe.Pointer(request)).Flags64()&fuse.CAP_DIRECT_IO_ALLOW_MMAP != 0)
	case opFsync, opFsyncDir:
		stepAside()
	case opRead:
		in := (*fuse.ReadIn)(unsafe.Pointer(request))
		if in.Offset == 0 {
			f.prefetcher.beside(handle(request), stepAside)
		}
		return f.spliceRead(in)
	}
	return false
}

func handle(header *fuse.InHeader) overlay.Handle { return overlay.Handle(header.NodeId) }

// status is the one place where an error becomes an errno.
func (f *filesystem) status(err error) fuse.Status {
	if err == nil {
		return fuse.OK
	}
	// ENOSYS would switch the operation off for good.
	if errno, ok := errors.AsType[unix.Errno](err); ok && errno != unix.ENOSYS {
		return fuse.Status(errno)
	}
	f.log.Error("a file operation failed", "error", err)
	return fuse.EIO
}

func (f *filesystem) isTurn(parent uint64, name string) bool {
	return name == turnName && parent == fuse.FUSE_ROOT_ID && f.turnTarget != ""
}

func (f *filesystem) turnEntry() (overlay.Entry, error) {
	root, err := f.tree.GetAttr(overlay.RootHandle)
	attr := root.Attr
	attr.Ino, attr.Mode, attr.Nlink, attr.Size, attr.Blocks = turnIno, unix.S_IFLNK|0o777, 1, int64(len(f.turnTarget)), 0
	return overlay.Entry{Handle: turnHandle, Attr: attr}, err
}

func fillAttr(out *fuse.Attr, a *overlay.Attr) {
	*out = fuse.Attr{
		Ino: a.Ino, Size: uint64(a.Size), Blocks: uint64(a.Blocks), Blksize: blockSize,
		Atime: uint64(a.Atime.Sec), Mtime: uint64(a.Mtime.Sec), Ctime: uint64(a.Ctime.Sec),
		Atimensec: a.Atime.Nsec, Mtimensec: a.Mtime.Nsec, Ctimensec: a.Ctime.Nsec,
		Mode: uint32(a.Mode), Nlink: a.Nlink, Owner: fuse.Owner{Uid: a.UID, Gid: a.GID}, Rdev: a.Rdev,
	}
}

func timeout(entry *overlay.Entry) time.Duration {
	if entry.Volatile {
		return volatileTime
	}
	return cacheTime
}

func fillEntry(out *fuse.EntryOut, entry *overlay.Entry) {
	out.NodeId = uint64(entry.Handle)
	fillAttr(&out.Attr, &entry.Attr)
	out.SetEntryTimeout(timeout(entry))
	out.SetAttrTimeout(timeout(entry))
}

func (f *filesystem) replyEntry(out *fuse.EntryOut, entry overlay.Entry, err error) fuse.Status {
	if err == nil {
		f.dropOutdated(&entry)
		fillEntry(out, &entry)
	}
	return f.status(err)
}

func (f *filesystem) replyAttr(out *fuse.AttrOut, entry overlay.Entry, err error) fuse.Status {
	if err == nil {
		f.dropOutdated(&entry)
		fillAttr(&out.Attr, &entry.Attr)
		out.SetTimeout(timeout(&entry))
	}
	return f.status(err)
}

func (f *filesystem) dropOutdated(entry *overlay.Entry) {
	if entry.Outdated {
		f.notifier.dropPages(entry.Handle, 0, 0)
	}
}

func (f *filesystem) Lookup(_ cancel, in *fuse.InHeader, name string, out *fuse.EntryOut) fuse.Status {
	if f.isTurn(in.NodeId, name) {
		entry, err := f.turnEntry()
		return f.replyEntry(out, entry, err)
	}
	entry, err := f.tree.Lookup(handle(in), name)
	return f.replyEntry(out, entry, err)
}

func (f *filesystem) Forget(id, count uint64) { f.tree.Forget(overlay.Handle(id), count) }

func (f *filesystem) GetAttr(_ cancel, in *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	if in.NodeId == turnHandle {
		entry, err := f.turnEntry()
		return f.replyAttr(out, entry, err)
	}
	entry, err := f.tree.GetAttr(handle(&in.InHeader))
	return f.replyAttr(out, entry, err)
}

func (f *filesystem) SetAttr(c cancel, in *fuse.SetAttrIn, out *fuse.AttrOut) fuse.Status {
	if in.NodeId == turnHandle {
		return fuse.EPERM
	}
	change := attrChange(in)
	if change.Mtime != nil && *change.Mtime == f.wakeTime {
		return f.GetAttr(c, &fuse.GetAttrIn{InHeader: in.InHeader}, out)
	}
	entry, err := f.tree.SetAttr(handle(&in.InHeader), change)
	return f.replyAttr(out, entry, err)
}

func attrChange(in *fuse.SetAttrIn) overlay.AttrChange {
	timeOf := func(nowFlag uint32, sec uint64, nsec uint32) overlay.Time {
		if in.Valid&nowFlag != 0 {
			return overlay.Now()
		}
		return overlay.Time{Sec: int64(sec), Nsec: nsec}
	}
	return overlay.AttrChange{
		Perm:           when(in.Valid&fuse.FATTR_MODE, overlay.Mode(in.Mode)),
		UID:            when(in.Valid&fuse.FATTR_UID, in.Owner.Uid),
		GID:            when(in.Valid&fuse.FATTR_GID, in.Owner.Gid),
		Size:           when(in.Valid&fuse.FATTR_SIZE, int64(in.Size)),
		Atime:          when(in.Valid&fuse.FATTR_ATIME, timeOf(fuse.FATTR_ATIME_NOW, in.Atime, in.Atimensec)),
		Mtime:          when(in.Valid&fuse.FATTR_MTIME, timeOf(fuse.FATTR_MTIME_NOW, in.Mtime, in.Mtimensec)),
		DropPrivileges: in.Valid&fuse.FATTR_KILL_SUIDGID != 0,
	}
}

func when[T any](valid uint32, value T) *T {
	if valid == 0 {
		return nil
	}
	return new(value)
}

func (f *filesystem) Readlink(_ cancel, in *fuse.InHeader) ([]byte, fuse.Status) {
	if in.NodeId == turnHandle {
		return []byte(f.turnTarget), fuse.OK
	}
	target, err := f.tree.Readlink(handle(in))
	return []byte(target), f.status(err)
}

func (f *filesystem) StatFs(_ cancel, _ *fuse.InHeader, out *fuse.StatfsOut) fuse.Status {
	var st unix.Statfs_t
	err := f.tree.Statfs(&st)
	*out = fuse.StatfsOut{
		Blocks: st.Blocks, Bfree: st.Bfree, Bavail: st.Bavail, Files: st.Files, Ffree: st.Ffree,
		Bsize: uint32(st.Bsize), Frsize: uint32(st.Frsize), NameLen: unix.NAME_MAX,
	}
	return f.status(err)
}
