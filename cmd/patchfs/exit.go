package main

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"patchfs/overlay/commit"
)

// exitStatus ends a command with that code and no message.
type exitStatus int //nolint:errname // it reports no fault of its own

const (
	exitFailed   = 1
	exitUsage    = 2
	exitConflict = 3
)

func (s exitStatus) Error() string { return "exit status " + strconv.Itoa(int(s)) }

type usageError struct{ error }

// usagef reports a command line that makes no sense.
func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// execute runs one command line and returns its exit code. It is the one place
// where errors become messages.
func (a *app) execute(args []string) int {
	cobra.EnableCommandSorting = false
	root := a.rootCommand()
	root.SetArgs(args)
	// Whatever fails before this hook is cobra's complaint about the arguments.
	understood := false
	root.PersistentPreRunE = func(command *cobra.Command, _ []string) error {
		err := errors.Join(command.ValidateRequiredFlags(), command.ValidateFlagGroups(), a.checkSelection(command))
		if understood = err == nil; !understood {
			return err
		}
		return a.checkSide(command)
	}
	command, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	a.notef("%v", err)
	if _, ok := errors.AsType[usageError](err); ok || !understood {
		fmt.Fprintf(a.stderr, "Run '%s --help' for usage.\n", command.CommandPath())
		return exitUsage
	}
	if _, ok := errors.AsType[*commit.ConflictError](err); ok {
		return exitConflict
	}
	return exitFailed
}
