package commit

import (
	"errors"

	"patchfs/internal/gitdata"
	"patchfs/overlay"
)

// bytesOf reads a file for merging. An absent one is empty.
func (p *plan) bytesOf(n *overlay.Node) (data []byte, ok bool) {
	if n == nil || !n.IsRegular() || n.Size > mergeLimit {
		return nil, n == nil
	}
	data, err := readNode(p.source, n)
	if !errors.Is(err, overlay.ErrGone) {
		p.check(err)
	}
	return data, err == nil
}

func (p *plan) bytesAt(s *slot) (data []byte, ok bool) {
	if !s.found.isRegular() || s.found.size > mergeLimit {
		return nil, s.found == nil
	}
	data, err := p.work.readFile(s.real)
	p.check(asRace(s.real, err))
	return data, err == nil
}

func (p *plan) readable(n *overlay.Node) bool {
	if !n.IsRegular() || !n.Borrowed {
		return true
	}
	c, err := p.source.open(n)
	if err == nil {
		err = c.Close()
	}
	return !errors.Is(err, overlay.ErrGone)
}

// weEdited reports whether ours differs from input's base in type or content.
func (p *plan) weEdited(input *slot, ours *overlay.Node) bool {
	base := input.base
	if base == nil || base.Mode.Type() != ours.Mode.Type() {
		return true
	}
	if !base.IsRegular() {
		return base.Target != ours.Target
	}
	same, err := p.source.sameContent(base, ours)
	p.check(err)
	if !same && gitdata.IsIndex(input.real) {
		before, haveBefore := p.bytesOf(base)
		after, haveAfter := p.bytesOf(ours)
		same = haveBefore && haveAfter && gitdata.SameStage(before, after, p.siblingOf(input))
	}
	return !same
}

// ownerEdited reports whether the workspace differs from s's base in type or content.
func (p *plan) ownerEdited(s *slot) bool {
	if s.base == nil || s.found == nil {
		return s.base != nil || s.found != nil
	}
	if s.edited == nil {
		s.edited = new(s.base.Stamp != s.found.stamp() && !p.holds(s, s.base))
	}
	return *s.edited
}

// holds reports whether the workspace has, in s, the type and content of n.
func (p *plan) holds(s *slot, n *overlay.Node) bool {
	if s.found.Mode.Type() != n.Mode.Type() {
		return false
	}
	if !n.IsRegular() {
		return s.found.target == n.Target
	}
	if s.found.size == n.Size {
		same, err := p.source.recognise(n, p.work, s.real, s.found)
		if p.check(err); same {
			return true
		}
	}
	if !gitdata.IsIndex(s.real) {
		return false
	}
	kept, haveKept := p.bytesOf(n)
	current, haveCurrent := p.bytesAt(s)
	return haveKept && haveCurrent && gitdata.SameStage(kept, current, p.siblingOf(s))
}
