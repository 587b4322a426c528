package overlay_test

import (
	"fmt"
	"log"
	"os"
	"path/filepath"

	"patchfs/overlay"
)

func check[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func Example() {
	scratch := check(os.MkdirTemp("", "example"))
	defer func() { _ = os.RemoveAll(scratch) }()
	workspace := check(os.MkdirTemp(scratch, "workspace"))
	o := check(overlay.Open(overlay.Options{Dir: filepath.Join(scratch, "overlay"), Workspace: workspace}))
	defer func() { _ = o.Close() }()

	check(o.Edit(func(tx *overlay.Tx) error { return tx.WriteFile("docs/hello.txt", []byte("hi\n"), 0o644) }))

	snapshot := o.Snapshot()
	defer snapshot.Release()
	for _, change := range check(snapshot.Uncommitted()) {
		if check(o.Differs(change)) {
			fmt.Println("changed:", change.Path)
		}
	}
	fmt.Println("in the workspace:", len(check(os.ReadDir(workspace))))
	// Output:
	// changed: docs
	// changed: docs/hello.txt
	// in the workspace: 0
}
