package main

import (
	"context"
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"patchfs/delta"
	"patchfs/internal/daemon"
	"patchfs/internal/state"
)

const defaultKeptTurns = 10

type overlayReport struct {
	Name       string          `json:"name"`
	State      daemon.Presence `json:"state"`
	Mounted    bool            `json:"mounted"`
	Workspace  delta.Path      `json:"workspace"`
	Mountpoint delta.Path      `json:"mountpoint,omitempty"`
	DiskBytes  int64           `json:"disk_bytes"`
	Log        delta.Path      `json:"log"`
	Policy     state.Policy    `json:"policy"`
}

func describeOverlay(entry *state.Entry, mounts []state.Mount) overlayReport {
	mountpoint, presence := daemon.Locate(entry, mounts)
	return overlayReport{
		Name: entry.Name, State: presence, Mounted: presence == daemon.Mounted,
		Workspace: delta.Path(entry.Workspace), Mountpoint: delta.Path(mountpoint),
		DiskBytes: daemon.DiskUse(entry), Log: delta.Path(entry.LogPath()), Policy: entry.Policy,
	}
}

func (a *app) listCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List all overlays with their disk use",
		Example: "  patchfs list\n  patchfs list --json    # adds each one's policy and log file",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			overlays, err := a.listOverlays(command.Context())
			if err != nil {
				return err
			}
			return a.report(overlays, func(w io.Writer) { writeOverlays(w, overlays) })
		},
	}
}

func (a *app) listOverlays(ctx context.Context) ([]overlayReport, error) {
	store, err := state.Locate()
	if err != nil {
		return nil, err
	}
	entries, unreadable, err := store.List()
	if err != nil {
		return nil, err
	}
	for _, err := range unreadable {
		a.notef("warning: %v", err)
	}
	mounts, err := state.Mounts()
	if err != nil {
		return nil, err
	}
	overlays := make([]overlayReport, len(entries))
	for i, entry := range entries {
		if err := daemon.Recover(ctx, entry, a.stream()); err != nil {
			a.notef("warning: %s: %v", entry.Name, err)
		}
		overlays[i] = describeOverlay(entry, mounts)
	}
	return overlays, nil
}

func writeOverlays(w io.Writer, overlays []overlayReport) {
	if len(overlays) == 0 {
		return
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tSTATE\tDISK\tWORKSPACE\tMOUNTPOINT")
	for _, o := range overlays {
		mountpoint := "-"
		if o.Mountpoint != "" {
			mountpoint = oneLine(string(o.Mountpoint))
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", o.Name, o.State, byteSize(o.DiskBytes), oneLine(string(o.Workspace)), mountpoint)
	}
	_ = table.Flush() // w is a buffer
}

func byteSize(n int64) string { return humanize.IBytes(uint64(n)) }

func (a *app) forkCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "fork NEWNAME",
		Short: "Copy an overlay without copying its data",
		Long: `Make an independent overlay on the same workspace, with the selected overlay's
uncommitted changes and policy. The new overlay is not mounted.`,
		Example:           "  patchfs -n fix fork fix-2\n  patchfs run --name fix-2 -- codex",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, args []string) error {
			fork, err := do(a, command, daemon.Fork{Name: args[0]})
			if err != nil {
				return err
			}
			return a.report(struct {
				Name      string     `json:"name"`
				Workspace delta.Path `json:"workspace"`
			}{fork.Name, delta.Path(fork.Workspace)}, func(w io.Writer) {
				fmt.Fprintf(w, "Forked as %s. To work in it, give mount or run --name %[1]s.\n", fork.Name)
			})
		},
	}
}

func (a *app) rmCommand() *cobra.Command {
	var force bool
	command := &cobra.Command{
		Use:   "rm NAME",
		Short: "Delete an overlay",
		Long: `Delete an overlay with its history and its private layer over the home directory.
One that is mounted or has uncommitted changes is refused without --force.`,
		Example:           "  patchfs rm fix-2",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeOverlays,
		RunE: func(command *cobra.Command, args []string) error {
			store, err := state.Locate()
			if err != nil {
				return err
			}
			inHome, err := daemon.Remove(command.Context(), store, args[0], force, a.stream())
			if err != nil {
				return err
			}
			return a.report(struct {
				Name        string       `json:"name"`
				HomeChanges []delta.Path `json:"home_changes"`
			}{args[0], asPaths(inHome)}, func(w io.Writer) {
				fmt.Fprintf(w, "Deleted %s.\n", args[0])
				if len(inHome) > 0 {
					fmt.Fprintf(w, "With it went its private changes to %s.\n", listInHome(inHome))
				}
			})
		},
	}
	command.Flags().BoolVarP(&force, "force", "f", false, "unmount it, and delete uncommitted changes too")
	return command
}

func (a *app) gcCommand() *cobra.Command {
	var op daemon.GC
	command := &cobra.Command{
		Use:   "gc",
		Short: "Free the disk that old turns take",
		Long: `Drop an overlay's older turns, which can then no longer be shown or returned to.
Uncommitted changes are never dropped.`,
		Example: "  patchfs gc\n  patchfs gc --keep 0    # keep only the open turn",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if op.Keep < 0 {
				return usagef("--keep takes a number of turns, not %d", op.Keep)
			}
			collected, err := do(a, command, op)
			if err != nil {
				return err
			}
			return a.report(collected, func(w io.Writer) {
				fmt.Fprintf(w, "Freed %s. History starts at turn %d; --keep sets how many turns stay.\n", byteSize(collected.Freed), collected.Oldest)
			})
		},
	}
	command.Flags().IntVar(&op.Keep, "keep", defaultKeptTurns, "keep this many `TURNS` before the open one")
	return command
}
