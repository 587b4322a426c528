package engine

import (
	"hash/maphash"
	"strings"
	"unicode/utf8"
)

// leniency is how loosely two lines are compared. Lines that are equal at one
// level are equal at all later ones.
type leniency int

const (
	exact leniency = iota
	withoutTrailingSpace
	withoutOuterSpace
	withPlainPunctuation
	leniencies
)

// ignoring names what a match at this level overlooks.
func (l leniency) ignoring() string {
	return [...]string{"nothing", "trailing whitespace", "indentation", "typographic punctuation"}[l]
}

// comparer compares lines by a randomly seeded 64-bit hash. A patch makes too
// few comparisons for a collision to be a practical concern.
type comparer struct {
	seed    maphash.Seed
	scratch []byte
}

func (c *comparer) hash(line string, level leniency) uint64 {
	switch level {
	case exact:
	case withoutTrailingSpace:
		line = trimRight(line)
	default:
		line = strings.TrimSpace(line)
	}
	if level < withPlainPunctuation || isASCII(line) {
		return maphash.String(c.seed, line)
	}
	c.scratch = c.scratch[:0]
	for line != "" {
		r, size := utf8.DecodeRuneInString(line)
		if plain := plainPunctuation(r); plain != 0 {
			c.scratch = append(c.scratch, plain)
		} else {
			c.scratch = append(c.scratch, line[:size]...)
		}
		line = line[size:]
	}
	return maphash.Bytes(c.seed, c.scratch)
}

func (c *comparer) equal(a, b string, level leniency) bool {
	return a == b || level != exact && c.hash(a, level) == c.hash(b, level)
}

// plainPunctuation returns the ASCII character that r stands for, or zero.
func plainPunctuation(r rune) byte {
	switch {
	case r >= 0x2010 && r <= 0x2015, r == 0x2212:
		return '-'
	case r >= 0x2018 && r <= 0x201b:
		return '\''
	case r >= 0x201c && r <= 0x201f:
		return '"'
	case r >= 0x2002 && r <= 0x200a, r == 0xa0, r == 0x202f, r == 0x205f, r == 0x3000:
		return ' '
	}
	return 0
}
