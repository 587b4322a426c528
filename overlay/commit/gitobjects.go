package commit

import (
	"cmp"
	"path"

	"patchfs/internal/beneath"
	"patchfs/internal/gitdata"
	"patchfs/overlay"
)

const notePrunedStay = "keeps the objects that were to be removed, since you have worked in that repository meanwhile; `git gc` drops the unused ones"

// spareUsedObjects calls off the removal of a repository's objects if the owner
// has worked in it meanwhile: a new branch, tag or stash may rest on them.
func (p *plan) spareUsedObjects(gitDir string, removed []*slot) {
	since := p.reversedAt
	if since == nil {
		since = p.firstWriteIn(gitDir)
	}
	if !p.writtenSince(gitDir, *since) {
		return
	}
	for _, s := range removed {
		s.result = s.kept()
	}
	p.notes = append(p.notes, note(gitDir, notePrunedStay))
}

// firstWriteIn returns a time by which git in the mount had not yet chosen what to prune.
func (p *plan) firstWriteIn(gitDir string) *overlay.Time {
	var first *overlay.Time
	var visit func(s *slot)
	visit = func(s *slot) {
		if s.ours != nil && (s.base == nil || s.base.Ctime != s.ours.Ctime) && (first == nil || first.After(s.ours.Ctime)) {
			first = &s.ours.Ctime
		}
		for _, child := range s.children {
			visit(child)
		}
	}
	visit(p.byReal[gitDir])
	return cmp.Or(first, &overlay.Time{})
}

// writtenSince looks for the owner's work in a git directory, other than objects.
func (p *plan) writtenSince(dir string, since overlay.Time) bool {
	entries, err := p.work.list(dir)
	if !beneath.IsAbsent(err) {
		p.check(err)
	}
	for _, entry := range entries {
		name := path.Join(dir, entry.Name)
		if role, _, _ := splitGitPath(name); role == roleObject {
			continue
		}
		s := p.peek(name)
		listed := s.base != nil || s.ours != nil
		switch {
		case s.found.isDir():
			if p.writtenSince(name, since) {
				return true
			}
		case listed && p.ownerEdited(s):
			return true
		case listed && gitdata.IsIndex(name): // `git status` has only refreshed it.
		case s.found != nil && !since.After(s.found.Mtime):
			return true
		}
	}
	return false
}
