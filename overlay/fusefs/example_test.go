package fusefs_test

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"

	"patchfs/overlay"
	"patchfs/overlay/fusefs"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func ExampleMount() {
	scratch := must(os.MkdirTemp("", "example"))
	defer func() { _ = os.RemoveAll(scratch) }()
	workspace, mountpoint := must(os.MkdirTemp(scratch, "ws")), must(os.MkdirTemp(scratch, "mnt"))
	o := must(overlay.Open(overlay.Options{Dir: filepath.Join(scratch, "overlay"), Workspace: workspace}))
	defer func() { _ = o.Close() }()
	server := must(fusefs.Mount(o, mountpoint, fusefs.Options{Name: "example"}))
	defer func() { _ = server.Close() }()

	// Only another process may use the mount, and it must change to it by itself.
	listing := must(exec.Command("sh", "-c", `cd "$0" && echo hi > hello.txt && ls`, mountpoint).Output())
	fmt.Printf("in the mount: %s", listing)
	fmt.Println("in the workspace:", len(must(os.ReadDir(workspace))))
	// Output:
	// in the mount: hello.txt
	// in the workspace: 0
}
