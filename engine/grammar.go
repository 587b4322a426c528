package engine

import (
	"slices"
	"strings"
	"unicode"
)

const (
	beginMarker       = "*** Begin Patch"
	endMarker         = "*** End Patch"
	environmentMarker = "*** Environment ID:"
	addMarker         = "*** Add File: "
	deleteMarker      = "*** Delete File: "
	updateMarker      = "*** Update File: "
	moveMarker        = "*** Move to: "
	endOfFileMarker   = "*** End of File"
	chunkMarker       = "@@"
	wrapperEnd        = "EOF"
	byteOrderMark     = "\ufeff"
)

func wrapperStarts() []string { return []string{"<<EOF", "<<'EOF'", `<<"EOF"`} }

func isWrapperStart(line string) bool { return slices.Contains(wrapperStarts(), dropCRs(line)) }

func trimLeft(s string) string { return strings.TrimLeftFunc(s, unicode.IsSpace) }

func trimRight(s string) string {
	if n := len(s); n > 0 && s[n-1] > ' ' && s[n-1] <= '~' {
		return s
	}
	return strings.TrimRightFunc(s, unicode.IsSpace)
}

// grammar reads the lines that follow "*** Begin Patch". Whole texts and
// streams differ only in how they find the first line and the last.
type grammar struct {
	environmentID string
	operations    []operation
	lines         int // read since the begin marker
	ended         bool
}

// current returns the operation being read, or nil before the first.
func (g *grammar) current() *operation {
	if len(g.operations) == 0 {
		return nil
	}
	return &g.operations[len(g.operations)-1]
}

func (g *grammar) inUpdate() bool {
	op := g.current()
	return op != nil && (op.op == OpUpdate || op.op == OpMove)
}

// marker returns a line as it is compared with the markers. In an Update a
// leading space makes it context.
func (g *grammar) marker(line string) string {
	if g.inUpdate() {
		return trimRight(line)
	}
	return strings.TrimSpace(line)
}

// read takes the next line, which lies at the given place with its newline.
func (g *grammar) read(line string, at span) error {
	g.lines++
	line = dropCRs(line)
	marker := g.marker(line)
	if strings.HasPrefix(marker, "*** ") {
		if handled, err := g.readMarker(marker); handled {
			return err
		}
	}
	switch op := g.current(); {
	case g.inUpdate():
		return g.readUpdate(op, line, marker, at)
	case op != nil && op.op == OpAdd && strings.HasPrefix(line, "+"):
		op.added.extend(at)
		return nil
	}
	return g.errorf("'%s' is not a valid hunk header. Valid hunk headers: "+
		"'*** Add File: {path}', '*** Delete File: {path}', '*** Update File: {path}'", clip(marker, maxEchoed))
}

// end takes the last line, which may be indented in any state.
func (g *grammar) end() error { return g.read(endMarker, span{}) }

func (g *grammar) readMarker(marker string) (handled bool, err error) {
	if marker == endMarker {
		g.ended = true
		return true, g.closeOperation(marker)
	}
	if id, ok := strings.CutPrefix(marker, environmentMarker); ok && g.current() == nil {
		return true, g.setEnvironment(strings.TrimSpace(id))
	}
	for _, header := range [...]struct {
		marker string
		op     Op
	}{{addMarker, OpAdd}, {deleteMarker, OpDelete}, {updateMarker, OpUpdate}} {
		if path, ok := strings.CutPrefix(marker, header.marker); ok {
			if err := g.closeOperation(marker); err != nil {
				return true, err
			}
			g.operations = append(g.operations, operation{op: header.op, path: strings.Clone(path), line: g.lineNumber()})
			return true, nil
		}
	}
	return false, nil
}

func (g *grammar) setEnvironment(id string) error {
	switch {
	case g.environmentID != "":
		return invalidPatch("apply_patch environment_id cannot be specified more than once")
	case id == "":
		return invalidPatch("apply_patch environment_id cannot be empty")
	}
	g.environmentID = strings.Clone(id)
	return nil
}

// closeOperation checks that the current operation may end at marker.
func (g *grammar) closeOperation(marker string) error {
	op := g.current()
	switch {
	case op == nil:
		return nil
	case op.op == OpUpdate && len(op.chunks) == 0:
		return invalidHunk(op.line, "Update file hunk for path '%s' is empty", clip(op.path, maxEchoed))
	case len(op.chunks) == 0 || !op.chunks[len(op.chunks)-1].body.empty():
		return nil
	case marker == endMarker:
		return g.emptyChunk()
	}
	return g.unexpectedLine(marker)
}

func (g *grammar) readUpdate(op *operation, line, marker string, at span) error {
	opensChunk := marker == chunkMarker || strings.HasPrefix(marker, chunkMarker+" ")
	isContent := line == "" || line[0] == signContext || line[0] == signRemove || line[0] == signAdd
	if len(op.chunks) == 0 {
		to, moves := strings.CutPrefix(marker, moveMarker)
		switch {
		case moves && op.op == OpUpdate:
			op.op, op.to = OpMove, strings.Clone(to)
			return nil
		case marker == endOfFileMarker:
			return nil
		case !opensChunk && !isContent:
			return g.unexpectedLine(line)
		}
		op.chunks = append(op.chunks, chunk{})
	}
	switch last := &op.chunks[len(op.chunks)-1]; {
	case opensChunk && last.body.empty():
		last.headers.extend(at)
	case opensChunk:
		if len(op.chunks) == cap(op.chunks) { // doubling leaves less garbage than append's growth
			op.chunks = slices.Grow(op.chunks, len(op.chunks)+1)
		}
		op.chunks = append(op.chunks, chunk{headers: at})
	case last.endOfFile:
		if marker != "" {
			return g.expectedChunk(line)
		}
	case isContent:
		last.body.extend(at)
	case marker == endOfFileMarker && last.body.empty():
		return g.emptyChunk()
	case marker == endOfFileMarker:
		last.endOfFile = true
	case last.body.empty():
		return g.unexpectedLine(line)
	default:
		return g.expectedChunk(line)
	}
	return nil
}

func (g *grammar) patch(text string) *Patch {
	return &Patch{EnvironmentID: g.environmentID, text: text, operations: g.operations}
}

// lineNumber counts the begin marker as line one.
func (g *grammar) lineNumber() int { return g.lines + 1 }

func (g *grammar) errorf(format string, args ...any) error {
	return invalidHunk(g.lineNumber(), format, args...)
}

func (g *grammar) emptyChunk() error { return g.errorf("Update hunk does not contain any lines") }

func (g *grammar) unexpectedLine(line string) error {
	return g.errorf("Unexpected line found in update hunk: '%s'. Every line should start with "+
		"' ' (context line), '+' (added line), or '-' (removed line)", clip(line, maxEchoed))
}

func (g *grammar) expectedChunk(line string) error {
	return g.errorf("Expected update hunk to start with a @@ context marker, got: '%s'", clip(line, maxEchoed))
}

func invalidHunk(line int, format string, args ...any) error {
	return newError(ErrMalformed, "Invalid patch hunk on line %d: "+format, append([]any{line}, args...)...)
}

func invalidPatch(reason string) *Error { return newError(ErrMalformed, "Invalid patch: %s", reason) }

// badFirstLine is the error for a text that is no patch at all.
func badFirstLine(text string) *Error {
	err := invalidPatch("The first line of the patch must be '" + beginMarker + "'")
	switch first, _, _ := strings.Cut(trimLeft(text), "\n"); {
	case isUTF16(text):
		return err.withHelp("The patch is encoded as UTF-16. Save it as UTF-8 and try again.")
	case hasLoneCR(first):
		return err.withHelp("The patch's lines end with CR alone. Save it with LF or CRLF and try again.")
	case strings.HasPrefix(first, "\x1b["):
		return err.withHelp("The patch has a terminal's colour codes in it. Make it again with --color=never.")
	case strings.HasPrefix(first, "```"):
		return err.withHelp("Send the patch without the code fence around it.")
	case strings.HasPrefix(first, beginMarker+`\n`):
		return err.withHelp(`The patch has a backslash and an n where its newlines belong. Pass it in a heredoc.`)
	}
	return err
}

func hasLoneCR(line string) bool { return strings.Contains(trimRight(line), "\r") }

func badLastLine() *Error {
	return invalidPatch("The last line of the patch must be '" + endMarker + "'")
}

func patchTooBig() error {
	return newError(ErrTooBig, "The patch is over the limit of %d MiB.", MaxPatchSize>>20).
		withHelp("Split it, or write large files directly.")
}
