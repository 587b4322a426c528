package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// target is a file that a patch edits, as messages name it.
type target struct {
	name     string // as the patch spells it
	absolute string
	warnings *warnings
}

// chunkSearch is a chunk with its patterns registered.
type chunkSearch struct {
	number       int
	lines        body
	old, updated side
	endOfFile    bool
	// The patterns from headers up to whole are the headers. If the old lines
	// end with a blank one, the pattern after whole is the same without it.
	headers, whole int
}

// placement is where a chunk goes, and how many of its lines count.
type placement struct {
	chunk *chunkSearch
	match
	old, updated int
	// rival is another line where the chunk would fit, or zero.
	rival int
}

// chunkPlacer places the chunks of one Update.
type chunkPlacer struct {
	*finder
	target
	chunks []chunkSearch
}

// applyChunks returns a file's content after the chunks of an Update.
func applyChunks(patch string, chunks []chunk, data []byte, file target, endings LineEndings) ([]byte, error) {
	content := view(data)
	if isUTF16(content) {
		return nil, file.utf16Error(content)
	}
	split := atAnyEnding
	if endings == LFEndings {
		split = atLF
	}
	bomIsText := strings.HasPrefix(content, byteOrderMark) && slices.ContainsFunc(chunks, func(c chunk) bool {
		return expectsBOM(body{rest: c.body.in(patch)}) || strings.Contains(c.headers.in(patch), byteOrderMark)
	})
	p := chunkPlacer{finder: newFinder(newText(content, split, bomIsText)), target: file}
	p.register(patch, chunks)
	placements, err := p.place(chunks[0].headers.empty())
	if err != nil {
		return nil, file.blameEncoding(content, err)
	}
	edits := make([]edit, 0, len(placements))
	for _, at := range placements {
		p.warn(at)
		if endings == LFEndings {
			edits = append(edits, p.wholeRun(at))
		} else {
			edits = appendEdits(edits, at.chunk.lines, at.at, at.old, at.updated)
		}
	}
	if clash := encodingClash(content, edits); clash != "" {
		return nil, file.unreadable(cmp.Or(utf8Fault(content), "the patch is not UTF-8")).
			withHelp("%s: %s. Add only ASCII, or convert one of them with iconv.", file.name, clash)
	}
	return p.text.apply(edits), nil
}

// expectsBOM reports whether a byte order mark is spelled out in the old lines.
func expectsBOM(lines body) bool {
	for {
		if line, ok := lines.nextOld(); !ok || strings.HasPrefix(line, byteOrderMark) {
			return ok
		}
	}
}

func (p *chunkPlacer) register(patch string, chunks []chunk) {
	p.chunks = make([]chunkSearch, len(chunks))
	p.patterns = make([]pattern, 0, 2*len(chunks))
	for i, c := range chunks {
		s := chunkSearch{number: i + 1, lines: body{rest: c.body.in(patch)}, endOfFile: c.endOfFile, headers: len(p.patterns)}
		s.old, s.updated = s.lines.sides()
		for header := range strings.Lines(c.headers.in(patch)) {
			// What follows "@@" has the form of a context line.
			if line := trimRight(header)[len(chunkMarker):]; line != "" {
				p.add(body{rest: line}, 1)
			}
		}
		s.whole = p.add(s.lines, s.old.lines)
		if s.old.endsBlank {
			p.add(s.lines, s.old.lines-1)
		}
		p.chunks[i] = s
	}
}

// place tries Codex's reading first, so that whatever Codex accepts has the same result.
func (p *chunkPlacer) place(opensWithoutHeader bool) ([]placement, *Error) {
	placements, failure := p.inOrder(p.chunks)
	if failure == nil {
		return placements, nil
	}
	chunks := p.chunks
	if opensWithoutHeader && len(chunks) > 1 && strings.Trim(chunks[0].lines.rest, "\r\n") == "" {
		chunks = chunks[1:] // blank lines before the first "@@"
		if placements, failure := p.inOrder(chunks); failure == nil {
			return placements, nil
		}
	}
	if placements, ok := p.inAnyOrder(chunks); ok {
		p.warnings.add("%s: the chunks are not in file order; each matched in only one place", p.name)
		return placements, nil
	}
	return nil, p.explain(failure)
}

// miss is a pattern that was not found from a line on.
type miss struct {
	chunk         *chunkSearch
	pattern, from int
}

func (p *chunkPlacer) inOrder(chunks []chunkSearch) ([]placement, *miss) {
	placements := make([]placement, 0, len(chunks))
	cursor := 0
	for i := range chunks {
		c := &chunks[i]
		var header match
		pinned := false // by a header that occurs only once
		for id := c.headers; id < c.whole; id++ {
			var ok bool
			if header, ok = p.find(id, cursor); !ok {
				return nil, &miss{c, id, cursor}
			}
			cursor = header.at + 1
			pinned = pinned || header.last == header.at
		}
		at, ok := p.placeBody(c, cursor)
		if !ok {
			return nil, &miss{c, c.whole, cursor}
		}
		if c.old.lines > 0 {
			cursor = at.at + at.old
		} else if c.headers < c.whole && !c.endOfFile {
			at.last = header.last + 1
		}
		if !pinned && at.last > at.at {
			at.rival = at.last
		}
		placements = append(placements, at)
	}
	return placements, nil
}

// placeBody finds a chunk's lines, once the cursor has passed its headers.
func (p *chunkPlacer) placeBody(c *chunkSearch, cursor int) (placement, bool) {
	at := placement{chunk: c, old: c.old.lines, updated: c.updated.lines}
	if c.old.lines == 0 && (c.headers == c.whole || c.endOfFile) {
		cursor = p.text.lines
	}
	find := p.find
	if c.endOfFile {
		find = p.findAtEnd
	}
	var ok bool
	if at.match, ok = find(c.whole, cursor); ok || !c.old.endsBlank {
		return at, ok
	}
	at.old--
	if c.updated.endsBlank {
		at.updated--
	}
	at.match, ok = find(c.whole+1, cursor)
	return at, ok
}

// inAnyOrder places chunks that are out of order, if each has exactly one place and no two overlap.
func (p *chunkPlacer) inAnyOrder(chunks []chunkSearch) ([]placement, bool) {
	placements := make([]placement, len(chunks))
	for i := range chunks {
		c := &chunks[i]
		cursor := 0
		for id := c.headers; id < c.whole; id++ {
			header, ok := p.find(id, 0)
			if !ok || header.at < cursor || header.last != header.at {
				return nil, false
			}
			cursor = header.at + 1
		}
		from := 0
		if c.old.lines == 0 {
			from = cursor
		}
		at, ok := p.placeBody(c, from)
		if !ok || at.at < cursor || at.last != at.at || at.old == 0 && c.old.lines > 0 {
			return nil, false
		}
		placements[i] = at
	}
	byLine := func(a, b placement) int { return cmp.Compare(a.at, b.at) }
	if slices.IsSortedFunc(placements, byLine) {
		return nil, false // order was not the trouble
	}
	slices.SortStableFunc(placements, byLine)
	for i := 1; i < len(placements); i++ {
		if placements[i].at < placements[i-1].at+placements[i-1].old {
			return nil, false
		}
	}
	return placements, true
}

// wholeRun replaces the context too, except for a last line that has no ending.
func (p *chunkPlacer) wholeRun(at placement) edit {
	run := edit{at: at.at, remove: at.old, add: at.updated, lines: at.chunk.lines}
	if at.at+at.old == p.text.lines && p.text.unterminated() && at.old > 0 && at.updated > 0 {
		lines := strings.TrimRight(at.chunk.lines.rest, "\r\n")
		if last := lines[strings.LastIndexByte(lines, '\n')+1:]; strings.HasPrefix(last, " ") {
			run.remove--
			run.add--
		}
	}
	return run
}

func (p *chunkPlacer) warn(at placement) {
	if strings.TrimSpace(at.chunk.lines.rest) == "" {
		return
	}
	if at.level != exact && p.warnings.admit() {
		p.warnings.add("%s: chunk %d matched loosely at line %d, ignoring %s", p.name, at.chunk.number, at.at+1, at.level.ignoring())
	}
	if at.rival != 0 && p.warnings.admit() {
		p.warnings.add("%s: chunk %d is ambiguous: it was applied at line %d but also matches at line %d",
			p.name, at.chunk.number, at.at+1, at.rival+1)
	}
}

func (p *chunkPlacer) explain(m *miss) *Error {
	sought := p.patterns[m.pattern]
	var err *Error
	misplaced := fmt.Sprintf("but the search starts at line %d, after the previous chunk or @@ line. "+
		"Chunks go in file order and cannot share lines.", m.from+1)
	if m.pattern < m.chunk.whole {
		err = newError(ErrMismatch, "Failed to find context '%s' in %s", clip(sought.lines.rest[1:], maxEchoed), p.absolute)
	} else {
		err = p.linesNotFound(sought)
		if m.chunk.endOfFile {
			misplaced = "but '" + endOfFileMarker + "' asks for the last lines of the file, after any earlier chunk."
		}
	}
	err.Help = fmt.Sprintf("%s: chunk %d of %d: %s", p.name, m.chunk.number, len(p.chunks),
		p.describeClosest(sought, m.from, withPlainPunctuation, misplaced))
	if m.pattern < m.chunk.whole {
		err.Help += "\nThe text after @@ must be one whole line of the file. Line numbers are not understood."
	}
	return err
}
