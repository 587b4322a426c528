package state

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

const scratchName = "overlay"

// withScratch gives use a free path beside the overlays, and afterwards deletes
// whatever is there.
func (s Store) withScratch(use func(path string) error) error {
	lock, err := s.lockScratch(unix.LOCK_SH)
	if err != nil {
		return err
	}
	defer lock.Release()
	dir, err := os.MkdirTemp(s.scratchDir(), "")
	if err != nil {
		return err
	}
	return errors.Join(use(filepath.Join(dir, scratchName)), os.RemoveAll(dir))
}

// Sweep deletes what an interrupted fork or rm left. It does nothing while one
// is under way.
func (s Store) Sweep() error {
	lock, err := s.lockScratch(unix.LOCK_EX | unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return nil
	} else if err != nil {
		return err
	}
	defer lock.Release()
	// The state directory may be one that the user had, with a scratch of their own.
	dirs, err := os.ReadDir(s.scratchDir())
	for _, dir := range dirs {
		if dir.IsDir() && strings.Trim(dir.Name(), "0123456789") == "" {
			path := filepath.Join(s.scratchDir(), dir.Name())
			err = errors.Join(err, os.RemoveAll(filepath.Join(path, scratchName)))
			_ = os.Remove(path) // only if that was all
		}
	}
	return err
}

func (s Store) lockScratch(how int) (Gate, error) {
	path := s.scratchDir() + ".lock"
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return Gate{}, err
	}
	lock := Gate{file}
	if err := unix.Flock(int(file.Fd()), how); err != nil {
		lock.Release()
		return Gate{}, &fs.PathError{Op: "lock", Path: path, Err: err}
	}
	if err := os.MkdirAll(s.scratchDir(), privateDir); err != nil {
		lock.Release()
		return Gate{}, err
	}
	return lock, nil
}
