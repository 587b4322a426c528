package daemon

import (
	"fmt"
	"testing"

	"patchfs/delta"
	"patchfs/tracker"
)

// A commit takes a path with all below it, so picking one offer must never land another.
func TestOverlappingChangesAreOfferedTogether(t *testing.T) {
	status := &tracker.Status{
		Changes: []tracker.Entry{
			{Op: delta.Delete, Path: "a"},
			{Op: delta.Add, Path: "a.txt"},
			{Op: delta.Add, Path: "a/inside"},
			{Op: delta.Update, Path: "dir", Dir: true},
			{Op: delta.Update, Path: "dir/file"},
			{Op: delta.Move, Path: "x", To: "y"},
			{Op: delta.Move, Path: "y", To: "build/z"},
		},
		Ignored: []tracker.Fold{{Path: "build", Dir: true}},
	}
	var offered [][]string
	for _, next := range candidatesOf(status) {
		offered = append(offered, next.paths)
	}
	if got, want := fmt.Sprint(offered), "[[a a/inside] [a.txt] [dir/file] [x y y build/z build]]"; got != want {
		t.Fatalf("offered %s, want %s", got, want)
	}
}
