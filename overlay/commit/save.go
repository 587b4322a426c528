package commit

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path"

	"patchfs/delta"
	"patchfs/overlay"
)

const (
	// Displaced files up to this size share the pack.
	packLimit = 1 << 20
	// Landed files up to this size get a digest, by which uncommit recognises them.
	// Larger ones go by size and time, rather than be read once more.
	digestLimit = 8 << 20
)

// A saver writes a commit's record and the bytes of the files that it displaces.
type saver struct {
	*plan
	state  *tree
	dir    string
	dirty  *unsynced
	meter  *meter
	pack   *bufio.Writer
	packed int64
	record record
	buffer [smallFileLimit]byte
	// before and after remember the files that have been seen under another name.
	before map[inode]version
	after  map[*file]version
}

func save(ctx context.Context, p *plan, state *tree, dir string, dirty *unsynced, m *meter) error {
	sv := &saver{
		plan: p, state: state, dir: dir, dirty: dirty, meter: m,
		record: record{Time: overlay.Now(), Empty: !p.coincided},
		before: map[inode]version{}, after: map[*file]version{},
	}
	if err := state.mkdirAll(dir, dirty); err != nil {
		return err
	}
	pack, draft := path.Join(dir, packName), path.Join(dir, draftName)
	dirty.addDir(dir)
	dirty.addFile(pack)
	dirty.addFile(draft)
	err := state.create(pack, func(out *os.File) error {
		sv.pack = bufio.NewWriterSize(out, 256<<10)
		return errors.Join(sv.describe(ctx), sv.pack.Flush())
	})
	if err != nil {
		return err
	}
	return encodeTo(state, draft, &sv.record)
}

func (sv *saver) describe(ctx context.Context) error {
	// A file that only gets another name needs no copy.
	livesOn := map[inode]bool{}
	for _, s := range sv.slots {
		if !s.stays() && s.result != nil && s.result.reuse {
			livesOn[s.result.from.found.inode] = true
		}
	}
	var before, after []*slot
	for _, s := range sv.slots {
		unchanged := s.stays() && !s.retouched() && s.real == s.path && !s.moved
		sv.record.Empty = sv.record.Empty && unchanged
		matters := !unchanged || s.found != nil && (s.found.isDir() || s.found.links > 1 || livesOn[s.found.inode])
		if matters && s.found != nil {
			before = append(before, s)
		}
		if matters && s.result != nil {
			after = append(after, s)
		}
	}
	sv.meter.begin(Progress{Stage: Saving, TotalFiles: len(before) + len(after)})
	for _, s := range before {
		if err := cmp.Or(ctx.Err(), sv.describeBefore(s, !s.stays() && !livesOn[s.found.inode])); err != nil {
			return err
		}
		sv.meter.finish(0)
	}
	for _, s := range after {
		if err := cmp.Or(ctx.Err(), sv.describeAfter(s)); err != nil {
			return err
		}
		sv.meter.finish(0)
	}
	return nil
}

func (sv *saver) newID() overlay.ID { return overlay.ID(len(sv.before) + len(sv.after) + 1) }

func (sv *saver) newBlob(b blob) int {
	sv.record.Blobs = append(sv.record.Blobs, b)
	return len(sv.record.Blobs) - 1
}

func (sv *saver) describeBefore(s *slot, keepBytes bool) error {
	v, seen := sv.before[s.found.inode]
	if !seen {
		v = version{File: sv.newID(), Attrs: s.found.attrs, Target: s.found.target}
		if s.found.isRegular() {
			v.Blob = sv.newBlob(blob{Size: s.found.size})
		}
		sv.before[s.found.inode] = v
	}
	v.Path = s.real
	sv.record.Before = append(sv.record.Before, v)
	if !keepBytes || !s.found.isRegular() || sv.record.Blobs[v.Blob].kept() {
		return nil
	}
	return asRace(s.real, sv.keepDisplaced(s, v.Blob))
}

func (sv *saver) keepDisplaced(s *slot, index int) error {
	if s.found.size <= packLimit {
		data, err := sv.work.readFile(s.real)
		if err == nil {
			return sv.keepBytes(index, bytes.NewReader(data))
		} else if !errors.Is(err, os.ErrPermission) {
			return err
		}
	}
	name := singleName(sv.dir, index)
	sv.record.Blobs[index].Single = true
	// Only an inode that is about to lose its one name is ours to keep. One with
	// more could still be edited, and would seem to have a link outside.
	if s.found.links == 1 {
		err := sv.work.between(s.real, sv.state, name, sv.state.disk.link)
		if !cannotLink(err) {
			return sv.work.fail("keep a copy of", s.real, err)
		}
	}
	sv.dirty.addFile(name)
	return sv.state.create(name, func(out *os.File) error { return sv.work.copyTo(out, s.real) })
}

func (sv *saver) keepBytes(index int, data io.Reader) (err error) {
	b := &sv.record.Blobs[index]
	b.Packed, b.Offset = true, sv.packed
	b.Size, err = io.Copy(sv.pack, data)
	sv.packed += b.Size
	return err
}

func (sv *saver) describeAfter(s *slot) (err error) {
	f := s.result
	v, seen := sv.after[f]
	if !seen {
		if v.File = sv.newID(); f.from != nil {
			v = sv.before[f.from.found.inode]
		}
		v.Attrs, v.Target = f.attrs, f.target
		if s.staged != nil && !s.staged.alias {
			v.Attrs.Mode, v.Attrs.Mtime = s.staged.Mode, s.staged.Mtime // As the filesystem rounded them.
			v.Stamp = s.staged.stamp()
		}
		if f.node != nil || f.merged {
			v.Blob = sv.newBlob(blob{Size: f.size()})
			err = asRace(s.path, sv.noteLanded(s, v.Blob))
		}
		sv.after[f] = v
	}
	v.Path = s.path
	sv.record.After = append(sv.record.After, v)
	return err
}

// noteLanded keeps the new bytes of a replaced text, a ref or an index: they are
// the base when uncommit meets the owner's later edits. For the rest a digest will do.
func (sv *saver) noteLanded(s *slot, index int) error {
	f := s.result
	if f.size() > mergeLimit {
		return nil
	}
	var landed io.ReaderAt = bytes.NewReader(f.data)
	if !f.merged {
		c, err := sv.source.open(f.node)
		if err != nil {
			return err
		}
		defer c.Close()
		landed = c
	}
	var err error
	if judgedByValue(s) || f.replaces && sv.isText(landed) {
		err = sv.keepBytes(index, io.NewSectionReader(landed, 0, f.size()))
	} else if f.size() <= digestLimit {
		sv.record.Blobs[index].Digest, err = digestOf(landed, f.size(), sv.buffer[:])
	}
	return err
}

func (sv *saver) isText(file io.ReaderAt) bool {
	n, _ := file.ReadAt(sv.buffer[:], 0) // The read that follows reports any error.
	return !delta.IsBinary(sv.buffer[:n])
}
