package commit

import (
	"context"

	"patchfs/delta"
	"patchfs/overlay"
)

const (
	syncedMarkers  = "has conflict markers; resolve them in the mount"
	syncedRestored = "was deleted in the mount, and is back because the workspace has changed it"
	syncedReadded  = "was deleted in the workspace, and is now a new file in the mount"
	syncedGone     = "was deleted in the workspace, and the overlay had only its name or attributes, so it is gone"
	syncedUnsolved = "; `patchfs discard` it, or `patchfs commit --force`"
)

// Sync brings the owner's edits into the overlay, and makes the workspace's
// files the base from which later commits are judged. Overlapping edits of a
// text get conflict markers. A conflict that cannot be shown in the mount, such
// as one in a binary file, is reported and remains.
func (t Target) Sync(ctx context.Context) (*SyncResult, error) {
	s, err := t.begin(ctx)
	if err != nil {
		return nil, err
	}
	defer s.close()
	t.Overlay.AdmitMoves()
	holdsContent := t.Overlay.Snapshot()
	defer holdsContent.Release()
	r := &rebase{
		overlay: t.Overlay, result: &SyncResult{Merged: []delta.Path{}, Conflicts: []Note{}},
		frozen: map[*slot]bool{}, dropped: map[*slot]bool{}, nodes: map[*file]*overlay.Node{},
	}
	turn, err := t.Overlay.Rewrite(overlay.Turn{Kind: overlay.KindSync, ByOwner: true}, func(changes []overlay.Change) ([]overlay.Change, error) {
		in := planInput{changes: changes, source: overlaySource{t.Overlay}, hidden: t.hidden, fileByFile: true, markers: true}
		if r.plan, err = makePlan(ctx, s.work, in); err != nil {
			return nil, err
		}
		rebased := r.run()
		return rebased, r.err
	})
	if err != nil {
		return nil, err
	}
	r.result.Turn = turn.Number
	sortedNotes(r.result.Conflicts)
	return r.result, nil
}

// A rebase reads a plan as the overlay's next state, not the workspace's.
type rebase struct {
	*plan
	overlay *overlay.Overlay
	result  *SyncResult
	// frozen slots keep their change as it is, and dropped ones lose it.
	frozen, dropped map[*slot]bool
	nodes           map[*file]*overlay.Node
}

func (r *rebase) run() []overlay.Change {
	for _, s := range r.slots {
		r.triage(s)
	}
	var changes []overlay.Change
	for _, c := range r.changes {
		s := r.byReal[c.Path]
		if r.dropped[s] {
			continue
		}
		if !r.frozen[s] {
			c = overlay.Change{Path: c.Path, Old: r.newBase(s), New: r.newVersion(s)}
		}
		if c.Old != nil || c.New != nil {
			changes = append(changes, c)
		}
	}
	return changes
}

func (r *rebase) triage(s *slot) {
	report := func(reason string) { r.result.Conflicts = append(r.result.Conflicts, note(s.path, reason)) }
	inGit := isGitData(s)
	switch {
	case r.frozen[s.parent] && s.parent.conflict != "":
		r.freeze(s)
	case s.conflict == "":
		if inGit {
			r.freeze(s)
		} else if s.result != nil && s.result.markers > 0 {
			report(syncedMarkers)
		}
	case s.conflict == conflictGone && s.input.found == nil && !s.base.IsDir():
		r.dropped[s] = true
		report(syncedGone)
	case !inGit && s.conflict == conflictTheyDeleted:
		report(syncedReadded)
	case !inGit && s.ours == nil && r.restore(s):
		report(syncedRestored)
	default:
		r.freeze(s)
		report(s.conflict + syncedUnsolved)
	}
}

func (r *rebase) freeze(s *slot) {
	r.frozen[s] = true
	if s.input != nil {
		r.frozen[s.input] = true
	}
}

// restore drops the deletion of s and of the directories above it, if the mount has room for them.
func (r *rebase) restore(s *slot) bool {
	var chain []*slot
	for ; s != nil && s.ours == nil; s = s.parent {
		chain = append(chain, s)
	}
	if s != nil && !s.ours.IsDir() {
		return false
	}
	for _, restored := range chain {
		r.dropped[restored] = true
	}
	return true
}

// ownerChanged reports whether the workspace differs from the base in more than times.
func (r *rebase) ownerChanged(s *slot) bool {
	return r.ownerEdited(s) || s.base != nil && !attrsOf(s.base).same(s.found.attrs)
}

func (r *rebase) newBase(s *slot) *overlay.Node {
	if !r.ownerChanged(s) {
		return s.base
	}
	if s.base.IsDir() && s.found.isDir() {
		// A directory's base also says which of its names the agent has seen.
		n := new(*s.base)
		s.found.setOn(n)
		return n
	}
	n := r.original(s)
	if n != nil && s.base != nil {
		n.ID = s.base.ID
	}
	return n
}

// original returns our own copy of what the workspace has in s, as the plan saw it.
func (r *rebase) original(s *slot) *overlay.Node {
	if s.found == nil {
		return nil
	}
	n, err := r.overlay.Original(s.real)
	if n.IsRegular() && n.Size <= mergeLimit {
		n, err = r.overlay.Keep(n)
	}
	if r.check(err); n == nil || !n.IsDir() && n.Stamp != s.found.stamp() {
		r.check(raced(s.real, "was changed in the workspace while the sync ran; run it again"))
		return nil
	}
	return new(*n)
}

func (r *rebase) newVersion(s *slot) *overlay.Node {
	f, input := s.result, s.input
	if s.ours.IsDir() || f != nil && f.from == s {
		input = s
	}
	switch {
	case s.ours == nil, f == nil:
		return nil
	case !r.ownerChanged(input) || input.found == nil:
		return s.ours
	case r.nodes[f] != nil:
		return r.nodes[f]
	}
	n := new(*s.ours)
	if f.merged {
		var err error
		n, err = r.overlay.WithContent(s.ours, f.data)
		r.check(err)
	} else if f.node == nil && f.from != nil && !f.isDir() {
		n = r.original(f.from)
	}
	if n == nil {
		return nil
	}
	n.ID, n.Ctime, n.Nlink = s.ours.ID, overlay.Now(), s.ours.Nlink
	if f.isDir() && !s.base.IsDir() {
		n.Origin = "" // A directory that moved here would hide the owner's, and so delete its files.
	}
	f.setOn(n)
	if r.nodes[f] = n; !f.isDir() && f.markers == 0 {
		r.result.Merged = append(r.result.Merged, delta.Path(s.path))
	}
	return n
}
