package engine

import (
	"hash/maphash"
	"math/bits"
)

// pattern is a run of lines to look for: the first length old lines of a body.
type pattern struct {
	lines  body
	length int
}

// finder locates patterns in one text. Add them all before the first search.
type finder struct {
	comparer
	text     *text
	patterns []pattern
	// wanted has a bit for each line that may equal a pattern's at some level.
	// It spares the pass for each level from hashing the others.
	wanted   []uint32
	unread   []string // scratch space of newAutomaton
	automata [leniencies]*automaton
}

// match is where a pattern was found.
type match struct {
	at    int
	level leniency
	// last is where the last match at this level starts.
	last int
}

func newFinder(t *text) *finder {
	return &finder{comparer: comparer{seed: maphash.MakeSeed()}, text: t}
}

// add registers a pattern and returns its id.
func (f *finder) add(lines body, length int) int {
	f.patterns = append(f.patterns, pattern{lines, length})
	return len(f.patterns) - 1
}

// bounds returns where a pattern that is not empty first and last starts.
func (f *finder) bounds(id int, level leniency) (first, last int, ok bool) {
	a := f.automaton(level)
	s, length := a.states[a.ends[id].state], f.patterns[id].length
	return int(s.first) - length, int(s.last) - length, s.last != 0
}

// find returns the first match from a line on, at the strictest level that has one.
func (f *finder) find(id, from int) (match, bool) {
	if f.patterns[id].length == 0 {
		return match{at: from, last: from}, true
	}
	for level := range leniencies {
		first, last, ok := f.bounds(id, level)
		if !ok || last < from {
			continue
		}
		if first < from {
			_, first = f.around(id, level, from, from)
		}
		return match{first, level, last}, true
	}
	return match{}, false
}

// findAtEnd is find for a pattern that must end the text.
func (f *finder) findAtEnd(id, from int) (match, bool) {
	if f.patterns[id].length == 0 {
		return f.find(id, from)
	}
	at := f.text.lines - f.patterns[id].length
	for level := range leniencies {
		if at >= from && f.matchesAt(id, at, level) {
			return match{at, level, at}, true
		}
	}
	return match{}, false
}

// around returns a pattern's last start in the lines [from, line), or -1, and
// its first start from line on. The caller knows that there is one.
func (f *finder) around(id int, level leniency, from, line int) (before, after int) {
	a := f.automaton(level)
	end, current := a.ends[id], int32(0)
	before = -1
	for start, rest := from+1-f.patterns[id].length, f.text.from(from); rest != ""; start++ {
		var next string
		next, rest = f.text.cut(rest)
		current = a.step(current, f.hash(next, level))
		for current >= end.deeper {
			current = a.states[current].fail
		}
		if current != end.state {
			continue
		}
		if start >= line {
			return before, start
		}
		before = start
	}
	panic("engine: the automaton lost a match")
}

func (f *finder) matchesAt(id, at int, level leniency) bool {
	p := f.patterns[id]
	return at >= 0 && at <= f.text.lines-p.length && f.commonLines(p, at, level) == p.length
}

// commonLines counts how many of a pattern's lines match from a line on.
func (f *finder) commonLines(p pattern, at int, level leniency) int {
	rest := f.text.from(at)
	for n := range p.length {
		if rest == "" {
			return n
		}
		var have string
		have, rest = f.text.cut(rest)
		if want, _ := p.lines.nextOld(); !f.equal(want, have, level) {
			return n
		}
	}
	return p.length
}

// automaton returns a level's automaton, after its pass over the text.
func (f *finder) automaton(level leniency) *automaton {
	if a := f.automata[level]; a != nil {
		return a
	}
	if f.wanted == nil {
		f.markWanted()
		f.unread = make([]string, len(f.patterns))
	}
	a := newAutomaton(f.patterns, f.unread, func(line string) uint64 { return f.hash(line, level) })
	current, next := int32(0), int32(0)
	for block, wanted := range f.wanted {
		rest := f.text.data[f.text.blocks[block]:]
		for n := int32(block * blockLines); wanted != 0; n, wanted = n+1, wanted>>1 {
			var line string
			if line, rest = f.text.cut(rest); wanted&1 == 0 {
				continue
			}
			if n != next {
				current = 0
			}
			current, next = a.step(current, f.hash(line, level)), n+1
			a.note(current, next, next)
		}
	}
	a.noteSuffixes()
	f.automata[level] = a
	return a
}

// markWanted passes the text through a one-hash Bloom filter of the patterns' lines.
func (f *finder) markWanted() {
	total := 0
	for _, p := range f.patterns {
		total += p.length
	}
	filter := make([]uint64, 1<<min(bits.Len(uint(total))+1, 16))
	slot := func(line string) (*uint64, uint64) {
		h := f.hash(line, withPlainPunctuation)
		return &filter[h>>6&uint64(len(filter)-1)], 1 << (h & 63)
	}
	for _, p := range f.patterns {
		for range p.length {
			line, _ := p.lines.nextOld()
			word, bit := slot(line)
			*word |= bit
		}
	}
	f.wanted = make([]uint32, len(f.text.blocks))
	for n, rest := 0, f.text.data; rest != ""; n++ {
		var line string
		line, rest = f.text.cut(rest)
		if word, bit := slot(line); *word&bit != 0 {
			f.wanted[n/blockLines] |= 1 << (n % blockLines)
		}
	}
}
