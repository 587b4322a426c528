package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"patchfs/internal/daemon"
	"patchfs/internal/sandbox"
	"patchfs/internal/state"
	"patchfs/internal/turndir"
)

// checkSelection refuses what an unset shell variable leaves. Taken for the default,
// `patchfs -n "$name" discard` would act on some other overlay.
func (a *app) checkSelection(command *cobra.Command) error {
	switch {
	case a.dir == "":
		return errors.New("-C is an empty string; give a directory, or leave it out")
	case a.name == "" && command.Flags().Changed("name"):
		return errors.New("-n is an empty string; give an overlay's name, or leave it out")
	}
	return nil
}

// checkSide keeps the owner's commands out of a sandbox, where they would find no
// overlay and no FUSE, and say so misleadingly.
func (a *app) checkSide(command *cobra.Command) error {
	if _, inside := sandbox.Workspace(); !inside {
		return nil
	}
	switch command.Name() {
	case "version", "completion", "man", "help", cobra.ShellCompRequestCmd:
		return nil
	case "apply", "mcp":
		if a.name != "" {
			return errors.New("a sandbox has only its own overlay; leave -n out")
		}
		return nil
	case "run":
		return errors.New("this is already a sandbox of `patchfs run`; run the command directly")
	}
	return fmt.Errorf("this is the owner's command and works only outside `patchfs run`; in here, read %s/help", sandbox.TurnDir)
}

// entry returns the overlay that -n or -C selects.
func (a *app) entry() (*state.Entry, error) {
	store, err := state.Locate()
	if err != nil {
		return nil, err
	}
	if a.name != "" {
		return store.Get(a.name)
	}
	return store.Select(a.dir)
}

// do carries out op on the selected overlay.
func do[R any](a *app, command *cobra.Command, op daemon.Op[R]) (result R, err error) {
	entry, err := a.entry()
	if err != nil {
		return result, err
	}
	return daemon.Do(command.Context(), entry, op, a.stream())
}

// turnDir returns the .turn directory of the selected overlay, which must be
// mounted. Under a mount it needs no state directory, so it works in a sandbox.
func (a *app) turnDir() (string, error) {
	entry, err := a.entry()
	if err == nil {
		if err := daemon.Recover(context.Background(), entry, a.stream()); err != nil {
			return "", err
		}
	}
	if root, ok := a.enclosingMount(); ok {
		return filepath.Join(root, turndir.Name), nil
	}
	if err != nil {
		return "", err
	}
	if state.IsStale(entry.TurnDir()) || !exists(filepath.Join(entry.TurnDir(), "apply")) {
		return "", daemon.NotMounted(entry)
	}
	return entry.TurnDir(), nil
}

// enclosingMount returns the root of the mount that -C lies in, or else the sandbox's workspace.
func (a *app) enclosingMount() (string, bool) {
	if dir, err := state.RealPath(a.dir); err == nil && a.name == "" {
		for ; dir != "/"; dir = filepath.Dir(dir) {
			if exists(filepath.Join(dir, turndir.Name, "apply")) {
				return dir, true
			}
		}
	}
	return sandbox.Workspace()
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// overlayPaths turns PATH arguments into paths from the overlay's root. As in
// git, they start at -C or the current directory if that is in the overlay.
func (a *app) overlayPaths(entry *state.Entry, args []string) ([]string, error) {
	if len(args) == 0 {
		return nil, nil
	}
	start, err := state.RealPath(a.dir)
	if err != nil {
		return nil, err
	}
	if _, ok := entry.Root(start); !ok {
		start = entry.Workspace
	}
	paths := make([]string, len(args))
	for i, arg := range args {
		if paths[i], err = pathInOverlay(entry, start, arg); err != nil {
			return nil, err
		}
	}
	return paths, nil
}

// pathInOverlay follows symlinks only on the way to the overlay's root: below
// it, a link is a changed path like any other.
func pathInOverlay(entry *state.Entry, start, arg string) (string, error) {
	if arg == "" {
		return "", usagef("an empty string is not a path; use . for everything")
	}
	path := filepath.Clean(arg)
	if !filepath.IsAbs(path) {
		path = filepath.Join(start, path)
	}
	for end := 1; end <= len(path); end++ {
		if end < len(path) && path[end] != '/' && end > 1 {
			continue
		}
		prefix, err := state.RealPath(path[:end])
		if err != nil {
			return "", err
		}
		if root, ok := entry.Root(prefix); ok {
			rel, _ := state.Within(root, filepath.Join(prefix, path[end:]))
			return rel, nil
		}
	}
	return "", errors.New(arg + " is outside the overlay " + entry.Name + "; give a path in its mount point or workspace")
}

func completeOverlays(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
	store, err := state.Locate()
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	entries, _, err := store.List()
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	names := make([]cobra.Completion, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
