package main

import (
	"cmp"
	"fmt"
	"strings"

	mango "github.com/muesli/mango-cobra"
	"github.com/muesli/roff"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func (a *app) completionCommand() *cobra.Command {
	return &cobra.Command{
		Use:       "completion bash|zsh|fish",
		Short:     "Print a shell's completion script",
		Example:   "  source <(patchfs completion bash)\n  patchfs completion fish > ~/.config/fish/completions/patchfs.fish",
		ValidArgs: []cobra.Completion{"bash", "zsh", "fish"},
		Args:      cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
		RunE: func(command *cobra.Command, args []string) error {
			switch root := command.Root(); args[0] {
			case "bash":
				return root.GenBashCompletionV2(a.stdout, true)
			case "zsh":
				return root.GenZshCompletion(a.stdout)
			default:
				return root.GenFishCompletion(a.stdout, true)
			}
		},
	}
}

func (a *app) manCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "man",
		Short:   "Print the manual page",
		Example: "  patchfs man | man -l -",
		Hidden:  true,
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			root := command.Root()
			unquote := func(flag *pflag.Flag) { _, flag.Usage = pflag.UnquoteUsage(flag) }
			root.PersistentFlags().VisitAll(unquote)
			for _, command := range root.Commands() {
				command.Flags().VisitAll(unquote)
				command.Short = cmp.Or(strings.ReplaceAll(command.Long, "\n", " "), command.Short) // the page has only this
			}
			root.Long = strings.NewReplacer("\n\n", "\n", "\n", " ").Replace(root.Long) // a line is a paragraph
			page, err := mango.NewManPage(1, root)
			if err != nil {
				return err
			}
			_, err = fmt.Fprintln(a.stdout, page.WithSection("Environment", environmentHelp).Build(roff.NewDocument()))
			return err
		},
	}
}

const environmentHelp = `PATCHFS_STATE_DIR is where overlays are kept; else $XDG_STATE_HOME/patchfs.
PATCHFS_LOG is the log's level: debug, info (default), warn or error.
PAGER and NO_COLOR say how diff and log are shown on a terminal.`
