package tracker

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"patchfs/overlay"
)

func TestDiffsAreNet(t *testing.T) {
	f := newFixture(t, `echo same > same; echo chain > a; echo saved > saved; seq 20 > moved; echo 1 > '#1'`)
	f.edit(write("temp", "x"), write("same", "other\n"), rename("a", "b"), write("saved.tmp", "new\n"), rename("moved", "there"))
	f.ok(f.Next(""))
	f.edit(remove("temp"), write("same", "same\n"), rename("b", "c"), rename("saved.tmp", "saved"),
		write("there.tmp", f.owner("seq 21")), rename("there.tmp", "there"))
	net := []string{"R a c", "M saved", "R moved there"}
	f.wantDiff(DiffOptions{}, net...)
	f.wantDiff(DiffOptions{Range: Turns(0, Latest)}, net...)
	f.wantDiff(DiffOptions{Paths: []string{"a", "saved/"}}, net[:2]...)
	f.wantDiff(DiffOptions{Range: OneTurn(1)}, "R a b", "M same", "A saved.tmp", "A temp", "R moved there")
	f.wantStatus("R a -> c", "M saved", "R moved -> there")

	for _, span := range []Range{OneTurn(0), OneTurn(3), Turns(-2, 1), Turns(1, 9)} {
		if _, err := f.Diff(new(strings.Builder), DiffOptions{Range: span}); !errors.Is(err, overlay.ErrNoTurn) {
			t.Errorf("%+v: %v", span, err)
		}
	}
}

func TestRewrittenFileMovesWithItsNeighbours(t *testing.T) {
	f := newFixture(t, `mkdir old; echo 1 > old/kept; echo 2 > old/rewritten; echo 3 > gone`)
	f.edit(rename("old/kept", "new/kept"), remove("old/rewritten"), write("new/rewritten", "x"), remove("gone"), write("new/gone", "x"))
	f.wantDiff(DiffOptions{}, "D gone", "A new/gone", "R old/kept new/kept", "R old/rewritten new/rewritten")
}

func TestStatusSaysWhatGitCannot(t *testing.T) {
	f := newFixture(t, `touch script secret typed; mkfifo pipe`)
	f.edit(chmod("script", 0o755), chmod("secret", 0o600), remove("pipe"), write("new\x1b", ""),
		remove("typed"), func(tx *overlay.Tx) error { return tx.Symlink("typed", "script") },
		write("empty/gone", ""), remove("empty/gone"))
	f.wantStatus("A empty/ (empty directory)", `A "new\033"`, "D pipe (fifo)",
		"M script", "M secret (mode 0644 -> 0600)", "M typed (file -> symlink)")
	f.wantDiff(DiffOptions{}, `A "new\033"`, "M script", "M typed")
}

func TestFolding(t *testing.T) {
	f := newFixture(t, `git init -q; printf 'build/\n.env\n' > .gitignore; echo '*.tmp' >> .git/info/exclude
		mkdir build venv; echo '*' > venv/.gitignore; echo 1 | tee src build/tracked build/old venv/lib; git add -f src build/tracked`)
	emptyIndex := f.owner("GIT_INDEX_FILE=../index git read-tree --empty; cat ../index")
	f.edit(write(".gitignore", "build/\n.env\nsrc\nsneaky\n"), write(".git/index", emptyIndex),
		write("src", "2\n"), write("build/tracked", "2\n"), write("build/a/b", "b"), remove("build/old"),
		write(".env", "e"), write("x.tmp", "x"), write("sneaky", "s"), remove("venv/lib"), remove("venv/.gitignore"),
		write(".git/refs/heads/x", "0"), write(".git/hooks/pre-commit", "h"), write("build/dep/.git/config", "c"))
	f.patch("", write("build/patched", "p"))
	f.reopen()
	f.wantStatus("A .git/hooks/pre-commit (git configuration)", "M .gitignore", "A build/dep/.git/config (git configuration)",
		"A build/patched", "M build/tracked", "M src",
		"! .env", "! build/ (2 files; 1 deleted)", "! sneaky (ignored only by a rule that the agent added)",
		"! venv/.gitignore (deleted)", "! venv/lib (deleted)", "! x.tmp",
		"M .git/ (git data, 2 files)", "M build/dep/.git/ (git data, 0 files)")
	shown := []string{"A .git/hooks/pre-commit", "M .gitignore", "A build/dep/.git/config", "A build/patched", "M build/tracked", "M src"}
	f.wantDiff(DiffOptions{}, shown...)
	f.wantDiff(DiffOptions{Paths: []string{"."}}, shown...)
	f.wantDiff(DiffOptions{Paths: []string{".env", "build/a"}}, "A .env", "A build/a/b")
	f.wantDiff(DiffOptions{All: true, Paths: []string{"venv", ".git"}}, "A .git/hooks/pre-commit", "D venv/.gitignore", "D venv/lib")
}

func TestLaterRulesLeaveEarlierDiffsAlone(t *testing.T) {
	f := newFixture(t, "")
	f.edit(write(".gitignore", "out\n"))
	f.ok(f.Next(""))
	f.edit(write("out", "o"), write("source", "s"))
	f.ok(f.Next(""))
	f.edit(write(".gitignore", "source\n"))
	f.wantDiff(DiffOptions{Range: OneTurn(2)}, "A source")
	f.ok(f.Discard(nil))
	f.wantDiff(DiffOptions{Range: OneTurn(2)}, "A source")
}

func TestRenameIntoAnIgnoredDirectoryIsADeletion(t *testing.T) {
	f := newFixture(t, `echo build > .gitignore; echo 1 > source`)
	f.edit(rename("source", "build/source"))
	f.wantStatus("D source", "! build/ (1 file)")
	f.wantDiff(DiffOptions{All: true}, "R source build/source")
}

func TestUnreadableIndexFoldsOnlyNewFiles(t *testing.T) {
	f := newFixture(t, `git init -q; echo '*.gen' > .gitignore; echo 1 > a.gen; git add -f a.gen; git update-index --split-index`)
	f.edit(write("a.gen", "2\n"), write("b.gen", "2\n"))
	f.wantStatus("M a.gen", "! b.gen")
}

func TestOwnerEdits(t *testing.T) {
	f := newFixture(t, `echo 1 | tee edited touched; head -c 30M /dev/zero > large`)
	rec := f.patch("", write("edited", "2\n"), write("touched", "2\n"), write("new", "2\n"))
	f.edit(remove("large"))
	f.ok(f.Next(""))
	exact, recorded := f.text(f.DiffOfTurn(1)), f.text(f.DeltaDiff(rec.Seq))
	if !f.report().Exact || strings.Contains(exact, "inexact") {
		t.Fatalf("inexact before the owner's edit:\n%s", exact)
	}

	f.owner(`echo owner | tee edited large new; touch touched`)
	f.reopen()
	f.wantStatus("M edited (the owner changed it too)", "D large (the owner changed it too; inexact)",
		"A new (the owner changed it too)", "M touched")
	before, mark, found := strings.Cut(f.text(f.DiffOfTurn(1)), "# inexact: D large: ")
	_, after, _ := strings.Cut(mark, "\n")
	if !found || before+after != recorded || f.text(f.DeltaDiff(rec.Seq)) != recorded || f.report().Exact {
		t.Errorf("the diff became\n%s%s", before, mark)
	}
}

func TestRevision(t *testing.T) {
	f := newFixture(t, `git init -q; echo '*.o' > .gitignore; echo 1 | tee a b; git add .`)
	index := func(script string) func() {
		return func() {
			f.edit(write(".git/index", f.owner("cp .git/index ..; export GIT_INDEX_FILE=../index;"+script+"; cat ../index")))
		}
	}
	seen := map[string]bool{f.report().Revision: true}
	for i, step := range []struct {
		changes bool
		do      func()
	}{
		{false, index("touch -d 2001-01-01 b; git update-index -q --refresh")},
		{false, func() { f.edit(write("b", "1\n")) }},
		{true, func() { f.edit(write("a", "2\n")) }},
		{true, func() { f.edit(write("a", "3\n")) }},
		{true, func() { f.edit(chmod("a", 0o600)) }},
		{true, func() { f.edit(write("x.o", "")) }},
		{true, func() { f.edit(rename("b", "c")) }},
		{false, func() { f.ok(f.Next("")) }},
		{false, f.reopen},
		{true, index("git rm -q --cached b")},
		{false, index("git rm -q --cached b; touch -d 2002-01-01 .gitignore; git update-index -q --refresh")},
		{false, func() { f.owner("echo 1 > unrelated") }},
		{true, func() { f.owner("echo owner > a") }},
		{true, func() { f.owner("echo owner again > a") }},
		{false, f.reopen},
	} {
		previous := f.report().Revision
		step.do()
		revision := f.report().Revision
		if step.changes && seen[revision] || !step.changes && revision != previous {
			t.Errorf("step %d: the revision went from %s to %s", i, previous, revision)
		}
		seen[revision] = true
	}
	snapshot := f.overlay.Snapshot()
	defer snapshot.Release()
	if revision, err := f.RevisionOf(snapshot); err != nil || revision != f.report().Revision {
		t.Errorf("RevisionOf gives %s, %v", revision, err)
	}
}

func TestLargeFileCachesFollowEdits(t *testing.T) {
	f := newFixture(t, `seq 100000 > log`)
	original := f.owner("cat log")
	for _, tail := range []string{"one\n", "two\n"} {
		f.edit(write("log", original+tail))
		id := f.owner(fmt.Sprintf("(cat log; printf %q) | git hash-object --stdin", tail))
		for range 2 {
			f.edit(write("other", tail))
			if diff := f.text(f.TurnDiff()); !strings.Contains(diff, " 100000\n+"+tail) || !strings.Contains(diff, ".."+id[:40]) {
				t.Errorf("got\n%s", diff)
			}
		}
	}
}

func BenchmarkFoldedTree(b *testing.B) {
	f := newFixture(b, `git init -q; echo node_modules > .gitignore; git add .`)
	var steps []func(*overlay.Tx) error
	for i := range 100_000 {
		steps = append(steps, write(fmt.Sprintf("node_modules/package%d/lib/file%d.js", i/20, i), "x"))
	}
	f.edit(steps...)
	b.Run("status", func(b *testing.B) {
		for b.Loop() {
			f.report()
		}
	})
	b.Run("diff", func(b *testing.B) {
		for b.Loop() {
			f.wantDiff(DiffOptions{Range: CurrentTurn()})
		}
	})
}
