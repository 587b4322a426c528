package fusefs

import (
	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"patchfs/overlay"
)

func spec(in *fuse.InHeader, mode uint32) overlay.Spec {
	return overlay.Spec{Owner: overlay.Owner{UID: in.Uid, GID: in.Gid}, Mode: overlay.Mode(mode)}
}

func (f *filesystem) create(in *fuse.InHeader, name string, spec overlay.Spec, out *fuse.EntryOut) fuse.Status {
	if f.isTurn(in.NodeId, name) {
		return fuse.Status(unix.EEXIST)
	}
	entry, err := f.tree.Create(handle(in), name, spec)
	return f.replyEntry(out, entry, err)
}

func (f *filesystem) Create(_ cancel, in *fuse.CreateIn, name string, out *fuse.CreateOut) fuse.Status {
	f.openNew(in.Flags, &out.OpenOut)
	status := f.create(&in.InHeader, name, spec(&in.InHeader, unix.S_IFREG|in.Mode&0o7777), &out.EntryOut)
	if status == fuse.Status(unix.EEXIST) && in.Flags&unix.O_EXCL == 0 {
		// The owner or a patch made it since the lookup. This has the kernel look again.
		return fuse.Status(unix.ESTALE)
	}
	return status
}

func (f *filesystem) Tmpfile(_ cancel, in *fuse.CreateIn, out *fuse.CreateOut) fuse.Status {
	f.openNew(in.Flags, &out.OpenOut)
	entry, err := f.tree.CreateUnnamed(handle(&in.InHeader), spec(&in.InHeader, unix.S_IFREG|in.Mode&0o7777))
	return f.replyEntry(&out.EntryOut, entry, err)
}

func (f *filesystem) Mknod(_ cancel, in *fuse.MknodIn, name string, out *fuse.EntryOut) fuse.Status {
	node := spec(&in.InHeader, in.Mode)
	node.Rdev = in.Rdev
	return f.create(&in.InHeader, name, node, out)
}

func (f *filesystem) Mkdir(_ cancel, in *fuse.MkdirIn, name string, out *fuse.EntryOut) fuse.Status {
	return f.create(&in.InHeader, name, spec(&in.InHeader, unix.S_IFDIR|in.Mode&0o7777), out)
}

func (f *filesystem) Symlink(_ cancel, in *fuse.InHeader, target, name string, out *fuse.EntryOut) fuse.Status {
	link := spec(in, unix.S_IFLNK|0o777)
	link.Target = target
	return f.create(in, name, link, out)
}

func (f *filesystem) Link(_ cancel, in *fuse.LinkIn, name string, out *fuse.EntryOut) fuse.Status {
	if in.Oldnodeid == turnHandle {
		return fuse.EPERM
	}
	entry, err := f.tree.Link(overlay.Handle(in.Oldnodeid), handle(&in.InHeader), name)
	return f.replyEntry(out, entry, err)
}

func (f *filesystem) Unlink(_ cancel, in *fuse.InHeader, name string) fuse.Status {
	if f.isTurn(in.NodeId, name) {
		return fuse.EPERM
	}
	return f.status(f.tree.Remove(handle(in), name, false))
}

func (f *filesystem) Rmdir(_ cancel, in *fuse.InHeader, name string) fuse.Status {
	return f.status(f.tree.Remove(handle(in), name, true))
}

func (f *filesystem) Rename(_ cancel, in *fuse.RenameIn, name, newName string) fuse.Status {
	if f.isTurn(in.NodeId, name) || f.isTurn(in.Newdir, newName) {
		return fuse.EPERM
	}
	var mode overlay.RenameMode
	switch in.Flags {
	case 0:
		mode = overlay.Replace
	case unix.RENAME_NOREPLACE:
		mode = overlay.NoReplace
	case unix.RENAME_EXCHANGE:
		mode = overlay.Exchange
	default:
		return fuse.EINVAL
	}
	return f.status(f.tree.Rename(handle(&in.InHeader), name, overlay.Handle(in.Newdir), newName, mode))
}

func (f *filesystem) ReadDirPlus(_ cancel, in *fuse.ReadIn, out *fuse.DirEntryList) fuse.Status {
	return f.status(f.tree.List(handle(&in.InHeader), overlay.Cookie(in.Offset),
		func(name string, next overlay.Cookie, entry overlay.Entry) bool {
			if f.isTurn(in.NodeId, name) {
				return true
			}
			reply := out.AddDirLookupEntry(fuse.DirEntry{Name: name, Off: uint64(next), Ino: entry.Ino, Mode: uint32(entry.Mode)})
			if reply != nil && entry.Handle != 0 {
				fillEntry(reply, &entry)
			}
			return reply != nil
		}))
}
