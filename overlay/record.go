package overlay

import "patchfs/internal/journal"

// op is the kind of a record. The numbers are part of the stored format.
type op uint8

const (
	opPutNode op = iota + 1
	opDropNode
	opPutEntry
	opDropEntry
	opPutBase
	opDropBase
	// opClear empties the tables.
	opClear
	// opMark closes the open turn.
	opMark
	// opBegin says, in a checkpoint, that the tables are now as the open turn found them.
	opBegin
	// opCollect drops the turns before one.
	opCollect
	// opLabel names the open turn.
	opLabel
	// opRequest names the patch request that a frame carries out.
	opRequest
)

// record is one step in the journal. A frame's records take effect together.
type record struct {
	op      op
	id      ID
	entry   entryKey
	base    baseKey
	node    *Node
	mark    *mark
	request *Request
}

// mark is the boundary between two turns.
type mark struct {
	// closed is the turn that ends. It is zero in opBegin.
	closed Turn
	opened Turn
	// lastID and lastBlob are the highest numbers in use.
	lastID   ID
	lastBlob blobID
}

func putNode(n *Node) record                 { return record{op: opPutNode, id: n.ID, node: n} }
func dropNode(id ID) record                  { return record{op: opDropNode, id: id} }
func putEntry(key entryKey, child ID) record { return record{op: opPutEntry, entry: key, id: child} }
func dropEntry(key entryKey) record          { return record{op: opDropEntry, entry: key} }
func putBase(key baseKey, n *Node) record    { return record{op: opPutBase, base: key, node: n} }
func dropBase(key baseKey) record            { return record{op: opDropBase, base: key} }

// batch is the transaction in progress.
type batch struct {
	encoder  encoder
	undo     []func()
	priority journal.Priority
	open     bool
}

// put applies a row record at once and queues it for the journal.
func (o *Overlay) put(r record) {
	before := o.apply(r)
	o.batch.encoder.record(r)
	o.onRollback(func() { o.apply(before) })
}

func (o *Overlay) onRollback(undo func()) { o.batch.undo = append(o.batch.undo, undo) }

// transact makes the changes of fn one journal frame, or takes them all back.
func (o *Overlay) transact(fn func() error) error {
	b := &o.batch
	err := o.refuseWrites()
	if err == nil {
		b.open = true
		err = fn()
		b.open = false
	}
	if err == nil && len(b.encoder.buf) > 0 {
		err = o.appendFrame(b.encoder.buf, b.priority)
	}
	if err != nil {
		for i := len(b.undo) - 1; i >= 0; i-- {
			b.undo[i]()
		}
	}
	clear(b.undo)
	b.undo, b.encoder.buf, b.priority = b.undo[:0], b.encoder.buf[:0], journal.Ordinary
	if cap(b.encoder.buf) > 1<<20 {
		*b = batch{}
	}
	return err
}

func (o *Overlay) appendFrame(payload []byte, priority journal.Priority) error {
	if err := o.journal.Append(payload, priority); err != nil {
		return err
	}
	o.revision.Add(1)
	if o.journal.Outgrown(runningSlack) {
		o.scheduleTidy()
	}
	return nil
}

// write journals records of any kind as one frame and then applies them.
func (o *Overlay) write(records ...record) error {
	var e encoder
	for _, r := range records {
		e.record(r)
	}
	if err := o.appendFrame(e.buf, journal.Urgent); err != nil {
		return err
	}
	for _, r := range records {
		o.play(r)
	}
	return nil
}

func (o *Overlay) replay(payload []byte, standing journal.Standing) error {
	d := decoder{buf: payload}
	records := d.records()
	if d.err != nil {
		return d.err
	}
	for _, r := range records {
		for _, e := range appendExtentsOf(nil, r.node) {
			if standing == journal.Doubtful && !o.store.holds(e) {
				return journal.ErrTorn
			}
			if standing == journal.Cached {
				o.store.syncWithJournal(e.blob)
			}
		}
	}
	for _, r := range records {
		o.play(r)
	}
	return nil
}

// sync waits until the journal is on disk, and before it the given bytes and all
// that the store holds for small or copied files. A power cut then takes the
// overlay back to a moment at which it was whole.
func (o *Overlay) sync(extents []extent) error {
	if err := o.store.sync(extents); err != nil {
		return err
	}
	return o.journal.Sync()
}

func (o *Overlay) play(r record) {
	if r.op == opMark {
		o.history.add(r.mark.closed, o.span())
	}
	o.apply(r)
}
