package engine

import (
	"bytes"
	"fmt"
	"io/fs"
	"slices"
)

const newFilePerm fs.FileMode = 0o666

// operation verifies one operation of the Codex language.
func (v *verifier) operation(op *operation) error {
	v.summary.note(op.op, op.path, op.to)
	switch op.op {
	case OpAdd:
		return v.failure(failedWrite, op.path, v.add(op))
	case OpDelete:
		return v.failure(failedDelete, op.path, v.delete(op))
	case OpUpdate, OpMove:
	}
	entry, file, data, err := v.edited(op)
	switch {
	case err != nil:
		return v.failure(failedRead, op.path, err)
	case op.op == OpUpdate:
		return v.failure(failedWrite, op.path, v.update(file, data))
	}
	return v.failure(failedWrite, op.to, v.move(op, entry, file, data))
}

func (v *verifier) add(op *operation) error {
	at, err := v.locate(op.path)
	if err != nil {
		return err
	}
	if err := v.claim(op.path, at, at); err != nil {
		return err
	}
	if at.node.isLink() {
		return &fault{kind: ErrRefused, help: fmt.Sprintf("%q is a symbolic link, so adding it would overwrite %q. "+
			"Name that file, or delete the link first.", at.path, at.node.Target)}
	}
	if at.node != nil {
		if err := regular(at, op.path); err != nil {
			return err
		}
		v.warnings.add("%s: Add File replaced a file that already existed", op.path)
	}
	return v.put(Change{Op: OpAdd, Path: at.path, Old: at.node.version()}, at, addedContent(op.added.in(v.patch.text)), newFilePerm)
}

// put writes data at a place and completes the change that describes it.
func (v *verifier) put(change Change, at place, data []byte, perm fs.FileMode) error {
	n, err := v.write(at, data, perm)
	if err != nil {
		return err
	}
	v.written[n] = lastWrite{change: len(v.changes), step: len(v.steps) - 1, commit: v.commitNumber}
	change.New = n.version()
	v.changes = append(v.changes, change)
	return nil
}

func (v *verifier) delete(op *operation) error {
	at, err := v.locate(op.path)
	if err != nil {
		return err
	}
	if err := v.claim(op.path, at, at); err != nil {
		return err
	}
	if !at.node.isLink() {
		if err := regular(at, op.path); err != nil {
			return err
		}
	} else if behind, err := v.resolve(at.path, true); err == nil && behind.node != nil && behind.node.Mode.IsDir() {
		return &fault{kind: ErrMismatch, help: fmt.Sprintf("%q is a link to a directory. Remove it with rm.", at.path)}
	}
	return v.discard(at)
}

func (v *verifier) discard(at place) error {
	v.changes = append(v.changes, Change{Op: OpDelete, Path: at.path, Old: at.node.version()})
	return v.remove(at)
}

// source resolves a path to a link or regular file. If follow is set, file is the regular file behind a link.
func (v *verifier) source(spelled string, follow bool) (entry, file place, err error) {
	if entry, err = v.locate(spelled); err != nil {
		return entry, entry, err
	}
	if file = entry; entry.node.isLink() && follow {
		file, err = v.resolve(entry.path, true)
	}
	return entry, file, err
}

// edited finds the file of an Update and returns its new content. A plain rename has none.
func (v *verifier) edited(op *operation) (entry, file place, data []byte, err error) {
	plainRename := len(op.chunks) == 0
	if entry, file, err = v.source(op.path, !plainRename); err == nil {
		err = v.claim(op.path, entry, file)
	}
	name := v.target(op.path)
	if err == nil && !file.node.isLink() {
		err = regular(file, name.absolute)
	}
	if err != nil || plainRename {
		return entry, file, nil, err
	}
	if data, err = v.read(file); err == nil {
		data, err = applyChunks(v.patch.text, op.chunks, data, name, v.opts.LineEndings)
	}
	return entry, file, data, err
}

func (v *verifier) update(file place, data []byte) error {
	// Many updates of one large file must not keep a copy each.
	if last, ok := v.written[file.node]; ok && v.steps[last.step].Path == file.path {
		file.node.data, v.steps[last.step].Data, v.changes[last.change].New.Data = data, data, data
		v.written[file.node] = lastWrite{last.change, last.step, v.commitNumber}
		return nil
	}
	return v.put(Change{Op: OpUpdate, Path: file.path, Old: file.node.version()}, file, data, 0)
}

// move takes the name entry away, and leaves data, or for nil the file as it is, at the destination.
func (v *verifier) move(op *operation, entry, file place, data []byte) error {
	named, to, err := v.source(op.to, true)
	switch {
	case err != nil:
		return err
	case named.path == entry.path && data == nil:
		v.changes = append(v.changes, Change{Op: OpUpdate, Path: entry.path, Old: entry.node.version(), New: entry.node.version()})
		return nil
	case named.path == entry.path:
		return v.update(file, data)
	case to.path == entry.path || slices.Contains(to.links, entry.path):
		return &fault{kind: ErrRefused, help: fmt.Sprintf("%q is a link to %q, the file being moved, which would be lost. "+
			"Delete the link first, or leave out the move.", named.path, entry.path)}
	case to.node == nil && file.path == entry.path && (entry.node.Inode == 0 || data == nil):
		return v.relocate(entry, to, data)
	}
	return v.moveByCopy(op, entry, file, to, data)
}

// relocate renames a file, so that it keeps its mode and attributes, and edits it unless data is nil.
func (v *verifier) relocate(from, to place, data []byte) error {
	n := from.node
	change := Change{Op: OpMove, Path: from.path, To: to.path, Old: n.version()}
	if err := v.rename(from, to); err != nil {
		return err
	}
	delete(v.written, n)
	if data != nil && !bytes.Equal(data, n.data) {
		v.store(to.path, n, data)
	}
	change.New = n.version()
	v.changes = append(v.changes, change)
	return nil
}

// moveByCopy writes the destination and unlinks the source, as Codex always
// does. That spares a link's target and the source's other names.
func (v *verifier) moveByCopy(op *operation, entry, file, to place, data []byte) error {
	var err error
	if to.node != nil {
		if err = regular(to, op.to); err != nil {
			return err
		}
		v.warnings.add("%s: the move replaced %q, which already existed", op.path, to.path)
	}
	if data == nil {
		if file.node.isLink() {
			return &fault{kind: ErrMismatch, help: fmt.Sprintf("%q exists, and a link cannot be renamed over it. Delete it first.", to.path)}
		}
		if data, err = v.read(file); err != nil {
			return err
		}
	}
	change := Change{Op: OpMove, Path: entry.path, To: to.path, Old: entry.node.version(), Replaced: to.node.version()}
	perm := file.node.Mode.Perm()
	if err := v.put(change, to, data, perm); err != nil {
		return err
	}
	if to.node == nil && file.node.creation == nil {
		if err := v.chmod(to.path, v.names[to.path], perm); err != nil { // undoes the umask
			return err
		}
	}
	return v.failure(failedUnlink, op.path, v.remove(entry))
}
