package delta

import (
	"bytes"
	"crypto/sha1" //nolint:gosec // Git's blob ids are SHA-1.
	"encoding/hex"
	"errors"
	"io"
	"strconv"

	"golang.org/x/sys/unix"
)

// ID is a git blob id: forty hexadecimal digits.
type ID string

// Mode is one of the three file modes that git records.
type Mode uint32

// The modes of git's format.
const (
	Regular    Mode = 0o100644
	Executable Mode = 0o100755
	Symlink    Mode = 0o120000
)

// String returns the mode in octal, as a diff has it.
func (m Mode) String() string { return strconv.FormatUint(uint64(m), 8) }

// ModeOf returns git's mode for the st_mode of a regular file or a link.
func ModeOf(stMode uint32) Mode {
	switch {
	case stMode&unix.S_IFMT == unix.S_IFLNK:
		return Symlink
	case stMode&unix.S_IXUSR != 0:
		return Executable
	default:
		return Regular
	}
}

// Content is an open file's bytes, or a link's text.
type Content interface {
	io.ReaderAt
	io.Closer
	Size() int64
}

// Version is one side of a changed file. It is not safe for concurrent use.
type Version struct {
	Mode Mode
	// Open gives the bytes. If it or a read fails, the file is marked inexact.
	Open func() (Content, error)
	// Known is the blob id, if the caller has it. Rendering fills it in.
	Known ID
}

// InMemory returns the version of a file that holds data.
func InMemory(mode Mode, data []byte) *Version {
	return &Version{Mode: mode, Open: func() (Content, error) { return inMemory(data), nil }}
}

type inMemory []byte

func (m inMemory) ReadAt(p []byte, off int64) (int, error) { return bytes.NewReader(m).ReadAt(p, off) }
func (m inMemory) Size() int64                             { return int64(len(m)) }
func (inMemory) Close() error                              { return nil }

// BlobID returns the id that git gives a file holding data.
func BlobID(data []byte) ID {
	id, _ := hashContent(inMemory(data)) // Reading memory cannot fail.
	return id
}

func hashContent(c Content) (ID, error) {
	header := append(strconv.AppendInt(append(make([]byte, 0, 32), "blob "...), c.Size(), 10), 0)
	hash := sha1.New() //nolint:gosec // Git's blob ids are SHA-1.
	hash.Write(header)
	if err := copyContent(hash, c); err != nil {
		return "", err
	}
	return ID(hex.AppendEncode(make([]byte, 0, 2*sha1.Size), hash.Sum(header[:0]))), nil
}

// blockSize is how much of a large file is in memory while it is scanned.
const blockSize = 256 << 10

func copyContent(w io.Writer, c Content) error {
	var buffer []byte
	for off := int64(0); off < c.Size(); off += blockSize {
		var err error
		if buffer, err = readRange(c, off, min(off+blockSize, c.Size()), buffer); err != nil {
			return err
		}
		if _, err := w.Write(buffer); err != nil {
			return err
		}
	}
	return nil
}

// readRange returns c's bytes from start to end. It may reuse buffer, which
// must be nil or an earlier result for the same content.
func readRange(c Content, start, end int64, buffer []byte) ([]byte, error) {
	if data, ok := c.(inMemory); ok {
		return data[start:end], nil
	}
	if int64(cap(buffer)) < end-start {
		buffer = make([]byte, end-start)
	}
	buffer = buffer[:end-start]
	if n, err := c.ReadAt(buffer, start); err != nil && (n < len(buffer) || !errors.Is(err, io.EOF)) {
		return nil, err
	}
	return buffer, nil
}

// sniffSize is how far git looks for a NUL byte.
const sniffSize = 8000

// IsBinary applies git's test: a NUL among the first 8,000 bytes.
func IsBinary(data []byte) bool {
	return bytes.IndexByte(data[:min(len(data), sniffSize)], 0) >= 0
}
