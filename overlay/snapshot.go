package overlay

import (
	"fmt"
	"sync"

	"patchfs/internal/gitdata"
)

// Snapshot is the overlay at one moment. Reading it holds up no writer. The
// nodes that it returns can be read until Release.
type Snapshot struct {
	overlay  *Overlay
	span     span
	turn     int
	oldest   int
	revision uint64
	released sync.Once

	shown, bases resolver
}

// Snapshot takes a snapshot, in constant time.
func (o *Overlay) Snapshot() *Snapshot {
	o.enter()
	defer o.leave()
	o.tree.admitReturns()
	return o.snapshot()
}

func (o *Overlay) snapshot() *Snapshot {
	o.holds.Add(1)
	o.tree.freeze()
	s := &Snapshot{overlay: o, span: o.span(), turn: o.open.Number, oldest: o.oldest, revision: o.revision.Load()}
	s.span.touched, s.span.touchedBases = s.span.touched.Copy(), nil
	return s
}

// Release lets the overlay free bytes that only this snapshot needed.
func (s *Snapshot) Release() { s.released.Do(func() { s.overlay.holds.Add(-1) }) }

// Turn returns the number of the turn that was open.
func (s *Snapshot) Turn() int { return s.turn }

// Revision returns [Overlay.Revision] as it was.
func (s *Snapshot) Revision() uint64 { return s.revision }

// Uncommitted returns every change, from each path's recorded base.
func (s *Snapshot) Uncommitted() ([]Change, error) {
	return compare(s.overlay.workspace, newTables(), s.span.end, s.span.end.entries)
}

// Between returns the net changes from the end of turn from to the end of turn
// to. Turn 0 is the start, and the open turn ends at the snapshot.
func (s *Snapshot) Between(from, to int) ([]Change, error) {
	switch {
	case from < 0 || to > s.turn || from > to:
		return nil, fmt.Errorf("turns %d to %d: %w; the current one is %d", from, to, ErrNoTurn, s.turn)
	case from < to && from+1 < s.oldest:
		return nil, fmt.Errorf("turn %d: %w", from+1, ErrCollected)
	case from+1 == to:
		return s.changesIn(to)
	}
	net := changeSet{}
	for turn := from + 1; turn <= to; turn++ {
		changes, err := s.changesIn(turn)
		if err != nil {
			return nil, err
		}
		for _, c := range changes {
			net.takeKeptBytes(c)
		}
		net.follow(changes)
	}
	return net.sorted(), nil
}

func (s *Snapshot) changesIn(turn int) ([]Change, error) {
	if turn == s.turn {
		return s.span.changes(s.overlay.workspace)
	}
	return s.overlay.history.changes(turn)
}

func (s span) changes(w *workspace) ([]Change, error) { return compare(w, s.start, s.end, s.touched) }

// Landed returns the changes that a commit wrote to the workspace, or that an
// uncommit took back. It fails with ErrCollected if gc has dropped that commit.
func (s *Snapshot) Landed(turn Turn) ([]Change, error) {
	number := turn.Number
	if turn.Kind == KindUncommit {
		number = turn.standing
	}
	if number < s.oldest {
		return nil, fmt.Errorf("turn %d: %w", number, ErrCollected)
	}
	return s.overlay.history.receipt(number)
}

// Lookup returns what the mount showed at path, or nil.
func (s *Snapshot) Lookup(path string) (*Node, error) {
	c := comparison{workspace: s.overlay.workspace, before: s.span.end, after: s.span.end}
	n, err := s.shown.lookup(&c, path)
	if n == nil || !n.Borrowed || n.ID == 0 {
		return n, err
	}
	live, err := c.workspace.node(n.Origin)
	if !live.IsRegular() {
		return nil, err
	}
	return n.withBytesOf(live), nil
}

// Base returns the recorded base of path, or else what the workspace has.
func (s *Snapshot) Base(path string) (*Node, error) {
	return s.bases.lookup(&comparison{workspace: s.overlay.workspace, before: newTables(), after: s.span.end}, path)
}

// resolver looks up paths on the earlier side of a comparison. It remembers the
// directories on the way: to start each path at the root would take quadratic
// time in a deep tree.
type resolver struct {
	mu   sync.Mutex
	dirs map[string]*Node
}

func (r *resolver) lookup(c *comparison, path string) (*Node, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.dirs == nil {
		r.dirs = map[string]*Node{}
	}
	return r.resolve(c, path)
}

func (r *resolver) resolve(c *comparison, path string) (n *Node, err error) {
	if dir := r.dirs[path]; dir != nil {
		return dir, nil
	}
	if above, name := split(path); path == "." {
		n, err = c.root(c.before)
	} else if n, err = r.resolve(c, above); err == nil {
		n, err = c.step(c.before, n, name)
	}
	if err == nil && n.IsDir() {
		r.dirs[path] = n
	}
	return n, err
}

// takeKeptBytes is for a file that earlier turns only moved or changed the
// attributes of. The version that a later change kept is where its diff starts.
func (s changeSet) takeKeptBytes(later Change) {
	borrowed := s[later.Path].New
	if borrowed == nil || !borrowed.Borrowed || !later.Old.IsRegular() || later.Old.Borrowed {
		return
	}
	if first := s[borrowed.Origin]; first.Old.SharesContent(borrowed) && first.Old.Stamp == borrowed.Stamp {
		first.Old = first.Old.withBytesOf(later.Old)
		s[first.Path] = first
	}
}

// SiblingOf reads the files beside the git index at a path.
func (s *Snapshot) SiblingOf(index string) gitdata.Sibling {
	return s.overlay.siblingOf(index, s.span.end)
}
