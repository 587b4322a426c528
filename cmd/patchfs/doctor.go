package main

import (
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"patchfs/internal/doctor"
	"patchfs/internal/sandbox"
	"patchfs/internal/state"
)

func (a *app) doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Check this machine, and name the fix for each fault",
		Long: `Check FUSE, the sandbox, inotify's limits, free space and stale mounts. The exit
code is 1 if a check fails, and 0 if there are only warnings.`,
		Example: "  patchfs doctor",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			store, err := state.Locate()
			if err != nil {
				return err
			}
			findings := doctor.Examine(store, sandbox.Probe)
			err = a.report(findings, func(w io.Writer) {
				for _, finding := range findings {
					fmt.Fprintf(w, "%-8s %s: %s\n", finding.Level, finding.Check, finding.Detail)
					if finding.Fix != "" {
						fmt.Fprintf(w, "%-8s fix: %s\n", "", finding.Fix)
					}
				}
				fmt.Fprintf(w, "Each daemon logs to %s.\n", store.LogPattern())
			})
			if err == nil && slices.ContainsFunc(findings, func(f doctor.Finding) bool { return f.Level == doctor.Failure }) {
				return exitStatus(exitFailed)
			}
			return err
		},
	}
}
