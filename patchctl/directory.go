package patchctl

import (
	"context"
	"hash/fnv"
	"iter"
	"strconv"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
)

// directory is a read-only directory whose entries are computed on demand.
type directory struct {
	fs.Inode
	tree *tree
	// entries yields at least the entry called name, or all if name is empty.
	entries func(name string) iter.Seq[entry]
}

var _ interface {
	fs.NodeLookuper
	fs.NodeReaddirer
	fs.NodeGetattrer
	fs.NodeUnlinker
	fs.NodeRmdirer
} = (*directory)(nil)

func (d *directory) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	for e := range d.entries(name) {
		if e.name != name {
			continue
		}
		id := fs.StableAttr{Mode: e.mode, Ino: d.inodeNumber(name)}
		if e.fresh {
			id.Gen = d.tree.generation.Add(1)
		} else {
			out.SetEntryTimeout(forever)
		}
		d.tree.describe(&out.Attr, e.mode, 0)
		return d.NewInode(ctx, e.node(), id), 0
	}
	return nil, syscall.ENOENT
}

// inodeNumber is the same for all nodes of one name, since cp and `tail -F`
// take a new number for a replaced file.
func (d *directory) inodeNumber(name string) uint64 {
	hash := fnv.New64a()
	_, _ = hash.Write(append(strconv.AppendUint(nil, d.StableAttr().Ino, 10), "/"+name...))
	return hash.Sum64() >> 1
}

func (d *directory) Readdir(context.Context) (fs.DirStream, syscall.Errno) {
	var list []fuse.DirEntry
	for e := range d.entries("") {
		list = append(list, fuse.DirEntry{Name: e.name, Mode: e.mode, Ino: d.inodeNumber(e.name)})
	}
	return fs.NewListDirStream(list), 0
}

func (d *directory) Getattr(_ context.Context, _ fs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	d.tree.describe(&out.Attr, modeDirectory, 0)
	out.SetTimeout(forever)
	return 0
}

// Unlink is here because go-fuse's default reports success.
func (*directory) Unlink(context.Context, string) syscall.Errno { return syscall.EPERM }

// Rmdir is here because go-fuse's default reports success.
func (*directory) Rmdir(context.Context, string) syscall.Errno { return syscall.EPERM }
