package engine

import "strings"

// Preview shows one operation of a patch that is still arriving. No file is read for it.
type Preview struct {
	Op Op
	// Path, and To for a move, are spelled as in the patch.
	Path, To string
	// Text is an Add's content so far. For an Update it holds, chunk by chunk,
	// the "@@" line, the old lines with "-" and the new lines with "+".
	Text string
	// Truncated says that Text was cut to stay within the limit.
	Truncated bool
}

// Preview describes the operations in the complete lines so far. Their texts
// share a limit of about that many bytes, so that the cost does not grow with
// them. A unified diff, or a patch with a syntax error, has no preview.
func (p *Parser) Preview(limit int) []Preview {
	if p.err != nil || len(p.grammar.operations) == 0 {
		return nil
	}
	previews := make([]Preview, len(p.grammar.operations))
	for i, op := range p.grammar.operations {
		out := previewText{room: limit}
		out.operation(p.text.String(), &op)
		limit = out.room
		previews[i] = Preview{Op: op.op, Path: op.path, To: op.to, Text: out.text.String(), Truncated: out.full}
	}
	return previews
}

type previewText struct {
	text strings.Builder
	room int
	full bool
}

func (w *previewText) operation(patch string, op *operation) {
	added := body{rest: op.added.in(patch)}
	w.lines("", added.nextNew)
	for _, c := range op.chunks {
		if w.full {
			return
		}
		if c.headers.empty() {
			w.line("", chunkMarker)
		}
		for header := range strings.Lines(c.headers.in(patch)) {
			w.line("", trimRight(header))
		}
		old, updated := body{rest: c.body.in(patch)}, body{rest: c.body.in(patch)}
		w.lines("-", old.nextOld)
		w.lines("+", updated.nextNew)
		if c.endOfFile {
			w.line("", endOfFileMarker)
		}
	}
}

func (w *previewText) lines(sign string, next func() (string, bool)) {
	for !w.full {
		line, ok := next()
		if !ok {
			return
		}
		w.line(sign, line)
	}
}

func (w *previewText) line(sign, line string) {
	size := len(sign) + len(line) + 1
	if w.full = w.full || size > w.room; w.full {
		return
	}
	w.room -= size
	w.text.WriteString(sign)
	w.text.WriteString(line)
	w.text.WriteByte('\n')
}
