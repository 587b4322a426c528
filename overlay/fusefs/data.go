package fusefs

import (
	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"patchfs/overlay"
)

// Open is answered only if some paths are read-only, to refuse them at open(2).
// Otherwise ENOSYS lets the kernel open files without asking.
func (f *filesystem) Open(_ cancel, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	if !f.tree.Restricted() {
		return fuse.ENOSYS
	}
	out.OpenFlags = fuse.FOPEN_KEEP_CACHE
	if in.Flags&unix.O_ACCMODE == unix.O_RDONLY {
		return fuse.OK
	}
	return f.status(f.tree.CheckWritable(handle(&in.InHeader)))
}

func (f *filesystem) Read(_ cancel, in *fuse.ReadIn, buf []byte) (fuse.ReadResult, fuse.Status) {
	n, err := f.tree.Read(handle(&in.InHeader), buf, int64(in.Offset))
	if err != nil {
		return nil, f.status(err)
	}
	return filled(n), fuse.OK
}

// filled is a read's result that is already in the reply buffer.
type filled int

func (n filled) Bytes(buf []byte) ([]byte, fuse.Status) { return buf[:n], fuse.OK }
func (n filled) Size() int                              { return int(n) }
func (filled) Done()                                    {}

// directHandle marks a file that was opened for direct I/O.
const directHandle = 1

// openNew sets how a file that has just been created is opened. If that is only
// for writing, its bytes go past the page cache. That saves a copy, the GETXATTR
// before the first write, and the second WRITE for bytes that start inside a page.
func (f *filesystem) openNew(flags uint32, out *fuse.OpenOut) {
	if out.OpenFlags = fuse.FOPEN_KEEP_CACHE; flags&unix.O_ACCMODE == unix.O_WRONLY && f.directIsCoherent.Load() {
		out.Fh, out.OpenFlags = directHandle, out.OpenFlags|fuse.FOPEN_DIRECT_IO
	}
}

func (f *filesystem) Write(_ cancel, in *fuse.WriteIn, data []byte) (uint32, fuse.Status) {
	fromMapping := in.WriteFlags&fuse.WRITE_CACHE != 0
	outdated, err := f.tree.Write(handle(&in.InHeader), data, int64(in.Offset), overlay.WriteOptions{
		Append:         in.Flags&unix.O_APPEND != 0 && !fromMapping,
		Direct:         in.Fh == directHandle && !fromMapping,
		DropPrivileges: in.WriteFlags&fuse.WRITE_KILL_SUIDGID != 0,
	})
	if outdated {
		// The kernel dropped these pages before it asked, but a reader may have been quicker than we.
		f.notifier.dropPages(handle(&in.InHeader), in.Offset, uint64(len(data)))
	}
	return uint32(len(data)), f.status(err)
}

func (f *filesystem) Fsync(_ cancel, in *fuse.FsyncIn) fuse.Status {
	return f.status(f.tree.Sync(handle(&in.InHeader)))
}

func (f *filesystem) FsyncDir(c cancel, in *fuse.FsyncIn) fuse.Status { return f.Fsync(c, in) }

func (f *filesystem) Fallocate(_ cancel, in *fuse.FallocateIn) fuse.Status {
	return f.status(f.tree.Allocate(handle(&in.InHeader), int64(in.Offset), int64(in.Length), in.Mode))
}

func (f *filesystem) Lseek(_ cancel, in *fuse.LseekIn, out *fuse.LseekOut) fuse.Status {
	offset, err := f.tree.Seek(handle(&in.InHeader), int64(in.Offset), int(in.Whence))
	out.Offset = uint64(offset)
	return f.status(err)
}

// Ioctl answers as a disk does to a request that it does not know.
func (*filesystem) Ioctl(cancel, *fuse.IoctlIn, []byte, *fuse.IoctlOut, []byte) fuse.Status {
	return fuse.Status(unix.ENOTTY)
}

// Flush has nothing to do, since every write is stored before it is answered.
// ENOSYS spares each close a round trip.
func (*filesystem) Flush(cancel, *fuse.FlushIn) fuse.Status { return fuse.ENOSYS }
