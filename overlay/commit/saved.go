package commit

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"os"
	"path"
	"slices"

	"patchfs/internal/sparse"
	"patchfs/overlay"
)

// A savedCommit is the source of an uncommit.
type savedCommit struct {
	*record
	state  *tree
	dir    string
	blobOf map[*overlay.Node]int
	buffer [smallFileLimit]byte
}

// reversal returns the changes that lead from after the commit to before it.
func (c *savedCommit) reversal() []overlay.Change {
	c.blobOf = map[*overlay.Node]int{}
	byPath := map[string]overlay.Change{}
	for _, v := range c.After {
		byPath[v.Path] = overlay.Change{Path: v.Path, Old: c.node(v)}
	}
	for _, v := range c.Before {
		byPath[v.Path] = overlay.Change{Path: v.Path, Old: byPath[v.Path].Old, New: c.node(v)}
	}
	changes := make([]overlay.Change, 0, len(byPath))
	for _, name := range slices.Sorted(maps.Keys(byPath)) {
		changes = append(changes, byPath[name])
	}
	return changes
}

func (c *savedCommit) node(v version) *overlay.Node {
	n := &overlay.Node{ID: v.File, Target: v.Target, Stamp: v.Stamp}
	v.Attrs.setOn(n)
	if n.IsRegular() {
		n.Size, n.Borrowed = c.Blobs[v.Blob].Size, !c.Blobs[v.Blob].kept()
		c.blobOf[n] = v.Blob
	}
	return n
}

func (c *savedCommit) sameContent(a, b *overlay.Node) (bool, error) {
	return c.blobOf[a] == c.blobOf[b], nil
}

func (c *savedCommit) recognise(n *overlay.Node, work *tree, name string, seen *sighting) (bool, error) {
	b := c.Blobs[c.blobOf[n]]
	if b.kept() {
		return compareWithFile(c, n, work, name)
	}
	if b.Digest == nil {
		return n.Mtime == seen.Mtime, nil
	}
	file, err := work.open(name)
	if errors.Is(err, os.ErrPermission) {
		return n.Mtime == seen.Mtime, nil
	} else if err != nil {
		return false, asRace(name, err)
	}
	defer file.Close()
	digest, err := digestOf(file, b.Size, c.buffer[:])
	return bytes.Equal(digest, b.Digest), work.fail("read", name, err)
}

func (c *savedCommit) open(n *overlay.Node) (content, error) {
	index := c.blobOf[n]
	b := c.Blobs[index]
	if !b.kept() {
		return nil, overlay.ErrGone
	}
	name := path.Join(c.dir, packName)
	if b.Single {
		name = singleName(c.dir, index)
	}
	file, err := c.state.open(name)
	if errors.Is(err, os.ErrPermission) {
		file, err = c.openUnreadable(name)
	}
	if err != nil {
		return nil, err
	}
	return savedContent{io.NewSectionReader(file, b.Offset, b.Size), file, b.Single}, nil
}

// openUnreadable opens a displaced inode that came with a mode such as 0200.
func (c *savedCommit) openUnreadable(name string) (*os.File, error) {
	seen, err := c.state.stat(name)
	if seen == nil {
		return nil, errors.Join(err, os.ErrNotExist)
	}
	if err := c.state.openUp(name, seen); err != nil {
		return nil, err
	}
	return c.state.open(name)
}

type savedContent struct {
	*io.SectionReader
	file  *os.File
	whole bool
}

func (c savedContent) Close() error { return c.file.Close() }

func (c savedContent) CopyTo(dst *os.File) error {
	if c.whole {
		return sparse.Copy(dst, c.file)
	}
	_, err := io.Copy(dst, io.NewSectionReader(c, 0, c.Size()))
	return err
}
