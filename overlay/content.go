package overlay

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"patchfs/internal/beneath"
	"patchfs/internal/sparse"
)

// Content reads one version of a regular file.
type Content struct {
	node  *Node
	store *store
	// borrowed is the open workspace file, if the bytes are there.
	borrowed *os.File
}

// Content opens a regular file's bytes. It and its reads fail with ErrGone if
// they were borrowed and the owner has changed them.
func (o *Overlay) Content(n *Node) (*Content, error) {
	if !n.IsRegular() {
		return nil, unix.EINVAL
	}
	c := &Content{node: n, store: o.store}
	if !n.Borrowed {
		return c, nil
	}
	var err error
	if c.borrowed, err = o.workspace.openFile(n.Origin); beneath.IsAbsent(err) {
		return nil, fmt.Errorf("%s: %w", n.Origin, ErrGone)
	}
	if err != nil {
		return nil, err
	}
	if err := c.check(nil); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// check returns ErrGone if borrowed bytes have changed, and otherwise err. The
// change time does not count, since a rename or a chmod moves it.
func (c *Content) check(err error) error {
	var st unix.Stat_t
	if err := unix.Fstat(int(c.borrowed.Fd()), &st); err != nil {
		return err
	}
	now, then := StampOf(&st), c.node.Stamp
	if now.Ino != then.Ino || now.Size != then.Size || now.Mtime != then.Mtime {
		return fmt.Errorf("%s: %w", c.node.Origin, ErrGone)
	}
	return err
}

// Size returns the file's length.
func (c *Content) Size() int64 { return c.node.Size }

// ReadAt implements io.ReaderAt.
func (c *Content) ReadAt(buf []byte, offset int64) (int, error) {
	if c.borrowed != nil {
		n, err := c.borrowed.ReadAt(buf, offset)
		return n, c.check(err)
	}
	n := int(max(0, min(int64(len(buf)), c.Size()-offset)))
	if err := c.store.read(c.node.extents, buf[:n], offset); err != nil {
		return 0, err
	}
	if n < len(buf) {
		return n, io.EOF
	}
	return n, nil
}

// CopyTo writes the file into the empty file dst, keeping its holes.
func (c *Content) CopyTo(dst *os.File) error {
	if c.borrowed != nil {
		if err := c.check(sparse.CopyRange(dst, 0, c.borrowed, 0, c.Size())); err != nil {
			return err
		}
		return dst.Truncate(c.Size())
	}
	if c.Size() <= sparse.DenseLimit && covered(c.node.extents) == c.Size() {
		buf := make([]byte, c.Size())
		err := c.store.read(c.node.extents, buf, 0)
		if err == nil {
			_, err = dst.WriteAt(buf, 0)
		}
		return err
	}
	for _, e := range c.node.extents {
		if err := c.store.with(e.blob, func(src *os.File) error { return sparse.CopyRange(dst, e.offset, src, e.at, e.length) }); err != nil {
			return err
		}
	}
	return dst.Truncate(c.Size())
}

// Close releases the workspace file, if one was opened.
func (c *Content) Close() error {
	if c.borrowed == nil {
		return nil
	}
	return c.borrowed.Close()
}

// ReadAll returns a regular file's bytes or a symbolic link's text.
func (o *Overlay) ReadAll(n *Node) ([]byte, error) {
	if n != nil && n.Mode.IsSymlink() {
		return []byte(n.Target), nil
	}
	c, err := o.Content(n)
	if err != nil {
		return nil, err
	}
	defer func() { _ = c.Close() }()
	data := make([]byte, n.Size)
	_, err = c.ReadAt(data, 0)
	return data, err
}

// SameContent reports whether two nodes have the same type and the same bytes
// or link text.
func (o *Overlay) SameContent(a, b *Node) (bool, error) {
	switch {
	case a == nil || b == nil:
		return a == b, nil
	case !a.IsRegular() || !b.IsRegular():
		return a.Mode.Type() == b.Mode.Type() && a.Target == b.Target, nil
	case a.SharesContent(b):
		return true, nil
	case a.Size != b.Size:
		return false, nil
	}
	const step = 256 << 10
	var contents [2]*Content
	var bufs [2][]byte
	for i, n := range []*Node{a, b} {
		c, err := o.Content(n)
		if err != nil {
			return false, err
		}
		defer func() { _ = c.Close() }()
		contents[i], bufs[i] = c, make([]byte, min(n.Size, step))
	}
	for offset := int64(0); offset < a.Size; offset += step {
		n := min(a.Size-offset, step)
		for i, c := range contents {
			if _, err := c.ReadAt(bufs[i][:n], offset); err != nil {
				return false, err
			}
		}
		if !bytes.Equal(bufs[0][:n], bufs[1][:n]) {
			return false, nil
		}
	}
	return true, nil
}

// Differs reports whether a change is a real one: times alone are not. If one
// side is gone there is no telling, and it counts as real.
func (o *Overlay) Differs(c Change) (bool, error) {
	if c.Old != nil && c.New != nil && !c.Old.SameMetadata(c.New) {
		return true, nil
	}
	same, err := o.SameContent(c.Old, c.New)
	if errors.Is(err, ErrGone) {
		return true, nil
	}
	return !same, err
}

// WithContent returns a copy of n that holds data. The bytes last while a
// Snapshot is held, and for good once the node is part of the overlay.
func (o *Overlay) WithContent(n *Node, data []byte) (*Node, error) {
	extents, err := o.store.put(data)
	if err != nil {
		return nil, err
	}
	return n.withExtents(extents), nil
}

// withExtents returns a copy of n that is the given bytes, with no holes.
func (n *Node) withExtents(extents []extent) *Node {
	n = n.clone()
	n.Borrowed, n.Size, n.Blocks, n.extents, n.memory = false, covered(extents), 0, nil, nil
	n.setExtents(extents)
	return n
}

// Keep returns a copy of a borrowed file with its bytes stored, and any other
// node as it is. The bytes last as those of WithContent do.
func (o *Overlay) Keep(n *Node) (*Node, error) {
	if n == nil || !n.Borrowed {
		return n, nil
	}
	if n.memory != nil {
		return o.WithContent(n, n.memory)
	}
	if n.Size <= packedLimit && n.Blocks*512 >= n.Size {
		data, err := o.ReadAll(n)
		if err != nil {
			return nil, err
		}
		return o.WithContent(n, data)
	}
	c, err := o.Content(n)
	if err != nil {
		return nil, err
	}
	defer func() { _ = c.Close() }()
	id, err := o.store.create()
	if err != nil {
		return nil, err
	}
	if err := o.store.with(id, c.CopyTo); err != nil {
		return nil, errors.Join(err, o.store.remove(id))
	}
	o.store.syncWithJournal(id)
	n = n.clone()
	n.Borrowed, n.extents = false, appendExtent(nil, extent{length: n.Size, blob: id})
	return n, nil
}

// Original returns what the workspace has at path now, or nil.
func (o *Overlay) Original(path string) (*Node, error) { return o.workspace.node(path) }

func (n *Node) withMemory(data []byte) *Node {
	if n == nil {
		return nil
	}
	n = n.clone()
	n.memory = data
	return n
}

// InMemory returns a file's bytes if the transaction that gave the node had them at hand.
func (n *Node) InMemory() (data []byte, ok bool) { return n.memory, n.memory != nil }

// withBytesOf returns a copy of n with the content of source.
func (n *Node) withBytesOf(source *Node) *Node {
	n = n.clone()
	n.Borrowed, n.extents, n.Size, n.Blocks, n.Stamp = source.Borrowed, source.extents, source.Size, source.Blocks, source.Stamp
	return n
}
