package commit_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"patchfs/overlay"
	"patchfs/overlay/commit"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func Example() {
	workspace, state := must(os.MkdirTemp("", "workspace")), must(os.MkdirTemp("", "state"))
	defer os.RemoveAll(workspace)
	defer os.RemoveAll(state)
	o := must(overlay.Open(overlay.Options{Dir: filepath.Join(state, "demo"), Workspace: workspace, Hidden: commit.IsScratch}))
	defer o.Close()

	ctx := context.Background()
	target := commit.Target{
		Workspace: commit.Workspace{Root: workspace, StateDir: filepath.Join(state, "commits")},
		Overlay:   o,
		Name:      "demo",
	}
	must(target.Settle(ctx))
	must(o.Edit(func(tx *overlay.Tx) error { return tx.WriteFile("hello.txt", []byte("hello\n"), 0o644) }))

	snapshot := o.Snapshot()
	defer snapshot.Release()
	for _, change := range must(target.Commit(ctx, snapshot, commit.Options{})).Changes {
		fmt.Println(change.Op, change.Path)
	}
	fmt.Print(string(must(os.ReadFile(filepath.Join(workspace, "hello.txt")))))

	must(target.Uncommit(ctx, nil))
	fmt.Println(len(must(os.ReadDir(workspace))), "files")
	// Output:
	// add hello.txt
	// hello
	// 0 files
}
