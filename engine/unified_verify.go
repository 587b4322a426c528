package engine

import (
	"bytes"
	"fmt"
	"io/fs"
	"slices"
)

// plan is one file of a unified diff, matched against the untouched tree.
type plan struct {
	*fileDiff
	from, to    string // as spelled; from is empty for a new file, and to for a deleted one
	entry, file place
	// data is the new content, or nil if it stays.
	data []byte
	mode fs.FileMode
	// recreate is set if the old name is removed first and the new one made afresh.
	recreate bool
}

// unifiedDiff verifies a unified diff, or those of a series of commits one after another.
func (v *verifier) unifiedDiff() error {
	for _, remark := range v.patch.remarks {
		v.warnings.add("not applied, because the diff only mentions it: %s", clip(remark.in(v.patch.text), maxQuoted))
	}
	for rest := v.patch.diffs; len(rest) > 0; {
		end := 1 + slices.IndexFunc(rest[1:], func(d fileDiff) bool { return d.opensCommit })
		if end == 0 {
			end = len(rest)
		}
		v.claimed = map[string]bool{}
		v.commitNumber++
		if err := v.commit(rest[:end]); err != nil {
			return err
		}
		rest = rest[end:]
	}
	return nil
}

// commit verifies the files of one commit. As in git they all describe
// the tree before it, so names can be swapped, reused or change type:
// everything is read first, then names go, then names come.
func (v *verifier) commit(diffs []fileDiff) error {
	plans := make([]plan, len(diffs))
	for i := range plans {
		v.name(&plans[i], &diffs[i])
	}
	taken := v.destinations(plans)
	for i := range plans {
		p := &plans[i]
		if err := v.prepare(p, taken); err != nil {
			return v.failure(failedRead, p.from, err)
		}
	}
	for i := range plans {
		if p := &plans[i]; p.IsDelete || p.recreate {
			if err := v.discard(p.entry); err != nil {
				return v.failure(failedDelete, p.from, err)
			}
			v.prune(p.entry, taken)
		}
	}
	for i := range plans {
		if p := &plans[i]; !p.IsDelete {
			if err := v.carryOut(p); err != nil {
				return v.failure(failedWrite, p.to, err)
			}
			if p.IsRename && !p.recreate {
				v.prune(p.entry, taken)
			}
		}
	}
	return nil
}

// name decides which paths a file's header means.
func (v *verifier) name(p *plan, d *fileDiff) {
	name, found := d.names[0], -1
	if !d.IsNew && (len(d.names) > 1 || d.mayCreate) {
		found = slices.IndexFunc(d.names, func(candidate string) bool {
			at, err := v.locate(candidate)
			return err == nil && at.node != nil
		})
	}
	if found >= 0 {
		name = d.names[found]
	} else if d.mayCreate && d.op() == OpUpdate {
		d = d.creating()
	}
	p.fileDiff = d
	switch {
	case d.IsNew:
		p.to = name
	case d.IsDelete:
		p.from = name
	case d.IsRename || d.IsCopy:
		p.from, p.to = d.OldName, name
	default:
		p.from, p.to = name, name
	}
	v.summary.note(d.op(), name, name)
}

// prepare reads a file and works out its new content and mode.
func (v *verifier) prepare(p *plan, taken destinations) error {
	edits := len(p.hunks) > 0 || p.BinaryFragment != nil
	var old []byte
	var err error
	if p.IsNew {
		p.mode, p.data = newFilePerm, []byte{}
	} else {
		if err = v.findSource(p, edits || p.NewMode != 0); err != nil {
			return err
		}
		p.mode = p.file.node.Mode & (fs.ModeType | fs.ModePerm)
		// A link cannot be edited in place, and an edit must not reach a moved file's other names.
		shared := p.entry.node.isLink() || p.IsRename && p.entry.node.Inode != 0
		inTheWay := taken.dirs[p.entry.path] || taken.replace(p.entry.path)
		p.recreate = p.IsRename && (inTheWay || shared && edits) || p.op() == OpUpdate && p.file.node.isLink()
		if edits || p.recreate || p.IsCopy {
			if old, err = v.read(p.file); err != nil {
				return err
			}
			p.data = []byte{}
		}
	}
	name := v.target(p.from)
	if p.IsNew {
		name = v.target(p.to)
	}
	switch {
	case p.BinaryFragment != nil:
		p.data, err = applyBinary(p.fileDiff, old, name)
	case edits:
		p.data, err = applyHunks(v.patch.text, p.hunks, old, name)
	case len(old) > 0:
		p.data = old
	}
	if err != nil {
		return err
	}
	p.setMode()
	return p.checkDeletion(name)
}

// findSource resolves the old name. A link is followed if the diff is about a file's content.
func (v *verifier) findSource(p *plan, aboutContent bool) (err error) {
	wantsLink := p.OldMode&gitTypeBits == gitLink
	if p.entry, p.file, err = v.source(p.from, aboutContent && !wantsLink); err != nil {
		return err
	}
	if !p.IsCopy {
		if err := v.claim(p.from, p.entry, p.file); err != nil {
			return err
		}
	}
	switch {
	case p.file.node.isLink():
		return nil
	case wantsLink && p.file.node != nil:
		return &fault{ErrMismatch, "not a symbolic link", fmt.Sprintf("The diff expects %q to be a link. Make the diff again.", p.file.path)}
	}
	return regular(p.file, v.absolute(p.from))
}

// setMode applies a change of mode. Git records only whether a file is executable.
func (p *plan) setMode() {
	switch {
	case p.NewMode == 0 || p.NewMode == p.OldMode:
	case p.IsNew && p.NewMode&gitTypeBits == gitLink:
		p.mode = fs.ModeSymlink | fs.ModePerm
	case p.mode&fs.ModeSymlink != 0:
	case p.NewMode&gitExecutable != 0:
		p.mode |= p.mode & 0o444 >> 2
	default:
		p.mode &^= 0o111
	}
}

// checkDeletion refuses to delete more than the diff shows.
func (p *plan) checkDeletion(name target) error {
	if !p.IsDelete {
		return nil
	}
	rest := bytes.TrimPrefix(p.data, []byte(byteOrderMark))
	if len(rest) == 0 && (len(p.hunks) > 0 || p.IsBinary || p.file.node.isEmpty()) {
		return nil
	}
	return newError(ErrMismatch, "%s %s", failedDelete, name.absolute).
		withHelp("%s holds lines that the diff does not remove. Make the diff again.", name.name)
}

func (v *verifier) carryOut(p *plan) error {
	if p.op() == OpUpdate && !p.recreate {
		return v.editInPlace(p)
	}
	to, err := v.locate(p.to)
	if err == nil && to.node != nil && to.node.Mode.IsDir() {
		err = v.removeDir(to)
		to.node = nil
	}
	switch {
	case err != nil:
		return err
	case to.node != nil:
		return &fault{kind: ErrMismatch, help: fmt.Sprintf("The diff creates %q, which already exists. Has it been applied before?", to.path)}
	case p.IsRename && !p.recreate:
		if err := v.relocate(p.entry, to, p.data); err != nil {
			return err
		}
		return v.changeMode(to.path, p.mode)
	case p.mode&fs.ModeSymlink != 0:
		return v.addLink(to, p.data)
	}
	if err := v.put(Change{Op: OpAdd, Path: to.path}, to, p.data, p.mode); err != nil || !p.recreate || p.file.node.creation != nil {
		return err
	}
	return v.chmod(to.path, v.names[to.path], p.mode) // undoes the umask
}

func (v *verifier) editInPlace(p *plan) error {
	change := Change{Op: OpUpdate, Path: p.file.path, Old: p.file.node.version()}
	if len(p.hunks) == 0 && !p.IsBinary {
		change.New = p.file.node.version()
		v.changes = append(v.changes, change)
	} else if v.writtenBefore(p.file.node) && !bytes.Equal(p.data, p.file.node.data) {
		return v.repeated(p.from)
	} else if p.mode.Perm() == p.file.node.Mode.Perm() && !v.writtenBefore(p.file.node) {
		return v.update(p.file, p.data)
	} else if err := v.put(change, p.file, p.data, 0); err != nil {
		return err
	}
	return v.changeMode(p.file.path, p.mode)
}

// changeMode gives the file of the latest change a mode, if it has another.
func (v *verifier) changeMode(path string, mode fs.FileMode) error {
	n := v.names[path]
	if n.Mode.Perm() == mode.Perm() {
		return nil
	}
	v.changes[len(v.changes)-1].New.Mode = mode
	if n.creation != nil { // An earlier commit made the file, and the umask must still count.
		n.Mode, v.steps[*n.creation].Perm = mode, mode
		return nil
	}
	return v.chmod(path, n, mode)
}

func (v *verifier) addLink(at place, target []byte) error {
	if len(target) == 0 || len(target) > maxPathLength || bytes.IndexByte(target, 0) >= 0 {
		return &fault{kind: ErrMalformed, help: fmt.Sprintf("The diff gives the link %q a text that no link can have.", at.path)}
	}
	n, err := v.symlink(at, target)
	v.changes = append(v.changes, Change{Op: OpAdd, Path: at.path, New: n.version()})
	return err
}
