package main

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"patchfs/delta"
	"patchfs/internal/daemon"
	"patchfs/internal/request"
	"patchfs/patchctl"
)

func (a *app) approvalsCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "approvals",
		Short:   "Show the patches that wait for you, with their diffs",
		Example: "  patchfs approvals\n  patchfs approvals --json | jq -r '.[].id'",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			waiting, err := do(a, command, daemon.Approvals{})
			switch {
			case err != nil:
				return err
			case a.json || len(waiting) == 0:
				return a.report(orEmpty(waiting), func(w io.Writer) { fmt.Fprintln(w, "No patch is waiting.") })
			}
			return a.page(true, func(w io.Writer) error {
				for _, approval := range waiting {
					writeApproval(w, approval)
				}
				_, err := fmt.Fprintln(w, "Answer with `patchfs approve ID` or `patchfs deny ID [REASON]`.")
				return err
			})
		},
	}
}

func writeApproval(w io.Writer, approval request.Approval) {
	fmt.Fprintf(w, "%s, waiting for %v: %s\n", approval.ID, time.Since(approval.Since).Round(time.Second), oneLine(approval.Reason))
	for _, warning := range approval.Warnings {
		fmt.Fprintln(w, "warning:", oneLine(warning))
	}
	fmt.Fprintln(w, approval.Diff)
}

func (a *app) approveCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "approve ID",
		Short:   "Apply a waiting patch, if its change is still the one shown",
		Example: "  patchfs approve 3f9c2a7b10de",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			record, err := do(a, command, daemon.Approve{ID: args[0]})
			if err != nil {
				return err
			}
			return a.reportPatch(patchctl.Result{Record: record.WithLists()}, nil)
		},
	}
}

func (a *app) denyCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "deny ID [REASON]",
		Short:   "Refuse a waiting patch, and tell the agent why",
		Example: `  patchfs deny 3f9c2a7b10de "leave the CI settings alone"`,
		Args:    cobra.MinimumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if _, err := do(a, command, daemon.Deny{ID: args[0], Reason: strings.Join(args[1:], " ")}); err != nil {
				return err
			}
			return a.report(struct {
				ID     string       `json:"id"`
				Status delta.Status `json:"status"`
			}{args[0], delta.Rejected}, func(w io.Writer) { fmt.Fprintln(w, "Denied", args[0]) })
		},
	}
}
