package delta

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"
)

// Name returns the path, or "old -> new" for a move, for a line that may go on
// with remarks in brackets.
func (c Change) Name() string {
	if c.Op == Move {
		return listed(string(c.Path)) + " -> " + listed(string(c.To))
	}
	return listed(string(c.Path))
}

// listed is [Quote] that also quotes a name which could pass for a move or a remark.
func listed(name string) string {
	quoted := Quote(name)
	if quoted == name && (strings.Contains(name, "->") || strings.Contains(name, " (") && strings.HasSuffix(name, ")")) {
		return `"` + name + `"`
	}
	return quoted
}

// NameStatus lists one file a line: its letter and its paths, with tabs between.
func NameStatus(files []FileSummary) []byte {
	var out []byte
	for _, f := range files {
		out = fmt.Appendf(out, "%s\t%s", f.Op.Letter(), Quote(string(f.Path)))
		if f.Op == Move {
			out = fmt.Appendf(out, "\t%s", Quote(string(f.To)))
		}
		out = append(out, '\n')
	}
	return out
}

const (
	// statNameWidth is the widest that short names are padded; none is cut.
	statNameWidth = 50
	statBarWidth  = 24
)

// Stat lists how many lines of each file changed, then the totals.
func Stat(files []FileSummary) []byte {
	if len(files) == 0 {
		return nil
	}
	var nameWidth, most, added, deleted int
	for _, f := range files {
		nameWidth, most = max(nameWidth, min(len(f.Name()), statNameWidth)), max(most, f.Added+f.Deleted)
		added, deleted = added+f.Added, deleted+f.Deleted
	}
	bar := func(mark string, count int) string {
		scale := max(most, statBarWidth)
		return strings.Repeat(mark, (count*statBarWidth+scale-1)/scale)
	}
	var out []byte
	for _, f := range files {
		amount := fmt.Sprintf("%*d %s%s", len(strconv.Itoa(most)), f.Added+f.Deleted, bar("+", f.Added), bar("-", f.Deleted))
		if f.Inexact {
			amount = "inexact"
		} else if f.Binary {
			amount = "Bin"
		}
		out = fmt.Appendf(out, " %-*s | %s\n", nameWidth, f.Name(), strings.TrimRight(amount, " "))
	}
	out = fmt.Appendf(out, " %s changed", english.Plural(len(files), "file", ""))
	if added > 0 || deleted == 0 {
		out = fmt.Appendf(out, ", %s(+)", english.Plural(added, "insertion", ""))
	}
	if deleted > 0 || added == 0 {
		out = fmt.Appendf(out, ", %s(-)", english.Plural(deleted, "deletion", ""))
	}
	return append(out, '\n')
}
