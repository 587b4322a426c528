package daemon

import (
	"errors"
	"slices"
	"strings"

	"patchfs/delta"
	"patchfs/overlay"
	"patchfs/tracker"
)

// maxShownSize bounds a file whose text an Offer carries.
const maxShownSize = 16 << 20

// Offer is one step of an interactive commit: something that status lists.
type Offer struct {
	// Index counts from 1 to Total.
	Index, Total int
	// Title holds the lines of status.
	Title string
	// Hunks, if there are any, can be picked one by one. Otherwise Diff shows what
	// it can of the whole.
	Hunks []string
	Diff  string
}

// Choice answers an Offer.
type Choice struct {
	// Whole picks all of the offer. Otherwise Hunks lists those to land, in order.
	Whole bool
	Hunks []int
	// Done leaves everything that has not been offered yet.
	Done bool
}

// candidate is a part of the status that can land only together, because a
// commit takes a path with everything below it.
type candidate struct {
	paths  []string
	status tracker.Status
}

type picks struct {
	paths   []string
	partial map[string][]byte
}

func pick(c *call, snapshot *overlay.Snapshot, within []string) (picks, error) {
	picked := picks{partial: map[string][]byte{}}
	changes, err := snapshot.Uncommitted()
	if err != nil {
		return picked, err
	}
	status, err := c.tracker.Status(tracker.StatusOptions{})
	if err != nil {
		return picked, err
	}
	selected := tracker.Selector(within)
	// The status is the newer of the two: what is not in the snapshot cannot land.
	candidates := slices.DeleteFunc(candidatesOf(status), func(next *candidate) bool {
		return !slices.ContainsFunc(next.paths, selected) || len(changesAt(changes, next.paths)) == 0
	})
	for i, next := range candidates {
		offer := Offer{Index: i + 1, Total: len(candidates), Title: next.status.Text()}
		var shown []overlay.Change
		if len(next.status.Ignored) == 0 {
			shown = changesAt(changes, next.paths)
		}
		if done, err := picked.ask(c, offer, next.paths, shown); done || err != nil {
			return picked, err
		}
	}
	return picked, nil
}

func (p *picks) ask(c *call, offer Offer, paths []string, shown []overlay.Change) (done bool, err error) {
	before, hunks, err := c.describe(&offer, shown)
	if err != nil {
		return false, err
	}
	choice, err := c.Choose(offer)
	if err != nil {
		return false, err
	}
	if choice.Whole || len(choice.Hunks) > 0 {
		p.paths = append(p.paths, paths...)
	}
	if !choice.Whole && len(choice.Hunks) > 0 && len(choice.Hunks) != len(hunks) {
		var chosen []delta.Hunk
		for i, hunk := range hunks {
			if slices.Contains(choice.Hunks, i) {
				chosen = append(chosen, hunk)
			}
		}
		p.partial[shown[0].Path] = delta.Pick(before, chosen)
	}
	return choice.Done, nil
}

// describe fills in an offer's hunks, for a plain edit of text, or else its diff.
func (c *call) describe(offer *Offer, changes []overlay.Change) (before []byte, hunks []delta.Hunk, err error) {
	tooLarge := func(n *overlay.Node) bool { return n != nil && n.Size > maxShownSize }
	if slices.ContainsFunc(changes, func(change overlay.Change) bool { return tooLarge(change.Old) || tooLarge(change.New) }) {
		offer.Diff = "(too large to show)\n"
		return nil, nil, nil
	}
	if len(changes) == 1 && changes[0].Old.IsRegular() && changes[0].New.IsRegular() && changes[0].Old.SameMetadata(changes[0].New) {
		before, beforeErr := c.overlay.ReadAll(changes[0].Old)
		after, afterErr := c.overlay.ReadAll(changes[0].New)
		if errors.Join(beforeErr, afterErr) == nil && !delta.IsBinary(before) && !delta.IsBinary(after) {
			hunks = delta.Hunks(before, after)
			for _, hunk := range hunks {
				offer.Hunks = append(offer.Hunks, hunk.String())
			}
			return before, hunks, nil
		}
	}
	var diff strings.Builder
	_, err = delta.Write(&diff, c.tracker.Files(changes), delta.Options{})
	offer.Diff = diff.String()
	return nil, nil, err
}

// candidatesOf leaves out git's own data, which lands only with a full commit.
func candidatesOf(status *tracker.Status) []*candidate {
	var items []*candidate
	for _, entry := range status.Changes {
		if entry.Dir && entry.Op == delta.Update {
			continue // picking a directory's new mode would pick all that is in it
		}
		paths := []string{string(entry.Path)}
		if entry.To != "" {
			paths = append(paths, string(entry.To))
		}
		items = append(items, &candidate{paths: paths, status: tracker.Status{Changes: []tracker.Entry{entry}}})
	}
	for _, fold := range status.Ignored {
		items = append(items, &candidate{paths: []string{string(fold.Path)}, status: tracker.Status{Ignored: []tracker.Fold{fold}}})
	}
	return joinOverlapping(items)
}

// joinOverlapping merges candidates of which one has a path at or below another's.
func joinOverlapping(items []*candidate) []*candidate {
	leader := make([]int, len(items))
	for i := range leader {
		leader[i] = i
	}
	find := func(i int) int {
		for leader[i] != i {
			leader[i] = leader[leader[i]]
			i = leader[i]
		}
		return i
	}
	type claim struct {
		path string
		item int
	}
	var claims []claim
	for i, item := range items {
		for _, path := range item.paths {
			claims = append(claims, claim{path, i})
		}
	}
	// With the slash added, what lies below a path sorts right after it.
	slices.SortFunc(claims, func(a, b claim) int { return strings.Compare(a.path+"/", b.path+"/") })
	for outer, i := 0, 1; i < len(claims); i++ {
		if !delta.AtOrBelow(claims[outer].path, claims[i].path) {
			outer = i
			continue
		}
		a, b := find(claims[outer].item), find(claims[i].item)
		leader[max(a, b)] = min(a, b)
	}
	var joined []*candidate
	for i, item := range items {
		if into := items[find(i)]; into == item {
			joined = append(joined, item)
		} else {
			into.paths = append(into.paths, item.paths...)
			into.status.Changes = append(into.status.Changes, item.status.Changes...)
			into.status.Ignored = append(into.status.Ignored, item.status.Ignored...)
		}
	}
	return joined
}

// changesAt returns, in order, those of the sorted changes that are at one of paths.
func changesAt(changes []overlay.Change, paths []string) []overlay.Change {
	var found []overlay.Change
	for _, path := range slices.Compact(slices.Sorted(slices.Values(paths))) {
		if i, ok := slices.BinarySearchFunc(changes, path, func(change overlay.Change, path string) int { return strings.Compare(change.Path, path) }); ok {
			found = append(found, changes[i])
		}
	}
	return found
}
