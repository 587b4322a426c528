package overlay

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"patchfs/internal/durable"
)

// blobID names a file in the content store. Numbers rise with time.
type blobID uint64

const (
	// packedLimit is how much of a file's start goes into the pack, a blob that
	// many files share. That spares a small file a create on the backing disk.
	packedLimit  = 256 << 10
	packSize     = 64 << 20
	maxOpenBlobs = 64
)

// store keeps file bytes. A pack only grows. Any other blob is made for one file,
// and until it is frozen it mirrors that file's offsets and is overwritten in place.
type store struct {
	dir string
	// syncing keeps a sync from returning while an earlier one has its work.
	syncing sync.Mutex

	mu       sync.Mutex
	next     blobID
	pack     blobID
	packEnd  int64
	open     map[blobID]*blob
	unsynced map[blobID]bool
	// named says that every blob's directory entry is on disk.
	named bool
}

type blob struct {
	*os.File
	users int
}

func newStore(dir string) *store {
	return &store{dir: dir, open: map[blobID]*blob{}, unsynced: map[blobID]bool{}}
}

func (id blobID) String() string { return strconv.FormatUint(uint64(id), 10) }

func (s *store) path(id blobID) string { return filepath.Join(s.dir, id.String()) }

// with runs use on the open blob.
func (s *store) with(id blobID, use func(*os.File) error) error {
	s.mu.Lock()
	b := s.open[id]
	if b == nil {
		file, err := openFile(s.path(id), 0)
		if err != nil {
			s.mu.Unlock()
			return err
		}
		b = s.remember(id, file)
	}
	b.users++
	s.mu.Unlock()
	err := use(b.File)
	s.mu.Lock()
	b.users--
	s.mu.Unlock()
	return err
}

// openFile is os.OpenFile less the calls that try to make the file pollable.
func openFile(path string, flags int) (*os.File, error) {
	fd, err := unix.Open(path, unix.O_RDWR|unix.O_CLOEXEC|flags, 0o600)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(fd), path), nil
}

func (s *store) remember(id blobID, file *os.File) *blob {
	for other, b := range s.open {
		if len(s.open) < maxOpenBlobs {
			break
		}
		if b.users == 0 && other != s.pack {
			_ = b.Close()
			delete(s.open, other)
		}
	}
	s.open[id] = &blob{File: file}
	return s.open[id]
}

func (s *store) create() (blobID, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.createLocked()
}

func (s *store) createLocked() (blobID, error) {
	for ; ; s.next++ {
		// A crash can leave blobs that the journal never heard of.
		file, err := openFile(s.path(s.next), unix.O_CREAT|unix.O_EXCL)
		if errors.Is(err, fs.ErrExist) {
			continue
		}
		if err != nil {
			return 0, err
		}
		s.remember(s.next, file)
		s.named = false
		s.next++
		return s.next - 1, nil
	}
}

// append stores data, which belongs at offset in its file, in the pack.
func (s *store) append(data []byte, offset int64) (extent, error) {
	s.mu.Lock()
	if s.pack == 0 || s.packEnd >= packSize {
		pack, err := s.createLocked()
		if err != nil {
			s.mu.Unlock()
			return extent{}, err
		}
		s.pack, s.packEnd = pack, 0
	}
	e := extent{offset: offset, length: int64(len(data)), blob: s.pack, at: s.packEnd}
	s.packEnd += e.length
	s.mu.Unlock()
	defer s.syncWithJournal(e.blob)
	return e, s.write(e, data)
}

func (s *store) write(e extent, data []byte) error {
	return s.with(e.blob, func(file *os.File) error {
		_, err := file.WriteAt(data, e.at)
		return err
	})
}

// put stores a whole file.
func (s *store) put(data []byte) ([]extent, error) {
	if len(data) == 0 {
		return nil, nil
	}
	if len(data) <= packedLimit {
		e, err := s.append(data, 0)
		return []extent{e}, err
	}
	id, err := s.create()
	if err != nil {
		return nil, err
	}
	defer s.syncWithJournal(id)
	e := extent{length: int64(len(data)), blob: id}
	return []extent{e}, s.write(e, data)
}

// seal ends the pack and returns the highest blob so far. What is stored from
// now on is in higher ones, if their owners are frozen too.
func (s *store) seal() blobID {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pack = 0
	return s.next - 1
}

// read fills buf with the bytes of a file from offset.
func (s *store) read(extents []extent, buf []byte, offset int64) error {
	done := int64(0)
	for _, e := range extents {
		if e = e.clip(offset, offset+int64(len(buf))); e.length <= 0 {
			continue
		}
		clear(buf[done : e.offset-offset])
		done = e.end() - offset
		err := s.with(e.blob, func(file *os.File) error {
			_, err := file.ReadAt(buf[e.offset-offset:done], e.at)
			return err
		})
		if errors.Is(err, io.EOF) || errors.Is(err, fs.ErrNotExist) {
			return &fs.PathError{Op: "read", Path: s.path(e.blob), Err: ErrDamaged}
		}
		if err != nil {
			return err
		}
	}
	clear(buf[done:])
	return nil
}

// holds reports whether a blob is long enough for an extent.
func (s *store) holds(e extent) bool {
	info, err := os.Stat(s.path(e.blob))
	return err == nil && info.Size() >= e.at+e.length
}

// syncWithJournal has the next sync, whatever it is for, include a blob. That is
// for bytes that were durable in another place before they were copied here.
func (s *store) syncWithJournal(id blobID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unsynced[id] = true
}

// sync waits until the given bytes are on disk.
func (s *store) sync(extents []extent) error {
	s.syncing.Lock()
	defer s.syncing.Unlock()
	s.mu.Lock()
	blobs, named := s.unsynced, s.named
	s.unsynced, s.named = map[blobID]bool{}, true
	s.mu.Unlock()
	for _, e := range extents {
		blobs[e.blob] = true
	}
	var err error
	for id := range blobs {
		// A blob that a sweep has removed held nothing.
		if failure := s.with(id, func(file *os.File) error { return unix.Fdatasync(int(file.Fd())) }); !errors.Is(failure, fs.ErrNotExist) {
			err = errors.Join(err, failure)
		}
	}
	if !named {
		err = errors.Join(err, durable.Sync(s.dir))
	}
	if err != nil {
		s.mu.Lock()
		maps.Copy(s.unsynced, blobs)
		s.named = false
		s.mu.Unlock()
	}
	return err
}

func (s *store) remove(id blobID) error {
	s.syncing.Lock()
	defer s.syncing.Unlock()
	s.mu.Lock()
	if b := s.open[id]; b != nil {
		_ = b.Close()
		delete(s.open, id)
	}
	s.mu.Unlock()
	return os.Remove(s.path(id))
}

func (s *store) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, b := range s.open {
		_ = b.Close()
	}
	clear(s.open)
}
