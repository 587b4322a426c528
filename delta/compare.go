package delta

import (
	"bytes"
	"cmp"

	"golang.org/x/sync/errgroup"
)

// File is one changed file. Old is nil for an addition and New for a deletion.
// The two paths differ only for a rename; that of an absent side is ignored.
type File struct {
	OldPath, NewPath string
	Old, New         *Version
	// Identical says that the caller knows both sides to have the same bytes.
	// They are then not read, and a plain rename stays exact without them.
	Identical bool
	// SharedStart is a number of first bytes that the caller knows both sides to
	// have in common. They are read only for blob ids and line numbers.
	SharedStart int64
}

// Path returns the path that f is sorted by: the new one, if there is one.
func (f File) Path() string {
	if f.New == nil {
		return f.OldPath
	}
	return f.NewPath
}

// Change describes f, with the blob ids that are known so far.
func (f File) Change() Change {
	c := Change{Op: Update, Path: Path(f.Path())}
	switch {
	case f.Old == nil:
		c.Op = Add
	case f.New == nil:
		c.Op = Delete
	case f.OldPath != f.NewPath:
		c.Op, c.Path, c.To = Move, Path(f.OldPath), Path(f.NewPath)
	}
	if f.Old != nil {
		c.Old = f.Old.Known
	}
	if f.New != nil {
		c.New = f.New.Known
	}
	return c
}

// comparison holds what was learnt by reading both sides of a file.
type comparison struct {
	File
	// before and after are empty for an absent side.
	before, after Content
	binary        bool
	hunks         []Hunk
}

// slurpSize is the size up to which a file is read once instead of per pass.
const slurpSize = 16 << 20

func (c *comparison) read(detail Detail) (err error) {
	if c.Identical {
		return nil
	}
	if c.before, err = c.Old.load(detail); err != nil {
		return err
	}
	if c.after, err = c.New.load(detail); err != nil {
		return err
	}
	if detail == Names {
		return c.findChanges(false, c.SharedStart)
	}
	for _, side := range []Content{c.before, c.after} {
		head, err := readRange(side, 0, min(side.Size(), sniffSize), nil)
		if err != nil {
			return err
		}
		c.binary = c.binary || IsBinary(head)
	}
	if detail == Counts {
		return c.findChanges(!c.binary, c.SharedStart)
	}
	if c.before.Size()+c.after.Size() <= blockSize {
		return cmp.Or(c.Old.identify(c.before), c.New.identify(c.after), c.findChanges(!c.binary, 0))
	}
	// Hashing a large file takes as long as diffing it, so they run side by side.
	var hashing errgroup.Group
	for v, content := range map[*Version]Content{c.Old: c.before, c.New: c.after} {
		hashing.Go(func() error { return v.identify(content) })
	}
	err = c.findChanges(!c.binary, 0)
	return cmp.Or(hashing.Wait(), err)
}

var noContent Content = inMemory(nil)

func (v *Version) load(detail Detail) (Content, error) {
	if v == nil {
		return noContent, nil
	}
	content, err := v.Open()
	if err != nil {
		return nil, err
	}
	if detail == Names || content.Size() > slurpSize {
		return content, nil
	}
	defer content.Close()
	data, err := readRange(content, 0, content.Size(), nil)
	return inMemory(data), err
}

func (v *Version) identify(content Content) (err error) {
	if v != nil && v.Known == "" {
		v.Known, err = hashContent(content)
	}
	return err
}

// ID returns v's blob id, reading the bytes unless it is known. That of a nil
// version is empty.
func (v *Version) ID() (ID, error) {
	if v == nil {
		return "", nil
	}
	if v.Known != "" {
		return v.Known, nil
	}
	content, err := v.Open()
	if err != nil {
		return "", err
	}
	defer content.Close()
	err = v.identify(content)
	return v.Known, err
}

// findChanges settles whether the sides differ and, if asked, in which lines.
// It takes them to agree before start, and line numbers count from there.
func (c *comparison) findChanges(lines bool, start int64) error {
	sameSize := c.Old != nil && c.New != nil && c.before.Size() == c.after.Size()
	if !sameSize && !lines {
		return nil
	}
	prefix, newlines, err := commonPrefix(c.before, c.after, start)
	if c.Identical = err == nil && sameSize && prefix == c.before.Size(); err != nil || c.Identical || !lines {
		return err
	}
	w, err := differingWindow(c.before, c.after, prefix, newlines)
	if c.binary = w == nil; !c.binary && !bytes.Equal(w.old, w.new) {
		c.hunks = hunksAfter(w.skipped, w.old, w.new)
	}
	return err
}

func (c *comparison) close() {
	for _, side := range []Content{c.before, c.after} {
		if side != nil {
			_ = side.Close() // It was only read.
		}
	}
}

// similarity is the percentage of the larger side that both sides share.
func (c *comparison) similarity() int64 {
	if c.Identical {
		return 100
	}
	common := c.before.Size()
	for _, h := range c.hunks {
		for _, e := range h.edits {
			common -= int64(len(h.old.span(e.a0, e.a1)))
		}
	}
	return common * 100 / max(c.before.Size(), c.after.Size())
}
