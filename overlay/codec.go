package overlay

import (
	"encoding/binary"
	"errors"
	"strings"
	"time"
)

// This file is the stored encoding, described in docs/format.md. Numbers are
// varints, and strings and lists are preceded by their length.

const (
	flagPresent = 1 << iota
	flagBorrowed
	flagEmptied
)

var errMalformed = errors.New("malformed record")

type encoder struct{ buf []byte }

func (e *encoder) uint(v uint64) { e.buf = binary.AppendUvarint(e.buf, v) }
func (e *encoder) int(v int64)   { e.buf = binary.AppendVarint(e.buf, v) }
func (e *encoder) count(n int)   { e.uint(uint64(n)) }

func (e *encoder) string(s string) {
	e.count(len(s))
	e.buf = append(e.buf, s...)
}

func (e *encoder) time(t Time) {
	e.int(t.Sec)
	e.uint(uint64(t.Nsec))
}

func (e *encoder) key(key entryKey) {
	e.uint(uint64(key.dir))
	e.string(key.name)
}

func flagIf(set bool, flag uint64) uint64 {
	if set {
		return flag
	}
	return 0
}

func (e *encoder) node(n *Node) {
	if n == nil {
		e.uint(0)
		return
	}
	e.uint(flagPresent | flagIf(n.Borrowed, flagBorrowed) | flagIf(n.emptied, flagEmptied))
	for _, v := range [...]uint64{
		uint64(n.ID), n.Ino, uint64(n.Size), uint64(n.Blocks), uint64(n.Mode),
		uint64(n.Nlink), uint64(n.UID), uint64(n.GID), uint64(n.Rdev),
	} {
		e.uint(v)
	}
	e.time(n.Atime)
	e.time(n.Mtime)
	e.time(n.Ctime)
	e.string(n.Target + strings.Join(n.formerOrigins, "\x00")) // Only links have the one, and directories the other.
	if e.string(n.Origin); n.Origin != "" {
		e.uint(n.Stamp.Ino)
		e.uint(uint64(n.Stamp.Size))
		e.time(n.Stamp.Mtime)
		e.time(n.Stamp.Ctime)
	}
	e.count(len(n.Xattrs))
	for _, x := range n.Xattrs {
		e.string(x.Name)
		e.string(x.Value)
	}
	e.count(len(n.extents))
	for _, x := range n.extents {
		e.uint(uint64(x.offset))
		e.uint(uint64(x.length))
		e.uint(uint64(x.blob))
		e.uint(uint64(x.at))
	}
	e.count(len(n.names))
	for _, key := range n.names {
		e.key(key)
	}
}

func (e *encoder) turn(t Turn) {
	e.count(t.Number)
	e.string(string(t.Kind))
	e.string(t.Label)
	var ended int64
	if !t.Ended.IsZero() {
		ended = t.Ended.UnixNano()
	}
	e.int(ended)
	e.uint(flagIf(t.ByOwner, 1))
	e.count(t.Restores)
	e.string(t.Commit)
	e.count(t.standing)
}

func (e *encoder) record(r record) {
	e.uint(uint64(r.op))
	switch r.op {
	case opPutNode:
		e.node(r.node)
	case opDropNode, opCollect:
		e.uint(uint64(r.id))
	case opPutEntry, opDropEntry:
		e.key(r.entry)
		e.uint(uint64(r.id))
	case opPutBase, opDropBase:
		e.string(r.base.dir)
		e.string(r.base.name)
		e.node(r.node)
	case opMark, opBegin, opLabel:
		e.turn(r.mark.closed)
		e.turn(r.mark.opened)
		e.uint(uint64(r.mark.lastID))
		e.uint(uint64(r.mark.lastBlob))
	case opRequest:
		e.string(r.request.ID)
		e.count(len(r.request.Warnings))
		for _, warning := range r.request.Warnings {
			e.string(warning)
		}
		e.count(r.request.Turn)
		e.changes(r.request.Changes)
	case opClear:
	}
}

func (e *encoder) records(records []record) {
	for _, r := range records {
		e.record(r)
	}
}

func (e *encoder) changes(changes []Change) {
	e.count(len(changes))
	for _, c := range changes {
		e.string(c.Path)
		e.node(c.Old)
		e.node(c.New)
	}
}

// decoder reads what encoder wrote. After an error it yields zeros.
type decoder struct {
	buf []byte
	err error
}

func (d *decoder) advance(n int) {
	if n <= 0 {
		d.buf, d.err = nil, errMalformed
		return
	}
	d.buf = d.buf[n:]
}

func (d *decoder) uint() uint64 {
	v, n := binary.Uvarint(d.buf)
	d.advance(n)
	return v
}

func (d *decoder) int() int64 {
	v, n := binary.Varint(d.buf)
	d.advance(n)
	return v
}

// count reads a length, which cannot exceed the bytes that are left.
func (d *decoder) count() int {
	n := d.uint()
	if n > uint64(len(d.buf)) {
		d.advance(0)
		return 0
	}
	return int(n)
}

func (d *decoder) string() string {
	n := d.count()
	s := string(d.buf[:n])
	d.buf = d.buf[n:]
	return s
}

func (d *decoder) time() Time    { return Time{Sec: d.int(), Nsec: uint32(d.uint())} }
func (d *decoder) key() entryKey { return entryKey{dir: ID(d.uint()), name: d.string()} }

func list[T any](d *decoder, item func() T) []T {
	n := d.count()
	if n == 0 {
		return nil
	}
	items := make([]T, n)
	for i := range items {
		items[i] = item()
	}
	return items
}

func (d *decoder) node() *Node {
	flags := d.uint()
	if flags == 0 {
		return nil
	}
	n := &Node{ID: ID(d.uint()), Borrowed: flags&flagBorrowed != 0, emptied: flags&flagEmptied != 0}
	n.Attr = Attr{
		Ino: d.uint(), Size: int64(d.uint()), Blocks: int64(d.uint()), Mode: Mode(d.uint()),
		Nlink: uint32(d.uint()), UID: uint32(d.uint()), GID: uint32(d.uint()), Rdev: uint32(d.uint()),
		Atime: d.time(), Mtime: d.time(), Ctime: d.time(),
	}
	if n.Target = d.string(); n.IsDir() && n.Target != "" {
		n.Target, n.formerOrigins = "", strings.Split(n.Target, "\x00")
	}
	if n.Origin = d.string(); n.Origin != "" {
		n.Stamp = Stamp{Ino: d.uint(), Size: int64(d.uint()), Mtime: d.time(), Ctime: d.time()}
	}
	n.Xattrs = list(d, func() Xattr { return Xattr{Name: d.string(), Value: d.string()} })
	n.extents = list(d, func() extent {
		return extent{offset: int64(d.uint()), length: int64(d.uint()), blob: blobID(d.uint()), at: int64(d.uint())}
	})
	n.names = list(d, d.key)
	return n
}

func (d *decoder) turn() Turn {
	t := Turn{Number: int(d.uint()), Kind: Kind(d.string()), Label: d.string()}
	if ended := d.int(); ended != 0 {
		t.Ended = time.Unix(0, ended)
	}
	t.ByOwner, t.Restores, t.Commit, t.standing = d.uint() != 0, int(d.uint()), d.string(), int(d.uint())
	return t
}

func (d *decoder) record() record {
	r := record{op: op(d.uint())}
	switch r.op {
	case opPutNode:
		if r.node = d.node(); r.node == nil {
			d.advance(0)
			break
		}
		r.id = r.node.ID
	case opDropNode, opCollect:
		r.id = ID(d.uint())
	case opPutEntry, opDropEntry:
		r.entry, r.id = d.key(), ID(d.uint())
	case opPutBase, opDropBase:
		r.base, r.node = baseKey{dir: d.string(), name: d.string()}, d.node()
	case opMark, opBegin, opLabel:
		r.mark = &mark{closed: d.turn(), opened: d.turn(), lastID: ID(d.uint()), lastBlob: blobID(d.uint())}
	case opRequest:
		r.request = &Request{ID: d.string(), Warnings: list(d, d.string), Turn: int(d.uint()), Changes: d.changes()}
	case opClear:
	default:
		d.advance(0)
	}
	return r
}

// records reads records up to the end of the input.
func (d *decoder) records() (records []record) {
	for len(d.buf) > 0 {
		records = append(records, d.record())
	}
	return records
}

func (d *decoder) changes() []Change {
	return list(d, func() Change { return Change{Path: d.string(), Old: d.node(), New: d.node()} })
}
