package commit

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"patchfs/internal/beneath"
	"patchfs/internal/durable"
)

// Workspace is a real directory, and where the records of its commits are kept.
type Workspace struct {
	// Root is the directory's absolute path, free of symbolic links.
	Root string
	// StateDir holds locks, intents and what uncommit needs, in a subdirectory
	// per workspace. All overlays on one workspace must name the same one.
	StateDir string

	disk disk // nil outside tests
}

// A workspace's subdirectory holds:
//
//	lock                      flocked by whoever writes to the workspace
//	active/intent             the commit in flight and its scratch names
//	active/steps              its renames, once everything is staged
//	saved/OVERLAY/ID/record   what uncommit needs; getting this name is the commit point
//	saved/OVERLAY/ID/pack, N  the bytes that the record refers to
//	rescued/ID/PATH           files that a rollback could not put back
const (
	lockFile   = "lock"
	activeDir  = "active"
	intentFile = "active/intent"
	stepsFile  = "active/steps"
	savedDir   = "saved"
	rescuedDir = "rescued"
)

const lockPollInterval = 5 * time.Millisecond

// fileNameFor turns any text into a short name that is safe in a directory.
func fileNameFor(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:12])
}

func savedDirOf(overlayName string) string { return savedDir + "/" + fileNameFor(overlayName) }

func (w Workspace) home() string { return filepath.Join(w.StateDir, fileNameFor(w.Root)) }

// SavedDir returns the directory with what the named overlay keeps for
// uncommit. It does not exist before the first commit.
func (w Workspace) SavedDir(name string) string { return filepath.Join(w.home(), savedDirOf(name)) }

// Committing reports whether a commit or uncommit is running, or was cut short.
func (w Workspace) Committing() bool {
	return !beneath.IsAbsent(unix.Access(filepath.Join(w.home(), activeDir), unix.F_OK))
}

// Recover finishes or rolls back a commit or uncommit that was cut short, from
// whichever overlay, and waits for one that is running. When there is neither
// it costs one system call.
func (w Workspace) Recover(ctx context.Context) (Recovery, error) {
	if !w.Committing() {
		return Recovery{}, nil
	}
	s, err := w.lock(ctx)
	if err != nil {
		return Recovery{}, err
	}
	defer s.close()
	return s.recovery, nil
}

// Forget drops what the named overlay has saved for uncommit.
func (w Workspace) Forget(ctx context.Context, name string) error {
	if beneath.IsAbsent(unix.Access(w.SavedDir(name), unix.F_OK)) {
		return nil
	}
	s, err := w.lock(ctx)
	if err != nil {
		return err
	}
	defer s.close()
	return s.dropSaved(savedDirOf(name))
}

// A session is the right to write to one workspace.
type session struct {
	// work is nil if the workspace has gone.
	work, state *tree
	lock        *os.File
	recovery    Recovery
}

// lock waits for the workspace's turn and recovers it.
func (w Workspace) lock(ctx context.Context) (_ *session, err error) {
	d := cmp.Or[disk](w.disk, realDisk{})
	s := &session{}
	defer func() {
		if err != nil {
			s.close()
		}
	}()
	if s.state, err = w.openHome(d); err != nil {
		return nil, err
	}
	if s.lock, err = os.OpenFile(filepath.Join(w.home(), lockFile), os.O_RDWR|os.O_CREATE, 0o600); err != nil {
		return nil, err
	}
	if err := waitForLock(ctx, s.lock); err != nil {
		return nil, err
	}
	// A workspace that is not there, such as an unplugged disk, is recovered when it is back.
	if s.work, err = openTree(w.Root, d); beneath.IsAbsent(err) {
		return s, nil
	} else if err != nil {
		return nil, err
	}
	if s.recovery, err = s.recover(); err != nil {
		return nil, fmt.Errorf("an interrupted commit to %s needs recovery: %w; fix that and run the command again", quote(w.Root), err)
	}
	return s, nil
}

func (w Workspace) openHome(d disk) (*tree, error) {
	if home, err := openTree(w.home(), d); !beneath.IsAbsent(err) {
		return home, err
	}
	if err := os.MkdirAll(w.home(), 0o700); err != nil {
		return nil, err
	}
	if err := durable.Sync(w.StateDir, filepath.Dir(w.StateDir)); err != nil {
		return nil, err
	}
	return openTree(w.home(), d)
}

// waitForLock polls, because a blocked flock cannot be cancelled.
func waitForLock(ctx context.Context, file *os.File) error {
	for {
		err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if !errors.Is(err, unix.EWOULDBLOCK) {
			return os.NewSyscallError("lock "+file.Name(), err)
		}
		if err := sleep(ctx, lockPollInterval); err != nil {
			return err
		}
	}
}

func sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(duration):
		return nil
	}
}

func (s *session) close() {
	for _, t := range []*tree{s.work, s.state} {
		if t != nil {
			t.close()
		}
	}
	if s.lock != nil {
		_ = s.lock.Close()
	}
}

// dropSaved removes saved commits. The end of the last transaction is synced
// first: if its intent came back without its record, it would be rolled back.
func (s *session) dropSaved(dir string) error {
	if err := s.state.syncDir(".", s.state.disk.sync); err != nil {
		return err
	}
	return s.state.removeAll(dir)
}
