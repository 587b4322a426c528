package tests

import (
	"testing"

	"patchfs/tests/harness"
)

func TestStateDirectoryKeepsTheUsersOwnScratch(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Write(e.State, map[string]string{"scratch/notes": "", "scratch/2026/notes": "", "scratch/1234/overlay/journal": ""})
	e.Mount()
	e.Patchfs("gc")
	if left := e.Sh(e.State, "cd scratch; find . -mindepth 1 | sort | xargs"); left != "./2026 ./2026/notes ./notes\n" {
		t.Fatalf("gc left %s", left)
	}
}
