package overlay

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"patchfs/internal/beneath"
	"patchfs/internal/sparse"
)

// reading runs use, outside the lock, on a file's stored node, or on its
// workspace path if the bytes are there.
func (t *Tree) reading(h Handle, use func(stored *Node, origin string) error) error {
	t.lock()
	in, err := t.inode(h)
	if err != nil {
		t.unlock()
		return err
	}
	t.page(in)
	n, origin := in.node, ""
	if n == nil || n.Borrowed {
		n, origin = nil, in.origin()
	}
	t.overlay.holds.Add(1)
	defer t.overlay.holds.Add(-1)
	t.unlock()
	if err = use(n, origin); n == nil && beneath.IsAbsent(err) {
		return unix.ESTALE
	}
	return err
}

// Read fills buf from offset and returns how much there was.
func (t *Tree) Read(h Handle, buf []byte, offset int64) (read int, err error) {
	err = t.reading(h, func(stored *Node, origin string) (err error) {
		if stored == nil {
			read, err = t.workspace.read(origin, buf, offset)
			return err
		}
		read = int(max(0, min(int64(len(buf)), stored.Size-offset)))
		return t.store.read(stored.extents, buf[:read], offset)
	})
	return read, err
}

// Locate calls use with a descriptor and an offset at which length bytes of a
// file lie, or fewer if it ends there. If they are not in one piece it does nothing.
func (t *Tree) Locate(h Handle, offset, length int64, use func(fd int, at int64)) {
	// Read meets the same errors, and reports them.
	_ = t.reading(h, func(stored *Node, origin string) error {
		if stored == nil {
			fd, err := t.workspace.open(origin)
			if err == nil {
				defer beneath.Close(fd)
				use(fd, offset)
			}
			return err
		}
		for _, e := range stored.extents {
			if e = e.clip(offset, offset+length); e.length == length {
				return t.store.with(e.blob, func(file *os.File) error {
					use(int(file.Fd()), e.at)
					return nil
				})
			}
		}
		return nil
	})
}

func (w *workspace) read(path string, buf []byte, offset int64) (int, error) {
	fd, err := w.open(path)
	if err != nil {
		return 0, err
	}
	defer beneath.Close(fd)
	for {
		n, err := unix.Pread(fd, buf, offset)
		if !errors.Is(err, unix.EINTR) {
			return max(n, 0), err
		}
	}
}

// Sync waits until a file's bytes, and all changes to names, are on disk.
func (t *Tree) Sync(h Handle) error {
	return t.reading(h, func(stored *Node, _ string) error { return t.overlay.sync(appendExtentsOf(nil, stored)) })
}

// Seek finds the next data or hole from offset. whence is SEEK_DATA or SEEK_HOLE.
func (t *Tree) Seek(h Handle, offset int64, whence int) (found int64, err error) {
	err = t.reading(h, func(stored *Node, origin string) (err error) {
		if stored != nil {
			found, err = t.store.seek(stored, offset, whence)
			return err
		}
		fd, err := t.workspace.open(origin)
		if err == nil {
			defer beneath.Close(fd)
			found, err = unix.Seek(fd, offset, whence)
		}
		return err
	})
	return found, err
}

func (s *store) seek(n *Node, offset int64, whence int) (int64, error) {
	if offset < 0 || offset >= n.Size {
		return 0, unix.ENXIO
	}
	for _, e := range n.extents {
		if e = e.clip(offset, n.Size); e.length <= 0 {
			continue
		}
		err := s.with(e.blob, func(file *os.File) error {
			return sparse.EachData(file, e.at, e.at+e.length, func(from, to int64) error {
				from, to = from-e.at+e.offset, to-e.at+e.offset
				switch {
				case whence == unix.SEEK_DATA:
					offset = from
				case from == offset:
					offset = to
					return nil
				}
				return io.EOF
			})
		})
		if errors.Is(err, io.EOF) {
			return offset, nil
		}
		if err != nil {
			return 0, err
		}
	}
	if whence == unix.SEEK_DATA {
		return 0, unix.ENXIO
	}
	return offset, nil
}
