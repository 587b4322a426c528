package engine

import (
	"bytes"
	"slices"
	"strings"
	"unicode/utf8"
)

// Parser reads one patch, in either language, as its bytes arrive, in linear
// time. The zero value is ready for use.
type Parser struct {
	text    strings.Builder
	stage   stage
	wrapped bool
	grammar grammar
	// lineStart is where the line that has no newline yet begins.
	lineStart int
	// held is an indented end marker in an Update, and any blank lines after
	// it. Only what follows tells whether it is context or the end.
	held span
	err  error
}

type stage int

const (
	beforePatch stage = iota
	inCodexPatch
	inUnifiedDiff
)

// maxPeek bounds how much of an unfinished line is examined at each write.
const maxPeek = 256

// Feed takes the next bytes and returns how many belong to the patch. That is
// fewer than all only if the patch is now [Parser.Done] or has failed. A syntax
// error is returned by the call that brings it, and by every later one.
func (p *Parser) Feed(data []byte) (int, error) {
	n := 0
	for n < len(data) && p.err == nil && !p.Done() {
		piece := data[n:]
		if i := bytes.IndexByte(piece, '\n'); i >= 0 && p.stage != inUnifiedDiff {
			piece = piece[:i+1]
		}
		if p.text.Len()+len(piece) > MaxPatchSize {
			p.err = patchTooBig()
			break
		}
		p.text.Grow(len(data) - n) // doubles, so a long stream is copied little
		p.text.Write(piece)
		n += len(piece)
		switch {
		case p.stage == inUnifiedDiff:
		case piece[len(piece)-1] == '\n':
			p.err = p.readLine()
		default:
			p.err = p.peekLine()
		}
	}
	return n, p.err
}

// Done reports that the end marker has arrived, with or without its newline.
// A unified diff has no such mark and is never done.
func (p *Parser) Done() bool { return p.grammar.ended && p.err == nil }

// Unified reports that the text so far is a unified diff, which ends where the input does.
func (p *Parser) Unified() bool { return p.stage == inUnifiedDiff }

// Finish returns the patch, once it is done or the input has ended.
func (p *Parser) Finish() (*Patch, error) {
	if p.err != nil {
		return nil, p.err
	}
	switch p.stage {
	case beforePatch:
		return nil, unfinished()
	case inUnifiedDiff:
		return parseUnified(p.text.String())
	case inCodexPatch:
	}
	if !p.Done() {
		last := strings.TrimSpace(p.text.String()[p.lineStart:])
		if last == endMarker {
			p.err = p.releaseHeld()
		} else if p.held.empty() || last != "" && last != wrapperEnd {
			return nil, unfinished()
		}
		if p.err == nil {
			p.err = p.grammar.end()
		}
		if p.err != nil {
			return nil, p.err
		}
	}
	return p.grammar.patch(p.text.String()), nil
}

func unfinished() error {
	err := badLastLine().withHelp("The input ended before that line, so nothing was applied.")
	err.Kind = ErrUnfinished
	return err
}

// readLine takes everything after the last line as one more.
func (p *Parser) readLine() error {
	at := span{int32(p.lineStart), int32(p.text.Len())}
	p.lineStart = p.text.Len()
	line := strings.TrimSuffix(at.in(p.text.String()), "\n")
	if p.stage == beforePatch {
		return p.readFirstLine(line, at)
	}
	if !p.held.empty() {
		switch trimmed := strings.TrimSpace(line); {
		case trimmed == "":
			p.held.extend(at)
			return nil
		case trimRight(line) == wrapperEnd:
			return p.grammar.end()
		}
		if err := p.releaseHeld(); err != nil {
			return err
		}
	}
	if strings.TrimSpace(line) == endMarker && p.grammar.marker(line) != endMarker {
		p.held = at
		return nil
	}
	return p.grammar.read(line, at)
}

// releaseHeld reads the held lines as ordinary ones.
func (p *Parser) releaseHeld() error {
	at := span{end: p.held.start}
	held := p.held.in(p.text.String())
	p.held = span{}
	for line := range strings.Lines(held) {
		at = span{at.end, at.end + int32(len(line))}
		if err := p.grammar.read(strings.TrimSuffix(line, "\n"), at); err != nil {
			return err
		}
	}
	return nil
}

func (p *Parser) readFirstLine(line string, at span) error {
	if at.start == 0 {
		line = strings.TrimPrefix(line, byteOrderMark)
	}
	switch line = trimLeft(line); {
	case trimRight(line) == beginMarker:
		p.stage = inCodexPatch
	case p.wrapped:
		return badFirstLine(p.text.String())
	case line == "":
	case isWrapperStart(line):
		p.wrapped = true
	case startsUnifiedDiff(line):
		p.stage = inUnifiedDiff
	default:
		return badFirstLine(p.text.String())
	}
	return nil
}

// peekLine looks at a line that has no newline yet. Shells ignore errors from
// close, so if the line already ends the patch, or can no longer be valid, it
// has to count now.
func (p *Parser) peekLine() error {
	line := p.text.String()[p.lineStart:]
	whole := len(line) <= maxPeek
	if !whole {
		line = line[:maxPeek]
	}
	if p.lineStart == 0 {
		line = strings.TrimPrefix(line, byteOrderMark)
	}
	if whole && p.stage == inCodexPatch && p.grammar.marker(line) == endMarker || !p.mayBecomeValid(line) {
		return p.readLine()
	}
	return nil
}

func (p *Parser) mayBecomeValid(line string) bool {
	text := trimLeft(line)
	if mayBeBlank(text) {
		return true
	}
	if p.stage == beforePatch {
		return mayBe(text, append(wrapperStarts(), beginMarker)...) || mayStartWith(text, unifiedStarts()...) && !hasLoneCR(text)
	}
	if p.grammar.inUpdate() {
		if mayStartWith(line, " ", "-", "+", chunkMarker+" ", moveMarker) || mayBe(line, chunkMarker, endOfFileMarker) ||
			!p.held.empty() && mayBe(line, wrapperEnd) {
			return true
		}
	} else if op := p.grammar.current(); op != nil && op.op == OpAdd && line[0] == signAdd {
		return true
	}
	return mayBe(text, endMarker) || mayStartWith(text, addMarker, deleteMarker, updateMarker, environmentMarker)
}

// mayStartWith reports whether text starts with one of the prefixes, or could once it is longer.
func mayStartWith(text string, prefixes ...string) bool {
	return startsWithAny(text, prefixes) || mayBe(text, prefixes...)
}

// mayBe reports whether text is one of the markers and whitespace, or could be once it is longer.
func mayBe(text string, markers ...string) bool {
	return slices.ContainsFunc(markers, func(marker string) bool {
		rest, whole := strings.CutPrefix(text, marker)
		return whole && mayBeBlank(rest) || strings.HasPrefix(marker, text)
	})
}

// mayBeBlank allows for a last character that has not arrived in full.
func mayBeBlank(text string) bool { return !utf8.FullRuneInString(trimLeft(text)) }

// Trailer skips the text that belongs to a finished request: blank lines, a
// closing EOF and repeated end markers. The zero value is ready for use.
type Trailer struct {
	// partial is the start of a line that may yet turn out to belong.
	partial []byte
}

// Skip takes the next bytes. If other text begins in them it returns that text,
// with any start of it that earlier calls held back, and is ready for use again.
func (t *Trailer) Skip(data []byte) (next []byte) {
	if len(t.partial) > 0 {
		data = append(t.partial, data...)
		t.partial = nil
	}
	for len(data) > 0 {
		line, rest, complete := bytes.Cut(data, []byte("\n"))
		text := trimLeft(string(line[:min(len(line), maxPeek)]))
		belongs := len(line) <= maxPeek && isTrailer(text) || len(bytes.TrimSpace(line)) == 0
		mayBelong := mayBeBlank(text) || mayBe(text, endMarker, wrapperEnd)
		switch {
		case !complete && (belongs || mayBelong && len(line) <= maxPeek):
			t.partial = []byte(text)
		case !belongs:
			return data
		}
		data = rest
	}
	return nil
}

// Rest returns, at the end of the input, any other text that Skip still holds back.
func (t *Trailer) Rest() []byte {
	rest := t.partial
	t.partial = nil
	if isTrailer(string(rest)) {
		return nil
	}
	return rest
}

func isTrailer(line string) bool {
	line = strings.TrimSpace(line)
	return line == "" || line == wrapperEnd || line == endMarker
}
