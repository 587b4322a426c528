package commit

import (
	"cmp"
	"slices"

	"patchfs/delta"
)

// summary describes the plan to the owner.
func (p *plan) summary() *Result {
	result := &Result{Changes: []Entry{}, Coincided: p.coincided, Notes: sortedNotes(p.notes)}
	// A file that leaves one name and gets another is one move.
	movedTo := map[*slot]*slot{}
	for _, s := range p.slots {
		if f := s.result; f != nil && !s.stays() && f.from != nil && f.from.taken && movedTo[f.from] == nil {
			movedTo[f.from] = s
		}
	}
	listsBelow := map[*slot]bool{}
	for _, s := range slices.Backward(p.slots) {
		entry, changed := s.entry(movedTo)
		listsBelow[s.parent] = listsBelow[s.parent] || changed || listsBelow[s]
		switch {
		case !changed, entry.Op == delta.Delete && movedTo[s] != nil:
		case entry.Dir && listsBelow[s] && (entry.Op == delta.Add || entry.Op == delta.Delete):
		case !isGitData(s):
			result.Changes = append(result.Changes, entry)
		case !entry.Dir:
			result.GitFiles++
		}
	}
	slices.SortFunc(result.Changes, func(a, b Entry) int {
		return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.Op, b.Op))
	})
	return result
}

func (s *slot) entry(movedTo map[*slot]*slot) (entry Entry, changed bool) {
	f := s.result
	entry = Entry{Path: delta.Path(s.path), Dir: f.isDir(), Merged: f != nil && f.merged, Forced: s.conflict != ""}
	switch {
	case s.moved:
		entry.Op, entry.Path, entry.To = delta.Move, delta.Path(s.real), entry.Path
	case s.stays():
		entry.Op = delta.Update
		return entry, s.retouched()
	case f == nil:
		entry.Op, entry.Path, entry.Dir = delta.Delete, delta.Path(s.real), s.found.isDir()
	case f.from != nil && movedTo[f.from] == s:
		entry.Op, entry.Path, entry.To = delta.Move, delta.Path(f.from.real), entry.Path
	case s.found == nil:
		entry.Op = delta.Add
	default:
		entry.Op = delta.Update
	}
	return entry, true
}
