package delta

import "bytes"

// Labels name the two sides in conflict markers.
type Labels struct{ Ours, Theirs string }

// Merge combines two texts that were both edited from base. Where they changed
// the same or adjacent lines differently, the result has both versions between
// conflict markers. It returns the number of such places.
func Merge(base, ours, theirs []byte, labels Labels) (merged []byte, conflicts int) {
	original := splitLines(base)
	our, their := newMergeSide(original, ours), newMergeSide(original, theirs)
	merged = make([]byte, 0, max(len(ours), len(theirs)))
	done := 0
	for len(our.edits) > 0 || len(their.edits) > 0 {
		from := min(our.nextStart(original), their.nextStart(original))
		ourFrom, theirFrom := from+our.shift, from+their.shift
		to := from
		for our.takeUpTo(&to) || their.takeUpTo(&to) { //nolint:revive // The condition does the work.
		}
		ourText, theirText := our.text.span(ourFrom, to+our.shift), their.text.span(theirFrom, to+their.shift)
		merged = append(merged, original.span(done, from)...)
		switch baseText := original.span(from, to); {
		case bytes.Equal(ourText, baseText):
			merged = append(merged, theirText...)
		case bytes.Equal(theirText, baseText) || bytes.Equal(ourText, theirText):
			merged = append(merged, ourText...)
		default:
			merged = appendConflict(merged, ourText, theirText, labels, lineEnding(ours, theirs))
			conflicts++
		}
		done = to
	}
	return append(merged, original.span(done, original.count())...), conflicts
}

type mergeSide struct {
	text lines
	// edits are those not merged yet.
	edits []edit
	// shift is the number of lines that the merged edits added.
	shift int
}

func newMergeSide(base lines, text []byte) *mergeSide {
	side := splitLines(text)
	return &mergeSide{text: side, edits: diffLines(base, side)}
}

func (s *mergeSide) nextStart(base lines) int {
	if len(s.edits) == 0 {
		return base.count()
	}
	return s.edits[0].a0
}

// takeUpTo takes the next edit if it starts by base line *end, and moves *end
// past it.
func (s *mergeSide) takeUpTo(end *int) bool {
	if len(s.edits) == 0 || s.edits[0].a0 > *end {
		return false
	}
	e := s.edits[0]
	s.edits, s.shift, *end = s.edits[1:], e.b1-e.a1, max(*end, e.a1)
	return true
}

// lineEnding returns the ending of the first line that has one.
func lineEnding(texts ...[]byte) string {
	for _, text := range texts {
		if i := bytes.IndexByte(text, '\n'); i > 0 && text[i-1] == '\r' {
			return "\r\n"
		} else if i >= 0 {
			break
		}
	}
	return "\n"
}

// appendConflict leaves the lines that both versions start or end with outside
// the markers.
func appendConflict(out, ours, theirs []byte, labels Labels, ending string) []byte {
	our, their := splitLines(ours), splitLines(theirs)
	differing := trimLines(our, their)
	section := func(marker string, text []byte) {
		out = append(append(append(out, marker...), ending...), text...)
		if out[len(out)-1] != '\n' {
			out = append(out, ending...)
		}
	}
	out = append(out, our.span(0, differing.a0)...)
	section("<<<<<<< "+labels.Ours, our.span(differing.a0, differing.a1))
	section("=======", their.span(differing.b0, differing.b1))
	section(">>>>>>> "+labels.Theirs, nil)
	return append(out, our.span(differing.a1, our.count())...)
}
