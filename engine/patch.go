package engine

import "strings"

// Size limits, in bytes.
const (
	MaxPatchSize = 256 << 20
	// MaxFileSize bounds a file that a patch edits. Deleting or renaming one has no limit.
	MaxFileSize = 512 << 20
)

// Op is what a patch does to one file.
type Op string

// The operations. A move may change the content too.
const (
	OpAdd    Op = "add"
	OpUpdate Op = "update"
	OpDelete Op = "delete"
	OpMove   Op = "move"
)

// Patch is a parsed patch in either language. It is immutable, so it can be
// verified any number of times.
type Patch struct {
	// EnvironmentID names the overlay that the patch is meant for, if it says.
	EnvironmentID string

	text       string
	operations []operation // the Codex language
	diffs      []fileDiff  // a unified diff
	remarks    []span      // its lines that tell of a change and do not hold it
}

// span is a range of a patch's text. Offsets, unlike substrings, do not keep
// the outgrown buffers of a stream alive.
type span struct{ start, end int32 }

func (s span) in(text string) string { return text[s.start:s.end] }

func (s span) empty() bool { return s.start == s.end }

// extend makes s end with the line next.
func (s *span) extend(next span) {
	if s.empty() {
		s.start = next.start
	}
	s.end = next.end
}

type operation struct {
	op       Op
	path, to string // as the patch spells them
	line     int
	added    span // the "+" lines of an Add
	chunks   []chunk
}

type chunk struct {
	headers   span // the "@@" lines
	body      span
	endOfFile bool
}

// body reads the " ", "-" and "+" lines of a chunk or of a unified diff's hunk.
type body struct {
	rest string
	// keepCR makes a CR before the LF part of the line, as in a unified diff.
	keepCR bool
}

const (
	signContext = ' '
	signRemove  = '-'
	signAdd     = '+'
	// signNote starts a unified diff's "\ No newline at end of file".
	signNote = '\\'
)

// next returns a line's sign and its text. A fully empty line is context.
func (b *body) next() (sign byte, text string, ok bool) {
	for b.rest != "" {
		var line string
		line, b.rest, _ = strings.Cut(b.rest, "\n")
		if !b.keepCR {
			line = dropCRs(line)
		}
		if line == "" {
			return signContext, "", true
		}
		if line[0] != signNote {
			return line[0], line[1:], true
		}
	}
	return 0, "", false
}

func (b *body) nextOld() (string, bool) { return b.nextExcept(signAdd) }

func (b *body) nextNew() (string, bool) { return b.nextExcept(signRemove) }

func (b *body) nextExcept(skipped byte) (string, bool) {
	for {
		if sign, text, ok := b.next(); !ok || sign != skipped {
			return text, ok
		}
	}
}

// side sums up the old or the new lines of a body.
type side struct {
	lines     int
	endsBlank bool
}

func (b *body) sides() (old, updated side) {
	for rest := *b; ; {
		sign, text, ok := rest.next()
		if !ok {
			return old, updated
		}
		if sign != signAdd {
			old = side{old.lines + 1, text == ""}
		}
		if sign != signRemove {
			updated = side{updated.lines + 1, text == ""}
		}
	}
}

// dropCRs removes up to two, as Codex does.
func dropCRs(line string) string {
	return strings.TrimSuffix(strings.TrimSuffix(line, "\r"), "\r")
}

// addedContent returns the file that the "+" lines of an Add describe.
func addedContent(lines string) []byte {
	content := make([]byte, 0, len(lines))
	for b := (body{rest: lines}); ; {
		text, ok := b.nextNew()
		if !ok {
			return content
		}
		content = append(append(content, text...), '\n')
	}
}
