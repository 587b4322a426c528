package commit

import (
	"maps"
	"path"
	"slices"
	"strings"

	"patchfs/internal/gitdata"
)

// A layout turns a plan into steps. In order, the waves:
//
//  1. take git's index locks, and open up directories whose new mode does;
//  2. set aside moving directories that are in the way, the deepest first;
//  3. swap every changed name, with a whole new or removed tree as one;
//  4. bring moving directories to their places, the shallowest first;
//  5. change the other attributes.
type layout struct {
	plan  *plan
	names *scratchNames
	// tops are the changed names in directories that stand.
	tops []top
	// aside says where directories wait between waves 2 and 4.
	aside map[*slot]string
}

type top struct {
	*slot
	// home is the directory of the scratch name.
	home    *slot
	scratch string
	lock    bool
}

// stands reports whether s is a directory both before and after.
func (s *slot) stands() bool { return s.found.isDir() && s.stays() }

// fixed reports whether s stands, and has one path throughout.
func (s *slot) fixed() bool {
	return s.stands() && !s.moved && (s.parent == nil || s.parent.fixed())
}

func (p *plan) layOut(names *scratchNames) *layout {
	l := &layout{plan: p, names: names, aside: map[*slot]string{}}
	for _, s := range p.slots[1:] {
		switch {
		case s.moved && (s.refilled || !s.parent.fixed()):
			home := s.parent
			for !home.fixed() {
				home = home.parent
			}
			l.aside[s] = path.Join(home.real, names.next())
		case s.parent.stands() && !s.stays():
			l.addTop(s, false)
			if gitdata.IsIndex(s.path) && s.parent.fixed() {
				l.addTop(indexLock(s), true)
			}
		}
	}
	return l
}

// indexLock returns the lock file by which git keeps others off an index.
func indexLock(index *slot) *slot {
	name := index.path + gitLockSuffix
	lock := &file{attrs: index.parent.found.attrs, merged: true}
	lock.Mode, lock.Xattrs = lockMode, nil
	return &slot{parent: index.parent, real: name, path: name, result: lock}
}

func (l *layout) addTop(s *slot, lock bool) {
	// Staging and clearing up need a directory that is writable throughout.
	home := s.parent
	for dir := s.parent; dir.parent != nil; dir = dir.parent {
		if dir.stands() && dir.found.Mode != dir.result.Mode && dir.found.Mode&dir.result.Mode&ownerAccess != ownerAccess {
			home = dir.parent
		}
	}
	for !home.stands() {
		home = home.parent
	}
	t := top{slot: s, home: home, scratch: l.names.next(), lock: lock}
	s.stagedAt = path.Join(home.real, t.scratch)
	l.tops = append(l.tops, t)
}

func (l *layout) scratchPaths() []string {
	var paths []string
	for _, t := range l.tops {
		if t.result != nil {
			paths = append(paths, t.stagedAt)
		}
	}
	return paths
}

// meanwhile returns the path of s in wave 3.
func (l *layout) meanwhile(s *slot) string {
	if aside, ok := l.aside[s]; ok {
		return aside
	}
	if len(l.aside) == 0 || s.parent == nil {
		return s.real
	}
	return path.Join(l.meanwhile(s.parent), path.Base(s.real))
}

// waves needs the marks that staging leaves. The list is never empty.
func (l *layout) waves() []wave {
	var opening, swaps, closing wave
	for _, t := range l.tops {
		if t.lock {
			opening.Swaps = append(opening.Swaps, l.swap(t))
		} else {
			swaps.Swaps = append(swaps.Swaps, l.swap(t))
		}
	}
	leaving, arriving := map[int][]shift{}, map[int][]shift{}
	for _, s := range l.plan.slots {
		if s.moved {
			dir := markOf(s.found)
			if aside, ok := l.aside[s]; ok {
				leaving[-depth(s.real)] = append(leaving[-depth(s.real)], shift{From: s.real, To: aside, Dir: dir})
			}
			arriving[depth(s.path)] = append(arriving[depth(s.path)], shift{From: l.meanwhile(s), To: s.path, Dir: dir})
		}
	}
	opening.Retouches, closing.Retouches = l.retouches()
	return slices.Concat([]wave{opening}, inWaves(leaving), []wave{swaps}, inWaves(arriving), []wave{closing})
}

func depth(name string) int { return strings.Count(name, "/") }

func inWaves(byRank map[int][]shift) []wave {
	var waves []wave
	for _, rank := range slices.Sorted(maps.Keys(byRank)) {
		waves = append(waves, wave{Shifts: byRank[rank]})
	}
	return waves
}

func (l *layout) swap(t top) swap {
	return swap{
		During:    address{l.meanwhile(t.slot), path.Join(l.meanwhile(t.home), t.scratch)},
		Before:    address{t.real, t.stagedAt},
		After:     address{t.path, path.Join(t.home.path, t.scratch)},
		Old:       t.displaced(),
		New:       t.staged,
		Temporary: t.lock,
	}
}

// displaced describes what the workspace has in s, less the directories that move out.
func (s *slot) displaced() *mark {
	if s.found == nil {
		return nil
	}
	m := markOf(s.found)
	for _, child := range s.children {
		if child.found != nil && !child.moved {
			m.add(path.Base(child.real), child.displaced())
		}
	}
	return m
}

func (l *layout) retouches() (opening, closing []retouch) {
	done := map[*file]bool{}
	for _, s := range l.plan.slots {
		if !s.retouched() || done[s.result] || !s.stays() && !s.staged.alias {
			continue
		}
		done[s.result] = true
		found := s.result.from.found
		step := retouch{Path: s.path, Inode: markOf(found), Old: found.attrs, New: s.result.attrs}
		if found.isDir() && found.Mode&ownerAccess != ownerAccess && step.New.Mode&ownerAccess == ownerAccess {
			step.Path = s.real
			opening = append(opening, step)
		} else {
			closing = append(closing, step)
		}
	}
	// A directory is closed only after what is in it.
	slices.SortStableFunc(closing, func(a, b retouch) int { return strings.Compare(b.Path, a.Path) })
	return opening, closing
}
