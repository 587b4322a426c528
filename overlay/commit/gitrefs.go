package commit

import (
	"bytes"
	"maps"
	"path"
	"strings"

	"patchfs/internal/gitdata"
	"patchfs/overlay"
)

const (
	packedRefsName = "packed-refs"
	conflictRef    = "was moved on both sides"
	conflictPacked = "is to go, but git has since packed it in the workspace; move or delete it there with `git update-ref`"
)

// A refCheck compares the refs of one repository by value. A ref's file can be
// absent on all three sides and yet differ, because git packs refs.
type refCheck struct {
	*plan
	gitDir string
	// changed lists the names in gitDir that the overlay has touched.
	changed []string

	// packed is the slot of packed-refs if the overlay has touched it.
	packed                               *slot
	packedBase, packedOurs, packedTheirs gitdata.PackedRefs
	// packedAfter starts as the workspace's, and takes each ref as it is decided.
	packedAfter gitdata.PackedRefs
	// packedSince is when the workspace's packed-refs was written. It is set
	// only if the overlay has not touched that file, so that its base is unknown.
	packedSince *overlay.Time
}

func (c *refCheck) run() {
	mergeable := c.readPacked()
	if mergeable {
		c.packed.conflict = ""
	}
	refs := map[string]bool{}
	for _, name := range c.changed {
		refs[name] = name != packedRefsName
	}
	for _, side := range []gitdata.PackedRefs{c.packedBase, c.packedOurs} {
		for ref := range side {
			refs[ref] = refs[ref] || c.packedBase[ref] != c.packedOurs[ref]
		}
	}
	for ref, touched := range refs {
		if touched {
			c.compare(ref)
		}
	}
	if mergeable {
		c.mergePacked()
	}
}

// readPacked reports whether the overlay has touched packed-refs, and all its versions are at hand.
func (c *refCheck) readPacked() (mergeable bool) {
	name := path.Join(c.gitDir, packedRefsName)
	current := c.peek(name)
	theirs, haveTheirs := c.bytesAt(current)
	c.packedTheirs = gitdata.ParsePackedRefs(theirs)
	c.packedAfter = maps.Clone(c.packedTheirs)
	if c.packed = c.byReal[name]; c.packed == nil {
		c.packedBase, c.packedOurs = c.packedTheirs, c.packedTheirs
		if current.found != nil {
			c.packedSince = &current.found.Mtime
		}
		return false
	}
	base, haveBase := c.bytesOf(current.base)
	ours, haveOurs := c.bytesOf(current.ours)
	c.packedBase, c.packedOurs = gitdata.ParsePackedRefs(base), gitdata.ParsePackedRefs(ours)
	return haveTheirs && haveBase && haveOurs && !current.firm
}

// mergePacked lands packedAfter. Either side's file as a whole would drop the other's refs.
func (c *refCheck) mergePacked() {
	s := c.packed
	switch {
	case !c.ownerEdited(s) && maps.Equal(c.packedAfter, c.packedOurs):
	case maps.Equal(c.packedAfter, c.packedTheirs):
		s.result = s.kept()
	case s.found != nil:
		s.result = s.rewritten(c.packedAfter.Encode())
	default:
		s.result = &file{attrs: attrsOf(s.ours), data: c.packedAfter.Encode(), merged: true}
	}
}

func (c *refCheck) compare(ref string) {
	s := c.peek(path.Join(c.gitDir, ref))
	value := func(packed gitdata.PackedRefs, loose []byte) string {
		if len(loose) == 0 {
			return packed[ref].Value
		}
		return string(bytes.TrimSpace(loose))
	}
	looseBase, baseKept := c.bytesOf(s.base)
	looseOurs, _ := c.bytesOf(s.ours)
	looseTheirs, _ := c.bytesAt(s)
	base, ours, theirs := value(c.packedBase, looseBase), value(c.packedOurs, looseOurs), value(c.packedTheirs, looseTheirs)
	if !baseKept || s.firm {
		c.pack(ref, ours)
		return // The comparison of files stands.
	}
	if s.base == nil && s.ours != nil && c.packedSince != nil {
		base = c.packedValueBefore(ref, s.ours)
	}
	var clash bool
	c.pack(ref, pick(base, ours, theirs, &clash))
	switch {
	case clash && c.byReal[s.real] == nil:
		c.packed.conflict = "and " + quote(ref) + " in the workspace were both changed"
		if s.found != nil {
			c.slotAndParents(s.real).result = nil // It would override the packed value.
		}
	case clash:
		s.conflict = conflictRef
	case c.packed == nil && s.base != nil && s.ours == nil && s.found == nil && theirs == base:
		s.conflict = conflictPacked
	case s.conflict != "" && ours == base:
		s.result, s.conflict = s.kept(), ""
	default:
		s.conflict = ""
	}
}

// pack gives a ref its value in packedAfter, if a side has packed that value.
// Otherwise a loose file holds it, and overrides what is packed.
func (c *refCheck) pack(ref, value string) {
	switch value {
	case "":
		delete(c.packedAfter, ref)
	case c.packedTheirs[ref].Value:
	default:
		if entry, ok := c.packedOurs[ref]; ok && (entry.Value == value || c.packedTheirs[ref] == c.packedBase[ref]) {
			c.packedAfter[ref] = entry
		}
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
	if c.packedSince.After(ours.Mtime) {
		return ""
	}
	return c.packedTheirs[ref].Value
}
