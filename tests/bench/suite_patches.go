package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// codex holds Codex's own binary, behind the one name under which it acts as the patch command.
var codex = &fixture{name: "codex", script: `
	npm install --prefix . --ignore-scripts @openai/codex@0.169.0 &&
	ln -s "$PWD"/node_modules/@openai/codex-linux-*/vendor/*/bin/codex ../apply_patch && test -x ../apply_patch`}

var patchTargets = &fixture{name: "patches", generate: writePatchInputs, script: `seal`}

const dropIn = "drop-in"

// patching makes a side whose shell function `apply` applies the patch that `load NAME` has chosen.
func patching(c contender, name, apply string) side {
	c.name = name
	return side{contender: c, fixture: patchTargets, setup: `
		load() { patch="$FIXTURE/$1" && text=$(cat "$patch.codex"); }
		apply() { ` + apply + `; }`}
}

// patchRow applies the patches NAME-0, NAME-1 and so on, each to files that nothing has read yet.
func patchRow(title, name string, repeat int, want ...target) row {
	return row{name: title, repeat: repeat, want: want, step: step{
		before: `load ` + name + `-$I`,
		run:    `apply`,
		check:  `grep -q changed ` + name + `-$I/0 && cat ` + name + `-*/* | cksum`,
	}}
}

var patchesSuite = suite{
	name: "patches", title: "Patches",
	note:  "patchfs is a write to `.turn/apply` by the shell's `printf`; the drop-in is patchfs's own `apply_patch` process.",
	needs: []*fixture{codex},
	sides: []side{
		patching(plain, "codex", `"$CACHE/codex/apply_patch" <"$patch.codex"`),
		patching(plain, "git-apply", `git apply $loosely "$patch.diff"`),
		patching(patchfs, ours, `printf '%s\n' "$text" >.turn/apply`),
		patching(patchfs, dropIn, `apply_patch <"$patch.codex"`),
	},
	rows: []row{
		patchRow("one line", "line", linePatches, faster(ours, "codex", 10), faster(dropIn, "codex", 2)),
		patchRow("100 chunks in 100,000 lines", "long", largePatches, faster(ours, "codex", 3)),
		patchRow("1,000 files", "many", largePatches, faster(ours, "codex", 2)),
		patchRow("a 1,000-line chunk in 50,000 equal lines", "equal", 1, faster(ours, "codex", 1)),
		patchRow("the same, both twice as long", "longer", 1, faster(ours, "codex", 1)),
		{
			name: "100 chunks with loose context", repeat: largePatches, want: []target{faster(ours, "codex", 3)},
			step: step{
				before: `load loose-$I && loosely=--ignore-whitespace`,
				run:    `apply`,
				check:  `grep -q changed loose-$I/0 && cat loose-*/* | cksum`,
			},
		},
		{
			name: "added memory, over the size of patch and file", unit: times, only: []string{ours}, want: []target{under(ours, 4)},
			step: step{
				before: `leave && enter && load memory-0`,
				run: `idle=$(memory VmRSS) && apply &&
					divide "($(memory VmHWM) - $idle) * 1024" "$(cat "$patch.codex" "$WS/memory-0/0" | wc -c)"`,
				check: `grep -q changed memory-0/0`,
			},
		},
	},
}

var longDiffSuite = suite{
	name: "diff", title: "The diff of 100 edits in 100,000 lines",
	note:  "`git diff` beside the first `cat .turn/diff`.",
	sides: sidesOn(patchTargets, plain, patchfs),
	rows: []row{
		{
			name: "time", repeat: 5, want: []target{faster(ours, plainDir, 1)},
			step: step{before: nextTurn + ` && ` + editLong, run: `cat .turn/diff`, check: diffSummary},
			peer: step{before: editLong, run: `git diff`, check: diffSummary},
		},
		{
			name: "length", unit: lines, follows: true, want: []target{within(ours, plainDir, 1.1)},
			step: step{run: `wc -l <.turn/diff`},
			peer: step{run: `git diff | wc -l`},
		},
	},
}

const (
	editLong     = `sed -i "500~1000s/.*/edit $I/" long-0/0`
	linePatches  = 30
	largePatches = 3
)

// A patchInput describes patches that each change one line in every so many, in files of their own.
type patchInput struct {
	name                         string
	patches, files, lines, every int
	context                      int  // lines on either side of a change
	equal                        bool // all lines are equal but the changed ones
	loose                        bool // the patch indents with spaces where the file has a tab
}

func writePatchInputs(dir string) (err error) {
	write := func(name, text string) {
		path := filepath.Join(dir, name)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644))
	}
	for _, in := range []patchInput{
		{name: "line", patches: linePatches, files: 1, lines: 200, every: 200, context: 3},
		{name: "long", patches: largePatches, files: 1, lines: 100_000, every: 1000, context: 3},
		{name: "loose", patches: largePatches, files: 1, lines: 100_000, every: 1000, context: 3, loose: true},
		{name: "many", patches: largePatches, files: 1000, lines: 200, every: 200, context: 3},
		{name: "equal", patches: 1, files: 1, lines: 50_000, every: 50_000, context: 500, equal: true},
		{name: "longer", patches: 1, files: 1, lines: 100_000, every: 100_000, context: 1000, equal: true},
		{name: "memory", patches: 1, files: 1, lines: 500_000, every: 1000, context: 3},
	} {
		for i := range in.patches {
			name := fmt.Sprintf("%s-%d", in.name, i)
			var codexPatch, unified strings.Builder
			for file := range in.files {
				path := fmt.Sprintf("%s/%d", name, file)
				lines := in.text(path)
				write("src/"+path, strings.Join(lines, ""))
				fmt.Fprintf(&codexPatch, "*** Update File: %s\n", path)
				fmt.Fprintf(&unified, "--- a/%s\n+++ b/%[1]s\n", path)
				for at := in.every / 2; at < in.lines; at += in.every {
					chunk := in.chunk(lines, at)
					codexPatch.WriteString("@@\n" + chunk)
					fmt.Fprintf(&unified, "@@ -%d,%d +%[1]d,%[2]d @@\n%s", at-in.context+1, 2*in.context+1, chunk)
				}
			}
			write(name+".codex", "*** Begin Patch\n"+codexPatch.String()+"*** End Patch\n")
			write(name+".diff", unified.String())
		}
	}
	return err
}

func (in patchInput) text(path string) []string {
	lines := slices.Repeat([]string{"\tcount++\n"}, in.lines)
	for i := range lines {
		if !in.equal || i%in.every == in.every/2 {
			lines[i] = fmt.Sprintf("\tvalue%d := compute(%q, %d)\n", i, path, i*7919%10007)
		}
	}
	return lines
}

func (in patchInput) chunk(lines []string, at int) string {
	context := func(lines []string) string { return " " + strings.Join(lines, " ") }
	chunk := context(lines[at-in.context:at]) + "-" + lines[at] + "+\tchanged()\n" + context(lines[at+1:at+1+in.context])
	if in.loose {
		return strings.ReplaceAll(chunk, " \t", "     ")
	}
	return chunk
}
