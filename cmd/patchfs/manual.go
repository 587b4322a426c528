package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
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

// manCommand writes one page for all commands. Cobra's generator writes one for
// each, and its Markdown and YAML libraries would slow every start of apply_patch.
func (a *app) manCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "man",
		Short:   "Print the manual page",
		Example: "  patchfs man | man -l -",
		Hidden:  true,
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			_, err := io.WriteString(a.stdout, manPage(command.Root()))
			return err
		},
	}
}

func manPage(root *cobra.Command) string {
	var page strings.Builder
	fmt.Fprintf(&page, ".TH PATCHFS 1 \"\" \"patchfs %s\"\n", roff(thisBuild().Version))
	fmt.Fprintf(&page, ".SH NAME\npatchfs \\- %s\n", roff(root.Short))
	fmt.Fprintf(&page, ".SH SYNOPSIS\n.B patchfs\n%s\n", roff("[-C DIR | -n NAME] [--json] COMMAND [ARGUMENT...]"))
	fmt.Fprintf(&page, ".SH DESCRIPTION\n%s", paragraphs(root.Long))
	fmt.Fprintf(&page, ".SH OPTIONS\n%s.SH COMMANDS\n", verbatim(root.PersistentFlags().FlagUsagesWrapped(manWidth)))
	for _, command := range root.Commands() {
		if command.IsAvailableCommand() {
			fmt.Fprintf(&page, ".SS %s\n%s.\n", roff(command.Use), roff(command.Short))
			page.WriteString(paragraphs(command.Long) + verbatim(command.LocalFlags().FlagUsagesWrapped(manWidth)) + verbatim(command.Example))
		}
	}
	fmt.Fprintf(&page, ".SH ENVIRONMENT\n%s.SH EXAMPLES\n%s", verbatim(environmentHelp), verbatim(root.Example))
	return page.String()
}

const manWidth = 72

const environmentHelp = `  PATCHFS_STATE_DIR  where overlays are kept; else $XDG_STATE_HOME/patchfs
  PATCHFS_LOG        the log's level: debug, info (default), warn or error
  PAGER, NO_COLOR    how diff and log are shown on a terminal`

func paragraphs(text string) string {
	if text == "" {
		return ""
	}
	return ".PP\n" + strings.ReplaceAll(roff(text), "\n\n", "\n.PP\n") + "\n"
}

func verbatim(text string) string {
	if text == "" {
		return ""
	}
	return ".PP\n.nf\n" + roff(strings.TrimRight(text, "\n")) + "\n.fi\n"
}

// roff escapes what a formatter would take for a request or turn into typography.
func roff(text string) string {
	return strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, "~", `\(ti`, `"`, `\(dq`, "\n.", "\n\\&.").Replace(text)
}
