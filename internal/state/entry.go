package state

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"patchfs/internal/durable"
)

const (
	maxNameLength = 100
	logName       = "daemon.log"
)

// ErrNotFound says that no overlay has the name or the path that was asked for.
var ErrNotFound = errors.New("no overlay")

// Entry is what the registry knows of one overlay.
type Entry struct {
	Store Store
	Name  string
	// Dir holds the overlay's files.
	Dir string
	// Workspace is the real path of the directory under the overlay.
	Workspace string
	// Mountpoint is where `patchfs mount` last put the overlay, if it ever did.
	Mountpoint string
	// Home is the directory under the private home layer, if a run made one.
	Home string
	// Runtime is the runtime directory of the overlay's latest daemon. Clients
	// cannot work it out: their environment may differ.
	Runtime string
	Policy  Policy
}

// Entry returns the place of the overlay called name, without reading its
// settings: it need not exist.
func (s Store) Entry(name string) (*Entry, error) {
	if name == "" || len(name) > maxNameLength || name[0] == '.' || name[0] == '-' || strings.ContainsFunc(name, isNotForNames) {
		return nil, fmt.Errorf("%q cannot name an overlay: use up to %d letters, digits, '.', '_' and '-', not starting with '.' or '-'", name, maxNameLength)
	}
	return &Entry{Store: s, Name: name, Dir: filepath.Join(s.overlaysDir(), name)}, nil
}

func isNotForNames(r rune) bool {
	return !strings.ContainsRune("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-", r)
}

// Get returns the overlay called name.
func (s Store) Get(name string) (*Entry, error) {
	entry, err := s.Entry(name)
	if err != nil {
		return nil, err
	}
	if err := entry.load(); err != nil {
		return nil, err
	}
	return entry, nil
}

func (e *Entry) notFound() error {
	return fmt.Errorf("%w is called %s; `patchfs list` shows those there are", ErrNotFound, e.Name)
}

// LogPath returns the daemon's log file.
func (e *Entry) LogPath() string { return filepath.Join(e.Dir, logName) }

// LogPattern tells a person where to find any overlay's log.
func (s Store) LogPattern() string { return filepath.Join(s.overlaysDir(), "NAME", logName) }

// HistoryDir returns the directory of the overlay's deltas and events.
func (e *Entry) HistoryDir() string { return filepath.Join(e.Dir, "history") }

// HomeDir returns the directory of the private layer over the home directory.
func (e *Entry) HomeDir() string { return filepath.Join(e.Dir, "home") }

// Gate is the right to open, start, stop or delete one overlay.
type Gate struct{ file *os.File }

// Release lets the next in line through.
func (g Gate) Release() { _ = g.file.Close() } // nothing was written to it

// File returns the locked file. A child that inherits it holds the gate too.
func (g Gate) File() *os.File { return g.file }

// Lock waits for the overlay's gate. It fails with ErrNotFound if the overlay
// was deleted meanwhile.
func (e *Entry) Lock() (Gate, error) {
	var st unix.Stat_t
	if unix.Stat(e.Dir, &st) == nil && !isMine(&st) {
		// Root could go on, and would leave files that the owner cannot open.
		return Gate{}, fmt.Errorf("the overlay %s belongs to user %d; run patchfs as that user", e.Name, st.Uid)
	}
	path := filepath.Join(e.Dir, "gate")
	for {
		file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
		if errors.Is(err, fs.ErrNotExist) {
			return Gate{}, e.notFound()
		} else if err != nil {
			return Gate{}, err
		}
		gate := Gate{file}
		if err := unix.Flock(int(file.Fd()), unix.LOCK_EX); err != nil && !errors.Is(err, unix.EINTR) {
			gate.Release()
			return Gate{}, &fs.PathError{Op: "lock", Path: path, Err: err}
		} else if err == nil && isAt(file, path) {
			return gate, nil
		}
		gate.Release()
	}
}

func isAt(file *os.File, path string) bool {
	held, err := file.Stat()
	if err != nil {
		return false
	}
	named, err := os.Stat(path)
	return err == nil && os.SameFile(held, named)
}

// Claim is Lock for an overlay that may not exist yet.
func (e *Entry) Claim() (Gate, error) {
	if err := e.Store.create(); err != nil {
		return Gate{}, err
	}
	for {
		if err := os.MkdirAll(e.Dir, privateDir); err != nil {
			return Gate{}, err
		}
		if gate, err := e.Lock(); !errors.Is(err, ErrNotFound) {
			return gate, err
		}
	}
}

// Remove deletes the overlay, whose gate the caller holds. The name is free at
// once, and a crash leaves only scratch for Sweep.
func (e *Entry) Remove() error {
	return e.Store.withScratch(func(dir string) error { return os.Rename(e.Dir, dir) })
}

// Fork registers a new overlay with this one's workspace and policy. It appears
// only once fill has put the overlay's data in the directory that it is given.
func (e *Entry) Fork(name string, fill func(fork *Entry) error) (*Entry, error) {
	fork, err := e.Store.Entry(name)
	if err != nil {
		return nil, err
	}
	fork.Workspace, fork.Runtime, fork.Policy = e.Workspace, e.Runtime, e.Policy
	taken := fmt.Errorf("an overlay called %s exists; choose another name, or delete it with `patchfs rm %[1]s`", name)
	if fork.Exists() {
		return nil, taken
	}
	return fork, e.Store.withScratch(func(dir string) error {
		draft := *fork
		draft.Dir = dir
		if err := fill(&draft); err != nil {
			return err
		}
		if err := draft.Save(); err != nil {
			return err
		}
		if err := draft.Sync(); err != nil {
			return err
		}
		if err := unix.Rename(dir, fork.Dir); errors.Is(err, fs.ErrExist) {
			return taken
		} else if err != nil {
			return &os.LinkError{Op: "rename", Old: dir, New: fork.Dir, Err: err}
		}
		return durable.Sync(e.Store.overlaysDir())
	})
}
