package commit

import (
	"path"
	"strings"

	"patchfs/overlay"
)

const (
	packedRefsName = "packed-refs"
	conflictRef    = "was moved on both sides"
)

// A refCheck compares the refs of one repository by value. A ref's file can be
// absent on all three sides and yet differ, because git packs refs.
type refCheck struct {
	*plan
	gitDir string
	// changed lists the names in gitDir that the overlay has touched.
	changed []string

	packedBase, packedOurs, packedTheirs map[string]string
	// packedSince is when the workspace's packed-refs was written. It is set
	// only if the overlay has not touched that file, so that its base is unknown.
	packedSince *overlay.Time
}

func (c *refCheck) run() {
	packed := c.readPacked()
	refs := map[string]bool{}
	for _, name := range c.changed {
		refs[name] = name != packedRefsName
	}
	for _, side := range []map[string]string{c.packedBase, c.packedOurs} {
		for ref := range side {
			refs[ref] = refs[ref] || c.packedBase[ref] != c.packedOurs[ref]
		}
	}
	for ref, touched := range refs {
		if touched {
			c.compare(ref, packed)
		}
	}
}

// readPacked returns the slot of packed-refs if the overlay has touched it.
func (c *refCheck) readPacked() *slot {
	name := path.Join(c.gitDir, packedRefsName)
	current := c.peek(name)
	theirs, _ := c.bytesAt(current)
	c.packedTheirs = parsePackedRefs(theirs)
	if c.byReal[name] == nil {
		c.packedBase, c.packedOurs = c.packedTheirs, c.packedTheirs
		if current.found != nil {
			c.packedSince = &current.found.Mtime
		}
		return nil
	}
	base, _ := c.bytesOf(current.base)
	ours, _ := c.bytesOf(current.ours)
	c.packedBase, c.packedOurs = parsePackedRefs(base), parsePackedRefs(ours)
	return current
}

// peek returns the slot of a path without adding one to the plan.
func (c *refCheck) peek(name string) *slot {
	if s := c.byReal[name]; s != nil {
		return s
	}
	found, err := c.work.stat(name)
	c.check(err)
	return &slot{real: name, found: found}
}

func parsePackedRefs(data []byte) map[string]string {
	refs := map[string]string{}
	for line := range strings.Lines(string(data)) {
		if value, ref, ok := strings.Cut(strings.TrimSpace(line), " "); ok && value != "#" {
			refs[ref] = value
		}
	}
	return refs
}

func (c *refCheck) compare(ref string, packed *slot) {
	s := c.peek(path.Join(c.gitDir, ref))
	value := func(packed map[string]string, loose []byte) string {
		if len(loose) == 0 {
			return packed[ref]
		}
		return strings.TrimSpace(string(loose))
	}
	looseBase, baseKept := c.bytesOf(s.base)
	looseOurs, _ := c.bytesOf(s.ours)
	looseTheirs, _ := c.bytesAt(s)
	if !baseKept || s.firm {
		return // The comparison of files stands.
	}
	base, ours, theirs := value(c.packedBase, looseBase), value(c.packedOurs, looseOurs), value(c.packedTheirs, looseTheirs)
	if s.base == nil && s.ours != nil && c.packedSince != nil {
		base = c.packedValueBefore(ref, s.ours)
	}
	switch {
	case ours != base && theirs != base && theirs != ours:
		if c.byReal[s.real] == nil {
			packed.conflict = "and " + quote(ref) + " in the workspace were both changed"
		} else {
			s.conflict = conflictRef
		}
	case s.conflict != "" && ours == base:
		s.result, s.conflict = s.kept(), ""
	default:
		s.conflict = ""
	}
}

// packedValueBefore returns what a packed ref was when the overlay moved it.
// The owner may have moved it too since, and packed it again.
func (c *refCheck) packedValueBefore(ref string, ours *overlay.Node) string {
	if log := c.byReal[path.Join(c.gitDir, "logs", ref)]; log != nil {
		if before, _, ok := strings.Cut(string(c.addedLines(log)), " "); ok {
			if strings.Trim(before, "0") == "" {
				return ""
			}
			return before
		}
	}
	if later(*c.packedSince, ours.Mtime) {
		return ""
	}
	return c.packedTheirs[ref]
}

func later(a, b overlay.Time) bool { return a.Sec > b.Sec || a.Sec == b.Sec && a.Nsec > b.Nsec }
