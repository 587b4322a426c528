package sandbox

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// initPath is what process 1 is called as. Its arguments are its [orders].
const initPath = "/.patchfs/init"

// orders tell process 1 what to run, and how.
type orders struct {
	foreground bool // the command has the terminal from the start
	noNet      bool
	allowed    []string
	command    []string
}

func (o orders) arguments() []string {
	args := []string{initPath, fmt.Sprint("-foreground=", o.foreground), fmt.Sprint("-no-net=", o.noNet)}
	for _, path := range o.allowed {
		args = append(args, "-allow", path)
	}
	return append(append(args, "--"), o.command...)
}

func parseOrders(args []string) (o orders) {
	flags := flag.NewFlagSet(initPath, flag.ExitOnError)
	flags.BoolVar(&o.foreground, "foreground", false, "")
	flags.BoolVar(&o.noNet, "no-net", false, "")
	flags.Func("allow", "", func(path string) error { o.allowed = append(o.allowed, path); return nil })
	_ = flags.Parse(args) // it exits on an error
	o.command = flags.Args()
	return o
}

// A shell's statuses for a command that it could not start.
const (
	statusCannotRun = 126
	statusNotFound  = 127
)

// Stage does this process's part in a sandbox, if it was started for one, and
// returns its exit status.
func Stage(argv []string) (status int, isStage bool) {
	switch argv[0] {
	case initPath:
		return runInit(parseOrders(argv[1:])), true
	case freezerName:
		fmt.Fprintln(os.Stderr, freezeDevices(argv[1:]))
		return 1, true
	}
	return 0, false
}

// runInit is process 1 of a sandbox. It runs the command as a shell runs a job, reaps
// orphans, and returns the command's status. Its exit ends all that is left inside.
func runInit(o orders) int {
	foreground, command := o.foreground, o.command
	runtime.LockOSThread() // Landlock binds one thread, and what that thread starts
	if err := confine(o); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	control := os.NewFile(controlFD, "control")
	report := func(what byte) { _, _ = control.Write([]byte{what}) } // if nobody listens, we are about to be killed
	report(reportStarted)

	job, err := startJob(command, foreground)
	if err != nil {
		if cause := errors.Unwrap(err); cause != nil {
			err = cause
		}
		fmt.Fprintf(os.NewFile(stderrFD, "stderr"), "patchfs: cannot run %q in the sandbox: %v\n", command[0], err)
		if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
			return statusNotFound
		}
		return statusCannotRun
	}
	go func() {
		eachByte(control, func(sig byte) { _ = syscall.Kill(-job, syscall.Signal(sig)) })
		os.Exit(1) // run itself was killed
	}()
	for {
		var status syscall.WaitStatus
		switch pid, _ := syscall.Wait4(-1, &status, syscall.WUNTRACED, nil); {
		case pid != job: // an orphan, or EINTR
		case !foreground && (status.StopSignal() == syscall.SIGTTIN || status.StopSignal() == syscall.SIGTTOU):
			foreground = true
			_ = unix.IoctlSetPointerInt(syscall.Stdout, unix.TIOCSPGRP, job) // the job may have been killed since
			report(reportReading)
			_ = syscall.Kill(-job, syscall.SIGCONT)
		case status.Stopped():
			report(reportStopped)
		default:
			return shellStatus(status)
		}
	}
}

// confine does what bwrap cannot.
func confine(o orders) error {
	catchSignals() // and drop them: Go would exit on a `kill 1` from inside
	// Keeps the command away from our descriptors and memory.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return os.NewSyscallError("prctl", err)
	}
	if err := closeOnExec(); err != nil {
		return err
	}
	if err := reopenDevices(); err != nil {
		return err
	}
	if _, err := syscall.Setsid(); err != nil {
		return os.NewSyscallError("setsid", err)
	}
	if term.IsTerminal(syscall.Stdout) {
		if err := unix.IoctlSetInt(syscall.Stdout, unix.TIOCSCTTY, 0); err != nil {
			return fmt.Errorf("cannot take the sandbox's terminal: %w", err)
		}
	}
	return barSockets(o.noNet, o.allowed)
}

// startJob starts command in its own process group.
func startJob(command []string, foreground bool) (pid int, err error) {
	path, err := exec.LookPath(command[0])
	if err != nil && !errors.Is(err, exec.ErrDot) { // a relative PATH entry is the user's choice
		return 0, err
	}
	attr := &syscall.ProcAttr{
		Env:   os.Environ(),
		Files: []uintptr{stdinFD, stdoutFD, stderrFD},
		Sys:   &syscall.SysProcAttr{Setpgid: true, Foreground: foreground, Ctty: syscall.Stdout},
	}
	if pid, err = syscall.ForkExec(path, command, attr); errors.Is(err, syscall.ENOEXEC) {
		// A script with no #! line, which execvp(3) gives to the shell.
		return syscall.ForkExec("/bin/sh", append([]string{"sh", "--", path}, command[1:]...), attr)
	}
	return pid, err
}
