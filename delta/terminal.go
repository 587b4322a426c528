package delta

import (
	"bytes"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/fatih/color"
)

// Escape makes text safe to show on a terminal. Control characters other than
// tab and newline, characters that reorder or hide text, and bytes that are not
// UTF-8 become visible escapes.
func Escape(text string) string { return string(appendEscaped(nil, []byte(text))) }

func appendEscaped(out, text []byte) []byte {
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		switch {
		case r >= ' ' && r <= '~' || r == '\n' || r == '\t':
			out = append(out, text[0])
		case r == '\r':
			out = append(out, `\r`...)
		case size == 1:
			out = fmt.Appendf(out, `\x%02x`, text[0])
		// Some scripts, and emoji, cannot be written without the two joiners.
		case unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp) && !unicode.Is(unicode.Join_Control, r):
			out = append(out, strings.Trim(strconv.QuoteRuneToASCII(r), "'")...)
		default:
			out = append(out, text[:size]...)
		}
		text = text[size:]
	}
	return out
}

// NewTerminalWriter returns a writer that passes diff text on to w with
// [Escape] applied, and coloured if colour is set. Close flushes an unfinished
// last line and leaves w open.
func NewTerminalWriter(w io.Writer, colour bool) io.WriteCloser {
	return &terminalWriter{w: w, colour: colour}
}

type terminalWriter struct {
	w          io.Writer
	colour     bool
	unfinished []byte
	// inHunk tells a removed "-- x" line from a "--- x" header.
	inHunk bool
}

func (t *terminalWriter) Write(p []byte) (int, error) {
	end := bytes.LastIndexByte(p, '\n') + 1
	if end > 0 {
		t.unfinished = append(t.unfinished, p[:end]...)
		if err := t.flush(); err != nil {
			return 0, err
		}
	}
	t.unfinished = append(t.unfinished, p[end:]...)
	return len(p), nil
}

func (t *terminalWriter) Close() error { return t.flush() }

func (t *terminalWriter) flush() error {
	var out []byte
	for line := range bytes.Lines(t.unfinished) {
		attribute := t.attributeOf(line)
		if !t.colour || attribute == color.Reset {
			out = appendEscaped(out, line)
			continue
		}
		paint := color.New(attribute)
		paint.EnableColor()
		body := bytes.TrimSuffix(line, []byte("\n"))
		out = append(out, paint.Sprint(string(appendEscaped(nil, body)))...)
		out = append(out, line[len(body):]...)
	}
	t.unfinished = t.unfinished[:0]
	_, err := t.w.Write(out)
	return err
}

func (t *terminalWriter) attributeOf(line []byte) color.Attribute {
	switch {
	case bytes.HasPrefix(line, []byte("@@ ")):
		t.inHunk = true
		return color.FgCyan
	case bytes.HasPrefix(line, []byte(inexactMark)):
		return color.FgYellow
	case line[0] == ' ' || line[0] == '\\':
		return color.Reset
	case t.inHunk && line[0] == '+':
		return color.FgGreen
	case t.inHunk && line[0] == '-':
		return color.FgRed
	}
	t.inHunk = false
	return color.Bold
}
