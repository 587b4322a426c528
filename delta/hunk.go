package delta

import (
	"bytes"
	"slices"
	"strconv"
	"unicode/utf8"
)

const (
	contextLines = 3
	// maxHeading is how much of the enclosing declaration follows "@@", as in git.
	maxHeading = 80
	noNewline  = "\n\\ No newline at end of file\n"
)

// Hunk is a run of nearby changes with the lines around them.
type Hunk struct {
	old, new lines
	edits    []edit
	heading  []byte
	// skipped counts the file's lines that come before old and new.
	skipped int
}

// Hunks returns the differences between two texts, in order.
func Hunks(before, after []byte) []Hunk { return hunksAfter(0, before, after) }

func hunksAfter(skipped int, before, after []byte) []Hunk {
	a, b := splitLines(before), splitLines(after)
	var hunks []Hunk
	var heading []byte
	searched := 0
	for edits := diffLines(a, b); len(edits) > 0; {
		n := 1
		for n < len(edits) && edits[n].a0-edits[n-1].a1 <= 2*contextLines {
			n++
		}
		start := max(edits[0].a0-contextLines, 0)
		if found := lastHeading(a, searched, start); found != nil {
			heading = found
		}
		hunks = append(hunks, Hunk{old: a, new: b, edits: edits[:n], heading: heading, skipped: skipped})
		edits, searched = edits[n:], start
	}
	return hunks
}

// lastHeading finds the last line in from..to that starts like a declaration.
func lastHeading(text lines, from, to int) []byte {
	for i := to - 1; i >= from; i-- {
		line := text.line(i)
		if c := line[0]; c|0x20 >= 'a' && c|0x20 <= 'z' || c == '_' || c == '$' {
			end := min(len(line), maxHeading)
			for end < len(line) && !utf8.RuneStart(line[end]) {
				end--
			}
			return bytes.TrimRight(line[:end], " \t\r\n")
		}
	}
	return nil
}

// Pick returns before with only the chosen hunks applied. They must come, in
// order, from one call of [Hunks] on the same text.
func Pick(before []byte, chosen []Hunk) []byte {
	result := make([]byte, 0, len(before))
	done := 0
	for _, h := range chosen {
		for _, e := range h.edits {
			result = append(result, before[done:h.old.starts[e.a0]]...)
			result = append(result, h.new.span(e.b0, e.b1)...)
			done = h.old.starts[e.a1]
		}
	}
	return append(result, before[done:]...)
}

// String returns the hunk as in a unified diff, from its "@@" line on.
func (h Hunk) String() string { return string(h.appendTo(nil)) }

func (h Hunk) appendTo(out []byte) []byte {
	first, last := h.edits[0], h.edits[len(h.edits)-1]
	lead, trail := min(first.a0, contextLines), min(h.old.count()-last.a1, contextLines)
	out = appendRange(append(out, "@@ -"...), h.skipped+first.a0-lead, h.skipped+last.a1+trail)
	out = appendRange(append(out, " +"...), h.skipped+first.b0-lead, h.skipped+last.b1+trail)
	out = append(out, " @@"...)
	if h.heading != nil {
		out = append(append(out, ' '), h.heading...)
	}
	out = append(out, '\n')
	done := first.a0 - lead
	for _, e := range h.edits {
		out = appendLines(out, ' ', h.old, done, e.a0)
		out = appendLines(out, '-', h.old, e.a0, e.a1)
		out = appendLines(out, '+', h.new, e.b0, e.b1)
		done = e.a1
	}
	return appendLines(out, ' ', h.old, done, done+trail)
}

func appendRange(out []byte, from, to int) []byte {
	// An empty range is named by the line before it.
	out = strconv.AppendInt(out, int64(min(from+1, to)), 10)
	if to-from != 1 {
		out = strconv.AppendInt(append(out, ','), int64(to-from), 10)
	}
	return out
}

func appendLines(out []byte, mark byte, text lines, from, to int) []byte {
	// Growing by steps would leave several copies of a large file for the collector.
	out = slices.Grow(out, len(text.span(from, to))+to-from+len(noNewline))
	for i := from; i < to; i++ {
		out = append(append(out, mark), text.line(i)...)
	}
	if from < to && out[len(out)-1] != '\n' {
		out = append(out, noNewline...)
	}
	return out
}
