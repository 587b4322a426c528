package overlay

import (
	"bytes"
	"errors"
	"path"
	"time"

	"golang.org/x/sys/unix"
)

// keeping says whether pinning a workspace file also stores its bytes.
type keeping int

const (
	// keepNothing is for changes of attributes.
	keepNothing keeping = iota
	// keepEvidence is for changes that replace, move or remove the bytes. They
	// are stored if a diff or a merge could want them.
	keepEvidence
	// keepAll is for changes that build on the bytes.
	keepAll
)

const (
	// Evidence is any file up to smallEvidence, and text up to textEvidence.
	smallEvidence = 1 << 20
	textEvidence  = 64 << 20
	// readAttempts is how often a file is read again because the owner wrote to it meanwhile.
	readAttempts = 3
	// racyWindow covers the coarsest file times. An edit within it may not
	// show in a stamp, so the stamp is spoilt and the content decides.
	racyWindow = 2 * time.Second
)

// pin gives an inode a node in the tables, after recording its base, and
// returns a copy of that node to be changed and saved.
func (t *Tree) pin(in *inode, keep keeping) (*Node, error) {
	if in.node == nil || in.node.Borrowed && keep != keepNothing {
		if err := t.take(in, keep); err != nil {
			return nil, err
		}
	}
	n := in.node.clone()
	if in.unlinked {
		n.names, n.Nlink = nil, 0
	}
	return n, nil
}

// pinAfresh is pin for a change of attributes. It first takes in the owner's
// own changes, which would otherwise show through an attribute that the agent
// sets back to its base.
func (t *Tree) pinAfresh(in *inode) (*Node, error) {
	if in.node != nil && in.node.follows() && !in.unlinked {
		if err := t.take(in, keepNothing); err != nil && !errors.Is(err, unix.ESTALE) {
			return nil, err
		}
	}
	return t.pin(in, keepNothing)
}

// take makes the workspace file, as it is now, the base of an inode.
func (t *Tree) take(in *inode, keep keeping) error {
	live, err := t.originalToKeep(in, keep)
	if err != nil {
		return err
	}
	if in.seen != 0 && in.seen != live.Stamp.sum() {
		t.staleInode(in, false)
	}
	if time.Since(time.Unix(live.Ctime.Sec, 0)) < racyWindow+time.Second && !live.Borrowed && !live.IsDir() {
		live.Stamp.Ctime = Time{}
	}
	if in.node == nil {
		return t.adopt(in, live)
	}
	live.ID = in.node.ID
	n := t.following(in.node, live)
	if n.IsRegular() {
		n = n.withBytesOf(live)
	}
	if in.unlinked {
		n.names = nil
	}
	paths := []string{n.Origin}
	for _, key := range n.names {
		paths = append(paths, join(t.tables.node(key.dir).Origin, key.name))
	}
	for _, path := range paths {
		if b, _ := t.tables.base(baseKeyOf(path)); b != nil && b.follows() && (b.ID == n.ID || path == n.Origin && !in.unlinked) {
			t.overlay.put(putBase(baseKeyOf(path), live.withOrigin(path)))
		}
	}
	t.save(in, n)
	return nil
}

// adopt pins an inode for the first time, under each of its names.
func (t *Tree) adopt(in *inode, live *Node) error {
	if live.ID = rootID; in != t.root {
		live.ID = t.newID()
	}
	n := live.clone()
	if t.claimed[n.Ino] > 0 {
		n.Ino |= reusedIno
	}
	if shown := in.rare().shownIno; shown != 0 {
		n.Ino = shown
	}
	places := in.places()
	if in == t.root {
		t.overlay.put(putBase(baseKeyOf("."), live))
	} else if live.Nlink > 1 && !live.IsDir() {
		places = t.placesOfLink(in.place, live)
	}
	for _, at := range places {
		if _, err := t.pin(at.parent, keepNothing); err != nil {
			return err
		}
		key := entryKey{at.parent.node.ID, at.name}
		t.dropVanished(key)
		t.overlay.put(putBase(baseKeyOf(at.origin()), live.withOrigin(at.origin())))
		t.overlay.put(putEntry(key, n.ID))
		n.names = append(n.names, key)
	}
	t.save(in, n)
	return nil
}

// save stores a new version of an inode's node. One with no names leaves the tables.
func (t *Tree) save(in *inode, n *Node) {
	before, wasUnlinked := in.node, in.unlinked
	set := func(n *Node, unlinked bool) {
		if t.bind(in, n); unlinked {
			t.orphan(in)
		}
	}
	t.overlay.onRollback(func() { set(before, wasUnlinked) })
	unlinked := len(n.names) == 0 && in != t.root
	if !unlinked {
		t.overlay.put(putNode(n))
	} else if before != nil && !wasUnlinked {
		t.overlay.put(dropNode(n.ID))
	}
	set(n, unlinked)
}

// dropVanished clears an entry whose node vanished with its origin, so that the
// name can be used again.
func (t *Tree) dropVanished(key entryKey) {
	id, _ := t.tables.entry(key)
	n := t.tables.node(id)
	if n == nil {
		return
	}
	t.dropEntries(n, true)
	if in := t.pinned[id]; in != nil {
		t.save(in, n.withoutName(key))
	} else if rest := n.withoutName(key); len(rest.names) > 0 {
		t.overlay.put(putNode(rest))
	} else {
		t.overlay.put(dropNode(id))
	}
	if dir := t.tables.node(key.dir); dir.Origin != "" && join(dir.Origin, key.name) == n.Origin {
		t.overlay.put(dropBase(baseKey{dir.Origin, key.name}))
	}
	t.overlay.put(dropEntry(key))
}

// dropEntries clears what is left in a directory that is going away. The bases
// go too if it was the owner who removed it.
func (t *Tree) dropEntries(dir *Node, withBases bool) {
	var keys []entryKey
	for e := range entriesIn(t.tables.entries, dir.ID) {
		keys = append(keys, e.entryKey)
	}
	for _, key := range keys {
		t.dropVanished(key)
		t.overlay.put(dropEntry(key))
		if b, _ := t.tables.base(baseKey{dir.Origin, key.name}); withBases && b != nil && t.tables.node(b.ID) == nil {
			t.overlay.put(dropBase(baseKey{dir.Origin, key.name}))
		}
	}
}

// originalToKeep returns the workspace file behind an inode, with its bytes
// stored as keep asks.
func (t *Tree) originalToKeep(in *inode, keep keeping) (*Node, error) {
	for attempt := 1; ; attempt++ {
		live, err := t.original(in)
		if err != nil {
			return nil, err
		}
		if live == nil {
			return nil, unix.ESTALE
		}
		if !live.Borrowed || live.memory == nil && (keep == keepNothing || keep == keepEvidence && !t.isEvidence(live)) {
			return live, nil
		}
		kept, err := t.copyOf(live)
		switch {
		case errors.Is(err, ErrGone) && attempt < readAttempts:
			// The owner wrote to it while it was being copied.
			delete(t.looked, in)
		case keep == keepEvidence && (errors.Is(err, ErrGone) || errors.Is(err, unix.EACCES)):
			return live, nil
		case errors.Is(err, ErrGone):
			return nil, unix.EBUSY
		default:
			return kept, err
		}
	}
}

func (t *Tree) isEvidence(n *Node) bool {
	if n.Size <= smallEvidence || n.Size > textEvidence {
		return n.Size <= smallEvidence
	}
	// Git rewrites its index without changing what is staged, and only the bytes can tell.
	if path.Base(n.Origin) == "index" {
		return true
	}
	head := make([]byte, 8000)
	read, err := t.workspace.read(n.Origin, head, 0)
	return err == nil && bytes.IndexByte(head[:read], 0) < 0
}

// unlockedCopy lets an operation that needs a large file copied fail, have the
// copy made while other operations go on, and run again.
type unlockedCopy struct {
	allowed      bool
	wanted, made *Node
}

var errCopyFirst = errors.New("a large file must be copied first")

func (t *Tree) copyOf(live *Node) (*Node, error) {
	u := &t.unlocked
	if u.made != nil && u.made.Origin == live.Origin && u.made.Stamp == live.Stamp {
		return u.made.clone(), nil
	}
	if u.allowed && live.Size > smallEvidence {
		u.wanted = live
		return nil, errCopyFirst
	}
	return t.overlay.Keep(live)
}

func (t *Tree) retryAfterCopy(op func() error) error {
	wanted := t.unlocked.wanted
	t.overlay.holds.Add(1)
	defer t.overlay.holds.Add(-1)
	t.unlock()
	// If this fails, the second run meets the same error and reports it.
	made, _ := t.overlay.Keep(wanted)
	t.lock()
	t.unlocked.made = made
	defer func() { t.unlocked = unlockedCopy{} }()
	return t.overlay.transact(op)
}
