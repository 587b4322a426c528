package tracker

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"patchfs/delta"
)

// Text returns one line for each entry and fold. Names are quoted as by git, so
// it is safe on a terminal.
func (s *Status) Text() string {
	var text strings.Builder
	line := func(letter string, change delta.Change, remarks []string) {
		name := change.Name()
		if len(remarks) > 0 {
			name += " (" + strings.Join(remarks, "; ") + ")"
		}
		text.WriteString(letter + " " + name + "\n")
	}
	const ownerChanged = "the owner changed it too"
	for _, e := range s.Changes {
		remarks := slices.Concat(e.Notes,
			remark(e.GitConfig, "git configuration"), remark(e.OwnerChanged, ownerChanged), remark(e.Inexact, "inexact"))
		line(e.Op.Letter(), delta.Change{Op: e.Op, Path: withSlash(e.Path, e.Dir), To: e.To}, remarks)
	}
	for _, f := range s.Ignored {
		line("!", delta.Change{Path: withSlash(f.Path, f.Dir)}, slices.Concat(
			remark(f.Dir, english.Plural(f.Files, "file", "")),
			remark(f.Dir && f.Deleted > 0, fmt.Sprintf("%d deleted", f.Deleted)), remark(!f.Dir && f.Deleted > 0, "deleted"),
			remark(f.AgentRule, "ignored only by a rule that the agent added"), remark(f.OwnerChanged, ownerChanged)))
	}
	for _, f := range s.GitData {
		line("M", delta.Change{Path: withSlash(f.Path, f.Dir)}, slices.Concat(
			[]string{"git data, " + english.Plural(f.Files, "file", "")},
			remark(f.Deleted > 0, fmt.Sprintf("%d deleted", f.Deleted)), remark(f.OwnerChanged, ownerChanged)))
	}
	return text.String()
}

func remark(applies bool, text string) []string {
	if applies {
		return []string{text}
	}
	return nil
}

func withSlash(name delta.Path, isDir bool) delta.Path {
	if isDir {
		return name + "/"
	}
	return name
}
