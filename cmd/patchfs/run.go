package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"patchfs/internal/daemon"
	"patchfs/internal/sandbox"
	"patchfs/internal/state"
)

func (a *app) runCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run [flags] -- COMMAND [ARG...]",
		Short: "Run a command in a sandbox, with the overlay in the workspace's place",
		Long: `Run COMMAND in a sandbox where the workspace (-C, by default the current
directory) is its overlay. The home directory is writable on a private layer that
is never committed, and the rest of the machine is read-only.

One run is one turn. A later run resumes the overlay. The exit status is COMMAND's.`,
		Example: `  patchfs run -- codex
  patchfs run --no-net --hide .env -- make test
  patchfs run --name fix --allow ~/.cache/go-build -- bash`,
		Args: cobra.MinimumNArgs(1),
	}
	var opts sandbox.Options
	cmd.Flags().SetInterspersed(false)
	cmd.Flags().StringArrayVar(&opts.Allow, "allow", nil, "make the real `PATH` writable (repeatable)")
	cmd.Flags().BoolVar(&opts.NoNet, "no-net", false, "cut the network")
	policy := addPolicyFlags(cmd)
	cmd.RunE = func(_ *cobra.Command, command []string) error {
		if state.IsDir(sandbox.TurnDir) {
			return errors.New("this is already a sandbox of `patchfs run`; run the command directly")
		}
		entry, err := a.prepare(a.dir, "", policy)
		if err != nil {
			return err
		}
		a.warnOfOuterOverlay(entry)
		return a.run(entry, opts, command)
	}
	return cmd
}

// warnOfOuterOverlay is for someone who expects a run in a subdirectory to resume
// their overlay, as status and diff there would select it.
func (a *app) warnOfOuterOverlay(entry *state.Entry) {
	if entry.Exists() {
		return
	}
	if outer, err := entry.Store.Select(entry.Workspace); err == nil && outer.Workspace != entry.Workspace {
		a.notef("this starts a new overlay on %s alone; to resume %s, add -C %s --name %[2]s", entry.Workspace, outer.Name, outer.Workspace)
	}
}

func (a *app) run(entry *state.Entry, opts sandbox.Options, command []string) error {
	opts.Workspace, opts.State = entry.Workspace, []string{entry.Store.Dir, entry.Store.Runtime, entry.Runtime}
	box, err := sandbox.New(opts)
	if err != nil {
		return err
	}
	entry.Policy = box.Tighten(entry.Policy)
	lease, err := daemon.Attach(entry, daemon.Run{Label: filepath.Base(command[0]), Home: box.Home, HomeHidden: box.HomeHidden()})
	if err != nil {
		return err
	}
	if box.Repository != "" {
		a.notef("this workspace's git data is outside it, in %s: git commits made in the sandbox neither move the real branches nor land", box.Repository)
	}
	status, err := box.Run(sandbox.Layers{Workspace: lease.Mountpoint, Turn: lease.TurnDir, Home: lease.HomeMount}, command)
	summary, releaseErr := lease.Release()
	switch {
	case err != nil:
		return err
	case releaseErr != nil:
		a.notef("%v", releaseErr)
	default:
		a.printRunSummary(entry, summary)
	}
	if status != 0 {
		return exitStatus(status)
	}
	return nil
}

// printRunSummary uses stderr: stdout is the command's.
func (a *app) printRunSummary(entry *state.Entry, summary daemon.Summary) {
	if len(summary.HomeChanges) > 0 {
		a.notef("changed in the private home directory, which is never committed: %s", strings.Join(summary.HomeChanges, ", "))
	}
	status := summary.Status
	if status.Clean() {
		a.notef("no uncommitted changes in %s", entry.Name)
		return
	}
	var parts []string
	if n := len(status.Changes); n > 0 {
		parts = append(parts, plural(n, "changed path"))
	}
	ignored := 0
	for _, fold := range status.Ignored {
		ignored += fold.Files
	}
	if ignored > 0 {
		parts = append(parts, plural(ignored, "ignored file"))
	}
	if len(status.GitData) > 0 {
		parts = append(parts, "git data")
	}
	a.notef("uncommitted in %s: %s", entry.Name, strings.Join(parts, ", "))

	patchfs := "patchfs"
	if here, err := entry.Store.Select("."); err != nil || here.Name != entry.Name {
		patchfs += " -n " + entry.Name
	}
	fmt.Fprintf(a.stderr, "  %[1]s diff      review\n  %[1]s commit    write to the workspace\n  %[1]s discard   drop\n", patchfs)
}
