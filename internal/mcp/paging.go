package mcp

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/bluekeyes/go-gitdiff/gitdiff"

	"patchfs/delta"
	"patchfs/internal/state"
)

const (
	// pageSize keeps an answer to about ten thousand tokens.
	pageSize = 32 << 10
	// namedFiles is how many of the files that were cut off a note names.
	namedFiles = 50
)

type paging struct {
	Offset uint `json:"offset,omitempty" jsonschema:"where to go on after a cut, as its note says"`
}

// page returns text from the offset on, with a note if that is too long.
func (p paging) page(text string) (string, error) {
	if p.Offset >= uint(len(text)) {
		return "", fmt.Errorf("offset %d is past the end of the %d bytes that there are now; start again without it", p.Offset, len(text))
	}
	start := int(p.Offset)
	shown := firstPage(text[start:])
	end := start + len(shown)
	if end == len(text) {
		return shown, nil
	}
	return fmt.Sprintf("%s\n[Cut at %d of %d bytes. Go on with offset %d.%s]\n", shown, end, len(text), end, nameFiles(text[end:])), nil
}

// firstPage cuts after a line, or inside one that is longer than a page.
func firstPage(text string) string {
	if len(text) <= pageSize {
		return text
	}
	end := strings.LastIndexByte(text[:pageSize], '\n') + 1
	if end == 0 {
		for end = pageSize; end > pageSize-utf8.UTFMax && !utf8.RuneStart(text[end]); end-- {
		}
	}
	return text[:end]
}

func nameFiles(diff string) string {
	var names []string
	for _, section := range sections(diff) {
		if len(names) == namedFiles {
			names = append(names, "...")
			break
		}
		if paths := pathsOf(section); len(paths) > 0 {
			names = append(names, delta.Quote(paths[0]))
		}
	}
	if names == nil {
		return ""
	}
	return " Or fetch by paths the files still to come: " + strings.Join(names, ", ")
}

type selection struct {
	Paths []string `json:"paths,omitempty" jsonschema:"only these files or directories"`
	paging
}

func (s selection) show(root, diff string) (string, error) {
	wanted, err := s.below(root)
	if err != nil {
		return "", err
	}
	selects := func(file string) bool {
		return slices.ContainsFunc(wanted, func(dir string) bool { return delta.AtOrBelow(dir, file) })
	}
	if len(wanted) > 0 {
		diff = strings.Join(slices.DeleteFunc(sections(diff), func(section string) bool {
			paths := pathsOf(section)
			// What names no file is a note that some file is inexact, and is never hidden.
			return len(paths) > 0 && !slices.ContainsFunc(paths, selects)
		}), "")
	}
	if diff == "" {
		return "No changes.\n", nil
	}
	return s.page(diff)
}

// below returns the selected paths as a diff spells them. Models give full paths too.
func (s selection) below(root string) ([]string, error) {
	paths := make([]string, len(s.Paths))
	for i, given := range s.Paths {
		if !filepath.IsAbs(given) {
			given = filepath.Join(root, given)
		}
		var ok bool
		if paths[i], ok = state.Within(root, given); !ok {
			return nil, fmt.Errorf("%s is outside the project %s; give a path from its root", s.Paths[i], root)
		}
	}
	return paths, nil
}

// sections cuts a diff before each file and each comment. No line of a hunk starts like them.
func sections(diff string) []string {
	var list []string
	start, at := 0, 0
	for line := range strings.Lines(diff) {
		if at > start && (strings.HasPrefix(line, "diff --git ") || line[0] == '#') {
			list, start = append(list, diff[start:at]), at
		}
		at += len(line)
	}
	return append(list, diff[start:])
}

// pathsOf returns the paths in a section's header, the newer first.
func pathsOf(section string) []string {
	if end := strings.Index(section, "\n@@ "); end >= 0 {
		section = section[:end+1]
	}
	files, _, err := gitdiff.Parse(strings.NewReader(section))
	if err != nil || len(files) == 0 {
		return nil
	}
	return slices.DeleteFunc([]string{files[0].NewName, files[0].OldName}, func(name string) bool { return name == "" })
}
