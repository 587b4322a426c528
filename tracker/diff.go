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
	// ListFiles fills in the summary's Files. Their blob ids cost a read of each
	// whole file, which only the Patch format makes anyway.
	ListFiles bool
	// Paths limits the diff to these files and directories. A rename is included
	// by either name. An ignored path that is named here is shown.
	Paths []string
	// inMount leaves out what the mount hides.
	inMount bool
}

// Summary describes a diff for programs.
type Summary struct {
	// Exact is false if any file is inexact.
	Exact bool `json:"exact"`
	// Files is set only for [DiffOptions.ListFiles].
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
		if to == 0 {
			return nil, fmt.Errorf("turn 0: %w; turns count from 1", overlay.ErrNoTurn)
		}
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
	out := bufio.NewWriterSize(w, 64<<10)
	writer := t.newFileWriter(out, r.changes, opts)
	summary := Summary{Exact: true, Folded: folded}
	var files []delta.FileSummary
	if opts.ListFiles || opts.Format != Patch {
		files = make([]delta.FileSummary, 0, len(pairs))
	}
	for _, p := range pairs {
		file, differs, err := writer.write(p)
		if err != nil {
			return Summary{}, err
		}
		if summary.Exact = summary.Exact && !file.Inexact; differs && files != nil {
			files = append(files, file)
		}
	}
	if opts.ListFiles {
		summary.Files = files
	}
	switch opts.Format {
	case Stat:
		_, _ = out.Write(delta.Stat(files)) // Flush reports the error.
	case NameStatus:
		_, _ = out.Write(delta.NameStatus(files))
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
	visible := make([]overlay.Change, 0, len(r.changes))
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
