package commit

import (
	"errors"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"patchfs/internal/beneath"
	"patchfs/internal/gitdata"
)

// spreadToLinks lands a changed file under all its names in the workspace. The
// old inode is left as it is, for the names outside.
func (p *plan) spreadToLinks() {
	rewritten := map[inode]*file{}
	for _, s := range p.slots {
		if f := s.result; f != nil && !f.reuse && f.from != nil && f.from.found.links > 1 {
			rewritten[f.from.found.inode] = f
		}
	}
	if len(rewritten) == 0 || p.markers {
		return
	}
	search := linkSearch{plan: p, missing: map[inode]uint32{}, numbers: map[uint64]bool{}}
	for id, f := range rewritten {
		search.missing[id], search.numbers[id.number] = f.from.found.links, true
	}
	for _, s := range p.slots {
		search.count(s.found)
	}
	search.walk(".")
	for _, s := range p.slots {
		if f := s.result; f != nil && f.reuse && rewritten[f.from.found.inode] != nil {
			s.result = rewritten[f.from.found.inode]
		}
	}
}

// A linkSearch is the one part of a commit that reads the whole workspace.
type linkSearch struct {
	*plan
	// missing counts the names that are yet to be found.
	missing map[inode]uint32
	numbers map[uint64]bool
}

func (l linkSearch) count(seen *sighting) (wanted bool) {
	if seen == nil || l.missing[seen.inode] == 0 {
		return false
	}
	if l.missing[seen.inode]--; l.missing[seen.inode] == 0 {
		delete(l.missing, seen.inode)
	}
	return true
}

func (l linkSearch) walk(dir string) {
	if len(l.missing) == 0 {
		return
	}
	entries, err := l.work.list(dir)
	if !beneath.IsAbsent(err) && !errors.Is(err, os.ErrPermission) {
		l.check(err)
	}
	for _, entry := range entries {
		isDir := entry.Type == unix.DT_DIR
		if !isDir && !l.numbers[entry.Ino] {
			continue
		}
		name := path.Join(dir, entry.Name)
		switch {
		case l.hidden(name), gitdata.Dir(name) != "":
		case isDir:
			l.walk(name)
		case l.byReal[name] == nil && !l.incomplete[name]:
			l.consider(name)
		}
	}
}

func (l linkSearch) consider(name string) {
	seen, err := l.work.stat(name)
	if l.check(err); !l.count(seen) {
		return
	}
	l.slotAndParents(name)
}
