package delta

import (
	"bytes"
	"cmp"
	"sync"
)

// File is one changed file. Old is nil for an addition and New for a deletion.
// The two paths differ only for a rename; that of an absent side is ignored.
type File struct {
	OldPath, NewPath string
	Old, New         *Version
	// Identical says that the caller knows both sides to have the same bytes.
	// They are then not read, and a plain rename stays exact without them.
	Identical bool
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

func (c *comparison) read() (err error) {
	if c.Identical {
		return nil
	}
	if c.before, err = c.Old.load(); err != nil {
		return err
	}
	if c.after, err = c.New.load(); err != nil {
		return err
	}
	for _, side := range []Content{c.before, c.after} {
		head, err := readRange(side, 0, min(side.Size(), sniffSize), nil)
		if err != nil {
			return err
		}
		c.binary = c.binary || IsBinary(head)
	}
	// Hashing a large file takes as long as diffing it, so they run side by side.
	var oldErr, newErr error
	var hashing sync.WaitGroup
	for _, hash := range []func(){
		func() { oldErr = c.Old.identify(c.before) },
		func() { newErr = c.New.identify(c.after) },
	} {
		if c.before.Size()+c.after.Size() > blockSize {
			hashing.Go(hash)
		} else {
			hash()
		}
	}
	err = c.findHunks()
	hashing.Wait()
	if err := cmp.Or(oldErr, newErr); err != nil {
		return err
	}
	c.Identical = c.Old != nil && c.New != nil && c.Old.Known == c.New.Known
	return err
}

func (v *Version) load() (Content, error) {
	if v == nil {
		return inMemory(nil), nil
	}
	content, err := v.Open()
	if err != nil {
		return nil, err
	}
	if content.Size() > slurpSize {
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

func (c *comparison) findHunks() error {
	if c.binary {
		return nil
	}
	w, err := differingWindow(c.before, c.after)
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
