package engine

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/bluekeyes/go-gitdiff/gitdiff"

	"patchfs/delta"
)

// applyHunks returns a file's content after the hunks of a unified diff. Lines
// must match exactly, but may have moved, and may have other endings than in the diff.
func applyHunks(patch string, hunks []hunk, data []byte, file target) ([]byte, error) {
	content := view(data)
	if isUTF16(content) {
		return nil, file.utf16Error(content)
	}
	p := hunkPlacer{target: file, patch: patch, hunks: hunks}
	edits, err := p.place(content, atLF)
	if err != nil && (strings.Contains(content, "\r") || p.hasCRLF()) {
		split := atLFOrCRLF
		if !strings.Contains(content, "\n") {
			split = atAnyEnding
		}
		if edits, err = p.place(content, split); err == nil {
			file.warnings.add("%s: the diff's line endings differ from the file's, which were kept", file.name)
		}
	}
	if err != nil {
		if utf8Fault(content) != "" {
			err.Help += "\nThe file is not UTF-8, and its lines are matched as bytes."
		}
		return nil, err
	}
	if clash := encodingClash(content, edits); clash != "" {
		file.warnings.add("%s: %s", file.name, clash)
	}
	if p.moved != "" {
		file.warnings.add("%s: %s", file.name, p.moved)
	}
	out := p.text.apply(edits)
	if hunks[len(hunks)-1].newOpen {
		out = bytes.TrimSuffix(out, []byte(p.text.ending))
	}
	return out, nil
}

type hunkPlacer struct {
	*finder
	target
	patch string
	hunks []hunk
	// moved describes the first hunk that was not where its header said.
	moved string
}

func (p *hunkPlacer) hasCRLF() bool {
	return slices.ContainsFunc(p.hunks, func(h hunk) bool { return strings.Contains(h.body.in(p.patch), "\r\n") })
}

func (p *hunkPlacer) place(content string, split splitting) ([]edit, *Error) {
	lines := func(h hunk) body { return body{rest: h.body.in(p.patch), keepCR: split == atLF} }
	bomIsText := strings.HasPrefix(content, byteOrderMark) && slices.ContainsFunc(p.hunks, func(h hunk) bool { return expectsBOM(lines(h)) })
	p.finder, p.moved = newFinder(newText(content, split, bomIsText)), ""
	added := make([]int, len(p.hunks))
	for i, h := range p.hunks {
		hunkLines := lines(h)
		old, updated := hunkLines.sides()
		p.add(hunkLines, old.lines)
		added[i] = updated.lines
	}
	var edits []edit
	cursor, shift := 0, 0
	for id, h := range p.hunks {
		sought := p.patterns[id]
		at, ok := p.locateHunk(id, cursor, h.at+shift)
		if !ok {
			return nil, p.explain(id, cursor)
		}
		if shift = at - h.at; shift != 0 && p.moved == "" {
			p.moved = fmt.Sprintf("hunk %d was applied at line %d, not at line %d as its header says", id+1, at+1, h.at+1)
		}
		edits = appendEdits(edits, sought.lines, at, sought.length, added[id])
		cursor = at + sought.length
	}
	return edits, nil
}

// locateHunk returns the match nearest to the expected line, from the cursor on.
func (p *hunkPlacer) locateHunk(id, cursor, expected int) (int, bool) {
	h, length := p.hunks[id], p.patterns[id].length
	switch {
	case h.oldOpen && !p.text.unterminated():
		return 0, false
	case h.atEnd:
		expected = p.text.lines - length
	case h.atStart:
		expected = 0
	}
	if expected >= cursor && (expected == 0 || !h.atStart) && p.matchesAt(id, expected, exact) {
		return expected, true
	}
	if h.atStart || h.atEnd || length == 0 {
		return 0, false
	}
	first, last, ok := p.bounds(id, exact)
	if !ok || last < cursor {
		return 0, false
	}
	if last <= expected || first == last {
		return last, true
	}
	before, after := p.around(id, exact, cursor, expected)
	if before < 0 || after-expected < expected-before {
		return after, true
	}
	return before, true
}

func (p *hunkPlacer) explain(id, cursor int) *Error {
	h, sought := p.hunks[id], p.patterns[id]
	reason := fmt.Sprintf("it adds lines after line %d, and the file has %d.", h.at, p.text.lines)
	if sought.length > 0 {
		misplaced := "but that is before the end of the previous hunk."
		switch {
		case h.oldOpen && !p.text.unterminated():
			misplaced = "but the hunk expects no newline at the end of the file."
		case h.atEnd:
			misplaced = "but a hunk with no context after its changes must match the end of the file."
		case h.atStart:
			misplaced = "but a hunk for line 1 with less context before than after must match the start of the file."
		}
		reason = p.describeClosest(sought, cursor, exact, misplaced)
	}
	return p.linesNotFound(sought).withHelp("%s: hunk %d of %d: %s", p.name, id+1, len(p.hunks), reason)
}

// applyBinary returns a file's content after a git binary patch. Such a patch
// has no context, so the blob id in its header has to vouch for the old content.
func applyBinary(d *fileDiff, data []byte, file target) ([]byte, error) {
	mismatch := newError(ErrMismatch, "Failed to apply the binary patch to %s", file.absolute)
	if !d.IsNew && d.OldOIDPrefix != string(delta.BlobID(data)) {
		return nil, mismatch.withHelp("%s does not have the SHA-1 blob id in the diff's index line. Make the diff again.", file.name)
	}
	out := bytes.NewBuffer([]byte{})
	if err := gitdiff.Apply(out, bytes.NewReader(data), d.File, gitdiff.WithMaxBinaryFragmentBytes(MaxFileSize)); err != nil {
		return nil, mismatch.withHelp("%s: %v. Make the diff again.", file.name, err)
	}
	return out.Bytes(), nil
}
