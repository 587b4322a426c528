package delta

import (
	"cmp"
	"fmt"
	"io"
	"slices"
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

// Options choose how a diff is written.
type Options struct {
	// Binary gives the data of binary files instead of a one-line notice.
	Binary bool
}

// Write writes the diff of files to w in git's format, sorted by path, and
// summarises each file that differs. A file that cannot be read gets a comment
// line and is marked inexact; the others are unaffected.
func Write(w io.Writer, files []File, opts Options) ([]FileSummary, error) {
	r := renderer{w: w, opts: opts}
	summaries := make([]FileSummary, 0, len(files))
	for _, f := range sorted(files) {
		summary, differs, err := r.file(f)
		if err == nil && len(r.out) >= blockSize {
			err = r.flush()
		}
		if err != nil {
			return nil, fmt.Errorf("diff of %s: %w", Quote(f.Path()), err)
		}
		if differs {
			summaries = append(summaries, summary)
		}
	}
	return summaries, r.flush()
}

// Describe returns the changes, the diff and the exact flag of a [Record]. It
// cannot fail: what cannot be read is inexact.
func Describe(files []File) (changes []Change, diff []byte, exact bool) {
	var r renderer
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

type renderer struct {
	w    io.Writer
	opts Options
	// out holds text that is not yet written to w.
	out []byte
}

func (r *renderer) printf(format string, args ...any) { r.out = fmt.Appendf(r.out, format, args...) }

func (r *renderer) flush() error {
	_, err := r.w.Write(r.out)
	r.out = r.out[:0]
	return err
}

func (r *renderer) file(f File) (summary FileSummary, differs bool, err error) {
	parts := []comparison{{File: f}}
	if f.Old != nil && f.New != nil && (f.Old.Mode == Symlink) != (f.New.Mode == Symlink) {
		// Git has no entry for a change of type, only a deletion and an addition.
		parts = []comparison{{File: File{OldPath: f.OldPath, Old: f.Old}}, {File: File{NewPath: f.NewPath, New: f.New}}}
	}
	for i := range parts {
		defer parts[i].close()
		if cause := parts[i].read(); cause != nil {
			summary = FileSummary{Change: f.Change()}
			summary.Inexact = true
			r.printf("%s%s %s: %s\n", inexactMark, summary.Op.Letter(), summary.Name(), Quote(cause.Error()))
			return summary, true, nil
		}
	}
	summary.Change = f.Change()
	if summary.Op == Update && parts[0].Identical && f.Old.Mode == f.New.Mode {
		return summary, false, nil
	}
	for i := range parts {
		if err := r.entry(&parts[i], &summary); err != nil {
			return summary, false, err
		}
	}
	return summary, true, nil
}

func (r *renderer) entry(c *comparison, summary *FileSummary) error {
	oldName, newName := r.header(c)
	switch {
	case c.Identical:
	case c.binary && r.opts.Binary:
		summary.Binary = true
		r.printf("GIT binary patch\n")
		if err := r.flush(); err != nil {
			return err
		}
		return writeLiterals(r.w, c.after, c.before)
	case c.binary:
		summary.Binary = true
		r.printf("Binary files %s and %s differ\n", oldName, newName)
	case len(c.hunks) > 0:
		r.printf("--- %s\n+++ %s\n", endName(oldName), endName(newName))
		for _, h := range c.hunks {
			r.out = h.appendTo(r.out)
			for _, e := range h.edits {
				summary.Deleted += e.a1 - e.a0
				summary.Added += e.b1 - e.b0
			}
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
func (r *renderer) header(c *comparison) (oldName, newName string) {
	change := c.Change()
	oldName, newName = Quote("a/"+string(change.Path)), Quote("b/"+c.Path())
	r.printf("diff --git %s %s\n", oldName, newName)
	sharedMode := ""
	switch {
	case c.Old == nil:
		oldName = "/dev/null"
		r.printf("new file mode %o\n", c.New.Mode)
	case c.New == nil:
		newName = "/dev/null"
		r.printf("deleted file mode %o\n", c.Old.Mode)
	case c.Old.Mode != c.New.Mode:
		r.printf("old mode %o\nnew mode %o\n", c.Old.Mode, c.New.Mode)
	default:
		sharedMode = fmt.Sprintf(" %o", c.Old.Mode)
	}
	if change.Op == Move {
		if c.Identical || !c.binary {
			r.printf("similarity index %d%%\n", c.similarity())
		}
		r.printf("rename from %s\nrename to %s\n", Quote(c.OldPath), Quote(c.NewPath))
	}
	// Git leaves this out of a link's plain rename, and `git apply`, not knowing
	// that a link went, then refuses files in a directory that takes its place.
	if !c.Identical || c.New.Mode == Symlink && change.New != "" {
		r.printf("index %s..%s%s\n", cmp.Or(change.Old, absentID), cmp.Or(change.New, absentID), sharedMode)
	}
	return oldName, newName
}
