package main

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
)

// app is one invocation: its streams and its global flags.
type app struct {
	stdin, stdout, stderr *os.File

	dir, name string
	json      bool
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "patchfs",
		Short: "A copy-on-write workspace for coding agents",
		Long: `patchfs lets an agent work in a mount of your workspace. You review what it
changed, then commit or discard. Only commit and uncommit write to the workspace.

Exit codes: 0 done, 1 failed or refused, 2 wrong usage, 3 conflict.`,
		Example: `  cd project
  patchfs run -- bash    # work in a sandbox
  patchfs diff           # review
  patchfs commit         # or: patchfs discard`,
		Version:       thisBuild().String(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("{{.Version}}\n")
	root.CompletionOptions.DisableDefaultCmd = true

	flags := root.PersistentFlags()
	flags.StringVarP(&a.dir, "directory", "C", ".", "select the overlay by `DIR`: its mount point, its workspace, or a path in either")
	flags.StringVarP(&a.name, "name", "n", "", "select the overlay by `NAME`")
	flags.BoolVar(&a.json, "json", false, "report as JSON")
	// These fail only for a flag that does not exist.
	_ = root.MarkPersistentFlagDirname("directory")
	_ = root.RegisterFlagCompletionFunc("name", completeOverlays)

	addGroup(root, "Work", a.runCommand(), a.mountCommand(), a.unmountCommand(), a.applyCommand(), a.mcpCommand())
	addGroup(root, "Review", a.statusCommand(), a.diffCommand(), a.logCommand(),
		a.approvalsCommand(), a.approveCommand(), a.denyCommand())
	addGroup(root, "History", a.turnCommand(), a.undoCommand(), a.redoCommand(), a.discardCommand())
	addGroup(root, "Workspace", a.commitCommand(), a.syncCommand(), a.uncommitCommand())
	addGroup(root, "Overlays", a.listCommand(), a.forkCommand(), a.rmCommand(), a.gcCommand())
	root.AddCommand(a.doctorCommand(), a.versionCommand(), a.completionCommand(), a.manCommand(), daemonCommand())
	root.InitDefaultHelpCmd()
	for _, command := range root.Commands() {
		if command.Name() == "help" {
			command.Example = "  patchfs help commit"
			command.Args = func(_ *cobra.Command, topic []string) error { _, _, err := root.Find(topic); return err }
		} else if command.Args != nil {
			command.Args = withSynopsis(command.Args)
		}
	}
	return root
}

// withSynopsis says what a command takes. Cobra only counts, or calls a spare argument a command.
func withSynopsis(check cobra.PositionalArgs) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if check(command, args) == nil {
			return nil
		}
		given := "none"
		if len(args) > 0 {
			given = strings.Trim(fmt.Sprintf("%q", args), "[]")
		}
		_, wanted, _ := strings.Cut(strings.Replace(command.Use, " [flags]", "", 1), " ")
		return fmt.Errorf("%s takes %s, and got %s", command.Name(), cmp.Or(wanted, "no arguments"), given)
	}
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
	for _, command := range commands {
		command.GroupID = title
		root.AddCommand(command)
	}
}
