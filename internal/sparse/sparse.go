// Package sparse copies files without filling in their holes.
package sparse

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// Copy makes the empty file dst a copy of src, in constant memory. It shares
// the blocks where the filesystem can, and moves both files' offsets.
func Copy(dst, src *os.File) error {
	if unix.IoctlFileClone(int(dst.Fd()), int(src.Fd())) == nil {
		return nil
	}
	info, err := src.Stat()
	if err != nil {
		return err
	}
	for offset := int64(0); offset < info.Size(); {
		start, err := src.Seek(offset, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			break // The rest is a hole.
		} else if err != nil {
			return err
		}
		if offset, err = src.Seek(start, unix.SEEK_HOLE); err != nil {
			return err
		}
		if err := copyRange(dst, src, start, offset); err != nil {
			return err
		}
	}
	return dst.Truncate(info.Size())
}

func copyRange(dst, src *os.File, start, end int64) error {
	for _, file := range []*os.File{dst, src} {
		if _, err := file.Seek(start, io.SeekStart); err != nil {
			return err
		}
	}
	_, err := io.CopyN(dst, src, end-start)
	return err
}
