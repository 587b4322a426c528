package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/signal"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"patchfs/internal/daemon"
	"patchfs/internal/state"
	"patchfs/overlay/commit"
)

func (a *app) commitCommand() *cobra.Command {
	var op daemon.Commit
	command := &cobra.Command{
		Use:   "commit [PATH...]",
		Short: "Write the changes to the workspace, all or nothing",
		Long: `Write what status lists, or the part at or below each PATH, to the workspace.
Edits that you made there meanwhile are merged. If they conflict, nothing changes
and the exit code is 3. Ctrl-C is safe, and uncommit reverses a commit.`,
		Example: "  patchfs commit\n  patchfs commit --dry-run src/\n  patchfs commit -i\n  patchfs commit --expect \"$(jq -r .revision reviewed.json)\"",
		RunE: func(command *cobra.Command, args []string) error {
			if command.Flags().Changed("expect") && op.Expect == "" {
				return usagef("--expect needs the revision that `patchfs status --json` gave")
			}
			if op.Interactive && !isTerminal(a.stdin) {
				return usagef("commit -i needs a terminal; without one, name the paths to commit")
			}
			entry, err := a.entry()
			if err != nil {
				return err
			}
			if op.Paths, err = a.overlayPaths(entry, args); err != nil {
				return err
			}
			return a.land(command.Context(), entry, op, func(result *commit.Result) string { return commitVerdict(entry, result) })
		},
	}
	flags := command.Flags()
	flags.BoolVar(&op.DryRun, "dry-run", false, "print the plan and change nothing")
	flags.BoolVarP(&op.Interactive, "interactive", "i", false, "pick files and hunks; the rest stays in the overlay")
	flags.BoolVar(&op.Force, "force", false, "where the two sides conflict, take the overlay's")
	flags.BoolVar(&op.NoGit, "no-git", false, "land the files, but not the agent's git commits and index")
	flags.BoolVar(&op.GitConfig, "git-config", false, "also land git hooks and configuration, which can run code as you")
	flags.StringVar(&op.Expect, "expect", "", "refuse if the overlay has changed since status gave this `REVISION`")
	return command
}

func commitVerdict(entry *state.Entry, result *commit.Result) string {
	switch writes := len(result.Changes) > 0 || result.GitFiles > 0; {
	case !writes && result.Coincided:
		return "Nothing to commit: the workspace has these changes already."
	case !writes:
		return "Nothing to commit."
	case result.DryRun:
		return "This was a dry run: nothing was written."
	}
	return fmt.Sprintf("Committed to %s. `patchfs uncommit` reverses this.", entry.Workspace)
}

func (a *app) uncommitCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "uncommit",
		Short: "Reverse the last commit",
		Long: `Put the files of the last commit back as they were, and return its changes to the
overlay. If you have edited the same lines since, nothing changes and the exit code is 3.`,
		Example: "  patchfs commit\n  patchfs uncommit",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			entry, err := a.entry()
			if err != nil {
				return err
			}
			return a.land(command.Context(), entry, daemon.Uncommit{}, func(*commit.Result) string {
				return "Reversed the last commit. Its changes are back in the overlay."
			})
		},
	}
}

// land carries out an operation that writes to the workspace. An interrupt asks
// it to roll back. A second one ends this process, which is as safe as a crash.
func (a *app) land(ctx context.Context, entry *state.Entry, op daemon.Op[*commit.Result], verdict func(*commit.Result) string) error {
	ctx, stop := signal.NotifyContext(ctx, unix.SIGINT, unix.SIGTERM, unix.SIGHUP)
	defer stop()
	context.AfterFunc(ctx, stop)

	progress := newProgressBar(a.stderr)
	stream := a.stream()
	stream.Progress, stream.Choose = progress.show, newChooser(ctx, a.stdin, a.stderr).choose
	result, err := daemon.Do(ctx, entry, op, stream)
	_ = progress.Clear() // as in show
	if conflict, ok := errors.AsType[*commit.ConflictError](err); ok && a.json {
		return errors.Join(a.printJSON(conflict), err)
	} else if err != nil {
		return err
	}
	result.Changes = orEmpty(result.Changes)
	return a.report(result, func(w io.Writer) {
		writeLanding(w, result, isTerminal(a.stdout) && !result.DryRun)
		fmt.Fprintln(w, verdict(result))
	})
}

func (a *app) syncCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "sync",
		Short: "Merge the workspace's newer edits into the overlay",
		Long: `Merge your edits to files that the agent has changed too into the overlay. The
workspace is not written. Overlapping edits get conflict markers, to be resolved
in the mount, and the exit code is then 3.`,
		Example: "  patchfs sync\n  patchfs commit",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			result, err := do(a, command, daemon.Sync{})
			if err != nil {
				return err
			}
			result.Merged, result.Conflicts = orEmpty(result.Merged), orEmpty(result.Conflicts)
			if err := a.report(result, func(w io.Writer) { writeSync(w, result) }); err != nil || len(result.Conflicts) == 0 {
				return err
			}
			return exitStatus(exitConflict)
		},
	}
}
