package overlay

import (
	"errors"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// comparison finds the changes between two states of the tables.
type comparison struct {
	workspace     *workspace
	before, after tables
	// candidates holds every entry that may differ.
	candidates *entrySet
	changes    []Change
}

func compare(w *workspace, before, after tables, candidates *entrySet) ([]Change, error) {
	c := comparison{workspace: w, before: before, after: after, candidates: candidates}
	if before.node(rootID) == nil && after.node(rootID) == nil {
		return nil, nil
	}
	old, err := c.root(before)
	if err != nil {
		return nil, err
	}
	current, err := c.root(after)
	if err == nil {
		err = c.walk(".", old, current)
	}
	return sortChanges(c.changes), err
}

func (c *comparison) walk(path string, old, current *Node) error {
	listed := len(c.changes)
	if old.IsDir() || current.IsDir() {
		if err := c.walkChildren(path, old, current); err != nil {
			return err
		}
	}
	if len(c.changes) > listed || !identical(old, current) {
		c.changes = append(c.changes, Change{Path: path, Old: old, New: current})
	}
	return nil
}

func (c *comparison) walkChildren(path string, old, current *Node) error {
	names, err := c.names(old, current)
	if err != nil {
		return err
	}
	c.changes = slices.Grow(c.changes, len(names))
	oldFolder, currentFolder := c.folderOf(old), c.folderOf(current)
	defer oldFolder.close()
	defer currentFolder.close()
	for _, name := range names {
		a, err := c.child(c.before, old, &oldFolder, name)
		if err != nil {
			return err
		}
		b, err := c.child(c.after, current, &currentFolder, name)
		if err != nil {
			return err
		}
		if err := c.walk(join(path, name), a, b); err != nil {
			return err
		}
	}
	return nil
}

// names returns the names that may differ between two directories: only the
// candidates if they are one directory, and otherwise all.
func (c *comparison) names(old, current *Node) ([]string, error) {
	var names []string
	add := func(set *entrySet, dir *Node) {
		for e := range entriesIn(set, dir.ID) {
			names = append(names, e.name)
		}
	}
	same := old.IsDir() && current.IsDir() && old.Origin == current.Origin && (old.Origin != "" || old.ID == current.ID)
	if same && old.ID == current.ID {
		add(c.candidates, old)
		return names, nil
	}
	for _, dir := range []*Node{old, current} {
		if !dir.IsDir() {
			continue
		}
		add(c.before.entries, dir)
		add(c.after.entries, dir)
		if same || dir.Origin == "" {
			continue
		}
		for _, t := range []tables{c.before, c.after} {
			for b := range t.basesIn(dir.Origin) {
				names = append(names, b.name)
			}
		}
		entries, err := c.workspace.list(dir.Origin)
		// A directory that nobody may read can still be renamed. It moves whole.
		if err != nil && !errors.Is(err, unix.EACCES) {
			return nil, err
		}
		for _, e := range entries {
			names = append(names, e.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// folderOf returns where a directory's unrecorded names come from. One that the
// agent emptied has none: what the workspace holds there now is the owner's.
func (c *comparison) folderOf(dir *Node) folder {
	if !dir.IsDir() {
		return c.workspace.folder("")
	}
	for _, side := range []tables{c.before, c.after} {
		if b, _ := side.base(baseKeyOf(dir.Origin)); b != nil && b.emptied {
			return c.workspace.folder("")
		}
	}
	return c.workspace.folder(dir.Origin)
}

// base returns the recorded base from either side. A side on which a path is
// not pinned shows that base, so the owner's edits never count as a change.
func (c *comparison) base(key baseKey) (*Node, bool) {
	if n, ok := c.after.base(key); ok {
		return n, true
	}
	return c.before.base(key)
}

func (c *comparison) root(side tables) (*Node, error) {
	if n := side.node(rootID); n != nil {
		return n, nil
	}
	if n, ok := c.base(baseKeyOf(".")); ok {
		return n, nil
	}
	return c.workspace.node(".")
}

func (c *comparison) child(side tables, dir *Node, f *folder, name string) (*Node, error) {
	if !dir.IsDir() {
		return nil, nil
	}
	if id, ok := side.entry(entryKey{dir.ID, name}); ok {
		n := side.node(id)
		if n != nil && n.Borrowed {
			if b, _ := c.base(baseKeyOf(n.Origin)); b.IsRegular() && !b.Borrowed {
				return n.withBytesOf(b), nil
			}
		}
		switch {
		case !n.IsDir() || n.Origin == "" && dir.Origin == "":
			return n, nil
		case n.Origin == "":
			return c.joined(side, n, baseKey{dir.Origin, name}), nil
		}
		return c.admitted(n, join(dir.Origin, name)), nil
	}
	if n, ok := c.base(baseKey{dir.Origin, name}); ok {
		if n.IsDir() && side.node(n.ID) != nil {
			if own, recorded := side.base(baseKey{dir.Origin, name}); recorded && own == nil || slices.Contains(side.node(n.ID).formerOrigins, n.Origin) {
				return nil, nil // This side knows that the workspace has moved it.
			}
			// The base is the other side's. On this one its id belongs to another directory.
			n = n.clone()
			n.ID = 0
		}
		return n, nil
	}
	n, err := f.node(name)
	if errors.Is(err, unix.EACCES) {
		return nil, nil
	}
	return n, err
}

// joined gives a new directory the origin that it has on the other side, if the
// owner has made one of that name too: what the owner put there is no change.
func (c *comparison) joined(side tables, dir *Node, key baseKey) *Node {
	if replaced, _ := side.base(key); replaced != nil {
		return dir
	}
	for _, other := range []tables{c.before, c.after} {
		if b, _ := other.base(key); b.IsDir() && b.ID == dir.ID {
			return dir.withOrigin(b.Origin)
		}
	}
	return dir
}

// lookup resolves a path on one side.
func (c *comparison) lookup(side tables, path string) (*Node, error) {
	n, err := c.root(side)
	if path == "." {
		return n, err
	}
	for name := range strings.SplitSeq(path, "/") {
		if err != nil || n == nil {
			break
		}
		n, err = c.step(side, n, name)
	}
	return n, err
}

// step is child for a single name.
func (c *comparison) step(side tables, dir *Node, name string) (*Node, error) {
	f := c.folderOf(dir)
	defer f.close()
	return c.child(side, dir, &f, name)
}
