package main

import (
	"bufio"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

//go:embed session.sh
var sessionFunctions string

const scriptTimeout = 5 * time.Minute

// A shell is one long-lived sh. Scripts are timed inside it, so that no side pays for starting a
// shell or for entering a namespace.
type shell struct {
	cmd      *exec.Cmd
	input    io.WriteCloser
	statuses *bufio.Reader
	scratch  string
}

func startShell(launcher, env []string, scratch string) (*shell, error) {
	argv := slices.Concat(launcher, []string{"sh", "-s"})
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env, cmd.Dir, cmd.Stderr = env, "/", os.Stderr
	input, inputErr := cmd.StdinPipe()
	output, outputErr := cmd.StdoutPipe()
	if err := errors.Join(inputErr, outputErr); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	sh := &shell{cmd: cmd, input: input, statuses: bufio.NewReader(output), scratch: scratch}
	if _, err := sh.output(sessionFunctions); err != nil {
		sh.close()
		return nil, err
	}
	return sh, nil
}

// time runs script with its standard output in a new file of that name in the scratch directory.
func (sh *shell) time(script, outputName string) (time.Duration, error) {
	output, messages := filepath.Join(sh.scratch, outputName), filepath.Join(sh.scratch, "stderr")
	// Truncating the last script's output would be charged to this one.
	if err := errors.Join(os.RemoveAll(output), os.RemoveAll(messages)); err != nil {
		return 0, err
	}
	watchdog := time.AfterFunc(scriptTimeout, sh.kill)
	defer watchdog.Stop()
	start := time.Now()
	if _, err := fmt.Fprintf(sh.input, "{ :; %s\n} </dev/null >\"$S/%s\" 2>\"$S/stderr\"; echo $?\n", script, outputName); err != nil {
		return 0, fmt.Errorf("the shell has ended: %w", err)
	}
	status, err := sh.statuses.ReadString('\n')
	elapsed := time.Since(start)
	if err != nil {
		status = "none (the shell ended or timed out)"
	}
	if status != "0\n" {
		text, _ := os.ReadFile(messages) // best effort: the status is the error
		return 0, fmt.Errorf("%s\nexit status %s\n%.2000s", script, strings.TrimSpace(status), text)
	}
	return elapsed, nil
}

// output runs script and returns what it printed.
func (sh *shell) output(script string) (string, error) {
	if _, err := sh.time(script, "printed"); err != nil {
		return "", err
	}
	text, err := os.ReadFile(filepath.Join(sh.scratch, "printed"))
	return strings.TrimSpace(string(text)), err
}

func (sh *shell) kill() { _ = sh.cmd.Process.Kill() } // fails only if it has ended already

func (sh *shell) close() {
	sh.kill()
	_ = sh.cmd.Wait() // reports the kill
}
