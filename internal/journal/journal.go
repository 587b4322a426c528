// Package journal is an append-only file of checksummed frames.
//
// The file starts with a header (all numbers little-endian):
//
//	0   8  magic "patchfs\n"
//	8   4  format version
//	12  4  zero
//	16  8  offset up to which the file is known to be on disk
//	24  8  offset at which the first frame, the checkpoint, ends
//	32  36 boot id of the last writer
//
// Frames follow from offset 72, then zeros:
//
//	0   4  payload length
//	4   4  CRC-32C of the length and the frame's offset
//	8   4  CRC-32C of the payload
//	12     payload
//
// Frames are copied into a shared mapping of space that was allocated ahead.
// That survives the death of the process as a write(2) would, without a system
// call on each file operation.
package journal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync"

	"golang.org/x/sys/unix"

	"patchfs/internal/durable"
)

const (
	magic            = "patchfs\n"
	versionOffset    = 8
	syncedOffset     = 16
	checkpointOffset = 24
	bootOffset       = 32
	headerSize       = 72
	frameHeaderSize  = 12

	// reserve is kept allocated for Urgent frames.
	reserve   = 64 << 10
	maxGrowth = 4 << 20
)

var (
	// ErrDamaged reports a journal that is corrupt before its tail.
	ErrDamaged = errors.New("stored overlay is damaged")
	// ErrTorn is how a Replay says that a power cut lost what a frame refers to.
	ErrTorn = errors.New("torn frame")
	// ErrNewerFormat reports a journal from a later version of the program.
	ErrNewerFormat = errors.New("stored overlay has a newer format than this build knows; upgrade patchfs")
)

// Priority says whether a frame may use the space held in reserve.
type Priority bool

const (
	// Ordinary frames fail when the disk is full.
	Ordinary Priority = false
	// Urgent frames are those that lead to space being freed.
	Urgent Priority = true
)

// Journal is an open journal. Sync may run beside the other methods, which the
// caller must serialise.
type Journal struct {
	path       string
	version    uint32
	checkpoint int64
	allocated  int64
	// window maps the file from windowStart to allocated.
	window      []byte
	windowStart int64

	// syncMu serialises Sync with Replace and guards synced and named.
	syncMu sync.Mutex
	synced int64
	named  bool // the directory entry is on disk

	mu   sync.Mutex // guards end
	end  int64
	file *os.File
}

// Create writes a new journal that holds one frame, without waiting for the disk.
func Create(path string, version uint32, checkpoint []byte) error {
	return writeFile(path, version, checkpoint, false)
}

func writeFile(path string, version uint32, checkpoint []byte, sync bool) error {
	if len(checkpoint) > math.MaxUint32 {
		return unix.EFBIG
	}
	head := make([]byte, headerSize+frameHeaderSize)
	copy(head, magic)
	binary.LittleEndian.PutUint32(head[versionOffset:], version)
	end := uint64(len(head) + len(checkpoint))
	binary.LittleEndian.PutUint64(head[checkpointOffset:], end)
	if sync {
		binary.LittleEndian.PutUint64(head[syncedOffset:], end)
	}
	copy(head[bootOffset:headerSize], bootID())
	putFrameHeader(head[headerSize:], headerSize, checkpoint)
	return durable.Replace(path, io.MultiReader(bytes.NewReader(head), bytes.NewReader(checkpoint)), sync)
}

// Replay takes in one frame. If the frame is Doubtful it may return ErrTorn, and
// the journal then ends before that frame.
type Replay func(payload []byte, standing Standing) error

// Standing says how sure it is that a frame, and what it refers to, reached the disk.
type Standing int

const (
	// Synced frames were followed by a Sync.
	Synced Standing = iota
	// Cached frames were not, but the machine has stayed up.
	Cached
	// Doubtful frames were not, and the machine has restarted.
	Doubtful
)

// Open passes each frame to replay, drops a torn tail and returns the journal
// ready for appending. A journal that is refused is left untouched.
func Open(path string, version uint32, replay Replay) (*Journal, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	end, err := scan(data, version, replay)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	j := &Journal{path: path, version: version, end: end, allocated: int64(len(data))}
	j.checkpoint = int64(binary.LittleEndian.Uint64(data[checkpointOffset:]))
	if j.file, err = os.OpenFile(path, os.O_RDWR, 0); err != nil {
		return nil, err
	}
	if len(bytes.Trim(data[end:], "\x00")) > 0 {
		j.allocated = end
		err = j.file.Truncate(end)
	}
	if err == nil && !writtenThisBoot(data) {
		if err = j.Sync(); err == nil {
			_, err = j.file.WriteAt(bootID(), bootOffset)
		}
	}
	if err != nil {
		return nil, errors.Join(err, j.file.Close())
	}
	return j, nil
}

// Append adds one frame. On error nothing was added.
func (j *Journal) Append(payload []byte, priority Priority) (err error) {
	if len(payload) > math.MaxUint32 {
		return unix.EFBIG
	}
	end := j.end + frameHeaderSize + int64(len(payload))
	if end+reserve > j.allocated {
		if err := j.grow(end + reserve); err != nil && (priority != Urgent || end > j.allocated) {
			return err
		}
	}
	if j.window == nil {
		j.windowStart = j.end &^ int64(os.Getpagesize()-1)
		j.window, err = unix.Mmap(int(j.file.Fd()), j.windowStart, int(j.allocated-j.windowStart),
			unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
		if err != nil {
			return err
		}
	}
	// A copy-on-write filesystem can run out of space even where it was allocated.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if recover() != nil {
			err = unix.ENOSPC
		}
	}()
	frame := j.window[j.end-j.windowStart:]
	copy(frame[frameHeaderSize:], payload)
	putFrameHeader(frame, j.end, payload)
	j.mu.Lock()
	j.end = end
	j.mu.Unlock()
	return nil
}

func (j *Journal) grow(least int64) error {
	size := least + min(least, maxGrowth)
	err := j.allocate(size)
	if err != nil {
		size = least
		err = j.allocate(size)
	}
	if err != nil {
		return err
	}
	j.allocated = size
	return j.unmap()
}

func (j *Journal) allocate(size int64) error {
	err := unix.Fallocate(int(j.file.Fd()), 0, j.allocated, size-j.allocated)
	if errors.Is(err, unix.EOPNOTSUPP) || errors.Is(err, unix.EINTR) {
		_, err = j.file.WriteAt(make([]byte, size-j.allocated), j.allocated)
	}
	return err
}

func (j *Journal) unmap() error {
	if j.window == nil {
		return nil
	}
	window := j.window
	j.window = nil
	return unix.Munmap(window)
}

// Sync waits until every frame appended so far is on disk.
func (j *Journal) Sync() error {
	j.syncMu.Lock()
	defer j.syncMu.Unlock()
	j.mu.Lock()
	end := j.end
	j.mu.Unlock()
	if end == j.synced {
		return nil
	}
	if err := unix.Fdatasync(int(j.file.Fd())); err != nil {
		return err
	}
	if !j.named {
		dir := filepath.Dir(j.path)
		if err := durable.Sync(dir, filepath.Dir(dir)); err != nil {
			return err
		}
		j.named = true
	}
	j.synced = end
	_, err := j.file.WriteAt(binary.LittleEndian.AppendUint64(nil, uint64(end)), syncedOffset)
	return err
}

// Outgrown reports whether the frames after the checkpoint take more than
// twice its size plus slack, so that replacing them pays.
func (j *Journal) Outgrown(slack int64) bool { return j.end > 3*j.checkpoint+slack }

// Replace durably swaps all frames for one checkpoint.
func (j *Journal) Replace(checkpoint []byte) error {
	j.syncMu.Lock()
	defer j.syncMu.Unlock()
	next := j.path + ".next"
	if err := writeFile(next, j.version, checkpoint, true); err != nil {
		return err
	}
	// Opened before the rename, so that no failure leaves us appending to the old file.
	file, err := os.OpenFile(next, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	if err := os.Rename(next, j.path); err != nil {
		return errors.Join(err, file.Close())
	}
	_ = j.Close()
	j.file = file
	j.end = int64(headerSize + frameHeaderSize + len(checkpoint))
	j.checkpoint, j.allocated, j.synced, j.named = j.end, j.end, 0, false
	return durable.Sync(filepath.Dir(j.path))
}

// Close releases the file without waiting for the disk.
func (j *Journal) Close() error { return errors.Join(j.unmap(), j.file.Close()) }

func putFrameHeader(frame []byte, offset int64, payload []byte) {
	binary.LittleEndian.PutUint32(frame[8:], Checksum(payload))
	binary.LittleEndian.PutUint32(frame[4:], lengthChecksum(uint32(len(payload)), offset))
	binary.LittleEndian.PutUint32(frame, uint32(len(payload)))
}

// Checksum returns the CRC-32C of data.
func Checksum(data []byte) uint32 { return crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)) }

func lengthChecksum(length uint32, offset int64) uint32 {
	var buf [12]byte
	binary.LittleEndian.PutUint32(buf[:], length)
	binary.LittleEndian.PutUint64(buf[4:], uint64(offset))
	return Checksum(buf[:])
}
