package overlay

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"
)

// builder makes the tables that hold a given list of uncommitted changes.
// Every command that keeps some changes and drops others goes through it, so
// none of them has to untangle moved directories in the tables.
type builder struct {
	overlay *Overlay
	changes changeSet
	tables  tables
	// dirs holds the directories by their path in the mount, and shows by the
	// workspace directory whose names show through them.
	dirs, shows map[string]*Node
	// moved maps the origins of the directories that stay moved to where they are.
	moved map[string]string
	// carried holds workspace files that a directory shows with no row of their own.
	carried map[string]bool
}

// build returns the records that replace the tables. changes is sorted.
func (o *Overlay) build(changes []Change) ([]record, error) {
	b := builder{
		overlay: o, changes: setOf(changes), tables: newTables(),
		dirs: map[string]*Node{}, shows: map[string]*Node{}, moved: map[string]string{}, carried: map[string]bool{},
	}
	for _, c := range changes {
		if !c.New.IsDir() || c.New.Origin == c.Path {
			continue
		}
		source := b.changes[c.New.Origin]
		if stayed := source.New.IsDir() && source.New.Origin == source.Path; source.Old.IsDir() && !stayed {
			b.moved[source.Path] = c.Path
		}
	}
	for _, step := range []func(Change) error{b.place, b.cover} {
		for _, c := range changes {
			if err := step(c); err != nil {
				return nil, err
			}
		}
	}
	b.countSubdirectories()
	return b.tables.rows(), nil
}

// dir returns the directory at a path, pinning it if it has no change itself.
func (b *builder) dir(path string) (*Node, error) {
	if dir := b.dirs[path]; dir != nil {
		return dir, nil
	}
	if _, changed := b.changes[path]; changed {
		return nil, fmt.Errorf("%s holds changes but would not be a directory: %w", path, unix.ENOTDIR)
	}
	live, err := b.overlay.workspace.node(path)
	if err != nil {
		return nil, err
	}
	c := Change{Path: path, Old: live, New: live}
	if !live.IsDir() {
		// The owner has removed it.
		c.New = newNode(unix.S_IFDIR|0o755, daemonOwner())
	}
	b.changes[path] = c
	if err := errors.Join(b.place(c), b.cover(c)); err != nil {
		return nil, err
	}
	return b.dirs[path], nil
}

// place gives the new side of a change its node and its entry.
func (b *builder) place(c Change) error {
	if c.New == nil {
		return nil
	}
	if c.Path == "." {
		root := c.New.clone()
		root.ID, root.Origin = rootID, "."
		b.dirs["."], b.shows["."] = root, root
		b.tables.nodes.Set(rootID, root)
		return nil
	}
	parentPath, name := split(c.Path)
	parent, err := b.dir(parentPath)
	if err != nil {
		return err
	}
	if parent.Origin != "" {
		below := join(parent.Origin, name)
		if c.New.ID == 0 && c.New.Origin == below && !c.New.IsDir() && c.New.Borrowed == c.New.IsRegular() {
			b.carried[below] = true
			return nil
		}
		if b.changes[below].Old == nil {
			b.tables.bases.Set(base{baseKey: baseKeyOf(below)})
		}
	}
	n, err := b.node(c)
	if err != nil {
		return err
	}
	key := entryKey{parent.ID, name}
	n.names, n.Nlink = append(n.names, key), n.Nlink+1
	b.tables.entries.Set(entry{key, n.ID})
	return nil
}

// node returns the row for the new side of c, without the name c.Path.
func (b *builder) node(c Change) (*Node, error) {
	linked := b.tables.node(c.New.ID)
	if linked != nil && !linked.IsDir() && linked.SameMetadata(c.New) && (!linked.IsRegular() || linked.SharesContent(c.New)) {
		return linked, nil
	}
	n := c.New.clone()
	if n.ID == 0 || linked != nil {
		n.ID = b.overlay.newID()
	}
	n.Nlink -= min(n.Nlink, uint32(max(1, len(n.names))))
	n.names, n.emptied = nil, false
	switch {
	case n.IsDir():
		if n.Origin = b.dirOrigin(c); n.Origin != c.New.Origin {
			n.formerOrigins = nil
		}
		// Its stamp may be that of a directory that it no longer stands for.
		var st unix.Stat_t
		if n.Origin == c.Path && len(n.formerOrigins) == 0 {
			if there, _ := b.overlay.workspace.stat(n.Origin, &st); there {
				n.Stamp = StampOf(&st)
			}
		}
		b.dirs[c.Path], b.shows[n.Origin] = n, n
	case b.changes[n.Origin].Old == nil:
		// The file it came from is back in its place, so this one stands alone.
		kept, err := b.overlay.Keep(n)
		if err != nil && !errors.Is(err, ErrGone) {
			return nil, err
		}
		if err == nil {
			n = kept
			n.Origin = ""
		}
	}
	if n.Origin == "" || linked != nil {
		n.Ino = madeIno | uint64(n.ID)
	}
	b.tables.nodes.Set(n.ID, n)
	return n, nil
}

// dirOrigin picks the workspace directory whose names show through a directory.
func (b *builder) dirOrigin(c Change) string {
	if b.moved[c.New.Origin] == c.Path {
		return c.New.Origin
	}
	if _, elsewhere := b.moved[c.Path]; c.Old.IsDir() && !elsewhere {
		return c.Path
	}
	return ""
}

// cover records the old side of a change as a base, and keeps it from showing.
func (b *builder) cover(c Change) error {
	if c.Old == nil || b.carried[c.Path] {
		return nil
	}
	old := c.Old.clone()
	old.Origin, old.names = c.Path, nil
	if dir := b.shows[c.Path]; dir != nil {
		old.ID, old.emptied = dir.ID, false
	} else if old.ID == 0 || old.IsDir() {
		// The changes list all that the agent took from it; the rest is the owner's.
		old.ID, old.emptied = b.overlay.newID(), old.IsDir()
	}
	b.tables.bases.Set(base{baseKeyOf(c.Path), old})
	if c.Path == "." {
		return nil
	}
	parentPath, name := split(c.Path)
	if _, changed := b.changes[parentPath]; !changed {
		if _, err := b.dir(parentPath); err != nil {
			return err
		}
	}
	if parent := b.shows[parentPath]; parent != nil {
		key := entryKey{parent.ID, name}
		if _, ok := b.tables.entry(key); !ok {
			b.tables.entries.Set(entry{entryKey: key})
		}
	}
	return nil
}

// countSubdirectories sets each directory's link count from its entries.
func (b *builder) countSubdirectories() {
	for _, dir := range b.dirs {
		dir.Nlink = 2
		if original, _ := b.tables.base(baseKeyOf(dir.Origin)); original != nil {
			dir.Nlink = original.Nlink
		}
		for e := range entriesIn(b.tables.entries, dir.ID) {
			if b.tables.node(e.child).IsDir() {
				dir.countSubdirectory(1)
			}
			if covered, _ := b.tables.base(baseKey{dir.Origin, e.name}); covered.IsDir() {
				dir.countSubdirectory(-1)
			}
		}
	}
}

// dissolveSplitMoves turns each moved directory of which a part was dropped,
// at either end, into a new directory into which the other files were moved.
func dissolveSplitMoves(changes []Change, dropped changeSet) []Change {
	affected := map[string]bool{}
	for path := range dropped {
		for ; path != "." && !affected[path]; path, _ = split(path) {
			affected[path] = true
		}
	}
	changes = slices.Clone(changes)
	for i, c := range changes {
		if c.New.IsDir() && c.New.Origin != c.Path && (affected[c.Path] || affected[c.New.Origin]) {
			changes[i].New = c.New.withOrigin("")
		}
	}
	return changes
}

func (n *Node) withOrigin(origin string) *Node {
	n = n.clone()
	n.Origin = origin
	return n
}
