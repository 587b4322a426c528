package main

import (
	"errors"

	"github.com/spf13/cobra"

	"patchfs/internal/daemon"
	"patchfs/internal/mcp"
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
			serve := func(turnDir string) error {
				return mcp.Serve(command.Context(), patchctl.NewClient(turnDir), thisBuild().Version)
			}
			if dir, err := a.turnDir(); err == nil {
				return serve(dir)
			}
			entry, err := a.entry()
			if err != nil {
				return err
			}
			lease, err := daemon.Attach(entry, daemon.Run{KeepTurn: true})
			if err != nil {
				return err
			}
			err = serve(lease.TurnDir)
			_, releaseErr := lease.Release()
			return errors.Join(err, releaseErr)
		},
	}
}
