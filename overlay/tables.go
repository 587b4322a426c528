package overlay

import (
	"iter"
	"strings"

	"github.com/tidwall/btree"
)

const rootID ID = 1

// entryKey is a name in a directory of the overlay.
type entryKey struct {
	dir  ID
	name string
}

// entry overrides whatever the workspace has under that name. A zero child
// says that the name was removed.
type entry struct {
	entryKey
	child ID
}

// baseKey is a workspace path, split so that a directory's names sort together.
type baseKey struct{ dir, name string }

func baseKeyOf(path string) baseKey {
	dir, name := split(path)
	return baseKey{dir, name}
}

// base is what the workspace had at a path when the overlay first changed it.
// A nil node says that it had nothing.
type base struct {
	baseKey
	node *Node
}

type entrySet = btree.BTreeG[entry]

func newEntrySet() *entrySet {
	return btree.NewBTreeGOptions(func(a, b entry) bool {
		return a.dir < b.dir || a.dir == b.dir && a.name < b.name
	}, btree.Options{NoLocks: true})
}

// entriesIn yields the entries of one directory, by name.
func entriesIn(set *entrySet, dir ID) iter.Seq[entry] {
	return func(yield func(entry) bool) {
		set.Ascend(entry{entryKey: entryKey{dir: dir}}, func(e entry) bool { return e.dir == dir && yield(e) })
	}
}

// tables are the stored state at one moment. A node is in them, or pinned,
// once it or something below it has changed.
type tables struct {
	nodes   *btree.Map[ID, *Node]
	entries *entrySet
	bases   *btree.BTreeG[base]
}

func newTables() tables {
	return tables{
		nodes:   new(btree.Map[ID, *Node]),
		entries: newEntrySet(),
		bases: btree.NewBTreeGOptions(func(a, b base) bool {
			if order := strings.Compare(a.dir, b.dir); order != 0 {
				return order < 0
			}
			return a.name < b.name
		}, btree.Options{NoLocks: true}),
	}
}

// copy takes constant time: the two share pages until one is written.
func (t tables) copy() tables {
	return tables{nodes: t.nodes.Copy(), entries: t.entries.Copy(), bases: t.bases.Copy()}
}

func (t tables) node(id ID) *Node {
	n, _ := t.nodes.Get(id)
	return n
}

func (t tables) entry(key entryKey) (child ID, ok bool) {
	e, ok := t.entries.Get(entry{entryKey: key})
	return e.child, ok
}

func (t tables) base(key baseKey) (node *Node, ok bool) {
	b, ok := t.bases.Get(base{baseKey: key})
	return b.node, ok
}

func (t tables) basesIn(dir string) iter.Seq[base] {
	return func(yield func(base) bool) {
		t.bases.Ascend(base{baseKey: baseKey{dir: dir}}, func(b base) bool {
			return b.dir == dir && (b.name == "." || yield(b))
		})
	}
}

// pathOf returns where the mount shows an entry, or "" if it is unreachable.
func (t tables) pathOf(key entryKey) string {
	if key.dir == rootID {
		return key.name
	}
	if dir := t.node(key.dir); dir != nil {
		if above := t.pathOf(dir.names[0]); above != "" {
			return above + "/" + key.name
		}
	}
	return ""
}

// rows returns the records that turn any tables into these.
func (t tables) rows() []record {
	records := make([]record, 0, 1+t.nodes.Len()+t.entries.Len()+t.bases.Len())
	records = append(records, record{op: opClear})
	t.nodes.Scan(func(_ ID, n *Node) bool {
		records = append(records, putNode(n))
		return true
	})
	t.entries.Scan(func(e entry) bool {
		records = append(records, putEntry(e.entryKey, e.child))
		return true
	})
	t.bases.Scan(func(b base) bool {
		records = append(records, putBase(b.baseKey, b.node))
		return true
	})
	return records
}

func (t tables) nodeRow(id ID) record {
	if n := t.node(id); n != nil {
		return putNode(n)
	}
	return dropNode(id)
}

func (t tables) entryRow(key entryKey) record {
	if child, ok := t.entry(key); ok {
		return putEntry(key, child)
	}
	return dropEntry(key)
}

func (t tables) baseRow(key baseKey) record {
	if node, ok := t.base(key); ok {
		return putBase(key, node)
	}
	return dropBase(key)
}

// split is path.Split for clean relative paths: the parent of a top-level name,
// and of the root, is ".".
func split(path string) (dir, name string) {
	if i := strings.LastIndexByte(path, '/'); i >= 0 {
		return path[:i], path[i+1:]
	}
	return ".", path
}

func join(dir, name string) string {
	if dir == "." {
		return name
	}
	return dir + "/" + name
}

// ancestors yields the directories above path, nearest first, down to ".".
func ancestors(path string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for path != "." {
			if path, _ = split(path); !yield(path) {
				return
			}
		}
	}
}
