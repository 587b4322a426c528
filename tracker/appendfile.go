package tracker

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"patchfs/internal/durable"
)

// appendFile is a file that grows by whole records. Writes are not synced: they
// survive the daemon's death, and a tail torn by a power cut is dropped on open.
type appendFile struct {
	*os.File
	size int64
}

func openAppendFile(path string) (*appendFile, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &appendFile{file, size}, nil
}

// add appends all the parts or none of them.
func (f *appendFile) add(parts ...[]byte) error {
	end := f.size
	for _, part := range parts {
		if _, err := f.WriteAt(part, end); err != nil {
			return errors.Join(err, f.Truncate(f.size))
		}
		end += int64(len(part))
	}
	f.size = end
	return nil
}

// cut drops everything after size.
func (f *appendFile) cut(size int64) error {
	if size == f.size {
		return nil
	}
	f.size = size
	return f.Truncate(size)
}

func (f *appendFile) read(offset, length int64) ([]byte, error) {
	if offset < 0 || length < 0 || length > f.size-offset {
		return nil, io.ErrUnexpectedEOF
	}
	data := make([]byte, length)
	_, err := f.ReadAt(data, offset)
	return data, err
}

// replace atomically and durably puts a file with the given content at path,
// and returns it open.
func replace(path string, content io.Reader) (*appendFile, error) {
	if err := durable.Replace(path, content, true); err != nil {
		return nil, err
	}
	return openAppendFile(path)
}

// from returns a reader of the file's bytes after offset.
func (f *appendFile) from(offset int64) io.Reader {
	return io.NewSectionReader(f, offset, f.size-offset)
}

func isFull(err error) bool { return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) }
