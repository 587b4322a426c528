// Package overlay keeps a persistent set of changes over a directory, the
// workspace, and never writes to that directory itself.
//
// What is stored lives in three tables (nodes, directory entries, bases) that
// are copied in constant time and rebuilt from a journal. File bytes live in a
// content store and are never changed once a snapshot or an earlier turn can see
// them. Whatever has no row in the tables is read from the workspace on demand.
//
// There are three ways in. A filesystem adapter uses [Tree]. Patches use
// [Overlay.Edit]. Review and commit use [Overlay.Snapshot], which describes the
// overlay as lists of [Change].
package overlay

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"patchfs/internal/journal"
)

// FormatVersion is the version of the stored format that this build writes.
const FormatVersion = 1

var (
	// ErrBusy reports an overlay that another process has open.
	ErrBusy = errors.New("the overlay is in use by another process")
	// ErrNewerFormat reports an overlay stored by a later build.
	ErrNewerFormat = journal.ErrNewerFormat
	// ErrDamaged reports stored data that fails its checks.
	ErrDamaged = journal.ErrDamaged
	// ErrGone reports bytes that only the workspace held, and no longer does.
	ErrGone = errors.New("that version is no longer in the workspace")
	// ErrCollected reports a turn that gc has dropped.
	ErrCollected = errors.New("gc has dropped that part of the history")
	// ErrCommitted reports a turn on the other side of a commit.
	ErrCommitted = errors.New("a commit lies in between; `patchfs uncommit` reverses the last one")
	// ErrNoTurn reports a turn that has not happened.
	ErrNoTurn = errors.New("no such turn")
)

// Options says which overlay to open and what its mount may touch.
type Options struct {
	// Dir holds the stored overlay.
	Dir string
	// Workspace is the directory that the overlay lies over.
	Workspace string
	// Hidden reports paths that do not exist in the mount and cannot be made.
	// It is not asked about paths below a hidden one. Nil hides nothing.
	Hidden func(path string) bool
	// ShowsAllBelow, if set, reports directories in which Hidden could match
	// nothing. They can be renamed without a look at what they hold.
	ShowsAllBelow func(dir string) bool
	// Writable reports paths that file operations may change. Nil allows all.
	// It does not bind Edit, whose caller judges each patch.
	Writable func(path string) bool
	// AboveWritable, if set, reports directories that may be made although they are not
	// Writable, because a writable one lies below them.
	AboveWritable func(dir string) bool
	// Committing, if set, reports whether a commit to the workspace is under way.
	Committing func() bool
	// Log receives failures of background work. Nil discards them.
	Log *slog.Logger
}

// Overlay is an open overlay. Its methods are safe for concurrent use.
//
// Lock order: maintenance, mu, then the locks inside history, store and journal.
// The kernel is never notified under mu, because it may hold a lock of its own
// while it waits for an answer that needs mu.
type Overlay struct {
	options   Options
	lock      *os.File
	workspace *workspace
	store     *store
	history   *history
	journal   *journal.Journal
	// lastStoredID is the highest id that Open found.
	lastStoredID ID

	revision atomic.Uint64
	// holds counts readers of stored bytes that the tables may have let go.
	holds atomic.Int64
	// maintenance serialises sweeping, compaction and Close.
	maintenance sync.Mutex

	// mu guards everything below.
	mu sync.Mutex
	state
	tree    *Tree
	batch   batch
	janitor janitor
	pending *landing
	closed  bool
}

// Open opens the overlay stored in options.Dir, or starts one there.
func Open(options Options) (_ *Overlay, err error) {
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	if options.AboveWritable == nil {
		options.AboveWritable = func(string) bool { return false }
	}
	if options.Committing == nil {
		options.Committing = func() bool { return false }
	}
	o := &Overlay{options: options, state: newState()}
	if o.workspace, err = openWorkspace(options.Workspace, options.Hidden); err != nil {
		return nil, err
	}
	o.store = newStore(filepath.Join(options.Dir, "data"))
	o.history = newHistory(filepath.Join(options.Dir, "turns"), o.workspace)
	o.tree = newTree(o)
	defer func() {
		if err != nil {
			_ = o.release()
		}
	}()
	if o.lock, err = lockDir(options.Dir); err != nil {
		return nil, err
	}
	path := filepath.Join(options.Dir, "journal")
	// A power cut just after creation can leave the file empty.
	if info, statErr := os.Stat(path); errors.Is(statErr, fs.ErrNotExist) || statErr == nil && info.Size() == 0 {
		if err := createStored(options.Dir, &o.state); err != nil {
			return nil, err
		}
	}
	if o.journal, err = journal.Open(path, FormatVersion, o.replay); err != nil {
		return nil, err
	}
	if o.pending, err = readLanding(options.Dir); err != nil {
		return nil, err
	}
	o.history.adopt()
	o.store.next, o.lastStoredID = o.lastBlob+1, o.lastID
	o.janitor.resume(&o.state)
	o.tree.bind(o.tree.root, o.tables.node(rootID))
	o.AdmitMoves()
	return o, nil
}

func createStored(dir string, s *state) error {
	for _, sub := range []string{"data", "turns"} {
		if err := os.MkdirAll(filepath.Join(dir, sub), 0o700); err != nil {
			return err
		}
	}
	return journal.Create(filepath.Join(dir, "journal"), FormatVersion, s.checkpoint())
}

func lockDir(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(filepath.Join(dir, "lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err = unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); err == nil {
		return file, nil
	}
	_ = file.Close()
	if errors.Is(err, unix.EWOULDBLOCK) {
		return nil, ErrBusy
	}
	return nil, fmt.Errorf("lock %s: %w", dir, err)
}

// Close finishes background work and releases the overlay.
func (o *Overlay) Close() error {
	o.tree.Detach()
	o.tidy(closingSlack)
	o.maintenance.Lock()
	defer o.maintenance.Unlock()
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		return nil
	}
	o.closed = true
	o.janitor.stop()
	o.history.stop()
	return o.release()
}

func (o *Overlay) release() (err error) {
	if o.journal != nil {
		err = o.journal.Close()
	}
	o.store.close()
	err = errors.Join(err, o.workspace.root.Close())
	if o.lock != nil {
		err = errors.Join(err, o.lock.Close())
	}
	return err
}

// Revision returns a counter that moves with every write, turn mark and noticed
// edit in the workspace. It starts anew at each Open.
func (o *Overlay) Revision() uint64 {
	o.enter()
	defer o.leave()
	return o.revision.Load()
}

// Tree returns the overlay as a filesystem adapter needs it.
func (o *Overlay) Tree() *Tree { return o.tree }

// enter takes the lock for a caller outside the filesystem's handlers, and
// catches up with the owner's edits.
func (o *Overlay) enter() {
	o.mu.Lock()
	o.tree.drainEvents()
	if o.tree.movesDue && !o.closed {
		o.tree.admitMoves()
	}
}

// leave drops the lock and then tells the kernel what went stale.
func (o *Overlay) leave() {
	kernel, stale := o.tree.kernel, o.tree.takeStale()
	o.mu.Unlock()
	if kernel != nil && len(stale) > 0 {
		kernel.Invalidate(stale)
	}
}
