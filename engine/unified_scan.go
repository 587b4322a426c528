package engine

import (
	"strconv"
	"strings"

	"github.com/bluekeyes/go-gitdiff/gitdiff"
)

// diffScanner walks the text beside gitdiff's result, for what that leaves
// out: where the hunks are, the names as written, and the lines that it skipped.
type diffScanner struct {
	text   string
	offset int
	// afterHunk is set while lines could still be mistaken for the last hunk's.
	afterHunk bool
	// newCommit is set if a commit has begun since the last file.
	newCommit bool
	remarks   []span
}

func (s *diffScanner) peek() string {
	line, _, _ := strings.Cut(s.text[s.offset:], "\n")
	return line
}

func (s *diffScanner) next() string {
	line := s.peek()
	s.offset = min(s.offset+len(line)+1, len(s.text))
	return line
}

func (s *diffScanner) errorHere(reason string) *Error {
	return invalidDiff("line " + strconv.Itoa(strings.Count(s.text[:s.offset], "\n")) + ": " + reason)
}

// rawHeader is git's, or else holds a file's names as written after "---" and "+++".
type rawHeader struct {
	git          bool
	old, updated string
}

// header moves to the next file's header. On the way it refuses changes that would be dropped unseen.
func (s *diffScanner) header() (rawHeader, error) {
	for s.offset < len(s.text) {
		start := s.offset
		line := s.next()
		s.newCommit = s.newCommit || opensCommit(line)
		if isRemark(line) {
			s.remarks = append(s.remarks, span{int32(start), int32(start + len(line))})
		}
		if strings.HasPrefix(line, gitHeader) {
			s.afterHunk = false
			return rawHeader{git: true}, nil
		}
		if strings.HasPrefix(line, "--- ") && strings.HasPrefix(s.peek(), "+++ ") {
			header := rawHeader{old: headerName(line), updated: headerName(s.next())}
			if !isHunkHeader(s.peek()) {
				return header, s.errorHere("a file header is not followed by a hunk header such as '@@ -1,2 +1,3 @@'")
			}
			return header, nil
		}
		switch {
		case strings.HasPrefix(line, "Binary files ") && strings.HasSuffix(line, " differ"):
			return rawHeader{}, noBinaryData(line)
		case startsWithAny(line, []string{"diff --cc ", "diff --combined "}):
			return rawHeader{}, s.errorHere("a merge's combined diff cannot be applied").withHelp("Make the diff against one parent, with git show --first-parent.")
		case trimRight(line) == beginMarker && !s.newCommit: // A commit's message may quote a patch.
			return rawHeader{}, s.errorHere("a patch in the Codex language follows the diff").withHelp("Send the two separately.")
		case line == "" || line[0] == signContext:
		case !s.afterHunk:
		case line != "-- " && line != "--" && (line[0] == signAdd || line[0] == signRemove || strings.HasPrefix(line, chunkMarker)):
			return rawHeader{}, s.errorHere(quote(line) + " lies past the end of the hunk above")
		default:
			s.afterHunk = false
		}
	}
	return rawHeader{}, nil
}

// opensCommit recognises the first line that git show and git format-patch write for a commit.
func opensCommit(line string) bool {
	const shortestID = 7
	word, rest, _ := strings.Cut(line, " ")
	id, _, _ := strings.Cut(rest, " ")
	return (word == "From" || word == "commit") && len(id) >= shortestID && strings.Trim(id, "0123456789abcdef") == ""
}

// isRemark recognises what diff -r writes in place of a change that it does not show.
func isRemark(line string) bool {
	return strings.HasPrefix(line, "Only in ") && strings.Contains(line, ": ") ||
		strings.HasPrefix(line, "File ") && strings.Contains(line, " while file ") ||
		strings.HasPrefix(line, "Symbolic links ") && strings.HasSuffix(line, " differ")
}

func isHunkHeader(line string) bool {
	return strings.HasPrefix(line, "@@ -") && len(line) >= len("@@ -1 +1 @@")
}

func noBinaryData(what string) error {
	return newError(ErrMalformed, "Invalid unified diff: it has no data for a binary file: %s", clip(what, maxEchoed)).
		withHelp("Make the diff again with git diff --binary.")
}

func headerName(line string) string {
	name, _, _ := strings.Cut(withTab(strings.TrimRight(line[len("--- "):], " ")), "\t")
	if unquoted, err := strconv.Unquote(name); err == nil && name[0] == '"' {
		return unquoted
	}
	return name
}

func (s *diffScanner) file(file *gitdiff.File) (fileDiff, error) {
	d := fileDiff{File: file}
	header, err := s.header()
	if err != nil {
		return d, err
	}
	d.opensCommit, s.newCommit = s.newCommit, false
	if header.git {
		s.skipGitHeader(file)
		// A header that git did not write may lack its "new file" or "deleted file" line.
		file.IsNew, file.IsDelete = file.IsNew || file.OldName == devNull, file.IsDelete || file.NewName == devNull
	} else {
		d.names = header.candidates(file)
	}
	d.mayCreate = len(file.TextFragments) == 1 && file.TextFragments[0].OldPosition == 0 && file.TextFragments[0].OldLines == 0
	for _, fragment := range file.TextFragments {
		d.hunks = append(d.hunks, s.hunk(fragment))
	}
	file.TextFragments = nil
	s.afterHunk = !file.IsBinary
	name := file.NewName
	if file.IsDelete {
		name = file.OldName
	}
	switch {
	case file.OldMode&gitTypeBits == gitSubmodule || file.NewMode&gitTypeBits == gitSubmodule:
		return d, newError(ErrRefused, "patch rejected: %s is a submodule", quote(name)).
			withHelp("Leave it out of the diff, and check out the commit with git.")
	case file.IsNew && file.IsDelete, file.IsRename && file.IsCopy, (file.IsNew || file.IsDelete) && (file.IsRename || file.IsCopy):
		return d, s.errorHere("the header of " + quote(name) + " has more than one of new, deleted, renamed and copied")
	case file.IsBinary && file.BinaryFragment == nil && !file.IsDelete:
		return d, noBinaryData(name)
	case d.op() == OpUpdate && len(d.hunks) == 0 && !file.IsBinary && file.NewMode == 0:
		return d, s.errorHere("no hunk header such as '@@ -1,2 +1,3 @@' follows for " + quote(name))
	}
	if d.names == nil {
		d.names = []string{name}
		if d.op() == OpUpdate && file.OldName != name { // git diff --no-index
			d.names = append(d.names, file.OldName)
		}
	}
	return d, nil
}

func (s *diffScanner) skipGitHeader(file *gitdiff.File) {
	for isHeaderLine(s.peek()) {
		s.next()
	}
	if file.IsBinary {
		s.next()
	}
}

func (s *diffScanner) hunk(fragment *gitdiff.TextFragment) hunk {
	s.next()
	h := hunk{
		body:    span{start: int32(s.offset)},
		at:      int(min(max(fragment.OldPosition, 0), MaxFileSize)),
		atStart: fragment.OldPosition <= 1 && fragment.LeadingContext < fragment.TrailingContext,
		atEnd:   fragment.LeadingContext > 0 && fragment.TrailingContext == 0,
	}
	if fragment.OldLines > 0 {
		h.at = max(h.at-1, 0)
	}
	for _, line := range fragment.Lines {
		s.next()
		for strings.HasPrefix(s.peek(), `\ `) {
			s.next()
			h.oldOpen, h.newOpen = h.oldOpen || line.Old(), h.newOpen || line.New()
			h.atEnd = true
		}
	}
	h.body.end = int32(s.offset)
	return h
}

// candidates lists the files that a header of diff -u may mean. Unlike git's,
// it does not say whether its first directories belong to the path.
func (h rawHeader) candidates(file *gitdiff.File) []string {
	oldTop, oldRest, _ := strings.Cut(h.old, "/")
	newTop, newRest, _ := strings.Cut(h.updated, "/")
	var names []string
	switch {
	case h.old == devNull && newTop == "b" && newRest != "":
		return []string{newRest}
	case h.updated == devNull && oldTop == "a" && oldRest != "":
		return []string{oldRest}
	case oldTop == "a" && newTop == "b" && oldRest == newRest && oldRest != "":
		return []string{newRest}
	case oldTop != newTop && oldRest == newRest && oldRest != "":
		names = []string{newRest} // two trees were compared
	}
	for _, name := range []string{file.NewName, file.OldName, h.old} {
		if name != "" && name != devNull {
			names = append(names, name)
		}
	}
	return names
}
