package main

import (
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"patchfs/delta"
	"patchfs/internal/daemon"
	"patchfs/internal/state"
)

type mountReport struct {
	Name       string     `json:"name"`
	Workspace  delta.Path `json:"workspace"`
	Mountpoint delta.Path `json:"mountpoint"`
	TurnDir    delta.Path `json:"turn_dir"`
	Turn       int        `json:"turn"`
	PID        int        `json:"pid"`
	Log        delta.Path `json:"log"`
}

func (a *app) mountCommand() *cobra.Command {
	var opts daemon.MountOptions
	var foreground bool
	command := &cobra.Command{
		Use:   "mount WORKSPACE MOUNTPOINT",
		Short: "Show a workspace at a mount point that keeps all changes to itself",
		Long: `Mount an overlay of WORKSPACE at MOUNTPOINT, which is created if it is missing.
The same --name, by default derived from the two paths, resumes the same overlay.
Policy flags are stored with the overlay: one that is left out keeps its value.

A mount does not stop a process from writing to the workspace's own path.
For that, use patchfs run.`,
		Example: `  patchfs mount project /tmp/agent
  patchfs mount project /tmp/agent --name fix --hide .env --writable src`,
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
	}
	command.Flags().BoolVar(&foreground, "foreground", false, "serve from this process, and log to stderr too")
	command.Flags().BoolVar(&opts.AllowOther, "allow-other", false, "let other users into the mount, subject to file permissions")
	policy := addPolicyFlags(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		if args[1] == "" {
			return usagef("the mount point is an empty string; give an empty directory or a new name")
		}
		if err := os.Chdir(a.dir); err != nil && a.dir != "." {
			return err
		}
		entry, err := a.prepare(args[0], args[1], policy)
		if err != nil {
			return err
		}
		ready := func(mounts daemon.Mounts) error { return a.reportMount(entry, mounts) }
		if foreground {
			return daemon.MountHere(command.Context(), entry, opts, a.stream(), a.stderr, ready)
		}
		mounts, err := daemon.Mount(command.Context(), entry, opts, a.stream())
		if err != nil {
			return err
		}
		return ready(mounts)
	}
	return command
}

func (a *app) reportMount(entry *state.Entry, mounts daemon.Mounts) error {
	return a.report(mountReport{
		Name: entry.Name, Workspace: delta.Path(entry.Workspace), Mountpoint: delta.Path(mounts.Mountpoint),
		TurnDir: delta.Path(mounts.TurnDir), Turn: mounts.Turn, PID: mounts.PID, Log: delta.Path(entry.LogPath()),
	}, func(w io.Writer) {
		fmt.Fprintf(w, "Mounted %s at %s as the overlay %s.\n", entry.Workspace, mounts.Mountpoint, entry.Name)
	})
}

func (a *app) unmountCommand() *cobra.Command {
	var force bool
	command := &cobra.Command{
		Use:     "unmount [MOUNTPOINT]",
		Aliases: []string{"umount"},
		Short:   "Unmount an overlay, keeping its changes",
		Long: `Unmount an overlay and stop its daemon. The changes stay, and every command but
apply still works on them. A mount that is in use is refused, unless you run this
from inside it or add --force: processes there then get errors.`,
		Example: "  patchfs -C /tmp/agent unmount",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) > 0 {
				if args[0] == "" || a.name != "" {
					return usagef("give a mount point or -n NAME, and not both")
				}
				a.dir = args[0]
			}
			entry, err := a.entry()
			if err != nil {
				return err
			}
			// From inside, the caller's own shell would always keep the mount busy.
			cwd, _ := unix.Getwd()
			inside := state.Contains(entry.Mountpoint, cwd)
			was, err := daemon.Unmount(command.Context(), entry, force || inside, a.stream())
			if err != nil {
				return err
			}
			return a.report(struct {
				Name       string `json:"name"`
				WasMounted bool   `json:"was_mounted"`
			}{entry.Name, was}, func(w io.Writer) {
				if was {
					fmt.Fprintf(w, "Unmounted %s. Its changes are kept.\n", entry.Name)
				} else {
					fmt.Fprintf(w, "%s is not mounted. Its changes are kept.\n", entry.Name)
				}
			})
		},
	}
	command.Flags().BoolVarP(&force, "force", "f", false, "unmount even while processes use the mount")
	return command
}

func daemonCommand() *cobra.Command {
	return &cobra.Command{
		Use:    daemon.Subcommand + " NAME",
		Short:  "Serve an overlay for mount and run",
		Hidden: true,
		// The name is there for ps. What to serve comes on standard input.
		Args: cobra.ExactArgs(1),
		RunE: func(*cobra.Command, []string) error { return daemon.Serve() },
	}
}
