package overlay

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Tx changes the overlay by path, inside [Overlay.Edit]. It follows no symbolic
// link and checks no permission.
type Tx struct {
	tree    *Tree
	owner   Owner
	umask   Mode
	changes changeSet
	request *Request
	// dirs holds the directories found so far, none of which a Tx can move.
	dirs map[string]*inode
	// read holds versions with their bytes in memory, which spares a diff reading them back.
	read map[*inode]*Node
}

// Edit runs fn as one transaction: other writers wait, and if fn fails nothing
// has changed. It returns each touched path that is not a directory. By then
// every process sees the result. The returned nodes can be read for as long as
// a Snapshot taken before the call is held.
func (o *Overlay) Edit(fn func(*Tx) error) ([]Change, error) {
	o.enter()
	defer o.leave()
	tx := &Tx{
		tree: o.tree, owner: daemonOwner(), umask: 0o022,
		changes: changeSet{}, dirs: map[string]*inode{".": o.tree.root}, read: map[*inode]*Node{},
	}
	o.tree.looked = map[*inode]*Node{}
	defer func() { o.tree.looked = nil }()
	var changes []Change
	err := o.transact(func() error {
		err := fn(tx)
		if changes = tx.changes.sorted(); err == nil && tx.request != nil {
			tx.request.Changes = withoutMemory(changes)
			o.put(record{op: opRequest, request: tx.request})
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	o.tree.freeze()
	return changes, nil
}

// SetCreator sets the owner and the umask of what the transaction creates.
func (tx *Tx) SetCreator(uid, gid uint32, umask Mode) { tx.owner, tx.umask = Owner{uid, gid}, umask }

// Turn returns the number of the open turn.
func (tx *Tx) Turn() int { return tx.tree.open.Number }

// Lookup returns what is at path, or nil.
func (tx *Tx) Lookup(path string) (*Node, error) {
	_, n, err := tx.lookup(path)
	return n, pathError("look up", path, err)
}

func (tx *Tx) lookup(path string) (*inode, *Node, error) {
	in, err := tx.walk(path)
	if in == nil {
		return nil, nil, err
	}
	n, err := tx.tree.version(in)
	return in, n, err
}

// ReadFile returns a regular file's bytes, which the caller must not change. If
// they are the workspace's, they become the file's base when it is changed, so
// that a save by the owner in between is merged and not overwritten.
func (tx *Tx) ReadFile(path string) ([]byte, error) {
	for attempt := 1; ; attempt++ {
		in, n, err := tx.lookup(path)
		if n == nil {
			return nil, pathError("read", path, cmp.Or(err, error(unix.ENOENT)))
		}
		data, err := tx.tree.overlay.ReadAll(n)
		if errors.Is(err, ErrGone) && attempt < readAttempts {
			delete(tx.tree.looked, in)
			continue
		}
		if err != nil {
			return nil, pathError("read", path, err)
		}
		if tx.read[in] = n.withMemory(data); n.Borrowed {
			tx.tree.looked[in] = tx.tree.looked[in].withMemory(data)
		}
		return data, nil
	}
}

// CountNames returns how many names a directory holds, hidden ones too, up to limit.
func (tx *Tx) CountNames(path string, limit int) (int, error) {
	dir, err := tx.directory(path, false)
	if err != nil {
		return 0, pathError("list", path, err)
	}
	count, err := tx.tree.countNames(dir, limit)
	return count, pathError("list", path, err)
}

// WriteFile replaces a file's bytes, keeping its mode and its other names, or
// creates it with perm, and its parents.
func (tx *Tx) WriteFile(path string, data []byte, perm Mode) error {
	return tx.at("write", path, true, func(at place, in *inode) (err error) {
		if in == nil {
			if in, err = tx.create(at, Spec{Mode: unix.S_IFREG | perm.Perm()&^tx.umask}); err != nil {
				return err
			}
		}
		before := tx.withKnownBytes(in, in.node)
		n, err := tx.tree.resized(in, 0)
		if err != nil {
			return err
		}
		extents, err := tx.tree.store.putEdited(before, data)
		if err == nil {
			n = n.withExtents(extents)
			n.dropPrivileges()
			tx.tree.save(in, n)
			tx.tree.staleInode(in, true)
			tx.read[in] = n.withMemory(data)
		}
		return err
	})
}

// Symlink creates a symbolic link, and its parents.
func (tx *Tx) Symlink(path, target string) error {
	return tx.at("link", path, true, func(at place, _ *inode) error {
		_, err := tx.create(at, Spec{Mode: unix.S_IFLNK | 0o777, Target: target})
		return err
	})
}

// Chmod sets a file's permission bits.
func (tx *Tx) Chmod(path string, perm Mode) error {
	return tx.at("chmod", path, false, func(_ place, in *inode) error {
		tx.tree.staleInode(in, true)
		return tx.tree.setAttr(in, AttrChange{Perm: &perm})
	})
}

// Remove removes anything but a directory.
func (tx *Tx) Remove(path string) error {
	return tx.at("remove", path, false, func(at place, in *inode) error {
		tx.tree.staleName(at)
		tx.tree.staleInode(in, false)
		return tx.tree.remove(at, false)
	})
}

// RemoveDir removes an empty directory.
func (tx *Tx) RemoveDir(path string) error {
	above, name := split(path)
	parent, err := tx.directory(above, false)
	if err == nil && !validName(name) {
		err = unix.EINVAL
	}
	if err == nil {
		at := place{parent, name}
		delete(tx.dirs, path)
		tx.tree.staleName(at)
		err = tx.tree.remove(at, true)
	}
	return pathError("remove", path, err)
}

// Rename moves anything but a directory, replacing a file and making parents.
func (tx *Tx) Rename(from, to string) error {
	return tx.at("move", from, false, func(source place, in *inode) error {
		return tx.at("move to", to, true, func(target place, _ *inode) error {
			tx.tree.staleName(source)
			tx.tree.staleName(target)
			tx.tree.staleInode(in, false)
			return tx.tree.rename(source, target, Replace)
		})
	})
}

// at runs op on the place of path and what is there, and records the change.
// Unless creating, something must be there.
func (tx *Tx) at(verb, path string, creating bool, op func(place, *inode) error) (err error) {
	defer func() { err = pathError(verb, path, err) }()
	dir, name := split(path)
	if !validName(name) {
		return unix.EINVAL
	}
	at := place{name: name}
	if at.parent, err = tx.directory(dir, creating); err != nil {
		return err
	}
	in, _, err := tx.tree.child(at)
	change := Change{Path: path}
	switch {
	case err != nil:
		return err
	case in == nil && !creating:
		return unix.ENOENT
	case in != nil && in.dir != nil:
		return unix.EISDIR
	case in != nil:
		if change.Old, err = tx.tree.pin(in, keepEvidence); err != nil {
			return err
		}
		change.Old = tx.withKnownBytes(in, change.Old)
	}
	if err := op(at, in); err != nil {
		return err
	}
	if in = at.parent.dir.children[name]; in != nil {
		change.New = tx.withKnownBytes(in, in.node)
	}
	tx.changes.follow([]Change{change})
	return nil
}

func (tx *Tx) withKnownBytes(in *inode, n *Node) *Node {
	if read := tx.read[in]; read != nil && n.IsRegular() {
		return n.withMemory(read.memory)
	}
	return n
}

func (tx *Tx) directory(path string, creating bool) (*inode, error) {
	in, err := tx.walk(path)
	switch {
	case err != nil:
		return nil, err
	case in != nil && in.dir == nil:
		return nil, unix.ENOTDIR
	case in != nil:
		return in, nil
	case !creating:
		return nil, unix.ENOENT
	}
	above, name := split(path)
	parent, err := tx.directory(above, true)
	if err != nil {
		return nil, err
	}
	return tx.create(place{parent, name}, Spec{Mode: unix.S_IFDIR | 0o777&^tx.umask})
}

func (tx *Tx) create(at place, spec Spec) (*inode, error) {
	spec.Owner = tx.owner
	tx.tree.staleName(at)
	return tx.tree.create(at, spec)
}

func (tx *Tx) walk(path string) (*inode, error) {
	if dir := tx.dirs[path]; dir != nil {
		return dir, nil
	}
	above, name := split(path)
	if !validName(name) || above == "." && name != path {
		return nil, unix.EINVAL
	}
	parent, err := tx.walk(above)
	if parent == nil {
		return nil, err
	}
	if parent.dir == nil {
		return nil, unix.ENOTDIR
	}
	in, _, err := tx.tree.child(place{parent, name})
	if in != nil && in.dir != nil {
		tx.dirs[path] = in
	}
	return in, err
}

// withoutMemory returns changes that can be held for long.
func withoutMemory(changes []Change) []Change {
	changes = slices.Clone(changes)
	for i, c := range changes {
		changes[i].Old, changes[i].New = c.Old.withMemory(nil), c.New.withMemory(nil)
	}
	return changes
}

func validName(name string) bool {
	return name != "" && name != "." && name != ".." && !strings.Contains(name, "\x00")
}

func pathError(verb, path string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: verb, Path: path, Err: err}
}
