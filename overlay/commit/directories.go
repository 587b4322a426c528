package commit

import (
	"fmt"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"
)

const (
	conflictNewInDeleted = "is new in the workspace, in a directory that is to be deleted"
	conflictNoDirectory  = "is no longer a directory in the workspace"
	conflictHoldsHidden  = "is to become a file, but holds paths that must stay"
)

// resolveDirectories goes from the leaves up, as a directory's fate depends on its contents'.
func (p *plan) resolveDirectories() {
	for _, s := range slices.Backward(p.slots) {
		switch {
		case s.ours.IsDir():
			p.keepDirectory(s)
		case s.found.isDir() && !s.result.isDir():
			p.removeDirectory(s)
		}
	}
}

func (p *plan) keepDirectory(s *slot) {
	if s.found.isDir() {
		s.result = s.kept()
		if s.base.IsDir() {
			merged, clash := mergeAttrs(attrsOf(s.base), attrsOf(s.ours), s.found.attrs)
			if !merged.same(s.found.attrs) {
				s.result.attrs = merged.unprivileged()
			}
			if clash {
				s.conflict = conflictAttrs
			}
		} else {
			p.coincided = true
		}
		return
	}
	needed := s.receives || slices.ContainsFunc(s.children, func(child *slot) bool { return child.result != nil })
	if s.base.IsDir() && !needed {
		s.result = s.kept()
		return
	}
	s.result = &file{attrs: attrsOf(s.ours).unprivileged()}
	switch {
	case s.found == nil && s.base.IsDir():
		if !isGitData(s) {
			p.notes = append(p.notes, note(s.path, "was deleted in the workspace, and is made again for the files that land in it"))
		}
	case s.found == nil:
	case s.base.IsDir():
		s.conflict = conflictNoDirectory
	case !p.mayDisplace(s):
		s.conflict = bothChanged(s.base)
	}
}

// removeDirectory checks what else is in a directory that is to go.
func (p *plan) removeDirectory(s *slot) {
	if s.found.mountPoint {
		p.check(fmt.Errorf("cannot remove %s: it is a mount point; unmount it, or discard that change", quote(s.real)))
		return
	}
	entries, err := p.work.list(s.real)
	p.check(asRace(s.real, err))
	holdsHidden := false
	for _, entry := range entries {
		name := path.Join(s.real, entry.Name)
		if p.byReal[name] != nil {
			continue
		}
		if p.hidden(name) {
			holdsHidden = true
			continue
		}
		p.removeStranger(p.slotAt(name))
	}
	if !holdsHidden && !slices.ContainsFunc(s.children, func(child *slot) bool { return child.result != nil && !child.moved }) {
		if len(entries) > 0 {
			p.checkMayEmpty(s)
		}
		return
	}
	if s.result != nil {
		s.conflict, s.firm = conflictHoldsHidden, true
		return
	}
	if s.result = s.kept(); holdsHidden {
		p.notes = append(p.notes, note(s.real, "stays, because it holds hidden paths"))
	}
}

// removeStranger plans for something of the owner's in a directory that is to go.
func (p *plan) removeStranger(s *slot) {
	switch {
	case s.found == nil:
	case p.repositoryStays(s):
		s.result = s.kept()
	case s.found.isDir():
		p.removeDirectory(s)
		// Name the files, and the directory only if it is the whole of the owner's work.
		if s.result == nil && len(s.children) == 0 {
			s.conflict = conflictNewInDeleted
		}
	default:
		s.conflict = conflictNewInDeleted
	}
}

// checkMayEmpty refuses now what would otherwise fail after the commit point.
func (p *plan) checkMayEmpty(s *slot) {
	if int(s.found.UID) == os.Geteuid() {
		return
	}
	p.check(p.work.fail("empty", s.real, p.work.at(s.real, func(at place) error {
		return unix.Faccessat(at.dir, at.name, unix.W_OK|unix.X_OK, 0)
	})))
}
