// Package sparse copies files without filling in their holes.
package sparse

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// DenseLimit is the size up to which looking for holes costs more than it saves.
const DenseLimit = 64 << 10

// EachData calls visit for each run of data, as opposed to holes, in [from, to)
// of file. It moves the file's offset.
func EachData(file *os.File, from, to int64, visit func(from, to int64) error) error {
	if to-from <= DenseLimit {
		return visit(from, to)
	}
	for from < to {
		start, err := file.Seek(from, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) || err == nil && start >= to {
			return nil
		}
		if err != nil {
			return err
		}
		if from, err = file.Seek(start, unix.SEEK_HOLE); err != nil {
			return err
		}
		if err := visit(start, min(from, to)); err != nil {
			return err
		}
	}
	return nil
}

// CopyRange copies the data in length bytes of src, from srcAt, to dstAt in dst,
// in constant memory. The kernel shares the blocks where the filesystem can.
func CopyRange(dst *os.File, dstAt int64, src *os.File, srcAt, length int64) error {
	return EachData(src, srcAt, srcAt+length, func(from, to int64) error {
		target := dstAt + from - srcAt
		for from < to {
			n, err := unix.CopyFileRange(int(src.Fd()), &from, int(dst.Fd()), &target, int(to-from), 0)
			if err != nil || n == 0 {
				// It refuses to cross filesystems. A real fault shows again here.
				_, err = io.CopyN(io.NewOffsetWriter(dst, target), io.NewSectionReader(src, from, to-from), to-from)
				return err
			}
		}
		return nil
	})
}

// Copy makes the empty file dst a copy of src.
func Copy(dst, src *os.File) error {
	info, err := src.Stat()
	if err == nil {
		err = CopyRange(dst, 0, src, 0, info.Size())
	}
	if err != nil {
		return err
	}
	return dst.Truncate(info.Size())
}
