package tracker

import (
	"cmp"
	"errors"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"patchfs/delta"
	"patchfs/internal/gitdata"
	"patchfs/overlay"
)

// Status is everything uncommitted: exactly what a commit would land.
type Status struct {
	// Revision changes whenever what a commit would land does.
	Revision string `json:"revision"`
	// Turn is the open turn.
	Turn int `json:"turn"`
	// Exact is false if any change is inexact.
	Exact   bool    `json:"exact"`
	Changes []Entry `json:"changes"`
	// Ignored has an item for each ignored directory, and for each file that is
	// ignored on its own.
	Ignored []Fold `json:"ignored"`
	// GitData has an item for each .git whose objects, refs or index changed.
	GitData []Fold `json:"git_data"`
}

// Entry is one changed path.
type Entry struct {
	Op   delta.Op   `json:"op"`
	Path delta.Path `json:"path"`
	// To is the destination of a move.
	To  delta.Path `json:"to,omitempty"`
	Dir bool       `json:"dir,omitempty"`
	// OwnerChanged says that the workspace's copy has changed since the agent's did.
	OwnerChanged bool `json:"owner_changed,omitempty"`
	// Inexact says that one of the two versions can no longer be read.
	Inexact bool `json:"inexact,omitempty"`
	// GitConfig marks a path under a .git that is not plain git data.
	GitConfig bool `json:"git_config,omitempty"`
	// Notes describe what a diff cannot express.
	Notes []string `json:"notes,omitempty"`
}

// Fold stands for the changes at or below one path.
type Fold struct {
	Path delta.Path `json:"path"`
	Dir  bool       `json:"dir,omitempty"`
	// Files counts the changed files, of which Deleted are gone.
	Files   int `json:"files"`
	Deleted int `json:"deleted,omitempty"`
	// AgentRule says that the owner's ignore rules would not fold all of them.
	AgentRule    bool `json:"agent_rule,omitempty"`
	OwnerChanged bool `json:"owner_changed,omitempty"`
}

// StatusOptions choose how much a status lists.
type StatusOptions struct {
	// All lists ignored paths one by one, as changes.
	All bool
	// inMount leaves out what the mount hides.
	inMount bool
}

// Status reports everything uncommitted, from one snapshot.
func (t *Tracker) Status(opts StatusOptions) (*Status, error) {
	snapshot := t.overlay.Snapshot()
	defer snapshot.Release()
	return t.status(snapshot, opts)
}

// StatusText returns the text of the status. The caller must not change the bytes.
func (t *Tracker) StatusText() ([]byte, error) {
	return t.cached(&t.caches.statusText, func(snapshot *overlay.Snapshot) ([]byte, error) {
		status, err := t.status(snapshot, StatusOptions{inMount: true})
		if err != nil {
			return nil, err
		}
		return []byte(status.Text()), nil
	})
}

// Clean reports whether nothing is uncommitted.
func (s *Status) Clean() bool { return len(s.Changes)+len(s.Ignored)+len(s.GitData) == 0 }

func (t *Tracker) status(snapshot *overlay.Snapshot, opts StatusOptions) (*Status, error) {
	r, err := t.reviewUncommitted(snapshot)
	if err != nil {
		return nil, err
	}
	if opts.inMount {
		r.changes = t.overlay.Visible(r.changes)
	}
	uncommitted := t.pendingOf(r.changes)
	visible := make([]overlay.Change, 0, len(uncommitted.changes))
	ignored, gitData := folds{}, folds{}
	for _, c := range uncommitted.changes {
		at, class := "", classOf(c)
		if class == gitdata.WorkTree && !opts.All {
			if at, err = r.foldedAt(c); err != nil {
				return nil, err
			}
		}
		switch {
		case class == gitdata.Data:
			gitData.add(gitdata.Dir(c.Path), c, uncommitted)
		case at != "":
			fold := ignored.add(at, c, uncommitted)
			fold.AgentRule = fold.AgentRule || r.owners.IgnoredAt(c.Path, isDir(c)) == ""
		default:
			visible = append(visible, c)
		}
	}
	entries := t.fileEntries(visible, uncommitted)
	if dirs := t.directoryEntries(visible, uncommitted); len(dirs) > 0 {
		entries = append(entries, dirs...)
		slices.SortStableFunc(entries, func(a, b Entry) int { return cmp.Compare(cmp.Or(a.To, a.Path), cmp.Or(b.To, b.Path)) })
	}
	return &Status{
		Revision: t.revision(uncommitted), Turn: snapshot.Turn(),
		Exact:   !slices.ContainsFunc(entries, func(e Entry) bool { return e.Inexact }),
		Changes: entries, Ignored: ignored.sorted(), GitData: gitData.sorted(),
	}, nil
}

func (t *Tracker) fileEntries(changes []overlay.Change, uncommitted *pending) []Entry {
	pairs := pairUp(changes, anyNode).joinReplaced(t.overlay).sorted()
	entries := make([]Entry, 0, len(pairs))
	for _, p := range pairs {
		change := t.file(p).Change()
		entries = append(entries, Entry{
			Op: change.Op, Path: change.Path, To: change.To,
			OwnerChanged: uncommitted.ownerChanged(p.oldPath) || uncommitted.ownerChanged(p.newPath),
			Inexact:      !t.readable(p),
			GitConfig:    gitdata.Dir(p.oldPath) != "" || gitdata.Dir(p.newPath) != "",
			Notes:        notes(p.old, p.new),
		})
	}
	return entries
}

// readable reports whether a diff can have the bytes that it needs.
func (t *Tracker) readable(p pair) bool {
	for _, n := range []*overlay.Node{p.old, p.new} {
		if n.IsRegular() && n.Borrowed && !p.sameBytes() {
			content, err := t.overlay.Content(n)
			if err != nil {
				return false
			}
			_ = content.Close() // Nothing was read.
		}
	}
	return true
}

// directoryEntries lists the directories of which their files do not tell all.
func (t *Tracker) directoryEntries(changes []overlay.Change, uncommitted *pending) []Entry {
	hadEntries, hasEntries := map[string]bool{}, map[string]bool{}
	for _, c := range uncommitted.changes {
		if c.Old != nil {
			hadEntries[delta.Dir(c.Path)] = true
		}
		if c.New != nil {
			hasEntries[delta.Dir(c.Path)] = true
		}
	}
	var entries []Entry
	for _, c := range changes {
		if !c.Old.IsDir() && !c.New.IsDir() {
			continue
		}
		entry := Entry{Path: delta.Path(c.Path), Dir: true, OwnerChanged: uncommitted.ownerChanged(c.Path), GitConfig: classOf(c) == gitdata.Config}
		switch {
		case c.Old.IsDir() && c.New.IsDir():
			entry.Op, entry.Notes = delta.Update, notes(c.Old, c.New)
		case c.New.IsDir():
			entry.Op, entry.Notes = delta.Add, notes(nil, c.New)
		default:
			entry.Op = delta.Delete
		}
		if entry.Op == delta.Add && !hasEntries[c.Path] {
			entry.Notes = slices.Insert(entry.Notes, 0, t.whyNoEntries(c.New))
		} else if entry.Op == delta.Delete && !hadEntries[c.Path] {
			entry.Notes = slices.Insert(entry.Notes, 0, t.whyNoEntries(c.Old))
		}
		if len(entry.Notes) > 0 {
			entries = append(entries, entry)
		}
	}
	return entries
}

// whyNoEntries tells an empty directory from one that was moved unread.
func (t *Tracker) whyNoEntries(dir *overlay.Node) string {
	if dir.Origin != "" && errors.Is(unix.Access(path.Join(t.workspace, dir.Origin), unix.R_OK|unix.X_OK), unix.EACCES) {
		return "unreadable directory"
	}
	return "empty directory"
}

type folds map[string]*Fold

func (f folds) add(at string, c overlay.Change, uncommitted *pending) *Fold {
	fold := f[at]
	if fold == nil {
		fold = &Fold{Path: delta.Path(at)}
		f[at] = fold
	}
	fold.Dir = fold.Dir || at != c.Path || isDir(c)
	fold.OwnerChanged = fold.OwnerChanged || uncommitted.ownerChanged(c.Path)
	if !isDir(c) {
		fold.Files++
		if c.New == nil {
			fold.Deleted++
		}
	}
	return fold
}

func (f folds) sorted() []Fold {
	list := make([]Fold, 0, len(f))
	for _, fold := range f {
		list = append(list, *fold)
	}
	slices.SortFunc(list, func(a, b Fold) int { return cmp.Compare(a.Path, b.Path) })
	return list
}
