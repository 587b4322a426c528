package engine_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"testing"

	"patchfs/engine"
	"patchfs/tests/harness"
	"patchfs/tests/patchcase"
)

const (
	diffHeader = "--- a/f\n+++ b/f\n"
	noNewline  = "\\ No newline at end of file\n"
	middleHunk = diffHeader + "@@ -1,3 +1,3 @@\n a\n-b\n+x\n c\n"
)

func TestHunks(t *testing.T) {
	checkEdits(t, engine.Options{}, []editCase{
		{"moved", "z\na\nb\nc\n", middleHunk, "z\na\nx\nc\n", "hunk 1 was applied at line 2, not at line 1"},
		{"nearest", "b\n1\n2\n3\nb\n4\n5\n6\n7\nb\n", diffHeader + "@@ -6 +6 @@\n-b\n+x\n", "b\n1\n2\n3\nx\n4\n5\n6\n7\nb\n", "at line 5"},
		{"CRLF file", "a\r\nb\r\nc\r\n", middleHunk, "a\r\nx\r\nc\r\n", "line endings"},
		{"CR file", "a\rb\rc\r", middleHunk, "a\rx\rc\r", "line endings"},
		{"diff saved with CRLF", "a\nb\nc\n", strings.ReplaceAll(middleHunk, "\n", "\r\n"), "a\nx\nc\n", ""},
		{"BOM on both", "\ufeffa\nb\nc\n", "\ufeff" + middleHunk, "\ufeffa\nx\nc\n", ""},
		{"no final newline in the diff", "a\nb\nc\n", strings.TrimSpace(middleHunk), "a\nx\nc\n", ""},
		{"mail", "a\nb\nc\n", "From 1234 Mon\nSubject: x\n\n- a point\n---\n f | 2 +-\n\ndiff --git a/f b/f\n" + middleHunk + "-- \n2.50\n", "a\nx\nc\n", ""},
		{"backup as the old name", "a\n", "--- f.orig\t2024-01-01\n+++ f\t2024-01-01\n@@ -1 +1 @@\n" + editA, "b\n", ""},
		{"copy as the new name", "a\n", "--- f\n+++ /tmp/edited\n@@ -1 +1 @@\n" + editA, "b\n", ""},
		{"git diff --no-index", "a\n", "diff --git a/f b/tmp/edited\n--- a/f\n+++ b/tmp/edited\n@@ -1 +1 @@\n" + editA, "b\n", ""},
		{"two trees", "a\n", "diff -ru old/f new/f\n--- old/f\n+++ new/f\n@@ -1 +1 @@\n" + editA, "b\n", ""},
	})
}

func TestBadDiffs(t *testing.T) {
	for _, c := range []struct {
		file, patch string
		kind        engine.Kind
		want        string
	}{
		{"a\nB\nc\n", middleHunk, engine.ErrMismatch, "hunk 1 of 1: the closest place is line 1. The first difference is at line 2"},
		{"a\n b\nc\n", middleHunk, engine.ErrMismatch, `file:  " b"`},
		{"a\nb\n", diffHeader + "@@ -1 +1,2 @@\n a\n+b\n", engine.ErrMismatch, "must match the end"},
		{"z\na\n", diffHeader + "@@ -1 +1,2 @@\n+z\n a\n", engine.ErrMismatch, "must match the start"},
		{"a\n", diffHeader + "@@ -1 +1 @@\n-a\n" + noNewline + "+a\n", engine.ErrMismatch, "expects no newline"},
		{"a\n", "--- /dev/null\n+++ b/f\n@@ -0,0 +1 @@\n+a\n", engine.ErrMismatch, "already exists"},
		{"a\nb\n", "--- a/f\n+++ /dev/null\n@@ -1 +0,0 @@\n-a\n", engine.ErrMismatch, "does not remove"},
		{"a\n", "diff --git a/f b/f\ndeleted file mode 100644\n", engine.ErrMismatch, "does not remove"},
		{"a\nb\nc\n", middleHunk + "+lost\n", engine.ErrMalformed, `line 8: "+lost" lies past the end`},
		{"a\nb\nc\n", middleHunk + "--- a/g\n+++ b/g\n@@\n-a\n", engine.ErrMalformed, "not followed by a hunk header"},
		{"a\n", "diff --git a/f b/f\n" + diffHeader + "@@\n" + editA, engine.ErrMalformed, "no hunk header"},
		{"a\n", diffHeader + "@@ -1,5 +1,5 @@\n" + editA, engine.ErrMalformed, "miscounts"},
		{"a\nb\nc\n", middleHunk + "Binary files a/g and b/g differ\n", engine.ErrMalformed, "--binary"},
		{"", "diff --git a/f b/f\nindex 1..2 100644\nBinary files a/f and b/f differ\n", engine.ErrMalformed, "--binary"},
		{"a\nb\nc\n", middleHunk + middleHunk, engine.ErrMalformed, "multiple operations target"},
		{"", strings.ReplaceAll(middleHunk, "\n", "\r"), engine.ErrMalformed, "CR alone"},
		{"", "hello\n", engine.ErrMalformed, "The first line of the patch must be"},
		{"", "\xff\xfe-\x00-\x00-\x00 \x00", engine.ErrMalformed, "UTF-16"},
		{"", "--- /dev/null\n+++ b/../x\n@@ -0,0 +1 @@\n+a\n", engine.ErrRefused, "outside"},
		{"", "diff --git a/s b/s\nindex 1..2 160000\n--- a/s\n+++ b/s\n@@ -1 +1 @@\n" + editA, engine.ErrRefused, "submodule"},
	} {
		t.Run(c.want, func(t *testing.T) {
			_, err := oneFile(c.file).verify(c.patch, engine.Options{})
			wantError(t, err, c.kind, c.want)
		})
	}
}

// gitDiff returns git's diff between two trees.
func gitDiff(t *testing.T, before, after patchcase.Tree, flags ...string) string {
	repo := t.TempDir()
	git := func(args ...string) string {
		cmd := exec.Command("git", args...)
		cmd.Env = append(os.Environ(), "GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1")
		cmd.Dir = repo
		out, err := cmd.Output()
		harness.Check(t, err)
		return string(out)
	}
	git("init", "-q", "--template=")
	args := append([]string{"diff", "--binary"}, flags...)
	for _, tree := range []patchcase.Tree{before, after} {
		git("--work-tree", string(newDisk(t, tree)), "add", "-A")
		args = append(args, strings.TrimSpace(git("write-tree")))
	}
	return git(args...)
}

func checkDiff(t *testing.T, before, after patchcase.Tree, diff string) {
	t.Helper()
	d := newDisk(t, before)
	if _, err := d.apply(t, diff, engine.Options{}); err != nil {
		t.Fatalf("%v\n%s", err, diff)
	}
	after.Check(t, string(d))
}

func TestGitDiffOfEveryKind(t *testing.T) {
	long := func(word string) string { return strings.Repeat(word+" line\n", 20) }
	before := patchcase.Tree{
		Files: names{
			"moved": long("m"), "edited": long("e"), "source": long("s"), "run": "x\n", "empty": "", "gone": "g\n",
			"to-link": "l\n", "to-dir": long("d"), "sub/a b": "1\n", "sub/é\t\"q\"": "1\n", "-- x": "-- a\n",
		},
		Binary: map[string][]byte{"bin": {0, 1, 2}, "bin-gone": {0, 9}},
		Links:  names{"link": "run", "to-file": "run", "link-gone": "sub"},
	}
	after := patchcase.Tree{
		Files: names{
			"new/moved": long("m"), "renamed": long("e") + "more\n", "source": long("s") + "1\n", "copy": long("s") + "2\n", "run": "x\n",
			"new-empty.sh": "", "to-file": "f", "to-dir/inner": long("d"), "sub/a b": "2\n", "sub/é\t\"q\"": "2\n", "-- x": "++ b\n",
		},
		Binary: map[string][]byte{"bin": {0, 1, 3}, "bin-new": {7, 0}},
		Links:  names{"link": "sub", "to-link": "run", "link-new": "../nowhere"},
		Modes:  names{"run": "755", "new-empty.sh": "755", "renamed": "755"},
	}
	for _, flag := range []string{"--no-renames", "-M", "-C", "-U0"} {
		t.Run(flag, func(t *testing.T) { checkDiff(t, before, after, gitDiff(t, before, after, flag)) })
	}
	t.Run("no prefix", func(t *testing.T) {
		before := patchcase.Tree{Files: names{"f": "1\n", "sub/f": "1\n", "sub/gone": "g\n"}}
		after := patchcase.Tree{Files: names{"f": "2\n", "sub/f": "3\n", "sub/new": "n\n", "new": "m\n"}}
		checkDiff(t, before, after, gitDiff(t, before, after, "--no-prefix"))
	})
	t.Run("swap", func(t *testing.T) {
		checkDiff(t, patchcase.Tree{Files: names{"a": "1", "b": "2"}, Modes: names{"a": "666"}},
			patchcase.Tree{Files: names{"a": "2", "b": "1"}, Modes: names{"b": "666"}},
			"diff --git a/a b/b\nrename from a\nrename to b\ndiff --git a/b b/a\nrename from b\nrename to a\n")
	})
	t.Run("stale binary", func(t *testing.T) {
		diff := gitDiff(t, patchcase.Tree{Files: names{"f": "\x001"}}, patchcase.Tree{Files: names{"f": "\x002"}})
		_, err := oneFile("\x003").verify(diff, engine.Options{})
		wantError(t, err, engine.ErrMismatch, "blob id")
	})
}

func TestRandomGitDiffs(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"a\n", "a\n", "a\n", "b\n", "b\n", "\n", "c\r\n", "d\r", "e", "-- \n", "\\ x\n", "\xe9\n"}
	before, after := patchcase.Tree{Files: names{}}, patchcase.Tree{Files: names{}}
	for i := range 400 {
		old, updated := strings.Repeat("\ufeff", random.IntN(2)), strings.Repeat("\ufeff", random.IntN(2))
		for range random.IntN(25) {
			piece := pieces[random.IntN(len(pieces))]
			if fate := random.IntN(10); fate != 0 {
				old += piece
				if fate == 1 {
					continue
				}
			}
			updated += piece
		}
		before.Files[fmt.Sprint(i)], after.Files[fmt.Sprint(i)] = old, updated
	}
	for _, context := range []string{"-U0", "-U1", "-U3"} {
		t.Run(context, func(t *testing.T) { checkDiff(t, before, after, gitDiff(t, before, after, context)) })
	}
}

// TestRandomHeaders joins header lines as no tool would. Each diff must be
// refused with an Error, or have steps that a disk accepts.
func TestRandomHeaders(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	tree := patchcase.Tree{Files: names{"f": "a\n", "d/f": "a\n", "e/e/f": ""}, Links: names{"l": "d", "m": "f"}}
	d := newDisk(t, tree)
	for range 30000 {
		var diff strings.Builder
		for range 1 + random.IntN(3) {
			from := pick("f", "f", "d/f", "d/f", "e/e/f", "l/f", "d", "e", "l", "m", "n", "f/n", ".")
			to := pick(from, from, from, "f", "d", "e", "e/e", "l", "n", "d/n", "f/n", "l/n", ".")
			fmt.Fprintf(&diff, "%sdiff --git a/%s b/%s\n", pick("", "", "commit 1234567\n"), from, to)
			for range random.IntN(3) {
				diff.WriteString(pick("new file mode 100644\n", "new file mode 120000\n", "deleted file mode 100644\n", "deleted file mode 120000\n",
					"old mode 100644\nnew mode 100755\n", "rename from "+from+"\nrename to "+to+"\n", "copy from "+from+"\ncopy to "+to+"\n", "index \n"))
			}
			if hunk := pick("", "", "@@ -0,0 +1 @@\n+a\n", "@@ -1 +0,0 @@\n-a\n", "@@ -1 +1 @@\n"+editA); hunk != "" {
				fmt.Fprintf(&diff, "--- %s\n+++ %s\n%s", pick("a/"+from, "/dev/null"), pick("b/"+to, "/dev/null"), hunk)
			}
		}
		if _, err := d.apply(t, diff.String(), engine.Options{}); err == nil {
			d = newDisk(t, tree)
		} else if _, ok := errors.AsType[*engine.Error](err); !ok {
			t.Fatalf("%v\n%s", err, &diff)
		}
	}
}
