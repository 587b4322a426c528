// Patchfs gives a coding agent a copy-on-write view of a workspace, shows its
// owner what changed, and writes that back only on request.
//
// Called as apply_patch or applypatch, it stands in for Codex's command.
package main

import (
	"os"

	_ "patchfs/internal/dropin" // takes over, before main, when called as apply_patch
	"patchfs/internal/sandbox"
)

func main() {
	if status, isStage := sandbox.Stage(os.Args); isStage {
		os.Exit(status)
	}
	a := &app{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr}
	os.Exit(a.execute(os.Args[1:]))
}
