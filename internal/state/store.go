// Package state knows where overlays are kept and what is stored about each:
// its workspace, its mount point and its policy. It never opens an overlay.
//
// The state directory holds:
//
//	overlays/NAME/   one overlay: settings.json, gate, socket, daemon.log, and its data
//	commits/         the locks and records of commits, by workspace
//	scratch/         overlays that are being forked or deleted
//	run/             the runtime directory, if the user has none
package state

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

const privateDir = 0o700

// Store is one user's state and runtime directories. Both paths are real: they
// hold no symlink. Neither need exist until an overlay is made.
type Store struct {
	// Dir holds everything that outlives a reboot.
	Dir string
	// Runtime holds the mount points that patchfs chooses itself.
	Runtime string
}

// Locate finds the directories that the environment names. It creates nothing.
func Locate() (Store, error) {
	dir, err := stateDir()
	if err != nil {
		return Store{}, err
	}
	if dir, err = RealPath(dir); err != nil {
		return Store{}, fmt.Errorf("state directory: %w; set PATCHFS_STATE_DIR to a directory of your own", err)
	}
	return Store{Dir: dir, Runtime: runtimeDir(dir)}, nil
}

func stateDir() (string, error) {
	if dir := os.Getenv("PATCHFS_STATE_DIR"); dir != "" {
		return dir, nil
	}
	// The XDG specification says to ignore a relative path.
	if dir := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(dir) {
		return filepath.Join(dir, "patchfs"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("no state directory: %w; set HOME or PATCHFS_STATE_DIR", err)
	}
	return filepath.Join(home, ".local", "state", "patchfs"), nil
}

// runtimeDir passes over an XDG_RUNTIME_DIR that belongs to someone else, as su
// and sudo leave it.
func runtimeDir(stateDir string) string {
	var st unix.Stat_t
	if dir := os.Getenv("XDG_RUNTIME_DIR"); filepath.IsAbs(dir) && unix.Stat(dir, &st) == nil && isMine(&st) {
		if resolved, err := RealPath(filepath.Join(dir, "patchfs")); err == nil {
			return resolved
		}
	}
	return filepath.Join(stateDir, "run")
}

func isMine(st *unix.Stat_t) bool { return int(st.Uid) == os.Geteuid() }

// create makes the state directory, which must be the user's alone: it holds
// copies of their files, and the sockets that commit.
func (s Store) create() error {
	if err := makeOwnDir(s.Dir, privateDir); err != nil {
		return fmt.Errorf("cannot use the state directory: %w; set PATCHFS_STATE_DIR to a directory of your own", err)
	}
	return os.MkdirAll(s.overlaysDir(), privateDir)
}

func makeOwnDir(dir string, perm uint32) error {
	if err := os.MkdirAll(dir, privateDir); err != nil {
		return err
	}
	var st unix.Stat_t
	switch err := unix.Lstat(dir, &st); {
	case err != nil:
		return &fs.PathError{Op: "stat", Path: dir, Err: err}
	case !isMine(&st):
		return fmt.Errorf("%s belongs to user %d", dir, st.Uid)
	case st.Mode&unix.S_ISVTX != 0:
		return fmt.Errorf("%s is a shared directory", dir)
	case st.Mode&0o777 != perm:
		return os.Chmod(dir, fs.FileMode(perm))
	}
	return nil
}

// CommitsDir returns the directory that holds the records of commits.
func (s Store) CommitsDir() string { return filepath.Join(s.Dir, "commits") }

func (s Store) overlaysDir() string { return filepath.Join(s.Dir, "overlays") }
func (s Store) scratchDir() string  { return filepath.Join(s.Dir, "scratch") }

// List returns every overlay, sorted by name. One whose settings cannot be read
// is left out and reported in unreadable, so that it never blocks the others.
func (s Store) List() (entries []*Entry, unreadable []error, err error) {
	names, err := os.ReadDir(s.overlaysDir())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, fmt.Errorf("cannot read the state directory: %w", err)
	}
	for _, name := range names {
		switch entry, err := s.Get(name.Name()); {
		case err == nil:
			entries = append(entries, entry)
		case !errors.Is(err, ErrNotFound):
			unreadable = append(unreadable, err)
		}
	}
	return entries, unreadable, nil
}

// digest gives a short file name that stands for some paths.
func digest(length int, paths ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(paths, "\x00")))
	return hex.EncodeToString(sum[:])[:length]
}
