package delta

import (
	"slices"
	"sort"

	"github.com/pmezard/go-difflib/difflib"
)

const (
	// smallGap is the most lines, of both sides together, that difflib is given.
	// Its time grows with the cube of that on repeated lines.
	smallGap = 32
	// workPerLine and baseWork make up the budget of one diff, in comparisons.
	// Once it is spent the diff is still right, but may be longer than it need be.
	workPerLine = 256
	baseWork    = 1 << 22
	// difflibWork is what difflib's maps cost, in comparisons, per pair of lines.
	difflibWork = 32
)

// matcher finds the lines that two sides have in common.
type matcher struct {
	// a and b hold only the lines that occur on both sides.
	a, b         []symbol
	aKept, bKept []bool
	budget       int
	// frontiers is the memory of shortestPath, reused between calls.
	frontiers []int32
}

// match marks the lines of a common subsequence of a and b, whose symbols are
// all below distinct.
func match(a, b []symbol, distinct int) (aKept, bKept []bool) {
	inA, inB := occurrences(a, distinct), occurrences(b, distinct)
	m := matcher{a: shared(a, inB), b: shared(b, inA), budget: baseWork + workPerLine*(len(a)+len(b))}
	m.aKept, m.bKept = make([]bool, len(m.a)), make([]bool, len(m.b))
	m.matchAround(m.anchors(inA, inB))
	return spread(m.aKept, a, inB), spread(m.bKept, b, inA)
}

// occurrences counts each symbol, stopping at two.
func occurrences(side []symbol, distinct int) []uint8 {
	counts := make([]uint8, distinct)
	for _, s := range side {
		counts[s] = min(counts[s]+1, 2)
	}
	return counts
}

func shared(side []symbol, inOther []uint8) []symbol {
	return slices.DeleteFunc(slices.Clone(side), func(s symbol) bool { return inOther[s] == 0 })
}

// spread takes marks on the shared lines back to all lines.
func spread(kept []bool, side []symbol, inOther []uint8) []bool {
	all := make([]bool, len(side))
	for i, s := range side {
		if inOther[s] != 0 {
			all[i], kept = kept[0], kept[1:]
		}
	}
	return all
}

// anchor pairs the positions of a line that occurs once on each side.
type anchor struct{ i, j int32 }

// anchors returns the longest chain of anchors that is in order on both sides.
func (m *matcher) anchors(inA, inB []uint8) []anchor {
	position := make([]int32, len(inB))
	for j, s := range m.b {
		position[s] = int32(j)
	}
	// ends[n] is the line of a that ends the best chain of n+1 anchors.
	var ends []int32
	before := make([]int32, len(m.a))
	for i, s := range m.a {
		if inA[s] != 1 || inB[s] != 1 {
			continue
		}
		endsLater := func(n int) bool { return position[m.a[ends[n]]] > position[s] }
		n := len(ends)
		if n > 0 && endsLater(n-1) {
			n = sort.Search(n, endsLater)
		} else {
			ends = append(ends, 0)
		}
		if ends[n] = int32(i); n > 0 {
			before[i] = ends[n-1]
		}
	}
	chain := make([]anchor, len(ends))
	for n := len(ends) - 1; n >= 0; n-- {
		chain[n] = anchor{ends[n], position[m.a[ends[n]]]}
		if n > 0 {
			ends[n-1] = before[ends[n]]
		}
	}
	return chain
}

func (m *matcher) matchAround(chain []anchor) {
	whole := edit{0, len(m.a), 0, len(m.b)}
	var gaps []edit
	uneven, i, j := 0, 0, 0
	for _, next := range append(chain, anchor{int32(whole.a1), int32(whole.b1)}) {
		if gap := m.trimmed(edit{i, int(next.i), j, int(next.j)}); gap.size() > 0 {
			gaps = append(gaps, gap)
			uneven += gap.imbalance()
		}
		i, j = int(next.i)+1, int(next.j)+1
	}
	// A unique line that moved across many repeated ones is a bad anchor: it
	// leaves a long deletion on one side of it and a long insertion on the other.
	if slices.ContainsFunc(gaps, func(gap edit) bool { return gap.imbalance() > smallGap }) && uneven > whole.imbalance() {
		if path := m.shortestPath(whole, min(uneven, widestSearch)); path.x == whole.a1 && path.y == whole.b1 {
			m.keepPath(whole, path)
			return
		}
	}
	i, j = 0, 0
	for _, gap := range gaps {
		m.keep(i, j, gap.a0-i)
		m.matchGap(gap)
		i, j = gap.a1, gap.b1
	}
	m.keep(i, j, whole.a1-i)
}

func (e edit) size() int      { return e.a1 - e.a0 + e.b1 - e.b0 }
func (e edit) imbalance() int { return max(e.a1-e.a0, e.b1-e.b0) - min(e.a1-e.a0, e.b1-e.b0) }

func (m *matcher) trimmed(gap edit) edit {
	for gap.a0 < gap.a1 && gap.b0 < gap.b1 && m.a[gap.a0] == m.b[gap.b0] {
		gap.a0++
		gap.b0++
	}
	for gap.a0 < gap.a1 && gap.b0 < gap.b1 && m.a[gap.a1-1] == m.b[gap.b1-1] {
		gap.a1--
		gap.b1--
	}
	return gap
}

func (m *matcher) keep(i, j, count int) {
	for n := range count {
		m.aKept[i+n], m.bKept[j+n] = true, true
	}
}

func (m *matcher) matchGap(gap edit) {
	for gap.a0 < gap.a1 && gap.b0 < gap.b1 {
		if gap.size() <= smallGap && m.budget > 0 {
			m.matchSmallGap(gap)
			return
		}
		depth := widestSearch
		if m.budget <= 0 {
			depth = narrowestSearch
		}
		path := m.shortestPath(gap, depth)
		m.keepPath(gap, path)
		gap.a0, gap.b0 = gap.a0+path.x, gap.b0+path.y
	}
}

func (m *matcher) matchSmallGap(gap edit) {
	a, b := m.a[gap.a0:gap.a1], m.b[gap.b0:gap.b1]
	m.budget -= difflibWork * len(a) * len(b)
	for _, block := range difflib.NewMatcherWithJunk(asStrings(a), asStrings(b), false, nil).GetMatchingBlocks() {
		m.keep(gap.a0+block.A, gap.b0+block.B, block.Size)
	}
}

func asStrings(symbols []symbol) []string {
	words := make([]string, len(symbols))
	for i, s := range symbols {
		words[i] = string([]byte{byte(s), byte(s >> 8), byte(s >> 16), byte(s >> 24)})
	}
	return words
}
