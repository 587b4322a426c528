package harness

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Result is what a finished command left behind.
type Result struct {
	Stdout, Stderr string
	Code           int // -1 if a signal ended it
}

func (r Result) String() string {
	return fmt.Sprintf("exit status %d\n[stdout]\n%s[stderr]\n%s", r.Code, r.Stdout, r.Stderr)
}

// Command prepares a command to run in dir with the test's environment and no
// terminal. It is killed when the test ends or times out.
func (e *Env) Command(dir, name string, args ...string) *exec.Cmd {
	if slices.Contains([]string{"patchfs", "apply_patch", "applypatch"}, name) {
		name = filepath.Join(BinDir(), name)
	}
	cmd := exec.Command(name, args...)
	cmd.Dir = dir
	cmd.Env = append(slices.Clone(e.Vars), "PWD="+dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.WaitDelay = 30 * time.Second // a daemon that keeps our pipes open is a fault, not a hang
	return cmd
}

// Output runs a command from [Env.Command] to its end.
func (e *Env) Output(cmd *exec.Cmd) Result {
	e.t.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	code, err := exitCodeOf(cmd.Run())
	if err != nil {
		e.t.Fatalf("%s: %v", cmd, err)
	}
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), Code: code}
}

// Run runs a command in dir that may fail.
func (e *Env) Run(dir, name string, args ...string) Result {
	e.t.Helper()
	return e.Output(e.Command(dir, name, args...))
}

// Must runs a command in dir that must succeed, and returns its standard output.
func (e *Env) Must(dir, name string, args ...string) string {
	e.t.Helper()
	result := e.Run(dir, name, args...)
	if result.Code != 0 {
		e.t.Fatalf("%s %q in %s: %s", name, args, dir, result)
	}
	return result.Stdout
}

// Sh is [Env.Must] for a Bash script that stops at its first failure.
func (e *Env) Sh(dir, script string) string {
	e.t.Helper()
	return e.Must(dir, "bash", strictBash(script)...)
}

func strictBash(script string) []string { return []string{"-euo", "pipefail", "-c", script} }
