package engine

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
	"unsafe"
)

// splitting says what ends a line.
type splitting int

const (
	atLF       splitting = iota // a CR is text
	atLFOrCRLF                  // a lone CR is text
	atAnyEnding
)

// blockLines is how many lines share one stored offset. An offset for every
// line would outweigh a file of short lines.
const blockLines = 32

// text is a file's content as numbered lines, counted from zero.
type text struct {
	bom    string // set aside, so that it does not hide line one
	data   string
	split  splitting
	ending string // of new lines
	blocks []int32
	lines  int
}

// view returns data, which must never change, as a string without a copy.
func view(data []byte) string { return unsafe.String(unsafe.SliceData(data), len(data)) }

func newText(data string, split splitting, bomIsText bool) *text {
	t := &text{data: data, split: split, ending: "\n"}
	if rest, ok := strings.CutPrefix(data, byteOrderMark); ok && !bomIsText {
		t.bom, t.data = byteOrderMark, rest
	}
	if returns := strings.Count(data, "\r"); split == atAnyEnding && (returns == 0 || returns == strings.Count(data, "\r\n")) {
		t.split = atLFOrCRLF // the same lines, found faster
	}
	if lf := strings.IndexByte(data, '\n'); split != atLF && lf > 0 && data[lf-1] == '\r' {
		t.ending = "\r\n"
	} else if lf < 0 && t.split == atAnyEnding {
		t.ending = "\r"
	}
	for rest := t.data; rest != ""; t.lines++ {
		if t.lines%blockLines == 0 {
			t.blocks = append(t.blocks, int32(len(t.data)-len(rest)))
		}
		_, rest = t.cut(rest)
	}
	return t
}

// cut returns the first line of data, without its ending, and the rest.
func (t *text) cut(data string) (line, rest string) {
	if t.split == atAnyEnding {
		for i := range len(data) {
			switch data[i] {
			case '\r':
				return data[:i], strings.TrimPrefix(data[i+1:], "\n")
			case '\n':
				return data[:i], data[i+1:]
			}
		}
		return data, ""
	}
	i := strings.IndexByte(data, '\n')
	switch {
	case i < 0:
		return data, ""
	case i > 0 && data[i-1] == '\r' && t.split == atLFOrCRLF:
		return data[:i-1], data[i+1:]
	}
	return data[:i], data[i+1:]
}

// from returns the data from the start of a line on.
func (t *text) from(line int) string {
	if line >= t.lines {
		return ""
	}
	rest := t.data[t.blocks[line/blockLines]:]
	for range line % blockLines {
		_, rest = t.cut(rest)
	}
	return rest
}

// unterminated reports whether the last line has no ending.
func (t *text) unterminated() bool {
	return t.data != "" && !strings.HasSuffix(t.data, "\n") && (t.split != atAnyEnding || !strings.HasSuffix(t.data, "\r"))
}

// edit replaces remove lines, from line at on, with the first add new lines of a body.
type edit struct {
	at, remove, add int
	lines           body
}

// appendEdits adds the edits of a body whose first old lines, that many, were
// found at a line, and of which that many new lines count. Context stays as it
// is in the file.
func appendEdits(edits []edit, lines body, at, old, updated int) []edit {
	run := edit{at: at, lines: lines}
	for old > 0 && updated > 0 {
		switch sign, _, _ := lines.next(); sign {
		case signRemove:
			run.remove++
			old--
		case signAdd:
			run.add++
			updated--
		default:
			if run.remove+run.add > 0 {
				edits = append(edits, run)
			}
			run = edit{at: run.at + run.remove + 1, lines: lines}
			old--
			updated--
		}
	}
	run.remove += old
	run.add += updated
	if run.remove+run.add > 0 {
		edits = append(edits, run)
	}
	return edits
}

// apply returns the content after edits that do not overlap.
func (t *text) apply(edits []edit) []byte {
	slices.SortStableFunc(edits, func(a, b edit) int { return cmp.Compare(a.at, b.at) })
	size := len(t.bom) + len(t.data) + len(t.ending)
	for _, e := range edits {
		for range e.add {
			line, _ := e.lines.nextNew()
			size += len(line) + len(t.ending)
		}
	}
	out := append(make([]byte, 0, size), t.bom...)
	rest, open := t.data, false
	for _, e := range edits {
		// Insertions may share a line with a removal that came first.
		if kept := len(rest) - len(t.from(e.at)); kept > 0 {
			out = append(out, rest[:kept]...)
			rest = rest[kept:]
			open = rest == "" && t.unterminated()
		}
		for range e.add {
			if open {
				out, open = append(out, t.ending...), false
			}
			line, _ := e.lines.nextNew()
			out = append(append(out, line...), t.ending...)
		}
		for range e.remove {
			_, rest = t.cut(rest)
		}
	}
	out = append(out, rest...)
	if t.bom != "" && bytes.HasPrefix(out[len(t.bom):], []byte(byteOrderMark)) && !strings.HasPrefix(t.data, byteOrderMark) {
		return out[len(t.bom):] // the patch brought a mark of its own
	}
	return out
}
