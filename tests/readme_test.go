package tests

import (
	"os"
	"strings"
	"testing"

	"patchfs/tests/harness"
)

func TestReadmeTranscript(t *testing.T) {
	readme, err := os.ReadFile("../README.md")
	harness.Check(t, err)
	_, block, _ := strings.Cut(string(readme), "```console\n$ ")
	block, _, found := strings.Cut(block, "```")
	if !found {
		t.Fatal("the README has no transcript")
	}
	e := harness.New(t)
	e.Write(e.Workspace, map[string]string{"hello.py": "print(\"Hello\")\n", "notes.txt": "Say hello.\n"})
	for step := range strings.SplitSeq(strings.ReplaceAll(block, "\n$ ", "\n\x00"), "\x00") {
		command, want, _ := strings.Cut(step, "\n")
		got := strings.ReplaceAll(e.Sh(e.Workspace, command+" 2>&1"), e.Workspace, "/home/me/project")
		if got != want {
			t.Errorf("$ %s\nprints:\n%s\nThe README says:\n%s", command, got, want)
		}
	}
}
