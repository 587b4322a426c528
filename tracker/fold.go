package tracker

import (
	"cmp"
	"slices"

	"patchfs/internal/gitdata"
	"patchfs/overlay"
)

// review is a list of changes with what decides which of them are folded.
type review struct {
	tracker *Tracker
	changes []overlay.Change
	// before and after are the two ends of the changes. owners is the state
	// without anything that the agent has yet to commit.
	before, after, owners *gitdata.View
}

func (t *Tracker) reviewUncommitted(snapshot *overlay.Snapshot) (*review, error) {
	changes, err := snapshot.Uncommitted()
	base := t.gitView(snapshot.Base)
	return &review{tracker: t, changes: changes, before: base, after: t.gitView(snapshot.Lookup), owners: base}, err
}

func (t *Tracker) reviewTurns(snapshot *overlay.Snapshot, from, to int) (*review, error) {
	changes, err := snapshot.Between(from, to)
	if err != nil {
		return nil, err
	}
	later, err := t.rulesAtEndOf(snapshot, to)
	if err != nil {
		return nil, err
	}
	side := func(pick func(overlay.Change) *overlay.Node) *gitdata.View {
		return t.gitView(func(path string) (*overlay.Node, error) {
			if c, found := findChange(changes, path); found {
				return pick(c), nil
			}
			if n, found := later[path]; found {
				return n, nil
			}
			return snapshot.Lookup(path)
		})
	}
	return &review{
		tracker: t, changes: changes, owners: t.gitView(snapshot.Base),
		before: side(func(c overlay.Change) *overlay.Node { return c.Old }),
		after:  side(func(c overlay.Change) *overlay.Node { return c.New }),
	}, nil
}

// rulesAtEndOf returns the ignore files and indexes that have changed since a
// turn, as that turn left them, so that later turns do not alter its diff.
func (t *Tracker) rulesAtEndOf(snapshot *overlay.Snapshot, turn int) (map[string]*overlay.Node, error) {
	rules := map[string]*overlay.Node{}
	for later := snapshot.Turn(); later > turn; later-- {
		changes, ok := t.caches.ruleChanges.Get(later)
		if !ok {
			all, err := snapshot.Between(later-1, later)
			if err != nil {
				return nil, err
			}
			for _, c := range all {
				if gitdata.IsRuleSource(c.Path) {
					changes = append(changes, c)
				}
			}
			if later < snapshot.Turn() {
				t.caches.ruleChanges.Add(later, changes)
			}
		}
		for _, c := range changes {
			rules[c.Path] = c.Old
		}
	}
	return rules, nil
}

// findChange searches a list of changes for a path other than the root.
func findChange(changes []overlay.Change, path string) (overlay.Change, bool) {
	if len(changes) > 0 && changes[0].Path == "." {
		changes = changes[1:] // It comes first whatever its bytes.
	}
	i, found := slices.BinarySearchFunc(changes, path, func(c overlay.Change, path string) int { return cmp.Compare(c.Path, path) })
	if !found {
		return overlay.Change{}, false
	}
	return changes[i], true
}

// classOf gives a change the more visible class of its two sides.
func classOf(c overlay.Change) (class gitdata.Class) {
	for _, n := range []*overlay.Node{c.Old, c.New} {
		if n != nil {
			class = max(class, gitdata.Classify(c.Path, uint32(n.Mode)))
		}
	}
	return class
}

// isDir reports whether c concerns nothing but a directory.
func isDir(c overlay.Change) bool {
	return (c.Old == nil || c.Old.IsDir()) && (c.New == nil || c.New.IsDir())
}

// foldedAt returns the ignored path that a change in the work tree is folded
// into, or "" if it must be shown.
func (r *review) foldedAt(c overlay.Change) (string, error) {
	at := r.after.IgnoredAt(c.Path, isDir(c))
	if at == "" && c.New == nil {
		// A deleted tree may have taken its own rules with it.
		at = r.before.IgnoredAt(c.Path, isDir(c))
	}
	if at == "" || isDir(c) {
		return at, nil
	}
	if patched, err := r.tracker.patched.has(c.Path); patched || err != nil {
		return "", err
	}
	owners := r.owners.Tracking(c.Path)
	agents := r.after.Tracking(c.Path)
	if r.before != r.owners && c.Old != nil {
		agents = max(agents, r.before.Tracking(c.Path))
	}
	if owners >= gitdata.TrackedInIgnored || agents == gitdata.Tracked || owners == gitdata.Unknown && c.Old != nil {
		return "", nil
	}
	return at, nil
}
