package overlay

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"patchfs/delta"
)

// landing is a commit or uncommit in progress. It is on disk before the
// workspace changes, so that the overlay can follow even after a crash.
type landing struct {
	entry Turn
	// standing is the latest commit that stands afterwards.
	standing int
	// remaining is what is uncommitted afterwards.
	remaining []Change
}

func landingPath(dir string) string { return filepath.Join(dir, "pending") }

func (h *history) receiptPath(number int) string {
	return filepath.Join(h.dir, strconv.Itoa(number)+".commit")
}

// Land moves changes from the overlay to the workspace. It stops the mount,
// calls publish to change the workspace, and only then lets go of the overlay's
// copies. If publish fails it must have put the workspace back.
//
// Each landed New is the version that the agent's side counts as landed. What
// differs from it now, such as a later write, stays uncommitted.
func (o *Overlay) Land(commitID string, landed []Change, publish func() error) (Turn, error) {
	o.enter()
	defer o.leave()
	uncommitted, err := o.uncommitted()
	if err != nil {
		return Turn{}, err
	}
	remaining, err := o.remainder(uncommitted, landed)
	if err != nil {
		return Turn{}, err
	}
	number := o.open.Number + 1
	var receipt encoder
	receipt.changes(landed)
	if err := writeSections(o.history.receiptPath(number), true, receipt); err != nil {
		return Turn{}, err
	}
	// Whichever way a crash ends the commit, one of the two lists is needed.
	if err := o.store.sync(extentsOf(uncommitted)); err != nil {
		return Turn{}, err
	}
	return o.land(&landing{entry: Turn{Kind: KindCommit, Commit: commitID}, standing: number, remaining: remaining}, publish)
}

// remainder returns what is uncommitted once landed is in the workspace.
func (o *Overlay) remainder(uncommitted, landed []Change) ([]Change, error) {
	rest, dropped, isLanded := setOf(uncommitted), changeSet{}, setOf(landed)
	movedTo := map[string]string{}
	for _, l := range landed {
		now, ok := rest[l.Path]
		if !ok {
			now.New = l.Old
		}
		if l.New != nil && l.New.Origin != "" {
			movedTo[l.New.Origin] = l.Path
		}
		if identical(l.New, now.New) {
			delete(rest, l.Path)
			dropped[l.Path] = l
			continue
		}
		rest[l.Path] = Change{Path: l.Path, Old: asLanded(l), New: now.New}
	}
	for path, c := range rest {
		if c.New == nil {
			continue
		}
		if to, ok := movedTo[c.New.Origin]; ok && (!c.New.Borrowed || isLanded[to].New.Borrowed) {
			c.New = c.New.withOrigin(to)
		} else if _, replaced := isLanded[c.New.Origin]; replaced {
			kept, err := o.Keep(c.New)
			if err != nil {
				return nil, err
			}
			c.New = kept.withOrigin("")
		}
		rest[path] = c
	}
	return dissolveSplitMoves(rest.sorted(), dropped), nil
}

// asLanded returns the base that a landed change leaves. Its stamp matches no
// file, so the content decides whether the owner has changed it.
func asLanded(c Change) *Node {
	if c.New == nil {
		return nil
	}
	n := c.New.withOrigin(c.Path)
	if n.Stamp.Ctime = (Time{}); !n.Borrowed {
		n.Stamp = Stamp{}
	}
	return n
}

// LastCommit returns the latest commit that has not been reversed.
func (o *Overlay) LastCommit() (commit Turn, ok bool, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.open.standing == 0 {
		return Turn{}, false, nil
	}
	commit, err = o.turn(o.open.standing)
	return commit, err == nil, err
}

// Unland is Land in reverse for the last commit: publish puts the workspace
// back, and the changes return to the overlay, under any that were made since.
func (o *Overlay) Unland(commit Turn, publish func() error) (Turn, error) {
	o.enter()
	defer o.leave()
	if err := o.refuseWrites(); err != nil {
		return Turn{}, err
	}
	if commit.Number != o.open.standing {
		return Turn{}, fmt.Errorf("turn %d is not the last commit", commit.Number)
	}
	later, err := o.uncommitted()
	if err != nil {
		return Turn{}, err
	}
	receipt, err := o.history.receipt(commit.Number)
	if err != nil {
		return Turn{}, err
	}
	landed := setOf(receipt)
	for i, c := range later {
		if c.New == nil || landed[c.New.Origin].New == nil {
			continue
		}
		// It was taken from a file that the commit wrote, and that is about to go.
		source := landed[c.New.Origin].New
		n := c.New.withOrigin(source.Origin)
		if n.Stamp, n.Ino = source.Stamp, source.Ino; n.Borrowed {
			n = n.withBytesOf(source)
		}
		if n.ID == 0 {
			n.ID = source.ID
		}
		later[i].New = n
	}
	net := setOf(receipt)
	net.follow(later)
	for _, c := range later {
		if net[c.Path], err = o.withOwnersEdits(net[c.Path], landed[c.Path].New, c.Old); err != nil {
			return Turn{}, err
		}
	}
	entry := Turn{Kind: KindUncommit, Commit: commit.Commit}
	return o.land(&landing{entry: entry, standing: commit.standing, remaining: net.sorted()}, publish)
}

// withOwnersEdits gives the base of a change that returns to the overlay the edits
// that the owner made to landed, up to taken, on which the agent has built since.
// They would otherwise count as the agent's.
func (o *Overlay) withOwnersEdits(c Change, landed, taken *Node) (Change, error) {
	var texts [3][]byte
	for i, n := range []*Node{landed, c.Old, taken} {
		if !n.IsRegular() || n.Borrowed || n.Size > textEvidence {
			return c, nil
		}
		var err error
		if texts[i], err = o.ReadAll(n); err != nil || delta.IsBinary(texts[i]) {
			return c, err
		}
	}
	merged, overlaps := delta.Merge(texts[0], texts[1], texts[2], delta.Labels{})
	if overlaps > 0 || bytes.Equal(merged, texts[1]) {
		return c, nil
	}
	var err error
	if c.Old, err = o.WithContent(c.Old, merged); err == nil {
		c.Old.Stamp = Stamp{} // It matches no file, so the content decides.
	}
	return c, err
}

// receipt returns the changes that the commit in a turn landed.
func (h *history) receipt(number int) ([]Change, error) {
	lists, err := readSections(h.receiptPath(number), 0, 1)
	if err != nil {
		return nil, err
	}
	return lists[0].changes(), lists[0].err
}

func (o *Overlay) land(l *landing, publish func() error) (Turn, error) {
	l.entry.ByOwner, l.entry.Number, l.entry.standing = true, o.open.Number+1, o.open.standing
	// The open turn's diff reads the workspace, so it is settled before that changes.
	if err := o.closeTurn(""); err != nil {
		return Turn{}, err
	}
	var e encoder
	e.turn(l.entry)
	e.count(l.standing)
	e.changes(l.remaining)
	err := errors.Join(o.history.sync(), o.sync(extentsOf(l.remaining)))
	if err == nil {
		err = writeSections(landingPath(o.options.Dir), true, e)
	}
	if err != nil {
		return Turn{}, err
	}
	o.pending = l
	if err := publish(); err != nil {
		return Turn{}, errors.Join(err, o.clearLanding())
	}
	return o.completeLanding()
}

func (o *Overlay) completeLanding() (Turn, error) {
	l := o.pending
	if l.entry.Kind == KindUncommit {
		for i, c := range l.remaining {
			l.remaining[i].Old, l.remaining[i].New = o.restamped(c.Old), o.restamped(c.New)
		}
	}
	rows, err := o.build(l.remaining)
	if err != nil {
		return Turn{}, err
	}
	turn, err := o.finish(rows, l.entry, l.standing)
	if err == nil {
		err = o.sync(nil)
	}
	if err != nil {
		return Turn{}, err
	}
	return turn, o.clearLanding()
}

func (o *Overlay) clearLanding() error {
	o.pending = nil
	return os.Remove(landingPath(o.options.Dir))
}

func readLanding(dir string) (*landing, error) {
	sections, err := readSections(landingPath(dir), 0, 1)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	d := sections[0]
	return &landing{entry: d.turn(), standing: int(d.uint()), remaining: d.changes()}, d.err
}

// Pending returns the commit or uncommit that was interrupted, if any. The
// overlay refuses all writes until ResolvePending.
func (o *Overlay) Pending() (entry Turn, ok bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.pending == nil {
		return Turn{}, false
	}
	return o.pending.entry, true
}

// ResolvePending finishes or forgets the interrupted commit or uncommit,
// according to whether the workspace has it.
func (o *Overlay) ResolvePending(published bool) error {
	o.enter()
	defer o.leave()
	if o.pending == nil {
		return nil
	}
	// If the journal has moved on, only the removal of the file was lost.
	if !published || o.pending.entry.Number != o.open.Number {
		return o.clearLanding()
	}
	_, err := o.completeLanding()
	return err
}

func extentsOf(changes []Change) (extents []extent) {
	for _, c := range changes {
		extents = appendExtentsOf(appendExtentsOf(extents, c.Old), c.New)
	}
	return extents
}

func appendExtentsOf(extents []extent, n *Node) []extent {
	if n == nil {
		return extents
	}
	return append(extents, n.extents...)
}

// restamped follows a borrowed file that an uncommit has put back as a copy.
func (o *Overlay) restamped(n *Node) *Node {
	var st unix.Stat_t
	if n == nil || !n.Borrowed {
		return n
	}
	if found, _ := o.workspace.stat(n.Origin, &st); !found || st.Size != n.Stamp.Size || timeOf(st.Mtim) != n.Stamp.Mtime {
		return n
	}
	n = n.clone()
	n.Stamp = StampOf(&st)
	return n
}
