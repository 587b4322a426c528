package delta

import (
	"bytes"
	"hash/maphash"
	"math/bits"
)

// lines is a text split after each '\n'. The last line may lack one.
type lines struct {
	text []byte
	// starts has an offset for each line and one for the end of the text.
	starts []int
}

func splitLines(text []byte) lines {
	starts := make([]int, 1, countNewlines(text)+2)
	end := 0
	for line := range bytes.Lines(text) {
		end += len(line)
		starts = append(starts, end)
	}
	return lines{text, starts}
}

func countNewlines(text []byte) int { return bytes.Count(text, []byte{'\n'}) }

func (l lines) count() int               { return len(l.starts) - 1 }
func (l lines) line(i int) []byte        { return l.span(i, i+1) }
func (l lines) span(from, to int) []byte { return l.text[l.starts[from]:l.starts[to]] }

// symbol stands for a line: equal lines have equal symbols.
type symbol int32

// symbolTable numbers distinct lines from zero. Unlike a map it holds no
// pointers and copies no keys.
type symbolTable struct {
	seed  maphash.Seed
	sides [2]lines
	// slots is an open-addressed table of symbol+1, with zero for free.
	slots []symbol
	// firsts has each symbol's first line, as index<<1 | side.
	firsts []uint32
}

func newSymbolTable(a, b lines, capacity int) *symbolTable {
	return &symbolTable{
		seed:  maphash.MakeSeed(),
		sides: [2]lines{a, b},
		slots: make([]symbol, 1<<bits.Len(uint(capacity+capacity/4))),
	}
}

func (t *symbolTable) lineOf(s symbol) []byte {
	first := t.firsts[s]
	return t.sides[first&1].line(int(first >> 1))
}

// symbols returns the symbols of the lines from..to of one side.
func (t *symbolTable) symbols(side, from, to int) []symbol {
	result := make([]symbol, to-from)
	// Most lines follow the same line as they did on the other side, so one
	// comparison usually saves the hash and its cache miss.
	var guess symbol
	for i := from; i < to; i++ {
		line := t.sides[side].line(i)
		if int(guess) >= len(t.firsts) || !bytes.Equal(line, t.lineOf(guess)) {
			guess = t.intern(line, uint32(i<<1|side))
		}
		result[i-from] = guess
		guess++
	}
	return result
}

func (t *symbolTable) intern(line []byte, place uint32) symbol {
	mask := uint64(len(t.slots) - 1)
	for slot := maphash.Bytes(t.seed, line) & mask; ; slot = (slot + 1) & mask {
		if t.slots[slot] == 0 {
			t.firsts = append(t.firsts, place)
			t.slots[slot] = symbol(len(t.firsts))
		}
		if s := t.slots[slot] - 1; bytes.Equal(line, t.lineOf(s)) {
			return s
		}
	}
}
