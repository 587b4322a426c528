package tests

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"patchfs/tests/harness"
)

func TestUndoWithOpenFilesAndBusyDirectories(t *testing.T) {
	for _, back := range []string{"undo", "discard"} {
		t.Run(back, func(t *testing.T) {
			e := harness.New(t)
			e.Write(e.Workspace, map[string]string{"dir/file": "original\n", "moved/inner": "inner\n"})
			e.Mount()
			// One shell sits in a directory and holds files open all the way through.
			got := e.Sh(e.Mountpoint, `
				echo edited, and longer > dir/file; mkdir new; echo fresh > new/file; mv moved there
				exec 3< dir/file 4>> new/file 5< there/inner
				cd dir; cat file > /dev/null
				patchfs `+back+` > /dev/null
				cat file; ls ..; cat <&5
				echo lost >&4 || true
				patchfs `+map[string]string{"undo": "redo", "discard": "undo"}[back]+` > /dev/null
				cat file ../new/file; ls ..`)
			if want := "original\ndir\nmoved\ninner\nedited, and longer\nfresh\ndir\nnew\nthere\n"; got != want {
				t.Errorf("got\n%swant\n%s", got, want)
			}
		})
	}
}

func TestHistoryDiskStaysBounded(t *testing.T) {
	const size = 32 << 20
	e := harness.New(t)
	e.Mount()
	used := func() int {
		n, err := strconv.Atoi(strings.Fields(e.Run(e.Root, "du", "-sB1", e.State).Stdout)[0])
		harness.Check(t, err)
		return n
	}
	create := func(name string) {
		data := make([]byte, size)
		_, _ = rand.Read(data)
		harness.Check(t, os.WriteFile(filepath.Join(e.Mountpoint, name), data, 0o644))
	}

	create("temporary")
	e.Sh(e.Mountpoint, "rm temporary")
	harness.Eventually(t, "a file made and deleted in one turn is freed", func() bool { return used() < size/4 })

	create("log")
	for turn := range 10 {
		e.Sh(e.Mountpoint, fmt.Sprintf("echo next > .turn/ctl; echo line %d >> log", turn))
	}
	e.Patchfs("fork", "copy")
	if n := used(); n > size*3/2 {
		t.Errorf("ten appends and a fork of a %d-byte file take %d bytes", size, n)
	}
	e.Must(e.Root, "patchfs", "rm", "--force", "copy")

	want := harness.ReadTree(t, e.Mountpoint)
	create("old")
	e.Sh(e.Mountpoint, "echo next > .turn/ctl; rm old; echo next > .turn/ctl")
	e.Patchfs("gc", "--keep", "0")
	if n := used(); n > size*3/2 {
		t.Errorf("after gc, one live file of %d bytes takes %d", size, n)
	}
	e.Unmount()
	e.Mount()
	harness.SameTree(t, want, harness.ReadTree(t, e.Mountpoint))
}

func TestHardLinkOutlivesADiscardedDirectory(t *testing.T) {
	e := harness.New(t)
	e.Sh(e.Workspace, "mkdir -p dir/sub; echo 1 | tee dir/a > dir/sub/b; ln dir/a a; ln dir/sub/b b")
	e.Mount()
	// The files are first met below a directory that the discard takes away.
	got := e.Sh(e.Mountpoint, `mv dir moved; mkdir dir; stat moved/a moved/sub/b a b > /dev/null
		exec 3< moved/sub; patchfs discard > /dev/null
		echo 2 | tee -a a >> b; cat dir/a dir/sub/b; patchfs diff --name-status`)
	if want := "1\n2\n1\n2\nM\ta\nM\tb\nM\tdir/a\nM\tdir/sub/b\n"; got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestDiscardInADirectoryThatReplacedAMovedOne(t *testing.T) {
	e := harness.New(t)
	e.Write(e.Workspace, map[string]string{"dir/sub/old": "old\n"})
	e.Mount()
	e.Sh(e.Mountpoint, "mv dir moved; mkdir -p dir/sub; echo new > dir/sub/new; patchfs discard dir/sub/old")
	if got, want := e.Patchfs("diff", "--turn", "2", "--name-status"), "R\tmoved/sub/old\tdir/sub/old\n"; got != want {
		t.Errorf("the discard's diff is\n%swant\n%s", got, want)
	}
}
