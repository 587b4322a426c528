package delta

import (
	"bytes"
	"slices"
)

const (
	// skimFrom is the number of lines from which skimming is worth a try.
	skimFrom = 2048
	// A skim is back in step once resyncRun lines agree. It looks for that within
	// resyncReach lines, those of both sides together.
	resyncRun   = 8
	resyncReach = 128
)

// skim diffs a long text with a few small edits by comparing bytes from one edit
// to the next, without hashing the lines between. It can fall in step at the
// wrong place, so it gives up unless its result is provably near the shortest.
func skim(a, b lines, rest edit) (edits []edit, ok bool) {
	for tries := rest.size() / resyncReach; rest.size() > 0; tries-- {
		gap, found := resync(a, b, rest)
		if !found || tries == 0 {
			return nil, false
		}
		edits = append(edits, diffRange(a, b, gap)...)
		rest.a0, rest.b0 = gap.a1, gap.b1
		common := commonLines(a, b, rest)
		rest.a0, rest.b0 = rest.a0+common, rest.b0+common
	}
	return edits, nearShortest(a, b, edits)
}

// commonLines counts the lines that both sides of r start with.
func commonLines(a, b lines, r edit) int {
	length := CommonStart(a.span(r.a0, r.a1), b.span(r.b0, r.b1))
	n, exact := slices.BinarySearch(a.starts[r.a0:], a.starts[r.a0]+length)
	// The last of them may go on for longer on one side.
	if !exact || n > 0 && b.starts[min(r.b0+n, r.b1)] != b.starts[r.b0]+length {
		n--
	}
	return n
}

// resync returns the smallest start of r after which the sides agree again.
func resync(a, b lines, r edit) (gap edit, found bool) {
	for distance := 1; distance < min(r.size(), resyncReach); distance++ {
		for deleted := range distance + 1 {
			i, j := r.a0+deleted, r.b0+distance-deleted
			if i+resyncRun <= r.a1 && j+resyncRun <= r.b1 && bytes.Equal(a.span(i, i+resyncRun), b.span(j, j+resyncRun)) {
				return edit{r.a0, i, r.b0, j}, true
			}
		}
	}
	return r, r.size() <= resyncReach || r.a0 == r.a1 || r.b0 == r.b1
}

// nearShortest compares the edits with a lower bound: any diff must add or
// remove a line as often as its count differs between the two texts.
func nearShortest(a, b lines, edits []edit) bool {
	surplus := map[string]int{}
	cost, least := 0, 0
	for _, e := range edits {
		for line := range bytes.Lines(a.span(e.a0, e.a1)) {
			surplus[string(line)]--
		}
		for line := range bytes.Lines(b.span(e.b0, e.b1)) {
			surplus[string(line)]++
		}
		cost += e.size()
	}
	for _, n := range surplus {
		least += max(n, -n)
	}
	return cost <= least+least/16
}
