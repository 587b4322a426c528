package overlay

import (
	"errors"
	"maps"

	"golang.org/x/sys/unix"
)

// Handle names a file to the kernel. Handles are never reused.
type Handle uint64

// RootHandle is the root directory's handle.
const RootHandle Handle = 1

// Entry is the answer to a lookup. A zero Handle says that the name does not exist.
type Entry struct {
	Handle Handle
	Attr
	// Volatile says that an edit in the workspace would go unnoticed, so the
	// answer may be cached only briefly.
	Volatile bool
	// Outdated says that the file's cached bytes must be dropped before the answer is used.
	Outdated bool
}

// Stale is something that the kernel may have cached and that no longer holds.
type Stale struct {
	// Handle is a file whose attributes and bytes, or listing, have changed. If
	// it is zero, what Name stands for in Parent has.
	Handle Handle
	Parent Handle
	Name   string
	// Wake is the file's path if those who watch it should hear of the change.
	Wake string
}

// Kernel is the cache in front of a Tree.
type Kernel interface {
	// Invalidate returns once the cache has dropped all of stale. It is never
	// called from inside a method of Tree.
	Invalidate(stale []Stale)
}

// Tree is the overlay as a filesystem: operations on handles, which fail with
// errnos. It holds an inode for each file that the kernel knows, and nothing
// for the rest of the workspace. The caller checks permissions.
type Tree struct {
	overlay   *Overlay
	workspace *workspace
	store     *store

	// The overlay's mu guards everything below.
	*state
	kernel  Kernel
	watcher *watcher

	root       *inode
	inodes     map[Handle]*inode
	lastHandle Handle
	// mostInodes is the largest that inodes has been since it was last rebuilt.
	mostInodes int
	// pinned finds the inode of a node in the tables, or of one that left them
	// while open and that an undo may bring back.
	pinned map[ID]*inode
	// linked finds the inode of an unpinned workspace file with several names.
	linked map[uint64]*inode
	links  linkIndex
	// own holds the blobs that their files may overwrite in place.
	own map[ID]blobID

	prefetcher prefetcher

	// passed holds inodes that an operation may have left unused.
	passed []*inode
	stale  []Stale
	// looked holds, during an Edit, the workspace files as it first saw them.
	looked map[*inode]*Node
	// unlocked is how a large copy is handed out of the lock and back.
	unlocked unlockedCopy
	// admitting keeps the lookups of admitMoves from starting it again.
	admitting bool
	// movesDue says that a commit has put admitMoves off, and retryPlanned that a timer runs for it.
	movesDue, retryPlanned bool
}

func newTree(o *Overlay) *Tree {
	t := &Tree{overlay: o, state: &o.state, workspace: o.workspace, store: o.store}
	t.reset()
	return t
}

// reset leaves the root as the only inode.
func (t *Tree) reset() {
	t.kernel, t.watcher, t.lastHandle, t.stale, t.passed = nil, nil, 0, nil, nil
	t.inodes, t.pinned, t.linked, t.own = map[Handle]*inode{}, map[ID]*inode{}, map[uint64]*inode{}, map[ID]blobID{}
	t.prefetcher = prefetcher{revoke: map[*inode]func(){}}
	t.root = t.newInode(unix.S_IFDIR)
	t.root.dir.origin, t.root.lookups = ".", 1
	t.bind(t.root, t.tables.node(rootID))
}

// Attach starts following the owner's edits and reporting them to kernel.
func (t *Tree) Attach(kernel Kernel) error {
	t.lock()
	defer t.unlock()
	if t.kernel != nil {
		return errors.New("the overlay is already mounted")
	}
	t.kernel, t.watcher = kernel, startWatcher(t.overlay)
	_, err := t.describe(t.root)
	return err
}

// Detach forgets the kernel and every handle that it held.
func (t *Tree) Detach() {
	t.lock()
	defer t.unlock()
	if t.kernel == nil {
		return
	}
	for _, in := range t.pinned {
		if in.unlinked {
			t.dropBytes(in.node, in.node.extents)
		}
	}
	t.watcher.stop()
	t.reset()
}

// Restricted reports whether some paths are not writable.
func (t *Tree) Restricted() bool { return t.overlay.options.Writable != nil }

func (t *Tree) lock() { t.overlay.mu.Lock() }

// unlock ends a filesystem operation. The kernel may hold locks for it that
// invalidation needs, so that is not waited for.
func (t *Tree) unlock() {
	kernel, stale := t.kernel, t.takeStale()
	t.overlay.mu.Unlock()
	if len(stale) > 0 {
		go kernel.Invalidate(stale)
	}
}

// takeStale finishes an operation and returns what the kernel must be told.
func (t *Tree) takeStale() (stale []Stale) {
	// Releasing one can add its parent.
	for last := len(t.passed) - 1; last >= 0; last = len(t.passed) - 1 {
		in := t.passed[last]
		t.passed[last], t.passed = nil, t.passed[:last]
		t.releaseIfUnused(in)
	}
	stale, t.stale = t.stale, nil
	return stale
}

// change runs one modifying operation as a transaction.
func (t *Tree) change(op func() error) error {
	t.lock()
	defer t.unlock()
	t.unlocked.allowed = true
	err := t.overlay.transact(op)
	t.unlocked.allowed = false
	if errors.Is(err, errCopyFirst) {
		err = t.retryAfterCopy(op)
	}
	if errors.Is(err, unix.ENOSPC) && t.overlay.janitor.dropped > 0 {
		t.unlock()
		t.overlay.maintenance.Lock()
		_ = t.overlay.sweepNow()
		t.overlay.maintenance.Unlock()
		t.lock()
		err = t.overlay.transact(op)
	}
	return err
}

func (t *Tree) inode(h Handle) (*inode, error) {
	if in := t.inodes[h]; in != nil {
		t.leaveDeadPlaces(in)
		return in, nil
	}
	return nil, unix.ESTALE
}

func (t *Tree) directory(h Handle) (*inode, error) {
	in, err := t.inode(h)
	if err == nil && in.dir == nil {
		return nil, unix.ENOTDIR
	}
	return in, err
}

// Forget says that the kernel has dropped a handle that it was given count times.
func (t *Tree) Forget(h Handle, count uint64) {
	t.lock()
	defer t.unlock()
	in := t.inodes[h]
	if in == nil || in == t.root {
		return
	}
	in.lookups -= min(count, in.lookups)
	t.releaseIfUnused(in)
	// A Go map never gives memory back.
	if t.mostInodes > 4096 && len(t.inodes) < t.mostInodes/4 {
		t.inodes, t.pinned = maps.Collect(maps.All(t.inodes)), maps.Collect(maps.All(t.pinned))
		t.mostInodes = len(t.inodes)
		t.overlay.janitor.shrunk = true
		t.overlay.scheduleTidy()
	}
}

// Statfs describes the filesystem on which writes to the mount land.
func (t *Tree) Statfs(st *unix.Statfs_t) error { return unix.Statfs(t.store.dir, st) }

// freeze makes all bytes stored so far immutable.
func (t *Tree) freeze() { clear(t.own) }

// orphanExtents returns the bytes of files that are open but have no name.
func (t *Tree) orphanExtents() (extents []extent) {
	for _, in := range t.pinned {
		if in.unlinked {
			extents = appendExtentsOf(extents, in.node)
		}
	}
	return extents
}
