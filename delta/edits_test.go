package delta

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func TestHunksTurnOldIntoNew(t *testing.T) {
	for seed := range uint64(1500) {
		random := rand.New(rand.NewPCG(seed, 0))
		alphabet := 1 + random.IntN(1<<random.IntN(9))
		line := func(int) string { return strconv.Itoa(random.IntN(alphabet)) }
		a := numbered(random.IntN(1<<random.IntN(13)), line)
		b := mutated(random, a, random.IntN(20))
		if seed%5 == 0 {
			b = numbered(random.IntN(200), line)
		}
		before, after := joined(a), joined(b)
		if seed%3 == 0 {
			before = bytes.TrimSuffix(before, []byte("\n"))
		}
		if seed%4 == 0 {
			after = bytes.TrimSuffix(after, []byte("\n"))
		}
		hunks := Hunks(before, after)
		if got := Pick(before, hunks); !bytes.Equal(got, after) {
			t.Fatalf("seed %d: all hunks give %q, want %q", seed, got, after)
		}
		some := slices.DeleteFunc(slices.Clone(hunks), func(Hunk) bool { return random.IntN(2) == 0 })
		growth := 0
		for _, h := range some {
			growth += len(Pick(before, []Hunk{h})) - len(before)
		}
		if got := Pick(before, some); len(got) != len(before)+growth {
			t.Fatalf("seed %d: hunks are not independent", seed)
		}
	}
}

type largeCase struct {
	name          string
	before, after []byte
}

func largeCases() []largeCase {
	random := rand.New(rand.NewPCG(1, 1))
	var cases []largeCase
	add := func(name string, line func(int) string) {
		text := numbered(100_000, line)
		cases = append(cases, largeCase{name, joined(text), joined(mutated(random, text, 100))})
	}
	add("unique", func(i int) string { return fmt.Sprintf("const value%d = compute(%d)", i, i*7) })
	add("code", func(i int) string {
		return []string{fmt.Sprintf("func f%d() error {", i), "\tif err != nil {", "\t\treturn err", "\t}", "\treturn nil", "}", ""}[i%7]
	})
	add("periodic", func(i int) string { return "row " + strconv.Itoa(i%10) })
	add("constant", func(int) string { return "same" })
	add("two values", func(int) string { return strconv.Itoa(random.IntN(2)) })
	add("thousand values", func(int) string { return strconv.Itoa(random.IntN(1000)) })

	repeated := numbered(100_000, func(i int) string { return "row " + strconv.Itoa(i%10) })
	minified := strings.Repeat("var a=function(b){return b+1};", 100_000)
	noise := func(int) string { return strconv.Itoa(random.IntN(50)) }
	// Stepping from block to block here would rewrite every name after the gap.
	blocks := numbered(100_000, func(i int) string {
		if i%100 == 0 {
			return "name " + strconv.Itoa(i)
		}
		return "field " + strconv.Itoa(i%100)
	})
	return append(cases,
		largeCase{"alike blocks", joined(blocks), joined(slices.Concat(blocks[:500], blocks[700:], []string{"end\n"}))},
		largeCase{"moved marker", joined(append([]string{"marker\n"}, repeated...)), joined(append(repeated, "marker\n"))},
		largeCase{"minified", []byte(minified), []byte(strings.Replace(minified, "+1", "+2", 100))},
		largeCase{"unrelated", joined(numbered(30_000, noise)), joined(numbered(30_000, noise))})
}

func TestLargeDiffsAreAsShortAsGits(t *testing.T) {
	for _, c := range largeCases() {
		t.Run(c.name, func(t *testing.T) {
			if !bytes.Equal(Pick(c.before, Hunks(c.before, c.after)), c.after) {
				t.Fatal("the hunks do not give the new text")
			}
			ours := countNewlines(fromFirstHunk(render(t, Options{}, edited(c.before, c.after))))
			gits := countNewlines(gitDiff(t, c.before, c.after))
			if t.Logf("%d lines, git's has %d", ours, gits); ours*10 > gits*11 {
				t.Error("over 10% longer")
			}
		})
	}
}

func BenchmarkLargeDiff(b *testing.B) {
	for _, c := range largeCases() {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				_, err := Write(io.Discard, []File{edited(c.before, c.after)}, Options{})
				must(b, err)
			}
		})
	}
}

func FuzzHunks(f *testing.F) {
	f.Add([]byte("a\nb\na\nb\n"), []byte("b\na\nb\nc"))
	f.Add([]byte(""), []byte("\n\n"))
	f.Fuzz(func(t *testing.T, before, after []byte) {
		if got := Pick(before, Hunks(before, after)); !bytes.Equal(got, after) {
			t.Fatalf("got %q", got)
		}
		if merged, conflicts := Merge(before, after, after, Labels{}); conflicts != 0 || !bytes.Equal(merged, after) {
			t.Fatalf("merging a change with itself gave %q", merged)
		}
	})
}
