package tracker_test

import (
	"fmt"
	"os"
	"path/filepath"

	"patchfs/overlay"
	"patchfs/tracker"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func Example() {
	workspace, state := must(os.MkdirTemp("", "workspace")), must(os.MkdirTemp("", "state"))
	defer os.RemoveAll(workspace)
	defer os.RemoveAll(state)
	o := must(overlay.Open(overlay.Options{Dir: filepath.Join(state, "overlay"), Workspace: workspace}))
	defer o.Close()
	t := must(tracker.Open(o, tracker.Options{Dir: filepath.Join(state, "history"), Workspace: workspace}))
	defer t.Close()

	for _, name := range []string{"kept.txt", "mistake.txt"} {
		must(t.Next("write " + name))
		must(o.Edit(func(tx *overlay.Tx) error { return tx.WriteFile(name, []byte(name), 0o644) }))
	}
	must(t.Undo(tracker.Owner))
	fmt.Print(must(t.Status(tracker.StatusOptions{})).Text())
	// Output: A kept.txt
}
