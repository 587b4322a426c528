// Package turndir is the lowest level of a .turn client: finding the directory,
// and trading a request for its reply. The drop-in uses it, so it may import no
// more than the drop-in may.
package turndir

import (
	"errors"
	"io"
	"os"
	"path"
	"syscall"
)

const (
	// Name is what the directory is called at the root of a mount.
	Name = ".turn"
	// MaxPatchSize is engine.MaxPatchSize, which cannot be imported here.
	MaxPatchSize = 256 << 20
	// OpenWithoutFlush is an open flag that means nothing on a regular file. With
	// it a client says that its requests all have end marks, so close has nothing
	// to tell. That saves a round trip, and lets the client's process fork while
	// one of its patches waits: the child's close would queue behind the write.
	OpenWithoutFlush = syscall.O_ASYNC
)

// ErrNoMount says that a directory is not under a patchfs mount.
var ErrNoMount = errors.New("not inside a patchfs mount")

// MountRoot returns the root of the patchfs mount that holds dir, an absolute
// path without symlinks.
func MountRoot(dir string) (string, error) {
	var here, other syscall.Stat_t
	if err := syscall.Stat(dir, &here); err != nil {
		return "", &os.PathError{Op: "stat", Path: dir, Err: err}
	}
	root := dir
	for root != "/" && syscall.Stat(path.Dir(root), &other) == nil && other.Dev == here.Dev {
		root = path.Dir(root)
	}
	// Only a filesystem's root counts: a .turn further down is an ordinary file,
	// and /.turn in a sandbox does not make all of the sandbox a workspace.
	if root == "/" || syscall.Lstat(path.Join(root, Name), &other) != nil || other.Mode&syscall.S_IFMT != syscall.S_IFLNK {
		return "", ErrNoMount
	}
	return root, nil
}

// ReadPatch reads all of r, and gives up as soon as that is more than a patch may be.
func ReadPatch(r io.Reader) ([]byte, error) {
	patch, err := io.ReadAll(io.LimitReader(r, MaxPatchSize+1))
	if len(patch) > MaxPatchSize {
		return nil, errors.New("the patch is over the limit of 256 MiB; split it up")
	}
	return patch, err
}

// Exchange writes one request to a control file and returns the reply. A write
// that fails is no error if there is a reply, which then says more.
func Exchange(controlFile string, request []byte) ([]byte, error) {
	// os.OpenFile would also set up the poller, which a short-lived process notices.
	fd, err := syscall.Open(controlFile, syscall.O_RDWR|syscall.O_CLOEXEC|OpenWithoutFlush, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: controlFile, Err: err}
	}
	file := os.NewFile(uintptr(fd), controlFile)
	defer file.Close()
	_, writeErr := file.Write(request)

	// Most replies are short, and a short read saves the one that finds the end.
	var start [4096]byte
	var rest []byte
	n, err := file.Read(start[:])
	if err == nil && n == len(start) {
		rest, err = io.ReadAll(file)
	}
	if err == nil {
		return append(start[:n], rest...), nil
	}
	if writeErr != nil {
		err = writeErr
	}
	return nil, errors.Join(err, errors.New("patchfs gave no result; check that the overlay is still mounted"))
}
