package delta

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
)

const (
	absentID ID = "0000000000000000000000000000000000000000"
	// inexactMark starts the line that stands for a file which cannot be shown.
	// git apply skips it.
	inexactMark = "# inexact: "
)

// FileSummary is what a diff says about one file.
type FileSummary struct {
	Change
	Added   int  `json:"added"`
	Deleted int  `json:"deleted"`
	Binary  bool `json:"binary,omitempty"`
}

// Detail is how much is found out about each file. Less detail reads less.
type Detail int

const (
	// Full is the text of the diff, and a summary with blob ids.
	Full Detail = iota
	// Counts writes nothing, and gives a summary without blob ids.
	Counts
	// Names also leaves out the counts, and whether a file is binary.
	Names
)

// Options choose how a diff is written.
type Options struct {
	Detail Detail
	// Binary gives the data of binary files instead of a one-line notice.
	Binary bool
}

// Write passes files through a [Renderer], sorted by path, and summarises each
// that differs.
func Write(w io.Writer, files []File, opts Options) ([]FileSummary, error) {
	r := NewRenderer(w, opts)
	summaries := make([]FileSummary, 0, len(files))
	for _, f := range sorted(files) {
		summary, differs, err := r.File(f)
		if err != nil {
			return nil, err
		}
		if differs {
			summaries = append(summaries, summary)
		}
	}
	return summaries, nil
}

// Describe returns the changes, the diff and the exact flag of a [Record]. It
// cannot fail: what cannot be read is inexact.
func Describe(files []File) (changes []Change, diff []byte, exact bool) {
	var r Renderer
	for _, f := range sorted(files) {
		_, _, _ = r.file(f) // Only binary data is written at once, and so can fail.
	}
	exact = true
	for _, f := range files {
		_, oldErr := f.Old.ID()
		_, newErr := f.New.ID()
		change := f.Change()
		change.Inexact = oldErr != nil || newErr != nil
		changes, exact = append(changes, change), exact && !change.Inexact
	}
	return changes, r.out, exact
}

func sorted(files []File) []File {
	return slices.SortedStableFunc(slices.Values(files), func(a, b File) int { return cmp.Compare(a.Path(), b.Path()) })
}

// Renderer writes a diff in git's format, one file at a time.
type Renderer struct {
	w    io.Writer
	opts Options
	// out holds text that is not yet written to w.
	out []byte
}

// NewRenderer returns a renderer that writes to w.
func NewRenderer(w io.Writer, opts Options) *Renderer { return &Renderer{w: w, opts: opts} }

// File writes the diff of f, if it differs. A file that cannot be read gets a
// comment line and is marked inexact.
func (r *Renderer) File(f File) (summary FileSummary, differs bool, err error) {
	if summary, differs, err = r.file(f); err == nil {
		err = r.flush()
	}
	if err != nil {
		err = fmt.Errorf("diff of %s: %w", Quote(f.Path()), err)
	}
	return summary, differs, err
}

// line adds a line of a header. Package fmt would be most of a small file's cost.
func (r *Renderer) line(parts ...string) {
	for _, part := range parts {
		r.out = append(r.out, part...)
	}
	r.out = append(r.out, '\n')
}

func (r *Renderer) flush() error {
	_, err := r.w.Write(r.out)
	r.out = r.out[:0]
	return err
}

func (r *Renderer) file(f File) (summary FileSummary, differs bool, err error) {
	parts := []comparison{{File: f}}
	if f.Old != nil && f.New != nil && (f.Old.Mode == Symlink) != (f.New.Mode == Symlink) {
		// Git has no entry for a change of type, only a deletion and an addition.
		parts = []comparison{{File: File{OldPath: f.OldPath, Old: f.Old}}, {File: File{NewPath: f.NewPath, New: f.New}}}
	}
	defer func() {
		for i := range parts {
			parts[i].close()
		}
	}()
	for i := range parts {
		if cause := parts[i].read(r.opts.Detail); cause != nil {
			summary = FileSummary{Change: f.Change()}
			summary.Inexact = true
			if r.opts.Detail == Full {
				r.line(inexactMark, summary.Op.Letter(), " ", summary.Name(), ": ", Quote(cause.Error()))
			}
			return summary, true, nil
		}
	}
	summary.Change = f.Change()
	if summary.Op == Update && parts[0].Identical && f.Old.Mode == f.New.Mode {
		return summary, false, nil
	}
	for i := range parts {
		summary.count(&parts[i])
		if r.opts.Detail != Full {
			continue
		}
		if err := r.entry(&parts[i]); err != nil {
			return summary, false, err
		}
	}
	return summary, true, nil
}

func (s *FileSummary) count(c *comparison) {
	s.Binary = s.Binary || c.binary && !c.Identical
	for _, h := range c.hunks {
		for _, e := range h.edits {
			s.Deleted += e.a1 - e.a0
			s.Added += e.b1 - e.b0
		}
	}
}

func (r *Renderer) entry(c *comparison) error {
	oldName, newName := r.header(c)
	switch {
	case c.Identical:
	case c.binary && r.opts.Binary:
		r.line("GIT binary patch")
		if err := r.flush(); err != nil {
			return err
		}
		return writeLiterals(r.w, c.after, c.before)
	case c.binary:
		r.line("Binary files ", oldName, " and ", newName, " differ")
	case len(c.hunks) > 0:
		r.line("--- ", endName(oldName))
		r.line("+++ ", endName(newName))
		for _, h := range c.hunks {
			r.out = h.appendTo(r.out)
		}
	}
	return nil
}

// endName adds the tab that tells patch programs where a name with spaces ends.
func endName(name string) string {
	if strings.Contains(name, " ") {
		return name + "\t"
	}
	return name
}

// header writes the lines from "diff --git" to "index", and returns the names
// that the body gives the two sides.
func (r *Renderer) header(c *comparison) (oldName, newName string) {
	change := c.Change()
	oldName, newName = Quote("a/"+string(change.Path)), Quote("b/"+c.Path())
	r.line("diff --git ", oldName, " ", newName)
	sharedMode := ""
	switch {
	case c.Old == nil:
		oldName = "/dev/null"
		r.line("new file mode ", c.New.Mode.String())
	case c.New == nil:
		newName = "/dev/null"
		r.line("deleted file mode ", c.Old.Mode.String())
	case c.Old.Mode != c.New.Mode:
		r.line("old mode ", c.Old.Mode.String())
		r.line("new mode ", c.New.Mode.String())
	default:
		sharedMode = " " + c.Old.Mode.String()
	}
	if change.Op == Move {
		if c.Identical || !c.binary {
			r.line("similarity index ", strconv.FormatInt(c.similarity(), 10), "%")
		}
		r.line("rename from ", Quote(c.OldPath))
		r.line("rename to ", Quote(c.NewPath))
	}
	// Git leaves this out of a link's plain rename, and `git apply`, not knowing
	// that a link went, then refuses files in a directory that takes its place.
	if !c.Identical || c.New.Mode == Symlink && change.New != "" {
		r.line("index ", string(cmp.Or(change.Old, absentID)), "..", string(cmp.Or(change.New, absentID)), sharedMode)
	}
	return oldName, newName
}
