package tracker

import (
	"errors"
	"strings"
	"testing"

	"patchfs/overlay"
)

func (f *fixture) wantFiles(names ...string) {
	f.t.Helper()
	for i := range names {
		names[i] = "A " + names[i]
	}
	f.wantStatus(names...)
}

func (f *fixture) addInTurns(names ...string) {
	f.t.Helper()
	for _, name := range names {
		f.ok(f.Next(name))
		f.edit(write(name, name))
	}
}

func (f *fixture) refused(want error, hint string) func(overlay.Turn, error) {
	return func(_ overlay.Turn, err error) {
		f.t.Helper()
		if err == nil || want != nil && !errors.Is(err, want) || !strings.Contains(err.Error(), hint) {
			f.t.Errorf("got %v, want %v with %q", err, want, hint)
		}
	}
}

func TestUndoAndRedoWalkTheHistory(t *testing.T) {
	f := newFixture(t, "")
	f.refused(ErrNothingToUndo, "")(f.Undo(Agent))
	f.refused(ErrNothingToRedo, "")(f.Redo(Agent))
	f.addInTurns("a", "b", "c")
	f.ok(f.Undo(Agent))
	f.ok(f.Next(""))
	f.ok(f.Undo(Agent))
	f.wantFiles("a")
	f.wantDiff(DiffOptions{Range: CurrentTurn()})
	f.reopen()
	f.ok(f.Redo(Agent))
	f.wantFiles("a", "b")
	f.ok(f.Undo(Agent))
	f.wantFiles("a")
	f.ok(f.Redo(Agent))
	f.ok(f.Redo(Agent))
	f.wantFiles("a", "b", "c")
	f.refused(ErrNothingToRedo, "")(f.Redo(Agent))

	f.ok(f.UndoTo(0))
	f.wantFiles()
	f.ok(f.Redo(Owner))
	f.ok(f.Undo(Owner))
	f.wantFiles()
	f.refused(ErrNothingToUndo, "")(f.Undo(Owner))
	f.addInTurns("d")
	f.refused(ErrNothingToRedo, "undo --to")(f.Redo(Owner))
	f.ok(f.UndoTo(3))
	f.wantFiles("a", "b")
	f.wantDiff(DiffOptions{Range: OneTurn(4)}, "A c")
	f.refused(overlay.ErrNoTurn, "patchfs log")(f.UndoTo(99))
}

func TestUndoSkipsTurnsThatChangedNothing(t *testing.T) {
	f := newFixture(t, `git init -q; echo 1 > same; git add .`)
	f.addInTurns("a", "b")
	f.ok(f.Next(""))
	refreshed := f.owner("cp .git/index ..; touch -d 2001-01-01 same; GIT_INDEX_FILE=../index git update-index -q --refresh; cat ../index")
	noise := []func(*overlay.Tx) error{write("same", "1\n"), write(".git/index", refreshed), write("temp", ""), remove("temp")}
	f.edit(noise...)
	f.ok(f.Undo(Agent))
	f.wantFiles("a")
	f.edit(noise...)
	f.ok(f.Redo(Agent))
	f.wantFiles("a", "b")
}

func TestAgentCannotUndoTheOwner(t *testing.T) {
	f := newFixture(t, "")
	f.addInTurns("a", "b")
	f.refused(nil, "typo has no uncommitted changes")(f.Discard([]string{"a", "typo"}))
	f.ok(f.Discard([]string{"a"}))
	f.addInTurns("c")
	f.ok(f.Undo(Agent))
	f.refused(ErrOwnersAction, "discard")(f.Undo(Agent))
	f.wantFiles("b")
	f.ok(f.Undo(Owner))
	f.wantFiles("a", "b")
	f.refused(ErrOwnersAction, "undo")(f.Redo(Agent))
	f.refused(ErrOwnersAction, "undo")(f.Undo(Agent))
}

func TestUndoStopsAtACommitUntilItIsReversed(t *testing.T) {
	f := newFixture(t, "")
	f.addInTurns("a")
	snapshot := f.overlay.Snapshot()
	changes, err := snapshot.Uncommitted()
	must(t, err)
	commit, err := f.overlay.Land("id", changes, func() error { f.owner("printf a > a"); return nil })
	must(t, err)
	snapshot.Release()

	f.addInTurns("b")
	f.ok(f.Undo(Owner))
	f.refused(ErrNothingToUndo, "uncommit")(f.Undo(Owner))
	f.refused(nil, "uncommit")(f.UndoTo(1))
	f.ok(f.overlay.Unland(commit, func() error { f.owner("rm a"); return nil }))
	f.wantFiles("a")
	f.ok(f.Undo(Owner))
	f.wantFiles()
}

func TestLogAndGC(t *testing.T) {
	f := newFixture(t, "")
	for _, name := range []string{"a", "b", "c"} {
		f.patch(name, write(name, name))
		f.ok(f.Next("after " + name))
	}
	kept := f.text(f.DeltaDiff(3))
	must(t, f.GC(2))
	f.reopen()
	log, err := f.Log()
	must(t, err)
	if first := log[0]; first.Turn != f.overlay.Oldest() || first.Turn == 1 || first.Files != 1 || first.Deltas[0].Seq != first.Turn || !log[len(log)-1].Open {
		t.Errorf("log: %+v", log)
	}
	if _, err := f.DiffOfTurn(1); !errors.Is(err, overlay.ErrCollected) {
		t.Errorf("turn 1: %v", err)
	}
	if _, found, _ := f.DeltaByID("a"); found || f.text(f.DeltaDiff(3)) != kept || f.readEvents()[0].Turn != log[0].Turn {
		t.Error("gc should drop the old turns' deltas and events, and only those")
	}
	f.wantFiles("a", "b", "c")
	if rec := f.patch("d", write("d", "d")); rec.Seq != 4 {
		t.Errorf("the next delta is %d", rec.Seq)
	}
	for range log {
		f.ok(f.Undo(Owner))
	}
	f.refused(ErrNothingToUndo, "gc")(f.Undo(Owner))
}
