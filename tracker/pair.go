package tracker

import (
	"cmp"
	"path"
	"slices"

	"patchfs/delta"
	"patchfs/overlay"
)

// pair is the two versions of one file, link or special file. Either may be nil.
type pair struct {
	oldPath, newPath string
	old, new         *overlay.Node
}

func (p pair) path() string {
	if p.new == nil {
		return p.oldPath
	}
	return p.newPath
}

// sameBytes reports what is known without reading.
func (p pair) sameBytes() bool { return p.old.SharesContent(p.new) }

// pairing joins the deleted and the added end of each rename.
type pairing struct {
	pairs []pair
	// deleted and added hold the ends that are still single.
	deleted, added []overlay.Change
	// movedFrom maps each new directory to where it was, or to "" if that is unknown.
	movedFrom map[string]string
}

// pairUp pairs changes by the identity of their nodes. Nodes that keep rejects
// count as absent, and so do directories.
func pairUp(changes []overlay.Change, keep func(*overlay.Node) bool) *pairing {
	p := &pairing{added: make([]overlay.Change, 0, len(changes)), movedFrom: map[string]string{}}
	var deletedDirs, addedDirs []overlay.Change
	for _, c := range changes {
		if c.Old.IsDir() && !c.New.IsDir() {
			deletedDirs = append(deletedDirs, c)
		} else if c.New.IsDir() && !c.Old.IsDir() {
			addedDirs, p.movedFrom[c.Path] = append(addedDirs, c), ""
		}
		hasOld, hasNew := c.Old != nil && !c.Old.IsDir() && keep(c.Old), c.New != nil && !c.New.IsDir() && keep(c.New)
		switch {
		case hasOld && hasNew:
			p.pairs = append(p.pairs, pair{c.Path, c.Path, c.Old, c.New})
		case hasOld:
			p.deleted = append(p.deleted, c)
		case hasNew:
			p.added = append(p.added, c)
		}
	}
	for _, m := range sameIdentity(deletedDirs, addedDirs) {
		p.movedFrom[addedDirs[m.New].Path] = deletedDirs[m.Old].Path
	}
	p.join(sameIdentity(p.deleted, p.added))
	return p
}

// matchBy pairs the changes that have equal keys, other than the zero key.
func matchBy[K comparable](deleted, added []overlay.Change, oldKey, newKey func(overlay.Change) K) []delta.Pair {
	if len(deleted) == 0 || len(added) == 0 {
		return nil
	}
	var none K
	waiting := make(map[K][]int, len(deleted))
	for i, c := range deleted {
		if key := oldKey(c); key != none {
			waiting[key] = append(waiting[key], i)
		}
	}
	var matches []delta.Pair
	for j, c := range added {
		key := newKey(c)
		if queue := waiting[key]; len(queue) > 0 {
			matches, waiting[key] = append(matches, delta.Pair{Old: queue[0], New: j}), queue[1:]
		}
	}
	return matches
}

func sameIdentity(deleted, added []overlay.Change) []delta.Pair {
	type identity struct {
		origin string
		id     overlay.ID
	}
	identify := func(n *overlay.Node) identity {
		if n.Origin != "" {
			return identity{origin: n.Origin}
		}
		return identity{id: n.ID}
	}
	return matchBy(deleted, added,
		func(c overlay.Change) identity { return identify(c.Old) },
		func(c overlay.Change) identity { return identify(c.New) })
}

func (p *pairing) join(matches []delta.Pair) {
	for _, m := range matches {
		from, to := &p.deleted[m.Old], &p.added[m.New]
		if from.Old.Mode.Type() == to.New.Mode.Type() {
			p.pairs = append(p.pairs, pair{from.Path, to.Path, from.Old, to.New})
			from.Path, to.Path = "", ""
		}
	}
	joined := func(c overlay.Change) bool { return c.Path == "" }
	p.deleted, p.added = slices.DeleteFunc(p.deleted, joined), slices.DeleteFunc(p.added, joined)
}

// Comparing contents takes time in the product of the two sides, so it is
// skipped past these many pairs or bytes.
const (
	maxComparedPairs = 2500
	maxComparedBytes = 4 << 20
)

// joinReplaced finds the renamed files that lost their identity by being saved
// through a temporary file: by name within a moved directory, then by content.
func (p *pairing) joinReplaced(o *overlay.Overlay) *pairing {
	if len(p.deleted) == 0 || len(p.added) == 0 {
		return p
	}
	// A directory that was moved only in part has no identity, but its files do.
	for _, moved := range p.pairs {
		from, isNew := p.movedFrom[path.Dir(moved.newPath)]
		if isNew && from == "" && path.Base(moved.oldPath) == path.Base(moved.newPath) {
			p.movedFrom[path.Dir(moved.newPath)] = path.Dir(moved.oldPath)
		}
	}
	p.join(matchBy(p.deleted, p.added,
		func(c overlay.Change) string { return c.Path },
		func(c overlay.Change) string {
			if from := p.movedFrom[path.Dir(c.Path)]; from != "" {
				return path.Join(from, path.Base(c.Path))
			}
			return ""
		}))
	if n := len(p.deleted) * len(p.added); n == 0 || n > maxComparedPairs {
		return p
	}
	budget := int64(maxComparedBytes)
	read := func(n *overlay.Node) []byte {
		if !n.IsRegular() || n.Size > budget {
			return nil
		}
		budget -= n.Size
		data, _ := o.ReadAll(n) // What cannot be read stays single.
		return data
	}
	var before, after [][]byte
	for _, c := range p.deleted {
		before = append(before, read(c.Old))
	}
	for _, c := range p.added {
		after = append(after, read(c.New))
	}
	p.join(delta.PairSimilar(before, after))
	return p
}

// sorted returns every pair and single end, by path.
func (p *pairing) sorted() []pair {
	all := slices.Grow(p.pairs, len(p.deleted)+len(p.added))
	for _, c := range p.deleted {
		all = append(all, pair{oldPath: c.Path, old: c.Old})
	}
	for _, c := range p.added {
		all = append(all, pair{newPath: c.Path, new: c.New})
	}
	slices.SortFunc(all, func(a, b pair) int { return cmp.Compare(a.path(), b.path()) })
	return all
}

// inGit reports whether git's format can express n.
func inGit(n *overlay.Node) bool { return n.Mode.IsRegular() || n.Mode.IsSymlink() }

func anyNode(*overlay.Node) bool { return true }

// Files returns the changes of an overlay transaction in the form that
// [delta.Describe] takes, with renames paired.
func (t *Tracker) Files(changes []overlay.Change) []delta.File {
	pairs := pairUp(changes, inGit).sorted()
	files := make([]delta.File, len(pairs))
	for i, p := range pairs {
		files[i] = t.file(p)
	}
	return files
}

func (t *Tracker) file(p pair) delta.File {
	return delta.File{
		OldPath: p.oldPath, NewPath: p.newPath, Old: t.version(p.old), New: t.version(p.new),
		Identical: p.sameBytes(), SharedStart: p.old.SharedStart(p.new),
	}
}

func (t *Tracker) version(n *overlay.Node) *delta.Version {
	if n == nil {
		return nil
	}
	if n.Mode.IsSymlink() {
		return delta.InMemory(delta.Symlink, []byte(n.Target))
	}
	if data, ok := n.InMemory(); ok {
		return delta.InMemory(delta.ModeOf(uint32(n.Mode)), data)
	}
	v := &delta.Version{Mode: delta.ModeOf(uint32(n.Mode)), Open: func() (delta.Content, error) { return t.overlay.Content(n) }}
	if isLarge(n) {
		v.Known, _ = t.caches.blobIDs.Get(keyOf(n))
	}
	return v
}
