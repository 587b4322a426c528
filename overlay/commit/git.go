package commit

import (
	"bytes"
	"cmp"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"patchfs/internal/gitdata"
	"patchfs/overlay"
)

const (
	gitLockSuffix = ".lock"
	lockMode      = unix.S_IFREG | 0o600

	conflictIndex = "stages different things on the two sides"
)

// A gitRole says how a file of git's own behaves when both sides have changed it.
type gitRole int

const (
	// roleOther has one value, such as HEAD or the index: two changes conflict.
	roleOther gitRole = iota
	// roleObject is named after its content, so either side's copy will do.
	roleObject
	// roleRef is judged by its value, which may have moved into packed-refs.
	roleRef
	rolePackedRefs
	// roleLog only grows, so both sides' lines are kept.
	roleLog
	// roleMemo is left over from git's last command.
	roleMemo
)

// splitGitPath returns the role of a path of git data, the git directory that
// it belongs to, and its name in there.
func splitGitPath(name string) (role gitRole, gitDir, inside string) {
	if gitdata.IsSharedIndex(name) {
		return roleObject, path.Dir(name), path.Base(name)
	}
	gitDir = gitdata.Dir(name)
	parts := strings.Split(strings.TrimPrefix(name[len(gitDir):], "/"), "/")
	for i, part := range parts {
		if i > 0 && (parts[i-1] == "modules" || parts[i-1] == "worktrees") {
			continue // This is a submodule's or a worktree's name.
		}
		switch part {
		case "objects", "lfs":
			role = roleObject
		case "refs":
			role = roleRef
		case "packed-refs":
			role = rolePackedRefs
		case "logs":
			role = roleLog
		case "info", "ORIG_HEAD", "FETCH_HEAD", "AUTO_MERGE", "COMMIT_EDITMSG", "TAG_EDITMSG", "NOTES_EDITMSG", "gc.log", "gc.pid":
			role = roleMemo
		default:
			continue
		}
		return role, path.Join(gitDir, path.Join(parts[:i]...)), path.Join(parts[i:]...)
	}
	return roleOther, path.Dir(name), path.Base(name)
}

func isGitData(s *slot) bool {
	var mode overlay.Mode
	switch {
	case s.ours != nil:
		mode = s.ours.Mode
	case s.found != nil:
		mode = s.found.Mode
	case s.base != nil:
		mode = s.base.Mode
	}
	return gitdata.Classify(s.path, uint32(mode)) == gitdata.Data
}

// judgedByValue reports whether s is git data whose meaning counts, not its bytes.
func judgedByValue(s *slot) bool {
	if !isGitData(s) {
		return false
	}
	role, _, _ := splitGitPath(s.path)
	return role == roleRef || role == rolePackedRefs || gitdata.IsIndex(s.path)
}

// repositoryStays reports whether s is git data in a repository that is not
// being deleted. Git removes its emptied directories, and that must not take
// with it what the owner has put there.
func (p *plan) repositoryStays(s *slot) bool {
	if !isGitData(s) {
		return false
	}
	_, gitDir, _ := splitGitPath(s.real)
	dir := p.byReal[gitDir]
	return dir != nil && dir.ours.IsDir()
}

// settleGit overrules the conflicts in git's data that are none to git, and
// adds those that no comparison of files shows.
func (p *plan) settleGit() {
	refs, removedObjects := map[string]*refCheck{}, map[string][]*slot{}
	for _, s := range p.slots {
		if s.base.IsDir() || s.ours.IsDir() || !p.repositoryStays(s) {
			continue
		}
		switch role, gitDir, inside := splitGitPath(s.real); role {
		case roleRef, rolePackedRefs:
			if refs[gitDir] == nil {
				refs[gitDir] = &refCheck{plan: p, gitDir: gitDir}
			}
			refs[gitDir].changed = append(refs[gitDir].changed, inside)
		default:
			p.settleFile(s, role)
			if role == roleObject && s.found != nil && s.result == nil {
				removedObjects[gitDir] = append(removedObjects[gitDir], s)
			}
		}
	}
	for gitDir, removed := range removedObjects {
		p.spareUsedObjects(gitDir, removed)
	}
	for _, check := range refs {
		check.run()
	}
}

func (p *plan) settleFile(s *slot, role gitRole) {
	if s.conflict == "" || s.firm {
		return
	}
	switch role {
	case roleOther:
		if gitdata.IsIndex(s.real) {
			s.conflict = conflictIndex
		}
		return
	case roleObject, roleLog:
		if s.found != nil {
			s.result = s.kept()
		}
		if role == roleLog && s.found != nil && s.ours != nil {
			p.joinLogs(s)
		}
	}
	s.conflict = ""
}

// joinLogs appends the overlay's new lines to the workspace's log.
func (p *plan) joinLogs(s *slot) {
	added := p.addedLines(s)
	theirs, ok := p.bytesAt(s)
	if !ok || len(added) == 0 || bytes.Contains(theirs, added) {
		return
	}
	s.result = s.rewritten(slices.Concat(theirs, added))
}

// rewritten returns the result that gives the workspace's file in s other bytes.
func (s *slot) rewritten(data []byte) *file {
	f := &file{attrs: s.found.attrs, data: data, merged: true, replaces: true}
	f.Mtime = overlay.Now()
	return f
}

// addedLines returns what the overlay has appended to a log, if that is all it did.
func (p *plan) addedLines(log *slot) []byte {
	base, haveBase := p.bytesOf(log.base)
	ours, haveOurs := p.bytesOf(log.ours)
	if added, grew := bytes.CutPrefix(ours, base); haveBase && haveOurs && grew {
		return added
	}
	return nil
}

func gitAdvice(conflicts []Note, uncommitting bool) string {
	inGit := func(n Note) bool { return gitdata.Dir(string(n.Path)) != "" }
	if uncommitting || !slices.ContainsFunc(conflicts, inGit) {
		return ""
	}
	return " `patchfs commit --no-git` lands the files without git's own data."
}

// siblingOf reads the files beside an index, from whichever side has them.
func (p *plan) siblingOf(index *slot) gitdata.Sibling {
	return func(name string) []byte {
		name = path.Join(path.Dir(index.real), name)
		data, err := p.work.readFile(name)
		if s := p.byReal[name]; err != nil && s != nil {
			data, _ = p.bytesOf(cmp.Or(s.ours, s.base))
		}
		return data
	}
}
