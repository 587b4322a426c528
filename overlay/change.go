package overlay

import (
	"cmp"
	"maps"
	"slices"
)

// Change is one path before and after. A nil side means that nothing was there.
//
// Lists of changes are sorted by path and are structural: they include files
// whose times alone changed and the directories above each change.
// [Overlay.Differs] tells the real ones. A removed or moved directory comes with
// every path below it. The two ends of a rename have the same non-zero ID or the
// same non-empty Origin, and hard links have the same ID.
type Change struct {
	Path     string
	Old, New *Node
}

// comparePaths puts the root first and otherwise sorts by bytes, as git does.
func comparePaths(a, b string) int {
	switch {
	case a == b:
		return 0
	case a == ".":
		return -1
	case b == ".":
		return 1
	}
	return cmp.Compare(a, b)
}

func sortChanges(changes []Change) []Change {
	slices.SortFunc(changes, func(a, b Change) int { return comparePaths(a.Path, b.Path) })
	return changes
}

// changeSet holds changes by path.
type changeSet map[string]Change

func setOf(changes []Change) changeSet {
	set := make(changeSet, len(changes))
	for _, c := range changes {
		set[c.Path] = c
	}
	return set
}

// follow makes the set the net effect of itself and then later.
func (s changeSet) follow(later []Change) {
	for _, c := range later {
		if earlier, ok := s[c.Path]; ok {
			c.Old = earlier.Old
		}
		s[c.Path] = c
	}
}

func (s changeSet) sorted() []Change {
	return sortChanges(slices.DeleteFunc(slices.Collect(maps.Values(s)), func(c Change) bool {
		return c.Old == nil && c.New == nil
	}))
}

// identical reports whether two nodes are one version, times included.
func identical(a, b *Node) bool {
	if a == nil || b == nil || a == b {
		return a == b
	}
	return a.ID == b.ID && a.Origin == b.Origin && a.Mtime == b.Mtime && a.Ctime == b.Ctime &&
		a.SameMetadata(b) && (!a.IsRegular() || a.SharesContent(b))
}

// SharedStart returns how many of their first bytes two files are known, without
// reading, to have in common, because they keep them in the same place.
func (n *Node) SharedStart(other *Node) int64 {
	if !n.IsRegular() || !other.IsRegular() || n.Borrowed || other.Borrowed {
		return 0
	}
	var shared int64
	for i := range min(len(n.extents), len(other.extents)) {
		a, b := n.extents[i], other.extents[i]
		if a.offset != b.offset || a.blob != b.blob || a.at != b.at {
			break
		}
		if shared = min(a.end(), b.end()); a.length != b.length {
			break
		}
	}
	return min(shared, n.Size, other.Size)
}

// Select returns the selected changes and those that they cannot land without:
// the other end of a rename, the other names of a hard link, new directories
// above them, and all that is below a directory that gives way to a file.
// A directory is removed only if everything below it is.
func Select(changes []Change, selected func(path string) bool) []Change {
	return closeOver(changes, selected, func(c Change) (from, to *Node) { return c.Old, c.New })
}

// closeOver is Select for a move in the direction that sides gives.
func closeOver(changes []Change, selected func(string) bool, sides func(Change) (from, to *Node)) []Change {
	needs := dependencies(changes, sides)
	taken := map[string]bool{}
	var take func(path string)
	take = func(path string) {
		if !taken[path] {
			taken[path] = true
			for _, other := range needs[path] {
				take(other)
			}
		}
	}
	for _, c := range changes {
		if selected(c.Path) {
			take(c.Path)
		}
	}
	occupied := map[string]bool{}
	var result []Change
	for _, c := range slices.Backward(changes) {
		from, to := sides(c)
		if taken[c.Path] && (to != nil || !occupied[c.Path]) {
			result = append(result, c)
		} else if from != nil {
			dir, _ := split(c.Path)
			occupied[dir] = true
		}
	}
	slices.Reverse(result)
	return result
}

// dependencies maps each path to those that must move with it.
func dependencies(changes []Change, sides func(Change) (from, to *Node)) map[string][]string {
	set := setOf(changes)
	needs := map[string][]string{}
	pair := func(a, b string) { needs[a], needs[b] = append(needs[a], b), append(needs[b], a) }
	removed, firstName := map[ID]string{}, map[ID]string{}
	for _, c := range changes {
		if c.New == nil && c.Old != nil && c.Old.ID != 0 {
			removed[c.Old.ID] = c.Path
		}
	}
	for _, c := range changes {
		from, to := sides(c)
		for dir := range ancestors(c.Path) {
			dirFrom, dirTo := sides(set[dir])
			if to != nil && dirTo.IsDir() && !dirFrom.IsDir() {
				needs[c.Path] = append(needs[c.Path], dir)
			}
			if from != nil && dirFrom.IsDir() && dirTo != nil && !dirTo.IsDir() {
				needs[dir] = append(needs[dir], c.Path)
			}
		}
		if c.New == nil {
			continue
		}
		if source, ok := set[c.New.Origin]; ok && source.New == nil {
			pair(c.Path, source.Path)
		} else if source, ok := removed[c.New.ID]; ok {
			pair(c.Path, source)
		}
		if first, ok := firstName[c.New.ID]; ok {
			pair(c.Path, first)
		} else if c.New.ID != 0 {
			firstName[c.New.ID] = c.Path
		}
	}
	return needs
}
