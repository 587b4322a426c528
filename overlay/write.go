package overlay

import (
	"os"

	"golang.org/x/sys/unix"

	"patchfs/internal/sparse"
)

const (
	// maxPackedExtents moves a file that is written in scattered pieces out of the pack.
	maxPackedExtents = 16
	// maxEarlierExtents has a small file that many turns wrote to stored afresh.
	maxEarlierExtents = 4
	// maxExtents bounds the size of a node, which is journalled whole at each write.
	maxExtents = 256
)

// WriteOptions qualify a write.
type WriteOptions struct {
	// Append writes at the end of the file, wherever the caller thinks that is.
	Append bool
	// DropPrivileges clears the setuid and setgid bits.
	DropPrivileges bool
	// Direct says that the bytes went past the kernel's cache.
	Direct bool
}

// Write stores data at offset. outdated says that the kernel may still have the
// earlier bytes, and must drop them before the writer goes on.
func (t *Tree) Write(h Handle, data []byte, offset int64, options WriteOptions) (outdated bool, err error) {
	err = t.changeBytes(h, func(in *inode, n *Node) error {
		outdated, in.paged = in.paged && options.Direct, in.paged || !options.Direct
		at := offset
		if options.Append && at != n.Size {
			// The file changed under the kernel, which has now cached the bytes in the wrong place.
			at = n.Size
			t.staleInode(in, false)
		}
		if options.DropPrivileges {
			n.dropPrivileges()
		}
		e, err := t.storeBytes(n, data, at)
		if err == nil {
			t.place(n, e)
			n.Size = max(n.Size, e.end())
		}
		return err
	})
	if err != nil {
		// The kernel cached whole pages of the refused bytes before it asked.
		t.lock()
		defer t.unlock()
		if in := t.inodes[h]; in != nil {
			t.staleInode(in, false)
		}
	}
	return outdated, err
}

// Allocate is fallocate(2).
func (t *Tree) Allocate(h Handle, offset, length int64, mode uint32) error {
	if mode&^(unix.FALLOC_FL_KEEP_SIZE|unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_ZERO_RANGE) != 0 {
		return unix.EOPNOTSUPP
	}
	return t.changeBytes(h, func(_ *inode, n *Node) error {
		if mode&(unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_ZERO_RANGE) != 0 {
			t.cut(n, offset, offset+length)
		}
		if mode&unix.FALLOC_FL_KEEP_SIZE == 0 {
			n.Size = max(n.Size, offset+length)
		}
		if mode&unix.FALLOC_FL_PUNCH_HOLE != 0 {
			return nil
		}
		return t.reserve(n, offset, offset+length)
	})
}

// reserve takes disk space for [from, to) and turns the holes there into extents.
func (t *Tree) reserve(n *Node, from, to int64) error {
	own, err := t.ownBlob(n)
	if err == nil {
		err = t.store.with(own, func(file *os.File) error { return unix.Fallocate(int(file.Fd()), 0, from, to-from) })
	}
	if err != nil {
		return err
	}
	to = min(to, n.Size)
	for _, e := range append(n.extents[:len(n.extents):len(n.extents)], extent{offset: to}) {
		if end := min(e.offset, to); from < end {
			t.place(n, extent{offset: from, length: end - from, blob: own, at: from})
		}
		from = max(from, e.end())
	}
	return nil
}

func (t *Tree) changeBytes(h Handle, edit func(*inode, *Node) error) error {
	return t.change(func() error {
		in, err := t.writableInode(h)
		if err != nil {
			return err
		}
		n, err := t.pinFile(in, keepAll)
		if err != nil {
			return err
		}
		// A failed write may leave bytes where the blob is taken to be zero.
		t.overlay.onRollback(func() { delete(t.own, n.ID) })
		if err = edit(in, n); err == nil {
			err = t.defragment(n)
		}
		if err == nil {
			t.save(in, n)
		}
		return err
	})
}

// pinFile is pin for a change to a regular file's bytes.
func (t *Tree) pinFile(in *inode, keep keeping) (*Node, error) {
	if in.dir != nil {
		return nil, unix.EISDIR
	}
	if !in.kind.IsRegular() {
		return nil, unix.EINVAL
	}
	t.revokePrefetch(in)
	n, err := t.pin(in, keep)
	if err == nil {
		n.Mtime = Now()
		n.Ctime = n.Mtime
	}
	return n, err
}

func (t *Tree) storeBytes(n *Node, data []byte, offset int64) (extent, error) {
	if t.own[n.ID] == 0 && offset+int64(len(data)) <= packedLimit && len(n.extents)-t.earlierExtents(n) < maxPackedExtents {
		return t.store.append(data, offset)
	}
	own, err := t.ownBlob(n)
	if err != nil {
		return extent{}, err
	}
	e := extent{offset: offset, length: int64(len(data)), blob: own, at: offset}
	return e, t.store.write(e, data)
}

// ownBlob returns the blob that a file may overwrite. Wherever the file has no
// extent in it, it is zero.
func (t *Tree) ownBlob(n *Node) (id blobID, err error) {
	if id = t.own[n.ID]; id == 0 {
		if id, err = t.store.create(); err == nil {
			t.own[n.ID] = id
		}
	}
	return id, err
}

// place makes e part of the file.
func (t *Tree) place(n *Node, e extent) {
	for _, old := range n.extents {
		if old = old.clip(e.offset, e.end()); old.length > 0 && old.blob != t.own[n.ID] {
			t.dropBytes(n, []extent{old})
		}
	}
	n.setExtents(splice(n.extents, e.offset, e.end(), e))
}

// cut makes [from, to) a hole.
func (t *Tree) cut(n *Node, from, to int64) {
	if from >= to {
		return
	}
	for _, e := range n.extents {
		t.dropBytes(n, []extent{e.clip(from, to)})
	}
	delete(t.own, n.ID)
	n.setExtents(splice(n.extents, from, to))
}

// dropBytes tells the janitor of bytes that a file lets go of, unless an earlier
// turn or the file's base still has them.
func (t *Tree) dropBytes(n *Node, extents []extent) {
	var kept extent
	if b, _ := t.tables.base(baseKeyOf(n.Origin)); b != nil && len(b.extents) > 0 {
		kept = b.extents[0]
	}
	for _, e := range extents {
		if e.length > 0 && e.blob > t.startBlob && (e.blob != kept.blob || e.at-e.offset != kept.at) {
			t.overlay.noteDropped(e.length)
		}
	}
}

// earlierExtents counts the extents that earlier turns wrote.
func (t *Tree) earlierExtents(n *Node) (count int) {
	for _, e := range n.extents {
		if e.blob <= t.startBlob {
			count++
		}
	}
	return count
}

// defragment keeps a file as quick to read in its thousandth turn as in its first.
func (t *Tree) defragment(n *Node) error {
	if len(n.extents) > maxExtents {
		return t.gather(n)
	}
	if t.earlierExtents(n) < maxEarlierExtents || n.Size > packedLimit || covered(n.extents) != n.Size {
		return nil
	}
	data := make([]byte, n.Size)
	err := t.store.read(n.extents, data, 0)
	if err == nil {
		t.cut(n, 0, n.Size)
		var extents []extent
		extents, err = t.store.put(data)
		n.setExtents(extents)
	}
	return err
}

// gather halves a file's extents by copying the small ones into its own blob,
// where neighbours join. Large ones stay, so a big file that is only appended
// to is never copied.
func (t *Tree) gather(n *Node) error {
	own, err := t.ownBlob(n)
	for limit := int64(1 << 20); err == nil && len(n.extents) > maxExtents/2; limit *= 4 {
		var gathered []extent
		for _, e := range n.extents {
			if e.blob != own && e.length < limit && err == nil {
				err = t.store.copyInto(own, e)
				t.dropBytes(n, []extent{e})
				e.blob, e.at = own, e.offset
			}
			if last := len(gathered) - 1; last >= 0 && e.blob == own && gathered[last].blob == own {
				gathered[last].length = e.end() - gathered[last].offset
			} else {
				gathered = append(gathered, e)
			}
		}
		n.extents = gathered
	}
	t.store.syncWithJournal(own)
	return err
}

// copyInto copies an extent to its own offset in another blob.
func (s *store) copyInto(id blobID, e extent) error {
	return s.with(id, func(dst *os.File) error {
		if err := s.with(e.blob, func(src *os.File) error { return sparse.CopyRange(dst, e.offset, src, e.at, e.length) }); err != nil {
			return err
		}
		info, err := dst.Stat()
		if err == nil && info.Size() < e.end() {
			err = dst.Truncate(e.end())
		}
		return err
	})
}
