package main

import (
	"fmt"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"patchfs/delta"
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
		if slices.Contains(opts.Allow, "") {
			return usagef("--allow is an empty string; give a path, or leave it out")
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
	signal.Ignore(syscall.SIGPIPE) // the status is the command's, even if no one reads the summary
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

// listInHome spells out names of the home directory, which the agent chose.
func listInHome(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = delta.Quote("~/" + name)
	}
	return strings.Join(quoted, ", ")
}

// asPaths gives names the type that JSON keeps whole, in a list that is never null.
func asPaths(names []string) []delta.Path {
	paths := make([]delta.Path, len(names))
	for i, name := range names {
		paths[i] = delta.Path(name)
	}
	return paths
}

type runReport struct {
	Name         string       `json:"name"`
	ChangedPaths int          `json:"changed_paths"`
	IgnoredFiles int          `json:"ignored_files"`
	GitData      bool         `json:"git_data"`
	HomeChanges  []delta.Path `json:"home_changes"`
}

func newRunReport(name string, summary daemon.Summary) runReport {
	status := summary.Status
	report := runReport{Name: name, ChangedPaths: len(status.Changes), GitData: len(status.GitData) > 0, HomeChanges: asPaths(summary.HomeChanges)}
	for _, fold := range status.Ignored {
		report.IgnoredFiles += fold.Files
	}
	return report
}

// printRunSummary uses stderr: stdout is the command's.
func (a *app) printRunSummary(entry *state.Entry, summary daemon.Summary) {
	report := newRunReport(entry.Name, summary)
	if a.json {
		_ = writeJSON(a.stderr, report) // there is nowhere left to complain
		return
	}
	if len(summary.HomeChanges) > 0 {
		a.notef("changed in the private home directory, which is never committed: %s", listInHome(summary.HomeChanges))
	}
	if summary.Status.Clean() {
		a.notef("no uncommitted changes in %s", entry.Name)
		return
	}
	var parts []string
	if report.ChangedPaths > 0 {
		parts = append(parts, plural(report.ChangedPaths, "changed path"))
	}
	if report.IgnoredFiles > 0 {
		parts = append(parts, plural(report.IgnoredFiles, "ignored file"))
	}
	if report.GitData {
		parts = append(parts, "git data")
	}
	a.notef("uncommitted in %s: %s", entry.Name, strings.Join(parts, ", "))

	patchfs := "patchfs"
	if here, err := entry.Store.Select("."); err != nil || here.Name != entry.Name {
		patchfs += " -n " + entry.Name
	}
	fmt.Fprintf(a.stderr, "  %[1]s diff      review\n  %[1]s commit    write to the workspace\n  %[1]s discard   drop\n", patchfs)
}
