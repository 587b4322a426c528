// Package dropin stands in for Codex's apply_patch command under a patchfs
// mount. Importing it is enough: a program called by that name never gets to main.
//
// A process starts for every patch, and initialising the libraries of the other
// commands would take longer than all the rest. Go initialises a package as soon
// as its imports are ready, and those libraries all wait for fmt or reflect. So
// this package imports little more than os, and does its work in init. The daemon
// does all that needs more, down to wording the output.
package dropin

import (
	"encoding/base64"
	"errors"
	"os"
	"path"
	"strconv"
	"syscall"
	"unicode/utf8"

	"patchfs/internal/turndir"
)

//nolint:gochecknoinits // See the package comment.
func init() {
	if len(os.Args) == 0 {
		return
	}
	if name := path.Base(os.Args[0]); name == "apply_patch" || name == "applypatch" {
		os.Exit(run(os.Args[1:]).print())
	}
}

// outcome is an exit code and the text for stdout, or for stderr if that is not zero.
type outcome struct {
	exit int
	text string
}

const (
	exitFailed = 1
	exitUsage  = 2
)

func (o outcome) print() int {
	to := os.Stdout
	if o.exit != 0 {
		to = os.Stderr
	}
	_, _ = to.WriteString(o.text) // The exit code tells of the patch, which stands.
	return o.exit
}

// run words its complaints about the input exactly as Codex does.
func run(args []string) outcome {
	switch {
	case len(args) > 1:
		return outcome{exitUsage, "Error: apply_patch accepts exactly one argument.\n"}
	case len(args) == 1 && !utf8.ValidString(args[0]):
		return outcome{exitFailed, "Error: apply_patch requires a UTF-8 PATCH argument.\n"}
	case len(args) == 1:
		return apply([]byte(args[0]))
	}
	const unreadable = "Error: Failed to read PATCH from stdin.\n"
	patch, err := turndir.ReadPatch(os.Stdin)
	switch {
	case err != nil:
		return outcome{exitFailed, unreadable + err.Error() + "\n"}
	case len(patch) == 0:
		return outcome{exitUsage, "Usage: apply_patch 'PATCH'\n       echo 'PATCH' | apply_patch\n"}
	case !utf8.Valid(patch):
		return outcome{exitFailed, unreadable + "stream did not contain valid UTF-8\n"}
	}
	return apply(patch)
}

func apply(patch []byte) outcome {
	reply, err := send(patch)
	if errors.Is(err, turndir.ErrNoMount) {
		err = errors.New("the current directory is " + err.Error() + "; change to one, or start one with `patchfs run`")
	}
	if err != nil {
		return outcome{exitFailed, "apply_patch: " + err.Error() + "\n"}
	}
	// The reply starts with the exit code, a single digit.
	return outcome{int(reply[0] - '0'), string(reply[1:])}
}

func send(patch []byte) ([]byte, error) {
	cwd, err := syscall.Getwd()
	if err != nil {
		return nil, os.NewSyscallError("cannot find the current directory", err)
	}
	root, err := turndir.MountRoot(cwd)
	if err != nil {
		return nil, err
	}
	reply := "text"
	if isDevice(os.Stdout) || isDevice(os.Stderr) {
		reply = "terminal"
	}
	roots := jsonPath(root)
	if alias := shellsName(root, cwd); alias != "" {
		roots += "," + jsonPath(alias)
	}
	umask := syscall.Umask(0) // This process creates no files of its own.
	request := []byte(`{"codex":true,"reply":"` + reply + `","umask":` + strconv.Itoa(umask) +
		`,"roots":[` + roots + `],"cwd":` + jsonPath(cwd) + `,"patch_base64":"`)
	request = append(base64.StdEncoding.AppendEncode(request, patch), `"}`...)
	return turndir.Exchange(path.Join(root, turndir.Name, "apply"), request)
}

// shellsName returns what the shell calls the root, if it came through a symlink.
// An agent builds absolute paths from what pwd prints.
func shellsName(root, cwd string) string {
	pwd := os.Getenv("PWD")
	if pwd == cwd || !path.IsAbs(pwd) {
		return ""
	}
	want, err := os.Stat(root)
	for ; err == nil && pwd != "/"; pwd = path.Dir(pwd) {
		if info, err := os.Stat(pwd); err == nil && os.SameFile(info, want) {
			return pwd
		}
	}
	return ""
}

// jsonPath uses the quoted form of a delta.Path. That is printable ASCII, which
// Go and JSON quote alike.
func jsonPath(name string) string { return strconv.Quote(strconv.QuoteToASCII(name)) }

func isDevice(file *os.File) bool {
	info, err := file.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice != 0
}
