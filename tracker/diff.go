package tracker

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"path"
	"slices"

	"patchfs/delta"
	"patchfs/internal/gitdata"
	"patchfs/overlay"
)

// Latest stands for the open turn in a [Range].
const Latest = -1

// Range is a stretch of history. The zero value is everything uncommitted.
type Range struct {
	// Turns says that the range runs from the end of turn From to the end of turn
	// To. With Only set, it is turn To alone.
	Turns, Only bool
	From, To    int
}

// CurrentTurn is the open turn so far.
func CurrentTurn() Range { return OneTurn(Latest) }

// OneTurn is the changes of turn n.
func OneTurn(n int) Range { return Range{Turns: true, Only: true, To: n} }

// Turns runs from the end of one turn to the end of a later one. Turn 0 ends
// where the overlay starts.
func Turns(from, to int) Range { return Range{Turns: true, From: from, To: to} }

// Format is the form of a diff.
type Format int

// The forms of a diff.
const (
	// Patch is git's format, which `git apply` accepts.
	Patch Format = iota
	// Stat counts each file's changed lines.
	Stat
	// NameStatus gives each file's letter and path.
	NameStatus
)

// DiffOptions choose what a diff covers and how it is written.
type DiffOptions struct {
	Range  Range
	Format Format
	// All includes the paths that git would ignore.
	All bool
	// Binary includes the data of binary files.
	Binary bool
	// Paths limits the diff to these files and directories. A rename is included
	// by either name. An ignored path that is named here is shown.
	Paths []string
	// inMount leaves out what the mount hides.
	inMount bool
}

// Summary describes a diff for programs.
type Summary struct {
	// Exact is false if any file is inexact.
	Exact bool                `json:"exact"`
	Files []delta.FileSummary `json:"files"`
	// Folded counts the ignored paths that were written to and are left out.
	Folded int `json:"folded"`
}

// Diff writes a diff to w, all from one snapshot. Git's own data is never in it.
func (t *Tracker) Diff(w io.Writer, opts DiffOptions) (Summary, error) {
	snapshot := t.overlay.Snapshot()
	defer snapshot.Release()
	return t.diff(w, snapshot, opts)
}

// TurnDiff returns the open turn's diff. The caller must not change the bytes.
func (t *Tracker) TurnDiff() ([]byte, error) { return t.cachedDiff(&t.caches.turnDiff, CurrentTurn()) }

// UncommittedDiff returns the diff of everything uncommitted. The caller must
// not change the bytes.
func (t *Tracker) UncommittedDiff() ([]byte, error) {
	return t.cachedDiff(&t.caches.uncommittedDiff, Range{})
}

// DiffOfTurn returns the diff of turn n. If there is no such turn, or no
// longer, the error wraps [overlay.ErrNoTurn] or [overlay.ErrCollected].
func (t *Tracker) DiffOfTurn(n int) ([]byte, error) { return t.cachedDiff(new(report), OneTurn(n)) }

func (t *Tracker) cachedDiff(r *report, span Range) ([]byte, error) {
	return t.cached(r, func(snapshot *overlay.Snapshot) ([]byte, error) {
		var text bytes.Buffer
		_, err := t.diff(&text, snapshot, DiffOptions{Range: span, inMount: true})
		return text.Bytes(), err
	})
}

func (t *Tracker) review(snapshot *overlay.Snapshot, span Range) (*review, error) {
	if !span.Turns {
		return t.reviewUncommitted(snapshot)
	}
	from, to := span.From, span.To
	if to == Latest {
		to = snapshot.Turn()
	}
	if span.Only {
		if err := checkTurn(to, t.overlay.Oldest(), snapshot.Turn()); err != nil {
			return nil, err
		}
		from = to - 1
	}
	for _, end := range []int{from, to} {
		if err := checkTurn(end, t.overlay.Oldest()-1, snapshot.Turn()); err != nil {
			return nil, err
		}
	}
	if from > to {
		return nil, fmt.Errorf("turn %d comes after turn %d; give the earlier one first", from, to)
	}
	return t.reviewTurns(snapshot, from, to)
}

func (t *Tracker) diff(w io.Writer, snapshot *overlay.Snapshot, opts DiffOptions) (Summary, error) {
	r, err := t.review(snapshot, opts.Range)
	if err != nil {
		return Summary{}, err
	}
	if opts.inMount {
		r.changes = t.overlay.Visible(r.changes)
	}
	pairs, folded, err := r.shown(opts.All, opts.Paths)
	if err != nil {
		return Summary{}, err
	}
	summary := Summary{Files: []delta.FileSummary{}, Folded: folded}
	out := bufio.NewWriterSize(w, 64<<10)
	patch, render := io.Discard, delta.Options{}
	if opts.Format == Patch {
		patch, render.Binary = out, opts.Binary
	}
	for _, p := range pairs {
		files, err := t.writeFile(patch, p, render)
		if err != nil {
			return Summary{}, err
		}
		summary.Files = append(summary.Files, files...)
	}
	summary.Exact = !slices.ContainsFunc(summary.Files, func(f delta.FileSummary) bool { return f.Inexact })
	switch opts.Format {
	case Stat:
		_, _ = out.Write(delta.Stat(summary.Files)) // Flush reports the error.
	case NameStatus:
		_, _ = out.Write(delta.NameStatus(summary.Files))
	case Patch:
	}
	return summary, out.Flush()
}

// shown returns the files of a diff, and how many selected files are folded.
func (r *review) shown(all bool, paths []string) (pairs []pair, folded int, err error) {
	selected := Selector(paths)
	// Naming a path unfolds it, but naming a directory does not unfold those in it.
	named := map[string]bool{}
	for _, name := range paths {
		for name = path.Clean(name); name != "." && name != "/"; name = path.Dir(name) {
			named[name] = true
		}
	}
	var visible []overlay.Change
	for _, c := range r.changes {
		at, class := "", classOf(c)
		if class == gitdata.WorkTree && !all && !isDir(c) {
			if at, err = r.foldedAt(c); err != nil {
				return nil, 0, err
			}
		}
		if class != gitdata.Data && (at == "" || named[at]) {
			visible = append(visible, c)
		} else if at != "" && selected(c.Path) {
			folded++
		}
	}
	pairs = pairUp(visible, inGit).joinReplaced(r.tracker.overlay).sorted()
	return slices.DeleteFunc(pairs, func(p pair) bool {
		return (p.old == nil || !selected(p.oldPath)) && (p.new == nil || !selected(p.newPath))
	}), folded, nil
}

// writeFile renders one file. A large one is read once, not again each time
// that something else in the turn changes.
func (t *Tracker) writeFile(w io.Writer, p pair, opts delta.Options) ([]delta.FileSummary, error) {
	file := t.file(p)
	key := fileKey{oldPath: p.oldPath, newPath: p.newPath, old: keyOf(p.old), new: keyOf(p.new)}
	if opts.Binary || max(key.old.stamp.Size, key.new.stamp.Size) < largeFile {
		return delta.Write(w, []delta.File{file}, opts)
	}
	if p.old != nil {
		key.oldMode = p.old.Mode
	}
	if p.new != nil {
		key.newMode = p.new.Mode
	}
	rendered, ok := t.caches.files.Get(key)
	// Once borrowed bytes are gone, the diff says so whether or not it was cached.
	if !ok || !t.readable(p) {
		var text bytes.Buffer
		summaries, err := delta.Write(&text, []delta.File{file}, opts)
		if err != nil {
			return nil, err
		}
		rendered = renderedFile{text.Bytes(), summaries}
		t.rememberID(key.old, file.Old)
		t.rememberID(key.new, file.New)
		if exact := len(summaries) == 0 || !summaries[0].Inexact; exact && text.Len() <= maxCachedFile {
			t.caches.files.Add(key, rendered)
		}
	}
	_, err := w.Write(rendered.text)
	return rendered.summaries, err
}

func (t *Tracker) rememberID(key contentKey, v *delta.Version) {
	if v != nil && v.Known != "" {
		t.caches.blobIDs.Add(key, v.Known)
	}
}
