package gitdata

import (
	"io"
	"io/fs"
	"os"
	"path"

	"golang.org/x/sys/unix"
)

// Open opens a real file for reading, without waiting if it is a FIFO. A link may
// lead into the daemon's own mount, where os.Open could wait for ever: it registers
// the file with the poller, in a call that can hold up the thread that must answer.
func Open(name string) (*os.File, error) {
	fd, err := unix.Open(name, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	_ = unix.SetNonblock(fd, false) // It cannot fail. NewFile would poll the file otherwise.
	return os.NewFile(uintptr(fd), name), nil
}

// ReadFile is os.ReadFile on [Open].
func ReadFile(name string) ([]byte, error) {
	file, err := Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}

// OnDisk is the Sibling of the index file at a real path.
func OnDisk(index string) Sibling {
	return func(name string) []byte {
		data, _ := ReadFile(path.Join(path.Dir(index), name))
		return data
	}
}
