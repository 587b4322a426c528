package overlay

import "maps"

// state is all that replaying the journal rebuilds.
type state struct {
	tables tables
	// open is the current turn, and start the tables as it found them.
	open  Turn
	start tables
	// touched holds the entries that may differ from start, with all those
	// above them, so that a turn's diff walks only where the turn has been.
	touched      *entrySet
	touchedBases map[baseKey]struct{}
	// cleared says that the open turn replaced the tables wholesale.
	cleared bool
	// claimed counts the pinned nodes that show each workspace inode number.
	claimed map[uint64]int
	// formerlyAt finds the directories by their former origins.
	formerlyAt map[string]ID
	request    *Request

	oldest   int
	lastID   ID
	lastBlob blobID
	// startBlob is lastBlob as the open turn found it.
	startBlob blobID
}

func newState() state {
	s := state{tables: newTables(), claimed: map[uint64]int{}, formerlyAt: map[string]ID{}, oldest: 1}
	s.begin(&mark{opened: Turn{Number: 1, Kind: KindEdit}, lastID: rootID})
	return s
}

func (s *state) begin(m *mark) {
	s.open, s.start, s.cleared = m.opened, s.tables.copy(), false
	s.touched, s.touchedBases = newEntrySet(), map[baseKey]struct{}{}
	s.lastID, s.lastBlob, s.startBlob = max(s.lastID, m.lastID), max(s.lastBlob, m.lastBlob), m.lastBlob
}

func (s *state) newID() ID {
	s.lastID++
	return s.lastID
}

// apply carries out one record. For a row it returns the row as it was.
func (s *state) apply(r record) (before record) {
	if r.node != nil {
		s.lastID = max(s.lastID, r.node.ID)
		for _, e := range r.node.extents {
			s.lastBlob = max(s.lastBlob, e.blob)
		}
	}
	switch r.op {
	case opPutNode, opDropNode:
		return s.applyNode(r)
	case opPutEntry, opDropEntry:
		return s.applyEntry(r)
	case opPutBase, opDropBase:
		return s.applyBase(r)
	case opClear:
		s.touched = s.start.entries.Copy()
		s.tables, s.claimed, s.cleared = newTables(), map[uint64]int{}, true
		clear(s.formerlyAt)
	case opMark, opBegin:
		s.begin(r.mark)
	case opLabel:
		s.open.Label = r.mark.opened.Label
	case opRequest:
		before, s.request = record{op: opRequest, request: s.request}, r.request
		return before
	case opCollect:
		s.oldest = int(r.id)
	}
	return record{}
}

func (s *state) applyNode(r record) record {
	var old *Node
	if r.node != nil {
		old, _ = s.tables.nodes.Set(r.id, r.node)
		s.claim(r.node, 1)
		for _, key := range r.node.names {
			s.touch(key)
		}
	} else {
		old, _ = s.tables.nodes.Delete(r.id)
	}
	s.indexFormerOrigins(old, r.node)
	if old == nil {
		return dropNode(r.id)
	}
	s.claim(old, -1)
	return putNode(old)
}

func (s *state) indexFormerOrigins(old, n *Node) {
	if old != nil {
		for _, origin := range old.formerOrigins {
			if s.formerlyAt[origin] == old.ID {
				delete(s.formerlyAt, origin)
			}
		}
	}
	if n != nil {
		for _, origin := range n.formerOrigins {
			s.formerlyAt[origin] = n.ID
		}
	}
}

func (s *state) claim(n *Node, count int) {
	if n.Ino&madeIno != 0 {
		return
	}
	if s.claimed[n.Ino] += count; s.claimed[n.Ino] == 0 {
		delete(s.claimed, n.Ino)
	}
}

func (s *state) applyEntry(r record) record {
	row := entry{entryKey: r.entry, child: r.id}
	var old entry
	var had bool
	s.touch(r.entry)
	if r.op == opPutEntry {
		old, had = s.tables.entries.Set(row)
	} else {
		old, had = s.tables.entries.Delete(row)
		if _, atStart := s.start.entry(r.entry); !atStart {
			// Temporary files must not pile up in a long turn.
			s.touched.Delete(row)
		}
	}
	if had {
		return putEntry(r.entry, old.child)
	}
	return dropEntry(r.entry)
}

func (s *state) applyBase(r record) record {
	row := base{baseKey: r.base, node: r.node}
	var old base
	var had bool
	s.touchedBases[r.base] = struct{}{}
	if r.op == opPutBase {
		old, had = s.tables.bases.Set(row)
	} else {
		old, had = s.tables.bases.Delete(row)
		if _, atStart := s.start.base(r.base); !atStart {
			delete(s.touchedBases, r.base)
		}
	}
	if had {
		return putBase(r.base, old.node)
	}
	return dropBase(r.base)
}

func (s *state) touch(key entryKey) {
	if _, had := s.touched.Get(entry{entryKey: key}); had {
		return
	}
	s.touched.Set(entry{entryKey: key})
	if dir := s.tables.node(key.dir); dir != nil && dir.ID != rootID {
		s.touch(dir.names[0])
	}
}

// span is one turn's effect on the tables.
type span struct {
	start, end   tables
	touched      *entrySet
	touchedBases map[baseKey]struct{}
	cleared      bool
}

// span describes the open turn. It shares the live sets, so it is valid only
// until the next row changes, or for good if the turn is closed first.
func (s *state) span() span {
	return span{start: s.start, end: s.tables.copy(), touched: s.touched, touchedBases: s.touchedBases, cleared: s.cleared}
}

// rowsOf returns the records that turn the other end of the span into side.
func (s span) rowsOf(side tables) []record {
	if s.cleared {
		return side.rows()
	}
	var records []record
	ids := map[ID]struct{}{rootID: {}}
	s.touched.Scan(func(e entry) bool {
		before, after := s.start.entryRow(e.entryKey), s.end.entryRow(e.entryKey)
		ids[before.id], ids[after.id] = struct{}{}, struct{}{}
		if before != after {
			records = append(records, side.entryRow(e.entryKey))
		}
		return true
	})
	for id := range ids {
		if s.start.node(id) != s.end.node(id) {
			records = append(records, side.nodeRow(id))
		}
	}
	for key := range maps.Keys(s.touchedBases) {
		records = append(records, side.baseRow(key))
	}
	return records
}

// checkpoint encodes the state as one frame.
func (s *state) checkpoint() []byte {
	var e encoder
	e.records(s.start.rows())
	e.record(record{op: opCollect, id: ID(s.oldest)})
	e.record(record{op: opBegin, mark: &mark{opened: s.open, lastID: s.lastID, lastBlob: s.startBlob}})
	e.records(s.span().rowsOf(s.tables))
	if s.request != nil {
		e.record(record{op: opRequest, request: s.request})
	}
	return e.buf
}
