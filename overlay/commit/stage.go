package commit

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

const (
	// Files up to this size are written with one call, from memory.
	smallFileLimit = 64 << 10
	// Workers take up to this many files of one directory at a time. That mostly
	// keeps them apart, and the kernel makes files in one directory one by one.
	filesPerBatch = 32
)

// A stager builds the new files and trees under their scratch names.
type stager struct {
	*plan
	dirty   *unsynced
	meter   *meter
	total   Progress
	buffers sync.Pool
	// first is the name under which each file is written; the others are links.
	first map[*file]*slot
	// filesIn holds those first names by the directory that they are staged in.
	filesIn      map[string][]*slot
	dirs, others []*slot
}

// stage returns what has to be synced.
func stage(ctx context.Context, p *plan, l *layout, m *meter) (*unsynced, error) {
	st := &stager{plan: p, dirty: &unsynced{}, meter: m, total: Progress{Stage: Writing}, first: map[*file]*slot{}, filesIn: map[string][]*slot{}}
	st.buffers.New = func() any { return new([smallFileLimit]byte) }
	for _, t := range l.tops {
		if t.result != nil {
			st.dirty.addDir(t.home.real)
			st.enlist(t.slot)
		}
	}
	m.begin(st.total)
	if err := st.writeTrees(ctx); err != nil {
		return nil, err
	}
	// A directory's mode and time come last, when nothing more goes into it.
	slices.Reverse(st.dirs)
	for _, s := range slices.Concat(st.others, st.dirs) {
		if err := p.work.at(s.stagedAt, func(at place) error { return st.put(s, at) }); err != nil {
			return nil, st.failed(s, err)
		}
	}
	return st.dirty, nil
}

func (st *stager) enlist(s *slot) {
	f := s.result
	switch {
	case f.isDir():
		st.dirs = append(st.dirs, s)
		st.dirty.addDir(s.stagedAt)
		for _, child := range s.children {
			if child.result != nil && !child.moved {
				child.stagedAt = path.Join(s.stagedAt, path.Base(child.path))
				st.enlist(child)
			}
		}
	case st.first[f] != nil:
		st.others = append(st.others, s)
	default:
		st.first[f] = s
		dir := path.Dir(s.stagedAt)
		st.filesIn[dir] = append(st.filesIn[dir], s)
		st.total.TotalFiles++
		st.total.TotalBytes += f.bytesToWrite()
	}
}

func (f *file) bytesToWrite() int64 {
	if f.reuse {
		return 0
	}
	return f.size()
}

// writeTrees makes the directories, and has workers fill each as soon as it exists.
func (st *stager) writeTrees(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(min(runtime.GOMAXPROCS(0), 8))
	fill := func(dir string) {
		for batch := range slices.Chunk(st.filesIn[dir], filesPerBatch) {
			group.Go(func() error { return st.writeBatch(ctx, batch) })
		}
		delete(st.filesIn, dir)
	}
	for _, s := range st.dirs {
		if err := cmp.Or(ctx.Err(), st.failed(s, st.work.at(s.stagedAt, st.work.disk.mkdir))); err != nil {
			return cmp.Or(group.Wait(), err)
		}
		fill(s.stagedAt)
	}
	for dir := range st.filesIn {
		fill(dir)
	}
	return group.Wait()
}

// writeBatch stages files of one directory.
func (st *stager) writeBatch(ctx context.Context, batch []*slot) error {
	current := batch[0]
	err := st.work.at(current.stagedAt, func(first place) error {
		for _, current = range batch {
			if err := ctx.Err(); err != nil {
				return err
			}
			if err := st.put(current, place{first.dir, path.Base(current.stagedAt)}); err != nil {
				return err
			}
			st.meter.finish(current.result.bytesToWrite())
		}
		return nil
	})
	return st.failed(current, err)
}

func (st *stager) failed(s *slot, err error) error {
	return asRace(s.path, st.work.fail("write", s.path, err))
}

// put completes what is staged for s, and marks it.
func (st *stager) put(s *slot, at place) error {
	linked, err := st.link(s, at)
	if err == nil && !linked {
		err = st.build(s, at)
	}
	if err != nil {
		return err
	}
	seen, err := statAt(at)
	if err != nil {
		return err
	}
	s.staged = markOf(seen)
	if s.staged.alias = linked && s.result.reuse; s.staged.alias && seen.inode != s.result.from.found.inode {
		return unix.ENOENT // The owner has replaced the file since the plan.
	}
	for _, child := range s.children {
		if child.staged != nil && !child.moved {
			s.staged.add(path.Base(child.path), child.staged)
		}
	}
	return nil
}

// link makes s one more name of an inode, if it is to be one and the filesystem allows it.
func (st *stager) link(s *slot, at place) (linked bool, err error) {
	var existing string
	if f := s.result; f.reuse {
		existing = f.from.real
	} else if first := st.first[f]; first != nil && first != s {
		existing = first.stagedAt
	} else {
		return false, nil
	}
	err = st.work.at(existing, func(from place) error { return st.work.disk.link(from, at) })
	if cannotLink(err) && !isDevice(s.result.Mode) {
		return false, nil
	}
	return err == nil, err
}

// cannotLink recognises the errors after which a copy may still work.
func cannotLink(err error) bool {
	return errors.Is(err, unix.EXDEV) || errors.Is(err, unix.EPERM) || errors.Is(err, unix.EMLINK) || errors.Is(err, unix.EOPNOTSUPP)
}

func (st *stager) build(s *slot, at place) (err error) {
	f, d := s.result, st.work.disk
	switch f.Mode.Type() {
	case unix.S_IFDIR:
	case unix.S_IFREG:
		st.dirty.addFile(s.stagedAt)
		err = d.create(at, f.initialPerm(), func(out *os.File) error { return st.fill(out, f) })
	case unix.S_IFLNK:
		err = d.symlink(at, f.target)
	default:
		err = d.mknod(at, uint32(f.Mode.Type())|f.initialPerm())
	}
	if err != nil {
		return err
	}
	have, err := statAt(at)
	if err != nil {
		return err
	}
	if f.replaces && f.Mode.IsRegular() {
		have.Xattrs = map[string]string{accessACLXattr: ""} // The directory may have passed one on.
	}
	return d.setAttrs(at, have.attrs, f.permitted())
}

// initialPerm is the final mode where that saves a chmod, and leaves attributes writable.
func (f *file) initialPerm() uint32 {
	if len(f.Xattrs) > 0 {
		return 0o600
	}
	return uint32(f.Mode & 0o777)
}

func (st *stager) fill(out *os.File, f *file) error {
	defer st.meter.watch(out, f.size())()
	if f.merged {
		_, err := out.Write(f.data)
		return err
	}
	if f.node == nil {
		return st.work.copyTo(out, f.from.real)
	}
	c, err := st.source.open(f.node)
	if err != nil {
		return err
	}
	defer c.Close()
	if c.Size() <= smallFileLimit {
		buffer := st.buffers.Get().(*[smallFileLimit]byte)
		defer st.buffers.Put(buffer)
		data := buffer[:c.Size()]
		if err = readContent(c, data); err == nil {
			_, err = out.Write(data)
		}
		return err
	}
	return c.CopyTo(out)
}
