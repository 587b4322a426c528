package delta

import "bytes"

// edit replaces the old lines a0..a1 with the new lines b0..b1.
type edit struct{ a0, a1, b0, b1 int }

func (e edit) shifted(by int) edit { return edit{e.a0 + by, e.a1 + by, e.b0 + by, e.b1 + by} }

// diffLines returns, in order, the edits that turn a into b. Common lines lie
// between any two of them.
func diffLines(a, b lines) []edit {
	whole := trimLines(a, b)
	if whole.size() >= skimFrom && whole.a0 < whole.a1 && whole.b0 < whole.b1 {
		if edits, ok := skim(a, b, whole); ok {
			return edits
		}
	}
	return diffRange(a, b, whole)
}

// diffRange is diffLines for a range whose first lines differ.
func diffRange(a, b lines, whole edit) []edit {
	oldCount, newCount := whole.a1-whole.a0, whole.b1-whole.b0
	switch {
	case oldCount == 0 && newCount == 0:
		return nil
	case oldCount == 0 || newCount == 0 || oldCount == 1 && newCount == 1:
		return []edit{whole}
	}

	table := newSymbolTable(a, b, oldCount+newCount)
	oldSymbols, newSymbols := table.symbols(0, whole.a0, whole.a1), table.symbols(1, whole.b0, whole.b1)
	oldKept, newKept := match(oldSymbols, newSymbols, len(table.firsts))
	edits := compact(editsBetween(oldKept, newKept), oldSymbols, newSymbols)
	for i := range edits {
		e := &edits[i]
		*e = edit{whole.a0 + e.a0, whole.a0 + e.a1, whole.b0 + e.b0, whole.b0 + e.b1}
	}
	return edits
}

// trimLines returns what lies between the common first and last lines.
func trimLines(a, b lines) edit {
	whole := edit{0, a.count(), 0, b.count()}
	for whole.a0 < whole.a1 && whole.b0 < whole.b1 && bytes.Equal(a.line(whole.a0), b.line(whole.b0)) {
		whole.a0++
		whole.b0++
	}
	for whole.a0 < whole.a1 && whole.b0 < whole.b1 && bytes.Equal(a.line(whole.a1-1), b.line(whole.b1-1)) {
		whole.a1--
		whole.b1--
	}
	return whole
}

// editsBetween turns the marks of the lines that both sides keep into edits.
func editsBetween(oldKept, newKept []bool) []edit {
	var edits []edit
	for i, j := 0, 0; i < len(oldKept) || j < len(newKept); i, j = i+1, j+1 {
		e := edit{a0: i, b0: j}
		for i < len(oldKept) && !oldKept[i] {
			i++
		}
		for j < len(newKept) && !newKept[j] {
			j++
		}
		if e.a1, e.b1 = i, j; i > e.a0 || j > e.b0 {
			edits = append(edits, e)
		}
	}
	return edits
}

// compact settles the insertions and deletions that repeated lines allow in
// several places. Each joins a neighbouring edit if it can reach one, and
// otherwise goes as far down as it can. That gives fewer hunks, and puts the
// same change in the same place on both sides of a merge.
func compact(edits []edit, a, b []symbol) []edit {
	settled := edits[:0]
	for i, e := range edits {
		if n := len(settled); n > 0 {
			previous := &settled[n-1]
			if distance := e.a0 - previous.a1; slideUp(e, a, b, distance) == distance {
				previous.a1, previous.b1 = e.a1-distance, e.b1-distance
				e, settled = *previous, settled[:n-1]
			}
		}
		limit := len(a)
		if i+1 < len(edits) {
			limit = edits[i+1].a0
		}
		settled = append(settled, e.shifted(slideDown(e, a, b, limit-e.a1)))
	}
	return settled
}

// movable returns the lines of an edit that only inserts or only deletes.
func (e edit) movable(a, b []symbol) (side []symbol, from, to int, ok bool) {
	if e.a0 == e.a1 {
		return b, e.b0, e.b1, true
	}
	return a, e.a0, e.a1, e.b0 == e.b1
}

func slideUp(e edit, a, b []symbol, limit int) (steps int) {
	side, from, to, ok := e.movable(a, b)
	for ok && steps < limit && side[from-steps-1] == side[to-steps-1] {
		steps++
	}
	return steps
}

func slideDown(e edit, a, b []symbol, limit int) (steps int) {
	side, from, to, ok := e.movable(a, b)
	for ok && steps < limit && side[from+steps] == side[to+steps] {
		steps++
	}
	return steps
}
