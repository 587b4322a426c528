//go:build oracle

package engine_test

import (
	"flag"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"patchfs/engine"
	"patchfs/tests/harness"
	"patchfs/tests/patchcase"
)

var (
	oracleSeed   = flag.Uint64("seed", 1, "the first seed")
	oracleRounds = flag.Uint64("rounds", 1000, "how many random patches to compare")
)

// generator makes trees and patches that stay clear of Codex's faults: files
// end with a newline, have no BOM and one mode, and links are only updated.
type generator struct{ *rand.Rand }

func (g generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g generator) line() string {
	return g.pick("a", "a", "b", "b", "c", "d", "e", "", "", " a", "b ", "\tc", "x-y", "x–y", "'q'", "‘q’\u00a0", "*** End Patch", "@@")
}

func (g generator) file() (lines []string, content string) {
	endings := [][]string{{"\n"}, {"\n"}, {"\r\n"}, {"\r"}, {"\n", "\r\n"}}[g.IntN(5)]
	for range g.IntN(14) + g.IntN(2)*g.IntN(90) {
		lines = append(lines, g.line())
		content += lines[len(lines)-1] + g.pick(endings...)
	}
	return lines, content
}

func (g generator) chunks(lines []string) (patch []string) {
	at := 0
	for range 1 + g.IntN(3) {
		at += g.IntN(1 + len(lines)/3)
		header := "@@"
		if at+1 < len(lines) && g.IntN(3) == 0 {
			header += " " + lines[at]
			at++
		}
		patch = append(patch, header)
		for n := 1 + g.IntN(4); n > 0 && at < len(lines); n, at = n-1, at+1 {
			line := lines[at]
			if g.IntN(6) == 0 {
				line = g.pick(strings.TrimSpace(line), line+" ", " "+line, strings.ReplaceAll(line, "-", "—"), g.line())
			}
			patch = append(patch, g.pick(" ", " ", "-")+line)
			if g.IntN(3) == 0 {
				patch = append(patch, "+"+g.line())
			}
		}
		if patch[len(patch)-1] == "@@" {
			patch = append(patch, "+"+g.line())
		}
		if g.IntN(4) == 0 {
			patch = append(patch, g.pick("", "", "-", "+", "*** End of File"))
		}
	}
	return patch
}

func (g generator) treeAndPatch() (patchcase.Tree, []string) {
	tree, lines := patchcase.Tree{Files: names{}, Links: names{"l": "f"}}, map[string][]string{}
	for _, name := range []string{"f", "d/g"} {
		lines[name], tree.Files[name] = g.file()
	}
	lines["l"], lines["./f"] = lines["f"], lines["f"]
	patch := []string{"*** Begin Patch"}
	for range 1 + g.IntN(2) {
		switch g.IntN(10) {
		case 0:
			patch = append(patch, "*** Add File: "+g.pick("n", "f", "e/n", "d", "f/x"), "+"+g.line())
		case 1:
			patch = append(patch, "*** Delete File: "+g.pick("f", "d/g", "n", "d"))
		case 2:
			patch = append(append(patch, "*** Update File: d/g", "*** Move to: "+g.pick("n", "f", "l", "e/n", "d")), g.chunks(lines["d/g"])...)
		default:
			name := g.pick("f", "f", "./f", "d/g", "d/g", "l", "n")
			patch = append(append(patch, "*** Update File: "+name), g.chunks(lines[name])...)
		}
	}
	patch = append(patch, "*** End Patch")
	switch at := g.IntN(len(patch)); g.IntN(12) {
	case 0:
		patch = slices.Delete(patch, at, at+1)
	case 1:
		patch[at] = g.pick(" ", "\t", "") + patch[at] + g.pick(" ", "\r", "")
	case 2, 3:
		patch = slices.Insert(patch, at, g.pick("", " ", "\t", "junk", "@@x", "*** End of File", "*** End Patch", "*** Move to: m", "*** Environment ID: e"))
	case 4:
		patch = slices.Concat([]string{"<<'EOF'"}, patch, []string{"EOF"})
	}
	return tree, patch
}

// deliberate reports whether a patch has a form that patchfs reads differently on purpose.
func deliberate(patch []string) bool {
	for i, line := range patch[:len(patch)-1] {
		line, next := strings.TrimRight(line, " \r"), patch[i+1]
		rest := slices.DeleteFunc(slices.Clone(patch[i+1:]), func(l string) bool { return strings.HasPrefix(l, "+") })
		switch {
		case strings.HasPrefix(line, "@@") && strings.HasPrefix(next, "@@"): // stacked headers
		case strings.HasPrefix(line, "@@ ") && next != "" && next[0] == '+' && len(rest) > 0 && strings.IndexAny(rest[0], "@*") == 0: // insertion under a header
		case strings.HasPrefix(line, "*** Move to") && strings.Contains(next, "*** "): // plain rename
		case strings.Contains(line, "*** Update File") && strings.TrimSpace(next) == "": // blank line first
		case strings.HasPrefix(line, "*** Move to") && strings.TrimSpace(next) == "":
		default:
			continue
		}
		return true
	}
	return false
}

// TestAgainstCodex compares random patches with the command that CODEX_APPLY_PATCH names.
func TestAgainstCodex(t *testing.T) {
	oracle := os.Getenv("CODEX_APPLY_PATCH")
	if oracle == "" {
		t.Fatal("set CODEX_APPLY_PATCH to a link named apply_patch that leads to Codex's binary")
	}
	counts := map[string]int{}
	for seed := *oracleSeed; seed < *oracleSeed+*oracleRounds; seed++ {
		g := generator{rand.New(rand.NewPCG(seed, 0))}
		tree, lines := g.treeAndPatch()
		if deliberate(lines) {
			counts["left out"]++
			continue
		}
		text := strings.Join(lines, g.pick("\n", "\n", "\r\n")) + g.pick("", "\n")
		theirs, ours := newDisk(t, tree), newDisk(t, tree)
		var stdout, stderr strings.Builder
		cmd := exec.Command(oracle)
		cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = string(theirs), strings.NewReader(text), &stdout, &stderr
		failed := cmd.Run() != nil
		got := ours.command(t, text)
		want := strings.ReplaceAll(stderr.String(), string(theirs), string(ours))
		switch {
		case failed && want != "" && strings.HasPrefix(got.Stderr, want):
			counts["same error"]++
		case !failed && got.Stdout == stdout.String() && harness.ReadTree(t, string(theirs)).Diff(harness.ReadTree(t, string(ours))) == "":
			counts["same result"]++
		case strings.HasPrefix(want, "Failed to find") && reordered(t, tree, lines):
			counts["out of order"]++
		default:
			t.Errorf("seed %d: %q\nfiles: %q\nCodex: %q %q\nours: %+v", seed, text, tree.Files, stdout.String(), want, got)
		}
	}
	t.Log(counts)
}

// reordered reports whether some first operations of a patch apply with a warning about their order.
func reordered(t *testing.T, tree patchcase.Tree, lines []string) bool {
	lines = slices.DeleteFunc(lines, func(line string) bool { return strings.Contains(line, "EOF") })
	for end := range lines {
		action, err := newDisk(t, tree).apply(t, strings.Join(lines[:end], "\n")+"\n*** End Patch", engine.Options{AllowRepeats: true})
		if err == nil && strings.Contains(strings.Join(action.Warnings, ""), "not in file order") {
			return true
		}
	}
	return false
}
