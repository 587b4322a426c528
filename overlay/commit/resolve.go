package commit

import (
	"bytes"
	"slices"

	"patchfs/delta"
	"patchfs/overlay"
)

// mergeLimit bounds the files that are merged, which happens in memory.
const mergeLimit = 64 << 20

const (
	conflictOverlap     = "was edited in the same place on both sides"
	conflictBoth        = "was changed on both sides, and cannot be merged"
	conflictAdded       = "was created on both sides, differently"
	conflictAttrs       = "had its mode, owner or attributes changed on both sides"
	conflictTheyDeleted = "is to be changed, but was deleted in the workspace"
	conflictWeDeleted   = "is to be deleted, but was changed in the workspace"
	conflictGone        = "takes its content from a workspace file that has changed or gone since; discard it"
)

var sides = delta.Labels{Ours: "overlay", Theirs: "workspace"}

// resolveFiles decides every name that is to hold something other than a
// directory, then every such name that is to be deleted.
func (p *plan) resolveFiles() {
	groups := slices.DeleteFunc(p.groupByFile(), p.keepIfThere)
	origins := p.indexOrigins()
	inputs := make([]*slot, len(groups))
	for i, names := range groups {
		inputs[i] = p.inputOf(names, origins)
	}
	for i, names := range groups {
		p.resolveFile(names, inputs[i])
	}
	for _, s := range p.slots {
		if s.base != nil && s.ours == nil && s.found != nil && !p.mayDisplace(s) {
			s.conflict = conflictWeDeleted
		}
		p.coincided = p.coincided || s.base != nil && s.ours == nil && s.found == nil
	}
}

// groupByFile returns the names of each file in the overlay: several for hard links.
func (p *plan) groupByFile() [][]*slot {
	var groups [][]*slot
	byID := map[overlay.ID]int{}
	for _, s := range p.slots {
		if s.ours == nil || s.ours.IsDir() {
			continue
		}
		if at, linked := byID[s.ours.ID]; linked && s.ours.ID != 0 {
			groups[at] = append(groups[at], s)
			continue
		}
		byID[s.ours.ID] = len(groups)
		groups = append(groups, []*slot{s})
	}
	return groups
}

// keepIfThere settles a file that the owner has put under all its names as it is,
// in whatever way, and reports whether it did.
func (p *plan) keepIfThere(names []*slot) bool {
	for _, s := range names {
		if s.found == nil || s.found.inode != names[0].found.inode || !attrsOf(s.ours).same(s.found.attrs) || !p.ownerEdited(s) || !p.holds(s, s.ours) {
			return false
		}
	}
	for _, s := range names {
		s.result, s.input, p.coincided = s.kept(), s, true
	}
	return true
}

func (p *plan) indexOrigins() map[identity][]*slot {
	origins := map[identity][]*slot{}
	for _, s := range p.slots {
		if s.base != nil && !s.base.IsDir() && !sameFile(s.base, s.ours) {
			for _, id := range identitiesOf(s.base) {
				origins[id] = append(origins[id], s)
			}
		}
	}
	return origins
}

// inputOf returns the slot whose base and workspace file the names are merged
// with: where the file still is, where it was renamed from, or what it replaces.
func (p *plan) inputOf(names []*slot, origins map[identity][]*slot) *slot {
	ours := names[0].ours
	var renamedFrom []*slot
	for _, id := range identitiesOf(ours) {
		renamedFrom = append(renamedFrom, origins[id]...)
	}
	if at := slices.IndexFunc(names, func(s *slot) bool { return sameFile(s.base, ours) }); at >= 0 {
		return names[at]
	}
	for _, from := range renamedFrom {
		// An editor moves a file to a backup name and writes a new one. The
		// owner's edit belongs in the new file, not in the backup.
		savedAnew := from.ours.IsRegular() && from.ours.Origin == "" && ours.Origin != ""
		if !sameFile(from.base, ours) || savedAnew && p.ownerEdited(from) && p.readable(ours) {
			continue
		}
		from.taken = !savedAnew
		return from
	}
	if at := slices.IndexFunc(names, func(s *slot) bool { return s.base != nil }); at >= 0 {
		return names[at]
	}
	return names[0]
}

func (p *plan) resolveFile(names []*slot, input *slot) {
	if len(names) > 1 && !slices.ContainsFunc(names, p.weChangedName) {
		// The file was only touched, so each name stays as the owner has it.
		for _, s := range names {
			s.result, s.input = s.kept(), s
		}
		return
	}
	first := names[0]
	if slices.Contains(names, input) {
		first = input
	}
	var result *file
	if input == first && input.taken {
		result = p.fresh(first.ours)
	} else {
		result, first.conflict = p.combine(input, first.ours, input != first || len(names) > 1)
	}
	for _, s := range names {
		s.result, s.input = result, input
		if s != input {
			p.claim(s, input, len(names) == 1)
		}
	}
	if result == nil || first.stays() && result != first.result {
		return
	}
	if result.node != nil && !p.readable(result.node) || isDevice(result.Mode) && !result.reuse {
		first.conflict, first.firm = conflictGone, true
	}
	if safe := result.permitted(); !result.reuse && !safe.same(result.attrs) {
		result.attrs = safe
		p.notes = append(p.notes, note(first.path, "lands without its setuid or setgid bit or its capabilities"))
	}
	if p.stillMarked(result) {
		p.notes = append(p.notes, note(first.path, "still has the conflict markers that sync wrote"))
	}
}

// stillMarked looks for an unresolved conflict, in files small enough to read once more.
func (p *plan) stillMarked(f *file) bool {
	if !f.replaces || p.markers || p.reversedAt != nil || f.size() > packLimit {
		return false
	}
	data := f.data
	if f.node != nil {
		data, _ = p.bytesOf(f.node)
	}
	marker := []byte("\n<<<<<<< " + sides.Ours)
	return bytes.HasPrefix(data, marker[1:]) || bytes.Contains(data, marker)
}

func (p *plan) weChangedName(s *slot) bool {
	return !sameFile(s.base, s.ours) || !attrsOf(s.base).same(attrsOf(s.ours)) || p.weEdited(s, s.ours)
}

// claim checks that a file may take a name that it did not have.
func (p *plan) claim(s, input *slot, onlyName bool) {
	switch {
	case s.found == nil:
		if s.base != nil && !s.base.IsDir() && !s.taken {
			s.conflict = conflictTheyDeleted
		}
	case input.found != nil && input.found.inode == s.found.inode, p.mayDisplace(s):
	case !s.result.merged && p.holds(s, s.ours) && (input.found == nil || !p.ownerEdited(input)):
		// The owner has made the same file.
		s.conflict, p.coincided = "", true
		if onlyName {
			merged, clash := mergeAttrs(attrsOf(input.base), attrsOf(s.ours), s.found.attrs)
			s.result = &file{attrs: merged}
			if p.adopt(s.result, s, false); clash {
				s.conflict = conflictAttrs
			}
		}
	case s.base == nil:
		s.conflict = conflictAdded
	default:
		s.conflict = conflictBoth
	}
}

// mayDisplace reports whether removing what the workspace has in s loses none
// of the owner's work. A directory's contents are judged on their own.
func (p *plan) mayDisplace(s *slot) bool {
	if s.taken {
		return true
	}
	return !p.ownerEdited(s) && (s.found.isDir() || (s.found.Mode^s.base.Mode)&0o777 == 0)
}

func (p *plan) fresh(ours *overlay.Node) *file {
	f := &file{attrs: attrsOf(ours), target: ours.Target, restored: p.reversedAt != nil}
	if ours.IsRegular() {
		f.node = ours
	}
	return f
}

// combine merges ours with the base and the workspace file in input. renamed
// says that the overlay has given the file another name.
func (p *plan) combine(input *slot, ours *overlay.Node, renamed bool) (_ *file, conflict string) {
	base, theirs := input.base, input.found
	weEdited := p.weEdited(input, ours)
	weChanged := weEdited || renamed || !attrsOf(base).same(attrsOf(ours))
	switch {
	case theirs == nil && (base == nil || base.IsDir()):
		return p.fresh(ours), ""
	case !weChanged:
		return input.kept(), ""
	case theirs == nil:
		return p.fresh(ours), conflictTheyDeleted
	case theirs.Mode.Type() != ours.Mode.Type():
		if p.ownerEdited(input) {
			conflict = bothChanged(base)
		}
		return p.fresh(ours), conflict
	}

	f := p.fresh(ours)
	f.replaces, f.restored = true, f.restored && !p.ownerEdited(input)
	if sameFile(base, ours) {
		f.from = input
	}
	clash := (ours.Mode^theirs.Mode)&0o100 != 0
	if base != nil && base.Mode.Type() == ours.Mode.Type() {
		f.attrs, clash = mergeAttrs(attrsOf(base), f.attrs, theirs.attrs)
	} else if !clash && p.holds(input, ours) {
		f.attrs = theirs.attrs
	}
	if clash {
		conflict = conflictAttrs
	}
	f.Mtime = ours.Mtime
	switch {
	case !weEdited:
		p.adopt(f, input, ours.Mtime != base.Mtime && !p.ownerEdited(input))
	case !p.ownerEdited(input):
	case p.holds(input, ours):
		p.coincided = true
		p.adopt(f, input, false)
	default:
		if problem := p.merge(f, input); problem != "" {
			conflict = problem
		}
	}
	return f, conflict
}

func bothChanged(base *overlay.Node) string {
	if base == nil {
		return conflictAdded
	}
	return conflictBoth
}

// adopt gives f the bytes that the workspace has in input, and where it can the inode.
func (p *plan) adopt(f *file, input *slot, newTime bool) {
	theirs := input.found
	f.from, f.node, f.target = input, nil, theirs.target
	if !f.Mode.IsDir() && f.Mode != theirs.Mode || f.xattr(capabilityXattr) != theirs.xattr(capabilityXattr) {
		f.attrs = f.permitted()
	}
	withOldXattrs := f.attrs
	withOldXattrs.Xattrs = theirs.Xattrs
	// An inode with other names may be shared with the world outside.
	f.reuse = f.same(theirs.attrs) || theirs.links == 1 && f.same(withOldXattrs)
	if !newTime || f.reuse && theirs.links > 1 {
		f.Mtime = theirs.Mtime
	}
}

// merge gives f both sides' edits of a text, or says why it cannot.
func (p *plan) merge(f *file, input *slot) (conflict string) {
	base := input.base
	conflict = bothChanged(base)
	if f.node == nil || base == nil && !p.markers || base != nil && !base.IsRegular() || isGitData(input) {
		return conflict
	}
	baseText, haveBase := p.bytesOf(base)
	ourText, haveOurs := p.bytesOf(f.node)
	theirText, haveTheirs := p.bytesAt(input)
	if !haveBase || !haveOurs || !haveTheirs || slices.ContainsFunc([][]byte{baseText, ourText, theirText}, delta.IsBinary) {
		return conflict
	}
	merged, overlaps := delta.Merge(baseText, ourText, theirText, sides)
	if overlaps > 0 && !p.markers {
		return conflictOverlap
	}
	f.node, f.data, f.merged, f.markers, f.Mtime = nil, merged, true, overlaps, overlay.Now()
	return ""
}
