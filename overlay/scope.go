package overlay

import (
	"iter"
	"maps"
	"slices"
)

// scope is the part of the tables that some records changed, so that undoing a
// small turn costs little however much else is uncommitted. Nil is all of them.
type scope struct {
	nodes map[ID]bool
	// entries holds those that changed or whose nodes did, and all above them.
	entries *entrySet
}

func scopeOf(records []record, before, after tables) *scope {
	if slices.ContainsFunc(records, func(r record) bool { return r.op == opClear }) {
		return nil
	}
	s := &scope{nodes: map[ID]bool{}, entries: newEntrySet()}
	for _, r := range records {
		switch r.op {
		case opPutNode, opDropNode:
			s.addNode(r.id, before, after)
		case opPutEntry, opDropEntry:
			s.addEntry(r.entry, before, after)
		}
	}
	return s
}

func (s *scope) addNode(id ID, before, after tables) {
	if s.nodes[id] {
		return
	}
	s.nodes[id] = true
	for _, n := range []*Node{before.node(id), after.node(id)} {
		if n != nil {
			for _, key := range n.names {
				s.addEntry(key, before, after)
			}
		}
	}
}

func (s *scope) addEntry(key entryKey, before, after tables) {
	s.entries.Set(entry{entryKey: key})
	s.addNode(key.dir, before, after)
}

// inodes yields those of pinned that are in scope.
func (s *scope) inodes(pinned map[ID]*inode) iter.Seq2[ID, *inode] {
	if s == nil {
		return maps.All(pinned)
	}
	return func(yield func(ID, *inode) bool) {
		for id := range s.nodes {
			if in := pinned[id]; in != nil && !yield(id, in) {
				return
			}
		}
	}
}

// entriesIn yields those of a directory's entries in set that are in scope.
func (s *scope) entriesIn(set *entrySet, dir ID) iter.Seq[entry] {
	if s == nil {
		return entriesIn(set, dir)
	}
	return func(yield func(entry) bool) {
		for key := range entriesIn(s.entries, dir) {
			if e, ok := set.Get(key); ok && !yield(e) {
				return
			}
		}
	}
}
