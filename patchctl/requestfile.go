package patchctl

import (
	"context"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"patchfs/internal/turndir"
)

// requestFile is a control file that takes requests.
type requestFile struct {
	fs.Inode
	tree     *tree
	endpoint Endpoint
}

var _ interface {
	fs.NodeOpener
	fs.NodeGetattrer
	fs.NodeSetattrer
} = (*requestFile)(nil)

func (f *requestFile) Open(ctx context.Context, flags uint32) (fs.FileHandle, uint32, syscall.Errno) {
	reply := uint32(fuse.FOPEN_DIRECT_IO)
	if flags&turndir.OpenWithoutFlush != 0 {
		reply |= fuse.FOPEN_NOFLUSH
	}
	return &descriptor{file: f, opener: callerOf(ctx).thread, session: f.tree.backend.Open(f.endpoint)}, reply, 0
}

func (f *requestFile) Getattr(_ context.Context, _ fs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	f.tree.describe(&out.Attr, modeWritable, 0)
	out.SetTimeout(forever)
	return 0
}

// Setattr lets truncation and touch pass: there is no content for them to change.
func (f *requestFile) Setattr(ctx context.Context, h fs.FileHandle, in *fuse.SetAttrIn, out *fuse.AttrOut) syscall.Errno {
	if in.Valid&(fuse.FATTR_MODE|fuse.FATTR_UID|fuse.FATTR_GID) != 0 {
		return syscall.EPERM
	}
	return f.Getattr(ctx, h, out)
}

// descriptor is one open of a requestFile, with all its duplicates.
type descriptor struct {
	file   *requestFile
	opener thread
	// writer made the latest write.
	writer atomic.Pointer[Caller]

	// mu guards what follows, and is held while a request is carried out.
	mu      sync.Mutex
	session Session
	// position is the file offset as the kernel has it.
	position int64
	// result is the latest result, of which served bytes have been read.
	result []byte
	served int
}

var _ interface {
	fs.FileWriter
	fs.FileReader
	fs.FileFlusher
	fs.FileFsyncer
	fs.FileReleaser
} = (*descriptor)(nil)

func (d *descriptor) Write(ctx context.Context, data []byte, offset int64) (uint32, syscall.Errno) {
	d.mu.Lock()
	defer d.mu.Unlock()
	caller := callerOf(ctx)
	d.writer.Store(&Caller{UID: caller.UID, GID: caller.GID, thread: caller.thread})
	if err := d.session.Write(caller, data); err != nil {
		return 0, d.file.tree.errno(err)
	}
	d.position = offset + int64(len(data))
	return uint32(len(data)), 0
}

// Read goes on from the last read, since the offset also counts what was
// written. Offset zero starts the result again.
func (d *descriptor) Read(ctx context.Context, dest []byte, offset int64) (fuse.ReadResult, syscall.Errno) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.session.Progress() == EndsAtClose {
		// Asking for the result is as clear an end as closing. A failure is in the result.
		_ = d.session.End(callerOf(ctx))
	}
	if result := d.session.TakeResult(); result != nil {
		d.result, d.served = result, 0
	} else if offset == 0 {
		d.served = 0
	}
	n := copy(dest, d.result[d.served:])
	d.served += n
	d.position = offset + int64(n)
	return fuse.ReadResultData(dest[:n]), 0
}

// Flush is sent for every close of every duplicate, and a shell makes many:
// each command in `{ a; b; } >apply` closes one as it exits.
func (d *descriptor) Flush(ctx context.Context) syscall.Errno {
	writer := d.writer.Load()
	if writer == nil {
		return 0
	}
	closer := callerOf(ctx)
	wrote := closer.thread.sameProcess(writer.thread)
	if wrote {
		d.mu.Lock()
	} else if !d.mu.TryLock() {
		return 0 // A child that drops its copy must not queue behind a patch that waits.
	}
	defer d.mu.Unlock()
	switch progress := d.session.Progress(); {
	case progress == Idle:
		return 0
	case wrote && closer.thread.killed():
		return d.file.tree.errno(d.session.Abort())
	case wrote && progress == EndsAtClose, !d.openElsewhere(closer.thread, wrote):
		closer.UID, closer.GID = writer.UID, writer.GID
		return d.file.tree.errno(d.session.End(closer))
	}
	return 0
}

// openElsewhere looks for a duplicate in the processes likely to hold one. The
// kernel tells of the last close only afterwards, too late to make it fail.
func (d *descriptor) openElsewhere(closer thread, wrote bool) bool {
	// The offset tells this descriptor from others on the file. It lags during a
	// write, which may be under way if someone else is closing.
	holds := func(t thread) bool {
		return t.hasOpen(func(info fields) bool {
			return info.has("ino", d.file.StableAttr().Ino) && (!wrote || info.has("pos", uint64(d.position)))
		})
	}
	return holds(d.opener) || holds(d.writer.Load().thread) || holds(closer) || holds(closer.parent())
}

func (*descriptor) Fsync(context.Context, uint32) syscall.Errno { return 0 }

func (d *descriptor) Release(context.Context) syscall.Errno {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.session.Progress() != Idle {
		_ = d.session.End(d.writer.Load()) // Nobody is left to hear; the delta has the outcome.
	}
	return 0
}
