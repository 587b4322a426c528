package engine

import (
	"io/fs"
	"slices"
	"strings"

	"github.com/bluekeyes/go-gitdiff/gitdiff"
)

// Git's file modes.
const (
	gitTypeBits   fs.FileMode = 0o170000
	gitLink       fs.FileMode = 0o120000
	gitSubmodule  fs.FileMode = 0o160000
	gitExecutable fs.FileMode = 0o100
)

const (
	gitHeader = "diff --git "
	devNull   = "/dev/null"
)

// fileDiff is one file's part of a unified diff.
type fileDiff struct {
	// File's text fragments are replaced by hunks, which take far less memory.
	*gitdiff.File
	hunks []hunk
	// names lists what a header of diff -u may mean, likeliest first.
	names []string
	// opensCommit is set on the first file of each commit in a series.
	opensCommit bool
	// mayCreate is set if the only hunk expects nothing of the old file, not even that it exists.
	mayCreate bool
}

type hunk struct {
	body span
	// at is the line where the header says that the old lines start, from zero.
	at int
	// atStart and atEnd are set if missing context shows the hunk to touch that end of the file.
	atStart, atEnd bool
	// oldOpen and newOpen are set if that side's last line has no newline.
	oldOpen, newOpen bool
}

func (d *fileDiff) op() Op {
	switch {
	case d.IsNew || d.IsCopy:
		return OpAdd
	case d.IsDelete:
		return OpDelete
	case d.IsRename:
		return OpMove
	}
	return OpUpdate
}

// creating returns a copy that makes its file. A parsed patch must not change.
func (d *fileDiff) creating() *fileDiff {
	created := *d
	created.File = new(*d.File)
	created.IsNew = true
	return &created
}

// unifiedStarts lists how the output of diff and of version control tools begins.
func unifiedStarts() []string {
	return []string{"diff ", "--- ", "Index: ", "index ", "=== ", "Only in ", "Binary files ", "File ", "Symbolic links ",
		"Common subdirectories: ", "commit ", "tag ", "From ", "From: ", "# HG changeset"}
}

func startsUnifiedDiff(line string) bool {
	return startsWithAny(line, unifiedStarts()) && !hasLoneCR(line)
}

func startsWithAny(line string, starts []string) bool {
	return slices.ContainsFunc(starts, func(start string) bool { return strings.HasPrefix(line, start) })
}

func parseUnified(whole string) (*Patch, error) {
	text := trimLeft(strings.TrimPrefix(whole, byteOrderMark))
	// A CR in a header line means that the whole diff was saved with CRLF.
	if first, _, _ := strings.Cut(text, "\n"); strings.HasSuffix(first, "\r") {
		text = strings.ReplaceAll(text, "\r\n", "\n")
	}
	if !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	// A shell's $(...) also drops the blank line that ends binary data.
	input := text
	if strings.Contains(text, "\nGIT binary patch\n") && !strings.HasSuffix(text, "\n\n") {
		input += "\n"
	}
	files, _, err := gitdiff.Parse(&lineReader{Reader: strings.NewReader(input), rest: input})
	if err != nil {
		return nil, invalidDiff(clip(strings.TrimPrefix(err.Error(), "gitdiff: "), maxEchoed))
	}
	s := diffScanner{text: text}
	patch := &Patch{text: text, diffs: make([]fileDiff, len(files))}
	for i, file := range files {
		if patch.diffs[i], err = s.file(file); err != nil {
			return nil, err
		}
	}
	if _, err := s.header(); err != nil {
		return nil, err
	}
	if len(files) == 0 {
		notCodex := badFirstLine(whole)
		if notCodex.Help == "" {
			notCodex.Help = "It is not a unified diff either: it has no file header followed by a hunk."
		}
		return nil, notCodex
	}
	patch.remarks = s.remarks
	return patch, nil
}

func invalidDiff(reason string) *Error {
	return newError(ErrMalformed, "Invalid unified diff: %s", reason).
		withHelp("Make the diff again with git diff or diff -u. The counts in each @@ line must match the lines below it.")
}
