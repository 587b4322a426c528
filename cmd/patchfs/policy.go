package main

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"patchfs/delta"
	"patchfs/engine"
	"patchfs/internal/daemon"
	"patchfs/internal/state"
)

// policyFlags are the flags that mount and run share.
type policyFlags struct {
	set                   *pflag.FlagSet
	approval, lineEndings string
	writable, hide        []string
	preHook, postHook     string
}

func addPolicyFlags(command *cobra.Command) *policyFlags {
	p := &policyFlags{set: command.Flags()}
	p.set.StringVar(&p.approval, "approval", "", "`WHEN` a patch waits for you: never, on-request or untrusted (initially never)")
	p.set.StringArrayVar(&p.writable, "writable", nil, "allow writes only in this `DIR` of the workspace; repeatable; . allows all")
	p.set.StringArrayVar(&p.hide, "hide", nil, "leave paths that match `GLOB` out of the mount; repeatable; '' hides none")
	p.set.StringVar(&p.lineEndings, "line-endings", "", "`MODE` of the lines that a patch writes: preserve or lf (initially preserve)")
	p.set.StringVar(&p.preHook, "pre-hook", "", "shell `CMD` that reads each verified patch as JSON and can refuse it")
	p.set.StringVar(&p.postHook, "post-hook", "", "shell `CMD` that reads each delta as JSON")
	completeFrom(command, "approval", engine.ApprovalNever, engine.ApprovalOnRequest, engine.ApprovalUntrusted)
	completeFrom(command, "line-endings", engine.PreserveEndings, engine.LFEndings)
	return p
}

func completeFrom[T ~string](command *cobra.Command, flag string, values ...T) {
	choices := make([]cobra.Completion, len(values))
	for i, value := range values {
		choices[i] = string(value)
	}
	// This fails only for a flag that does not exist.
	_ = command.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
}

// prepare returns the overlay to create or resume over workspace, with the
// policy flags that were given in place of the stored values.
func (a *app) prepare(workspace, mountpoint string, flags *policyFlags) (*state.Entry, error) {
	store, err := state.Locate()
	if err != nil {
		return nil, err
	}
	entry, err := store.Prepare(a.name, workspace, mountpoint)
	if err != nil {
		return nil, err
	}
	if err := flags.applyTo(entry); err != nil {
		return nil, err
	}
	if err := daemon.Recover(context.Background(), entry, a.stream()); err != nil {
		return nil, err
	}
	if flags.set.Changed("writable") {
		a.warnOfMissingWritable(entry)
	}
	if flags.set.Changed("hide") {
		a.warnOfLinkedHidden(entry)
		a.warnOfTrackedHidden(entry)
	}
	return entry, nil
}

func (p *policyFlags) applyTo(entry *state.Entry) error {
	policy := &entry.Policy
	if p.set.Changed("approval") {
		policy.Approval = engine.Approval(p.approval)
	}
	if p.set.Changed("line-endings") {
		policy.LineEndings = engine.LineEndings(p.lineEndings)
	}
	if p.set.Changed("pre-hook") {
		policy.PreHook = delta.Text(p.preHook)
	}
	if p.set.Changed("post-hook") {
		policy.PostHook = delta.Text(p.postHook)
	}
	var err error
	if p.set.Changed("writable") {
		if policy.Writable, err = convertAll(entry, p.writable, writableDir); err != nil {
			return err
		}
	}
	if p.set.Changed("hide") {
		globs := slices.DeleteFunc(p.hide, func(glob string) bool { return glob == "" })
		if policy.Hide, err = convertAll(entry, globs, hiddenGlob); err != nil {
			return err
		}
	}
	if err := policy.Validate(); err != nil {
		return usageError{err}
	}
	return nil
}

// convertAll sorts its result, so that the order of flags is no change of policy.
func convertAll(entry *state.Entry, args []string, convert func(*state.Entry, string) (string, error)) ([]delta.Path, error) {
	var paths []delta.Path
	for _, arg := range args {
		path, err := convert(entry, arg)
		if err != nil {
			return nil, err
		}
		paths = append(paths, delta.Path(path))
	}
	slices.Sort(paths)
	return slices.Compact(paths), nil
}

// writableDir resolves symlinks, because writes are judged by where they land.
func writableDir(entry *state.Entry, arg string) (string, error) {
	if arg == "" {
		return "", usagef("--writable needs a directory; use . for the whole workspace")
	}
	path := asCompleted(entry, arg)
	if !filepath.IsAbs(path) {
		path = filepath.Join(entry.Workspace, path)
	}
	path, err := state.RealPath(path)
	if err != nil {
		return "", fmt.Errorf("--writable: %w", err)
	}
	root, ok := entry.Root(path)
	if !ok {
		return "", usagef("--writable %s is outside the workspace %s; give a directory in it", arg, entry.Workspace)
	}
	rel, _ := state.Within(root, path)
	return rel, nil
}

// hiddenGlob takes the full path of something in the workspace for what it
// names. Read as a glob from the workspace's root, it would hide nothing.
func hiddenGlob(entry *state.Entry, arg string) (string, error) {
	if path := asCompleted(entry, arg); filepath.IsAbs(path) && strings.Contains(strings.TrimRight(arg, "/"), "/") {
		if rel, err := pathInOverlay(entry, entry.Workspace, path); err == nil {
			return throughLinks(entry, "/"+rel), nil
		}
	}
	return throughLinks(entry, arg), nil
}

// throughLinks resolves the directories that glob starts with. A mount is asked
// only for the paths that symlinks lead to, so it would hide nothing as it is.
func throughLinks(entry *state.Entry, glob string) string {
	base, rest := doublestar.SplitPattern(strings.Trim(glob, "/"))
	given := filepath.Join(entry.Workspace, base)
	if dir, err := state.RealPath(given); err == nil && dir != given {
		if rel, ok := state.Within(entry.Workspace, dir); ok {
			return filepath.Join("/", state.LiteralGlob(rel), rest)
		}
	}
	return glob
}

// asCompleted returns the full path for an argument that names something in the
// workspace only when read from the current directory, as a shell completes it.
// Any other argument is returned as it is.
func asCompleted(entry *state.Entry, arg string) string {
	if filepath.IsAbs(arg) || exists(filepath.Join(entry.Workspace, arg)) {
		return arg
	}
	first, _, _ := strings.Cut(filepath.Clean(arg), "/")
	cwd, err := state.RealPath(".")
	if err != nil || !exists(first) {
		return arg
	}
	if rel, err := pathInOverlay(entry, cwd, arg); err == nil && rel != filepath.Clean(arg) {
		return filepath.Join(entry.Workspace, rel)
	}
	return arg
}
