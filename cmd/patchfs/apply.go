package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"patchfs/internal/turndir"
	"patchfs/patchctl"
)

func (a *app) applyCommand() *cobra.Command {
	var dryRun bool
	var request patchctl.Request
	command := &cobra.Command{
		Use:   "apply [FILE]",
		Short: "Apply a patch to a mounted overlay, all or nothing",
		Long: `Apply a patch in the Codex language, or a unified diff, from FILE or standard
input. Its paths start at the overlay's root. It passes the same checks, policy
and hooks as one written to .turn/apply.`,
		Example: `  patchfs -C mnt apply fix.patch
  git diff main | patchfs -C mnt apply --dry-run`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			dir, err := a.turnDir()
			if err != nil {
				return err
			}
			if request.PatchBase64, err = a.readPatch(args); err != nil {
				return err
			}
			if len(request.PatchBase64) == 0 {
				return errors.New("the patch is empty; give a file, or pipe one to standard input")
			}
			if dryRun {
				return a.reportPatch(patchctl.NewClient(dir).Verify(request))
			}
			return a.reportPatch(patchctl.NewClient(dir).Apply(request))
		},
	}
	command.Flags().BoolVar(&dryRun, "dry-run", false, "change nothing, and print the diff that the patch would make")
	command.Flags().StringVar(&request.ID, "id", "", "name the request `ID`; a repeat gets the first result and is not applied")
	return command
}

func (a *app) readPatch(args []string) ([]byte, error) {
	if len(args) == 0 || args[0] == "-" {
		return turndir.ReadPatch(a.stdin)
	}
	file, err := os.Open(args[0])
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return turndir.ReadPatch(file)
}

func (a *app) reportPatch(result patchctl.Result, err error) error {
	if _, answered := errors.AsType[*patchctl.Error](err); err != nil && (!answered || !a.json) {
		return err
	}
	if result.Diff != "" && !a.json {
		for _, warning := range result.Warnings {
			a.notef("warning: %s", warning)
		}
		return a.page(true, func(w io.Writer) error {
			_, err := io.WriteString(w, string(result.Diff))
			return err
		})
	}
	return errors.Join(a.report(result, func(w io.Writer) { fmt.Fprint(w, result.Text()) }), err)
}
