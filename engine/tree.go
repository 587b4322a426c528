package engine

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
)

// tree is the caller's files as the steps so far would leave them.
type tree struct {
	files Files
	opts  Options
	root  *node
	// names holds every path asked about or changed. Nil means absent.
	names  map[string]*node
	inodes map[uint64]*node
	steps  []Step
}

// node is one file, under however many names.
type node struct {
	Info
	data []byte
	// unread is the path at which Files has the bytes, until they are in data.
	unread string
	// created is set if Files knows nothing of the node or of names below it.
	created bool
	// creation indexes the step that makes a file, for as long as the umask decides its mode.
	creation *int
	// names is how many more names a directory holds than Files says, or in all once counted is set.
	names   int
	counted bool
}

func (n *node) isLink() bool { return n != nil && n.Mode&fs.ModeSymlink != 0 }

func (n *node) isEmpty() bool { return len(n.data) == 0 && (n.unread == "" || n.Size == 0) }

func (n *node) version() *Version {
	if n == nil {
		return nil
	}
	return &Version{Mode: n.Mode, Data: n.data, Unread: n.unread}
}

func newTree(files Files, opts Options) (*tree, error) {
	t := &tree{files: files, opts: opts, names: map[string]*node{}, inodes: map[uint64]*node{}}
	var err error
	if t.root, err = t.lookup(&node{}, "."); err == nil && t.root == nil {
		err = fmt.Errorf("look up the root: %w", fs.ErrNotExist)
	}
	return t, err
}

func (t *tree) lookup(dir *node, path string) (*node, error) {
	n, known := t.names[path]
	if known || dir.created {
		return n, nil
	}
	info, err := t.files.Lstat(path)
	if err != nil {
		return nil, fmt.Errorf("look up %q: %w", path, err)
	}
	if info != nil {
		n = t.nodeFor(info, path)
	}
	t.names[path] = n
	return n, nil
}

func (t *tree) nodeFor(info *Info, path string) *node {
	if n := t.inodes[info.Inode]; n != nil {
		return n
	}
	n := &node{Info: *info, unread: path}
	if n.isLink() {
		n.data, n.unread = []byte(n.Target), ""
	}
	if info.Inode != 0 && n.Mode.IsRegular() {
		t.inodes[info.Inode] = n
	}
	return n
}

// regular checks that a regular file is at the place.
func regular(at place, absolute string) error {
	switch {
	case at.node == nil:
		return notFound(at.path)
	case at.node.Mode.IsRegular():
		return nil
	}
	help := fmt.Sprintf("%q is not a regular file.", at.path)
	if at.node.Mode.IsDir() {
		help = fmt.Sprintf("%q is a directory. A patch acts on files: name them one by one, or use mv or rm.", at.path)
	}
	return &fault{ErrMismatch, "path `" + absolute + "` is not a file", help}
}

// read returns the bytes of a regular file or the text of a link.
func (t *tree) read(at place) ([]byte, error) {
	n := at.node
	switch {
	case !n.isLink() && !t.opts.Caller.may(n, mayRead):
		return nil, denied("You may not read %q.", at.path)
	case n.unread == "":
		return n.data, nil
	case n.Size > MaxFileSize:
		return nil, &fault{ErrTooBig, fmt.Sprintf("file is too large to read: limit is %d bytes", MaxFileSize),
			fmt.Sprintf("%q has %d bytes. Edit it with another tool.", at.path, n.Size)}
	}
	data, err := t.files.ReadFile(n.unread)
	if err != nil {
		return nil, fmt.Errorf("read %q: %w", n.unread, err)
	}
	n.data, n.unread = data, ""
	return data, nil
}

// write puts data in the regular file at the place, or creates one with perm.
func (t *tree) write(at place, data []byte, perm fs.FileMode) (*node, error) {
	n := at.node
	if n == nil {
		n = &node{Info: Info{Mode: perm, UID: t.opts.Caller.UID}, created: true, creation: new(len(t.steps))}
		if err := t.link(at, n); err != nil {
			return nil, err
		}
	} else if !t.opts.Caller.may(n, mayWrite) {
		return nil, denied("%q is read-only for you (mode %04o). Run chmod u+w on it if it is meant to change.", at.path, n.Mode.Perm())
	}
	t.store(at.path, n, data)
	return n, nil
}

// store is write without the checks.
func (t *tree) store(path string, n *node, data []byte) {
	n.data, n.unread = data, ""
	t.steps = append(t.steps, Step{Kind: StepWrite, Path: path, Data: data, Perm: n.Mode.Perm()})
}

func (t *tree) symlink(at place, target []byte) (*node, error) {
	n := &node{Info: Info{Mode: fs.ModeSymlink | fs.ModePerm, Target: string(target), UID: t.opts.Caller.UID}, data: target, created: true}
	t.steps = append(t.steps, Step{Kind: StepSymlink, Path: at.path, Data: target})
	return n, t.link(at, n)
}

func (t *tree) remove(at place) error {
	t.steps = append(t.steps, Step{Kind: StepRemove, Path: at.path})
	return t.unlink(at)
}

// rename moves a name to a place that is empty.
func (t *tree) rename(from, to place) error {
	t.steps = append(t.steps, Step{Kind: StepRename, Path: from.path, To: to.path})
	if err := t.link(to, from.node); err != nil {
		return err
	}
	return t.unlink(from)
}

func (t *tree) chmod(path string, n *node, perm fs.FileMode) error {
	if !t.opts.Caller.owns(n) {
		return denied("Only its owner may change the mode of %q.", path)
	}
	n.Mode, n.creation = perm, nil
	t.steps = append(t.steps, Step{Kind: StepChmod, Path: path, Perm: perm})
	return nil
}

// link gives a node a name, and creates the parents that are missing.
func (t *tree) link(at place, n *node) error {
	if err := t.mayChangeDir(at); err != nil {
		return err
	}
	t.names[at.path] = n
	at.dir.names++
	for dir := path.Dir(at.path); dir != at.dirPath; dir = path.Dir(dir) {
		t.names[dir] = &node{Info: Info{Mode: fs.ModeDir | fs.ModePerm, UID: t.opts.Caller.UID}, created: true, names: 1, counted: true}
	}
	return nil
}

func (t *tree) unlink(at place) error {
	if err := t.mayUnlink(at); err != nil {
		return err
	}
	t.names[at.path] = nil
	at.dir.names--
	return nil
}

func (t *tree) mayUnlink(at place) error {
	if caller := t.opts.Caller; at.dir.Mode&fs.ModeSticky != 0 && !caller.owns(at.dir) && !caller.owns(at.node) {
		return denied("Only its owner may remove %q from a sticky directory.", at.path)
	}
	return t.mayChangeDir(at)
}

func (t *tree) mayChangeDir(at place) error {
	if t.opts.Caller.may(at.dir, mayWrite) {
		return nil
	}
	return denied("The directory %q is read-only for you (mode %04o). Run chmod u+w on it if it is meant to change.", at.dirPath, at.dir.Mode.Perm())
}

// The permission bits of one class of users.
const (
	maySearch fs.FileMode = 1 << iota
	mayWrite
	mayRead
)

func (c Caller) owns(n *node) bool { return c.UID == 0 || c.UID == n.UID }

func (c Caller) may(n *node, access fs.FileMode) bool {
	switch {
	case c.UID == 0:
		return true
	case c.UID == n.UID:
		access <<= 6
	case slices.Contains(c.Groups, n.GID):
		access <<= 3
	}
	return n.Mode&access != 0
}
