package delta

import "slices"

// The most insertions and deletions that one search looks through. A search
// takes time and memory in proportion to the square of this.
const (
	widestSearch    = 1024
	narrowestSearch = 16
)

// unreached marks a diagonal that no path of the given depth gets to.
const unreached = -1

// pathEnd is where a path through a gap stops: after x old lines and y new
// ones, of which depth are not common.
type pathEnd struct{ x, y, depth int }

// shortestPath runs Myers's greedy search on a gap that has no anchor. It
// returns the gap's far corner if at most maxDepth edits lead there, and
// otherwise the furthest point that it reached.
//
// Row d of m.frontiers has d+1 entries. Entry n is the furthest x that d edits
// reach on the diagonal x-y = 2n-d.
func (m *matcher) shortestPath(gap edit, maxDepth int) pathEnd {
	a, b := m.a[gap.a0:gap.a1], m.b[gap.b0:gap.b1]
	m.frontiers = m.frontiers[:0]
	var best pathEnd
	for depth := 0; depth <= maxDepth; depth++ {
		m.frontiers = slices.Grow(m.frontiers, depth+1)
		previous := m.frontier(depth - 1)
		for n := range depth + 1 {
			x, _ := stepFrom(previous, n, len(a), len(b))
			if x != unreached {
				y := x - (2*n - depth)
				run := commonRun(a[x:], b[y:])
				x, y = x+run, y+run
				m.budget -= run/4 + 1
				if x+y > best.x+best.y {
					best = pathEnd{x, y, depth}
				}
			}
			m.frontiers = append(m.frontiers, int32(x))
		}
		if best.x == len(a) && best.y == len(b) || m.budget <= 0 && depth >= narrowestSearch {
			break
		}
	}
	return best
}

func commonRun(a, b []symbol) int {
	n := min(len(a), len(b))
	a, b = a[:n], b[:n]
	for i := range a {
		if a[i] != b[i] {
			return i
		}
	}
	return n
}

func (m *matcher) frontier(depth int) []int32 {
	start := depth * (depth + 1) / 2
	return m.frontiers[start : start+depth+1]
}

// stepFrom makes the one edit that leads furthest from the previous row to
// entry n of the next. It returns the new x and the entry that it came from.
func stepFrom(previous []int32, n, oldCount, newCount int) (x, from int) {
	depth := len(previous)
	if depth == 0 {
		return 0, 0
	}
	x = unreached
	if n < depth && previous[n] != unreached && int(previous[n])-(2*n-depth) <= newCount {
		x, from = int(previous[n]), n
	}
	if n > 0 && previous[n-1] != unreached && int(previous[n-1]) < oldCount && int(previous[n-1]) >= x {
		x, from = int(previous[n-1])+1, n-1
	}
	return x, from
}

// keepPath marks the common lines on the path that the last search found.
func (m *matcher) keepPath(gap edit, end pathEnd) {
	n := (end.x - end.y + end.depth) / 2
	for depth := end.depth; depth >= 0; depth-- {
		x, from := stepFrom(m.frontier(depth-1), n, gap.a1-gap.a0, gap.b1-gap.b0)
		m.keep(gap.a0+x, gap.b0+x-(2*n-depth), int(m.frontier(depth)[n])-x)
		n = from
	}
}
