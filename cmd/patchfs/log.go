package main

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"patchfs/delta"
	"patchfs/internal/daemon"
	"patchfs/overlay"
	"patchfs/tracker"
)

func (a *app) logCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "log",
		Short:   "List the turns and their deltas",
		Example: "  patchfs log\n  patchfs diff --turn 2    # what one of them changed",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			entries, err := do(a, command, daemon.Log{})
			if err != nil {
				return err
			}
			if a.json {
				for i := range entries {
					entries[i].Deltas = withLists(entries[i].Deltas)
				}
				return a.printJSON(entries)
			}
			return a.page(false, func(w io.Writer) error {
				for _, entry := range entries {
					if _, err := io.WriteString(w, logText(entry)); err != nil {
						return err
					}
				}
				return nil
			})
		},
	}
}

// withLists gives back the empty lists that the socket does not carry.
func withLists(records []delta.Record) []delta.Record {
	for i := range records {
		records[i] = records[i].WithLists()
	}
	return orEmpty(records)
}

func logText(entry tracker.LogEntry) string {
	when := "open"
	if !entry.Open {
		when = entry.Ended.Local().Format(time.DateTime)
	}
	label := oneLine(string(entry.Label))
	if entry.Kind == overlay.KindUndo || entry.Kind == overlay.KindRedo {
		label = "to " + endOfTurn(entry.Restores)
	}
	line := fmt.Sprintf("turn %-3d %-8s  %-19s  %-9s  %s", entry.Turn, entry.Kind, when, plural(entry.Files, "file"), label)
	lines := []string{strings.TrimRight(line, " ")}
	for _, record := range entry.Deltas {
		lines = append(lines, fmt.Sprintf("    delta %06d  %-8s  %s", record.Seq, record.Status, record.Gist()))
	}
	return strings.Join(lines, "\n") + "\n"
}

func endOfTurn(n int) string {
	if n == 0 {
		return "the start"
	}
	return fmt.Sprintf("the end of turn %d", n)
}
