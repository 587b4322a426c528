package patchctl

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"syscall"
)

const turnName = ".turn"

// ErrNoMount says that a directory is not under a patchfs mount.
var ErrNoMount = errors.New("not inside a patchfs mount")

// Find returns a client for the mount that holds dir. A request's Root defaults
// to that mount's root.
func Find(dir string) (*Client, error) {
	real, err := filepath.Abs(dir)
	if err == nil {
		real, err = filepath.EvalSymlinks(real)
	}
	if err != nil {
		return nil, err
	}
	root, err := mountRoot(real)
	if err != nil {
		return nil, err
	}
	// Only a mount's root counts: a .turn further down is an ordinary file, and
	// /.turn in a sandbox does not make all of the sandbox a workspace.
	link := filepath.Join(root, turnName)
	var st syscall.Stat_t
	if root == "/" || syscall.Lstat(link, &st) != nil || st.Mode&syscall.S_IFMT != syscall.S_IFLNK {
		return nil, fmt.Errorf("%s is %w", dir, ErrNoMount)
	}
	return &Client{dir: link, root: root}, nil
}

// mountRoot returns the highest directory above dir on the same filesystem.
func mountRoot(dir string) (string, error) {
	var here, above syscall.Stat_t
	if err := syscall.Stat(dir, &here); err != nil {
		return "", &fs.PathError{Op: "stat", Path: dir, Err: err}
	}
	for dir != "/" && syscall.Stat(filepath.Dir(dir), &above) == nil && above.Dev == here.Dev {
		dir = filepath.Dir(dir)
	}
	return dir, nil
}
