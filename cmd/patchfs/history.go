package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"patchfs/delta"
	"patchfs/internal/daemon"
	"patchfs/overlay"
)

// turnReport is an entry that a command has added to the log.
type turnReport struct {
	Turn  int          `json:"turn"`
	Kind  overlay.Kind `json:"kind"`
	Label delta.Text   `json:"label,omitempty"`
	// Restores is set for undo and redo, where 0 has a meaning.
	Restores *int `json:"restores,omitempty"`
}

func (a *app) reportTurn(turn overlay.Turn, format string, args ...any) error {
	report := turnReport{Turn: turn.Number, Kind: turn.Kind, Label: delta.Text(turn.Label)}
	if turn.Kind == overlay.KindUndo || turn.Kind == overlay.KindRedo {
		report.Restores = &turn.Restores
	}
	return a.report(report, func(w io.Writer) { fmt.Fprintf(w, format+"\n", args...) })
}

func (a *app) turnCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "turn [LABEL]",
		Short:             "End the open turn and start the next",
		Long:              "End the open turn and start the next, which LABEL names.",
		Example:           `  patchfs turn "add the parser's tests"`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, args []string) error {
			turn, err := do(a, command, daemon.NextTurn{Label: strings.Join(args, " ")})
			if err != nil {
				return err
			}
			return a.reportTurn(turn, "Started turn %d.", turn.Number)
		},
	}
}

func (a *app) undoCommand() *cobra.Command {
	var op daemon.Undo
	command := &cobra.Command{
		Use:   "undo",
		Short: "Take back the latest turn that changed something",
		Long: `Take back the latest turn that changed something. Repeating it goes further back,
as far as the last commit. Undone work stays within reach of --to until gc.`,
		Example: "  patchfs undo\n  patchfs undo --to 2",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if op.Exact = command.Flags().Changed("to"); op.To < 0 {
				return usagef("--to takes a turn's number, or 0 for the start, not %d", op.To)
			}
			turn, err := do(a, command, op)
			if err != nil {
				return err
			}
			return a.reportTurn(turn, "Back at %s. `patchfs redo` reverses this.", endOfTurn(turn.Restores))
		},
	}
	command.Flags().IntVar(&op.To, "to", 0, "go to the end of turn `N`; 0 is the start")
	return command
}

func (a *app) redoCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "redo",
		Short:   "Reverse the latest undo",
		Long:    "Reverse the latest undo. After a new write this is refused: use undo --to instead.",
		Example: "  patchfs undo\n  patchfs redo",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			turn, err := do(a, command, daemon.Redo{})
			if err != nil {
				return err
			}
			return a.reportTurn(turn, "Redone: the files are as at %s.", endOfTurn(turn.Restores))
		},
	}
}

func (a *app) discardCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "discard [PATH...]",
		Short:   "Drop uncommitted changes",
		Long:    "Drop the uncommitted changes at or below each PATH, or all of them. undo brings them back.",
		Example: "  patchfs discard\n  patchfs discard docs/ go.sum",
		RunE: func(command *cobra.Command, args []string) error {
			entry, err := a.entry()
			if err != nil {
				return err
			}
			paths, err := a.overlayPaths(entry, args)
			if err != nil {
				return err
			}
			turn, err := daemon.Do(command.Context(), entry, daemon.Discard{Paths: paths}, a.stream())
			if err != nil {
				return err
			}
			return a.reportTurn(turn, "Discarded. `patchfs undo` brings the changes back.")
		},
	}
}
