package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// Process 1 is called as initPath, then the job's mode, then the command.
const (
	initPath      = "/.patchfs/init"
	foregroundJob = "foreground"
	backgroundJob = "background"
)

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
		return runInit(argv[1:]), true
	case freezerName:
		fmt.Fprintln(os.Stderr, freezeDevices(argv[1:]))
		return 1, true
	}
	return 0, false
}

// runInit is process 1 of a sandbox. It runs the command as a shell runs a job, reaps
// orphans, and returns the command's status. Its exit ends all that is left inside.
func runInit(args []string) int {
	foreground, command := args[0] == foregroundJob, args[1:]
	runtime.LockOSThread() // Landlock binds one thread, and what that thread starts
	if err := confine(); err != nil {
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
func confine() error {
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
	return scopeAbstractSockets()
}

// scopeAbstractSockets cuts off the abstract Unix sockets outside, such as X11's.
// They belong to the network namespace, which is shared.
func scopeAbstractSockets() error {
	const firstVersionWithScopes = 6 // Linux 6.12
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 || version < firstVersionWithScopes {
		return nil // only --no-net can, as docs/security.md says
	}
	attr := unix.LandlockRulesetAttr{Scoped: unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET}
	ruleset, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno == 0 {
		defer unix.Close(int(ruleset))
		_, _, errno = unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0, 0)
	}
	if errno != 0 {
		return os.NewSyscallError("landlock", errno)
	}
	return nil
}

// startJob starts command in its own process group.
func startJob(command []string, foreground bool) (pid int, err error) {
	path, err := exec.LookPath(command[0])
	if err != nil && !errors.Is(err, exec.ErrDot) { // a relative PATH entry is the user's choice
		return 0, err
	}
	return syscall.ForkExec(path, command, &syscall.ProcAttr{
		Env:   os.Environ(),
		Files: []uintptr{stdinFD, stdoutFD, stderrFD},
		Sys:   &syscall.SysProcAttr{Setpgid: true, Foreground: foreground, Ctty: syscall.Stdout},
	})
}
