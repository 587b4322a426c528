package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// adoptDaemons makes every process that detaches from a session a child of this one. Contenders are
// thus started as users start them, and can still be measured and stopped.
func adoptDaemons() error { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// children lists this process's children, split by whether they have exited.
func children() (running, exited []int) {
	entries, _ := os.ReadDir("/proc") // returns what it could read
	self := strconv.Itoa(os.Getpid())
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		stat, err := os.ReadFile("/proc/" + entry.Name() + "/stat")
		if err != nil {
			continue // it has just ended
		}
		fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
		switch state, parent := string(fields[0]), string(fields[1]); {
		case parent != self:
		case state == "Z":
			exited = append(exited, pid)
		default:
			running = append(running, pid)
		}
	}
	return running, exited
}

// daemons returns the CPU time of all the daemons that the shell has started, and one that still runs.
func (sh *shell) daemons() (cpu time.Duration, pid int) {
	running, exited := children()
	isShell := func(pid int) bool { return pid == sh.cmd.Process.Pid }
	running = slices.DeleteFunc(running, isShell)
	for _, pid := range slices.Concat(running, exited) {
		var used unix.Timespec
		clock := int32(^pid<<3 | 2) // as clock_getcpuclockid(3) builds it
		if unix.ClockGettime(clock, &used) == nil {
			cpu += time.Duration(used.Nano())
		}
	}
	if len(running) > 0 {
		pid = running[0]
	}
	return cpu, pid
}

// stopDaemons ends whatever a closed session has left running, and detaches the mounts below dir.
func stopDaemons(dir string) error {
	signal := unix.SIGTERM
	for deadline := time.Now().Add(10 * time.Second); ; time.Sleep(5 * time.Millisecond) {
		running, exited := children()
		if len(running)+len(exited) == 0 {
			break
		}
		if time.Now().After(deadline) {
			signal = unix.SIGKILL
		}
		for _, pid := range slices.Concat(running, exited) {
			// Both fail only for a process that is gone.
			_ = unix.Kill(pid, signal)
			_, _ = unix.Wait4(pid, nil, unix.WNOHANG, nil)
		}
	}
	mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(dir))
	for _, mount := range mounts {
		if text, unmountErr := exec.Command("fusermount3", "-uz", mount.Mountpoint).CombinedOutput(); unmountErr != nil {
			err = errors.Join(err, fmt.Errorf("unmount %s: %w: %s", mount.Mountpoint, unmountErr, text))
		}
	}
	return err
}
