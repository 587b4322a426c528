package delta

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
)

func TestMerge(t *testing.T) {
	for name, c := range map[string]struct {
		base, ours, theirs, want string
		conflicts                int
	}{
		"apart":          {"a\nb\nc\n", "x\na\nb\nc\n", "a\nb\n", "x\na\nb\n", 0},
		"same and apart": {"a\nb\nc\nd\ne\n", "A\nb\nC\nd\ne\n", "a\nb\nC\nd\nE\n", "A\nb\nC\nd\nE\n", 0},
		"final newline":  {"a\nb\nc", "A\nb\nc", "a\nb\nc\n", "A\nb\nc\n", 0},
		"same line":      {"a\nb\nc\n", "a\nx\nc\n", "a\ny\nc\n", "a\n<<<<<<< o\nx\n=======\ny\n>>>>>>> t\nc\n", 1},
		"adjacent":       {"a\nb\n", "A\nb\n", "a\nB\n", "<<<<<<< o\nA\nb\n=======\na\nB\n>>>>>>> t\n", 1},
		"edit or delete": {"a\nb\nc\n", "a\nc\n", "a\nB\nc\n", "a\n<<<<<<< o\n=======\nB\n>>>>>>> t\nc\n", 1},
		"both append":    {"a\n", "a\nx", "a\ny", "a\n<<<<<<< o\nx\n=======\ny\n>>>>>>> t\n", 1},
		"both new":       {"", "h\nx\nt\n", "h\ny\nt\n", "h\n<<<<<<< o\nx\n=======\ny\n>>>>>>> t\nt\n", 1},
		"crlf":           {"a\r\n", "x\r\n", "y\r\n", "<<<<<<< o\r\nx\r\n=======\r\ny\r\n>>>>>>> t\r\n", 1},
	} {
		merged, conflicts := Merge([]byte(c.base), []byte(c.ours), []byte(c.theirs), Labels{"o", "t"})
		if string(merged) != c.want || conflicts != c.conflicts {
			t.Errorf("%s: got %q with %d conflicts", name, merged, conflicts)
		}
	}
}

func TestMergeKeepsBothSidesOfSeparateEdits(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		var base, ours, theirs, want []string
		for part := range 8 {
			text := numbered(random.IntN(12), func(int) string { return strconv.Itoa(10*part + random.IntN(4)) })
			changed, fence := mutated(random, text, 2), []string{"fence " + strconv.Itoa(part) + "\n"}
			our, their := changed, text
			if random.IntN(2) == 0 {
				our, their = text, changed
			}
			base, want = slices.Concat(base, text, fence), slices.Concat(want, changed, fence)
			ours, theirs = slices.Concat(ours, our, fence), slices.Concat(theirs, their, fence)
		}
		merged, conflicts := Merge(joined(base), joined(ours), joined(theirs), Labels{})
		if conflicts != 0 || !bytes.Equal(merged, joined(want)) {
			t.Fatalf("seed %d: %d conflicts in\n%s", seed, conflicts, merged)
		}
	}
}

func TestPairSimilar(t *testing.T) {
	texts := func(all ...string) (list [][]byte) {
		for _, text := range all {
			list = append(list, []byte(text))
		}
		return list
	}
	got := PairSimilar(texts("", "a\nb\nc\nd\n", "a\nb\nc\nx\n", "p\nq\nr\n"), texts("a\nb\nc\nx\n", "", "p\n1\n2\n", "a\nb\ny\nz\n"))
	if want := []Pair{{2, 0}, {1, 3}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
