package request

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"patchfs/delta"
)

const (
	hookTimeout = 10 * time.Second
	// hookOutputDelay is how long to wait for output from what a hook left running.
	hookOutputDelay = 100 * time.Millisecond
	maxHookMessage  = 8 << 10
)

// runHook gives record to one of the owner's commands. The error holds what it printed.
func (p *Pipeline) runHook(ctx context.Context, command string, record delta.Record) error {
	ctx, cancel := context.WithTimeout(ctx, hookTimeout)
	defer cancel()

	var message hookMessage
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", command)
	// In the real workspace, a relative path cannot name a script that the agent wrote.
	cmd.Dir = p.Workspace
	cmd.Env = append(cmd.Environ(), "PATCHFS_OVERLAY="+p.Name, "PATCHFS_WORKSPACE="+p.Workspace)
	cmd.Stdin = bytes.NewReader(encodeLine(record.WithLists()))
	cmd.Stdout, cmd.Stderr = &message, &message
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = hookOutputDelay

	err := cmd.Run()
	switch {
	case err == nil, errors.Is(err, exec.ErrWaitDelay):
		return nil
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return fmt.Errorf("timed out after %v", hookTimeout)
	}
	if text := strings.TrimSpace(string(message)); text != "" {
		return errors.New(text)
	}
	return err
}

// hookMessage keeps the start of a hook's output.
type hookMessage []byte

func (m *hookMessage) Write(p []byte) (int, error) {
	*m = append(*m, p[:min(len(p), maxHookMessage-len(*m))]...)
	return len(p), nil
}
