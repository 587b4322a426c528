package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"patchfs/delta"
	"patchfs/internal/daemon"
	"patchfs/internal/state"
	"patchfs/tracker"
)

func (a *app) statusCommand() *cobra.Command {
	var op daemon.Status
	command := &cobra.Command{
		Use:   "status",
		Short: "List everything uncommitted",
		Long: `List what a commit would land: A added, M modified, D deleted, R renamed. Paths
that git would ignore are folded into ! lines. With --json, the revision is a
token for commit --expect.`,
		Example: "  patchfs status\n  patchfs -C /tmp/agent status --json",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			status, err := do(a, command, op)
			if err != nil {
				return err
			}
			status.Changes, status.Ignored, status.GitData = orEmpty(status.Changes), orEmpty(status.Ignored), orEmpty(status.GitData)
			return a.report(status, func(w io.Writer) {
				if status.Clean() && isTerminal(a.stdout) {
					fmt.Fprintln(w, "Nothing is uncommitted.")
				}
				fmt.Fprint(w, status.Text())
			})
		},
	}
	command.Flags().BoolVar(&op.All, "all", false, "list ignored paths one by one")
	return command
}

// diffFlags are those flags of diff that are not tracker options as they stand.
type diffFlags struct {
	turn, from, to   int
	stat, nameStatus bool
}

func (a *app) diffCommand() *cobra.Command {
	var op daemon.Diff
	var given diffFlags
	command := &cobra.Command{
		Use:   "diff [PATH...]",
		Short: "Show what is uncommitted, or what some turns changed",
		Long: `Print a net diff in git's format: by default, of everything uncommitted. --from and
--to name the ends of turns, and turn 0 ends where the overlay starts.`,
		Example: "  patchfs diff\n  patchfs diff --turn 2 --stat\n  patchfs diff --from 1 --to 3 src/\n  patchfs diff --all --binary > changes.patch",
		RunE: func(command *cobra.Command, args []string) (err error) {
			if op.Range, op.Format, err = given.resolve(command); err != nil {
				return err
			}
			entry, err := a.entry()
			if err != nil {
				return err
			}
			if op.Paths, err = a.overlayPaths(entry, args); err != nil {
				return err
			}
			return a.printDiff(command, entry, op)
		},
	}
	flags := command.Flags()
	flags.IntVar(&given.turn, "turn", 0, "show turn `N` alone")
	flags.IntVar(&given.from, "from", 0, "start at the end of turn `A`")
	flags.IntVar(&given.to, "to", 0, "stop at the end of turn `B` (default: now)")
	flags.BoolVar(&op.All, "all", false, "include the paths that git would ignore")
	flags.BoolVar(&op.Binary, "binary", false, "include the data of binary files")
	flags.BoolVar(&given.stat, "stat", false, "count each file's changed lines")
	flags.BoolVar(&given.nameStatus, "name-status", false, "give only each file's letter and path")
	command.MarkFlagsMutuallyExclusive("turn", "from")
	command.MarkFlagsMutuallyExclusive("turn", "to")
	command.MarkFlagsMutuallyExclusive("stat", "name-status")
	return command
}

func (f diffFlags) resolve(command *cobra.Command) (span tracker.Range, format tracker.Format, err error) {
	if min(f.turn, f.from, f.to) < 0 {
		return span, format, usagef("a turn's number cannot be negative; `patchfs log` lists them")
	}
	switch flags := command.Flags(); {
	case flags.Changed("turn"):
		span = tracker.OneTurn(f.turn)
	case flags.Changed("to"):
		span = tracker.Turns(f.from, f.to)
	case flags.Changed("from"):
		span = tracker.Turns(f.from, tracker.Latest)
	}
	switch {
	case f.stat:
		format = tracker.Stat
	case f.nameStatus:
		format = tracker.NameStatus
	}
	return span, format, nil
}

func (a *app) printDiff(command *cobra.Command, entry *state.Entry, op daemon.Diff) error {
	var summary tracker.Summary
	write := func(w io.Writer) (err error) {
		stream := a.stream()
		stream.Output = w
		summary, err = daemon.Do(command.Context(), entry, op, stream)
		return err
	}
	if a.json {
		op.ListFiles = true
		var text strings.Builder
		if err := write(&text); err != nil {
			return err
		}
		summary.Files = orEmpty(summary.Files)
		return a.printJSON(struct {
			tracker.Summary
			Diff delta.Text `json:"diff"`
		}{summary, delta.Text(text.String())})
	}
	if err := a.page(op.Format == tracker.Patch, write); err != nil {
		return err
	}
	if summary.Folded > 0 && isTerminal(a.stdout) {
		a.notef("left out %s; --all shows them", plural(summary.Folded, "ignored path"))
	}
	return nil
}
