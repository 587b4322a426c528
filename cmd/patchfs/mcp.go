package main

import (
	"errors"
	"path/filepath"

	"github.com/spf13/cobra"

	"patchfs/internal/daemon"
	"patchfs/internal/mcp"
	"patchfs/internal/state"
	"patchfs/internal/turndir"
	"patchfs/patchctl"
)

func (a *app) mcpCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "mcp",
		Short: "Serve the agent's tools over MCP on standard input and output",
		Long: `Serve Model Context Protocol tools that apply and verify patches, read diffs,
status and deltas, start a turn, undo and redo. No tool commits or approves.
An overlay that is not mounted is mounted privately for as long as this runs.`,
		Example: "  claude mcp add patchfs -- patchfs -C /path/to/mnt mcp",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			serve := func(turnDir, root string) error {
				return mcp.Serve(command.Context(), patchctl.NewClient(turnDir), root, thisBuild().Version)
			}
			if root, ok := a.enclosingMount(); ok {
				return serve(filepath.Join(root, turndir.Name), root)
			}
			entry, err := a.entry()
			if err != nil {
				return err
			}
			mounts, err := state.Mounts()
			if err != nil {
				return err
			}
			if point, presence := daemon.Locate(entry, mounts); presence == daemon.Mounted && point == entry.Mountpoint {
				return serve(entry.TurnDir(), point)
			}
			// Also if a run or another server has it mounted: that ends when they do.
			lease, err := daemon.Attach(entry, daemon.Run{KeepTurn: true})
			if err != nil {
				return err
			}
			err = serve(lease.TurnDir, entry.Workspace)
			_, releaseErr := lease.Release()
			return errors.Join(err, releaseErr)
		},
	}
}
