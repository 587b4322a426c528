package engine

// automaton is an Aho-Corasick automaton whose letters are line hashes. One
// pass over a file tells it the first and the last place of every pattern.
// That keeps matching linear however repetitive the file is: no chunk has to
// search the rest of the file to learn that it is not there, or is there again.
type automaton struct {
	// states are in order of depth. State zero is the root.
	states []state
	// branches holds the edges to all but each state's first child.
	branches map[uint64]int32
	ends     []patternEnd
}

type state struct {
	letter      uint64
	child, fail int32
	// first and last are the lines after the first and last occurrence, or zero.
	first, last int32
}

type patternEnd struct {
	state int32
	// deeper is the first state that is deeper than the pattern is long.
	deeper int32
}

// newAutomaton inserts all patterns one letter at a time, so that a state's
// failure link exists before the state does.
func newAutomaton(patterns []pattern, unread []string, letter func(line string) uint64) *automaton {
	longest := 0
	active := make([]int32, 0, len(patterns))
	for id, p := range patterns {
		longest, unread[id] = max(longest, p.length), p.lines.rest
		if p.length > 0 {
			active = append(active, int32(id))
		}
	}
	a := &automaton{states: make([]state, 1, longest+1), branches: map[uint64]int32{}, ends: make([]patternEnd, len(patterns))}
	for depth := 1; len(active) > 0; depth++ {
		for _, id := range active {
			lines := body{unread[id], patterns[id].lines.keepCR}
			line, _ := lines.nextOld()
			a.ends[id].state, unread[id] = a.insert(a.ends[id].state, letter(line)), lines.rest
		}
		longer := active[:0]
		for _, id := range active {
			a.ends[id].deeper = int32(len(a.states))
			if patterns[id].length > depth {
				longer = append(longer, id)
			}
		}
		active = longer
	}
	return a
}

func branchKey(from int32, letter uint64) uint64 { return letter + uint64(from)*0x9e3779b97f4a7c15 }

func (a *automaton) edge(from int32, letter uint64) int32 {
	if child := a.states[from].child; child == 0 || a.states[child].letter == letter {
		return child
	}
	return a.branches[branchKey(from, letter)]
}

func (a *automaton) insert(from int32, letter uint64) int32 {
	if to := a.edge(from, letter); to != 0 {
		return to
	}
	added := state{letter: letter}
	if from != 0 {
		added.fail = a.step(a.states[from].fail, letter)
	}
	to := int32(len(a.states))
	a.states = append(a.states, added)
	if a.states[from].child == 0 {
		a.states[from].child = to
	} else {
		a.branches[branchKey(from, letter)] = to
	}
	return to
}

func (a *automaton) step(from int32, letter uint64) int32 {
	for {
		if to := a.edge(from, letter); to != 0 || from == 0 {
			return to
		}
		from = a.states[from].fail
	}
}

// note records that a state's text occurs, ending at these two places among others.
func (a *automaton) note(id, first, last int32) {
	s := &a.states[id]
	if s.first == 0 || first < s.first {
		s.first = first
	}
	s.last = max(s.last, last)
}

// noteSuffixes ends the pass: wherever a text occurs, so do its suffixes.
func (a *automaton) noteSuffixes() {
	for id := len(a.states) - 1; id > 0; id-- {
		if s := a.states[id]; s.last != 0 {
			a.note(s.fail, s.first, s.last)
		}
	}
}
