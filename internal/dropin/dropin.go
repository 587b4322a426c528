// Package dropin stands in for Codex's apply_patch command under a patchfs
// mount. It starts for every patch, so it only passes the text on to .turn.
package dropin

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"unicode/utf8"

	"golang.org/x/term"

	"patchfs/delta"
	"patchfs/engine"
	"patchfs/patchctl"
)

const (
	exitFailed = 1
	exitUsage  = 2
)

// refusal is one of Codex's complaints about its input, word for word.
type refusal struct {
	exit int
	text string
}

func (r refusal) Error() string { return r.text }

// Invoked reports whether a program called argv0 is the drop-in.
func Invoked(argv0 string) bool {
	name := filepath.Base(argv0)
	return name == "apply_patch" || name == "applypatch"
}

// Main runs the command and returns its exit code.
func Main(args []string) int {
	result, err := apply(args)
	if err != nil {
		fmt.Fprintln(os.Stderr, shown(os.Stderr, err.Error()))
		if refused, ok := errors.AsType[refusal](err); ok {
			return refused.exit
		}
		return exitFailed
	}
	fmt.Print(shown(os.Stdout, string(result.Summary)))
	return 0
}

func apply(args []string) (patchctl.Result, error) {
	patch, err := readPatch(args)
	if err != nil {
		return patchctl.Result{}, err
	}
	cwd, err := syscall.Getwd()
	if err != nil {
		return patchctl.Result{}, fmt.Errorf("apply_patch: cannot find the current directory: %w", err)
	}
	client, err := patchctl.Find(cwd)
	if err != nil {
		return patchctl.Result{}, fmt.Errorf("apply_patch: %w; change to a directory under one, or start one with `patchfs run`", err)
	}
	return client.Apply(patchctl.Request{
		Patch: patch,
		Cwd:   delta.Path(cwd),
		Umask: new(uint32(syscall.Umask(0))), // This process creates no files of its own.
		Codex: true,
	})
}

func readPatch(args []string) (string, error) {
	switch {
	case len(args) > 1:
		return "", refusal{exitUsage, "Error: apply_patch accepts exactly one argument."}
	case len(args) == 1 && !utf8.ValidString(args[0]):
		return "", refusal{exitFailed, "Error: apply_patch requires a UTF-8 PATCH argument."}
	case len(args) == 1:
		return args[0], nil
	}
	const unreadable = "Error: Failed to read PATCH from stdin.\n"
	patch, err := ReadPatch(os.Stdin)
	switch {
	case err != nil:
		return "", refusal{exitFailed, unreadable + err.Error()}
	case patch == "":
		return "", refusal{exitUsage, "Usage: apply_patch 'PATCH'\n       echo 'PATCH' | apply_patch"}
	case !utf8.ValidString(patch):
		return "", refusal{exitFailed, unreadable + "stream did not contain valid UTF-8"}
	}
	return patch, nil
}

// ReadPatch reads all of r, and gives up as soon as that is more than a patch may be.
func ReadPatch(r io.Reader) (string, error) {
	patch, err := io.ReadAll(io.LimitReader(r, engine.MaxPatchSize+1))
	if len(patch) > engine.MaxPatchSize {
		return "", fmt.Errorf("the patch is over the limit of %d MiB; split it up", engine.MaxPatchSize>>20)
	}
	return string(patch), err
}

// shown escapes text for a terminal. A program gets Codex's exact bytes.
func shown(to *os.File, text string) string {
	if term.IsTerminal(int(to.Fd())) {
		return delta.Escape(text)
	}
	return text
}
