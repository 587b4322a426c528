package sandbox

import (
	"fmt"
	"math"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// The descriptors that bwrap inherits. Its own output goes elsewhere, so that a
// failure to start is never taken for the command's.
const (
	stdinFD = 3 + iota
	stdoutFD
	stderrFD
	controlFD
	argumentsFD
	profileFD
)

// Process 1 sends these bytes over the control socket. The bytes that it
// receives are signals for the command.
const (
	reportStarted = 'S'
	reportStopped = 'T'
	reportReading = 'R' // the command has asked for the keyboard
)

// startAttempts is more than one because bwrap fails if a socket or mount point
// that it is to cover has vanished since the plan was made.
const startAttempts = 3

// Run runs command in the workspace, on this process's standard streams, and returns its
// exit status as a shell would. An error means that the command never ran.
func (s *Sandbox) Run(layers Layers, command []string) (int, error) {
	signals := catchSignals()
	defer signal.Stop(signals)

	streams := []*os.File{os.Stdin, os.Stdout, os.Stderr}
	term, err := replaceTerminal(streams)
	if err != nil {
		return 0, fmt.Errorf("cannot open a terminal for the sandbox: %w", err)
	}
	defer term.close()
	input, giveBack, err := shieldInput(streams[0])
	if err != nil {
		return 0, err
	}
	defer giveBack()
	streams[0] = input
	job := orders{foreground: term != nil && term.interactive, noNet: s.noNet, allowed: s.allowed, command: command}

	for attempt := 1; ; attempt++ {
		var complaint strings.Builder
		cmd := bwrapCommand(s.bwrap, append([]string{"--as-pid-1", "--args", fmt.Sprint(argumentsFD), "--"}, job.arguments()...)...)
		cmd.Env, cmd.Stderr = environment(), &complaint
		if os.Geteuid() == 0 {
			freezeDevicesFirst(cmd)
		}
		if term != nil {
			cmd.Stdout = term.inner // bwrap shows it as /dev/console, which gives it a name inside
		}
		control, err := s.start(cmd, streams, layers)
		if err != nil {
			return 0, err
		}
		started := supervise(control, signals, term)
		control.Close()
		err = cmd.Wait()
		switch {
		case started:
			return shellStatus(cmd.ProcessState.Sys().(syscall.WaitStatus)), nil
		case attempt == startAttempts && Probe() == nil: // the machine is not to blame
			return 0, fmt.Errorf("the sandbox cannot start, so nothing was run: %s; check that path, and any --allow", causeOf(complaint.String(), err))
		case attempt == startAttempts:
			return 0, startError(complaint.String(), err)
		}
	}
}

// start launches bwrap and returns our end of the control socket.
func (s *Sandbox) start(cmd *exec.Cmd, streams []*os.File, layers Layers) (*os.File, error) {
	if err := closeOnExec(); err != nil {
		return nil, err
	}
	control, innerControl, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer innerControl.Close()
	arguments, innerArguments, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer arguments.Close()
	profile, innerProfile, err := socketPair()
	if err != nil {
		return nil, err
	}
	go func() {
		_, _ = profile.Write(loginProfile()) // fails only if bwrap has, which is reported
		profile.Close()
	}()

	cmd.ExtraFiles = slices.Concat(streams, []*os.File{innerControl, innerArguments, innerProfile})
	err = cmd.Start()
	innerArguments.Close()
	innerProfile.Close()
	if err != nil {
		return nil, startError("", fmt.Errorf("cannot make its namespaces: %w", err))
	}

	// bwrap waits for its arguments. Its mount table can no longer change, so a
	// plan made from that table misses nothing.
	args, err := s.arguments(cmd.Process.Pid, layers)
	if err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		return nil, err
	}
	_, _ = arguments.WriteString(strings.Join(args, "\x00") + "\x00") // as for the profile
	return control, nil
}

func (s *Sandbox) arguments(pid int, layers Layers) ([]string, error) {
	table, err := os.Open(fmt.Sprintf("/proc/%d/mountinfo", pid))
	if err != nil {
		return nil, startError("", err)
	}
	defer table.Close()
	mounts, err := mountinfo.GetMountsFromReader(table, nil)
	if err != nil {
		return nil, err
	}
	l, err := s.plan(layers, mounts)
	if err != nil {
		return nil, err
	}
	args := append(l.arguments(), "--chdir", s.workspace)
	if s.noNet {
		args = append(args, "--unshare-net")
	}
	if os.Geteuid() == 0 {
		args = append(args, forbidNamespaces(s.bwrap)...)
	}
	return args, nil
}

// supervise relays until process 1 is gone, and reports whether it ever started.
func supervise(control *os.File, signals <-chan os.Signal, term *terminal) (started bool) {
	reports := make(chan byte)
	go func() {
		defer close(reports)
		eachByte(control, func(report byte) { reports <- report })
	}()
	send := func(sig syscall.Signal) { _, _ = control.Write([]byte{byte(sig)}) } // its end follows as EOF
	for {
		select {
		case report, open := <-reports:
			switch {
			case !open:
				return started
			case report == reportStarted:
				started = true
				term.relay()
			case report == reportReading:
				term.takeKeyboard()
			case term.suspend():
				send(syscall.SIGCONT)
			}
		case sig := <-signals:
			if sig == syscall.SIGWINCH || sig == syscall.SIGCONT {
				term.refresh()
			}
			send(sig.(syscall.Signal))
		}
	}
}

// catchSignals takes over the signals that are meant for the command.
func catchSignals() chan os.Signal {
	signals := make(chan os.Signal, 16)
	for _, sig := range []os.Signal{
		syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM,
		syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGCONT, syscall.SIGWINCH,
	} {
		if !signal.Ignored(sig) { // nohup still holds
			signal.Notify(signals, sig)
		}
	}
	return signals
}

func environment() []string {
	env := append(os.Environ(), "PATH="+strings.TrimSuffix(binDir+":"+os.Getenv("PATH"), ":"))
	if os.Getenv("TMPDIR") != "" {
		env = append(env, "TMPDIR=/tmp") // the user's own is missing or read-only inside
	}
	return env
}

// closeOnExec keeps inherited descriptors, which Go would pass on, from the next program.
func closeOnExec() error {
	if err := unix.CloseRange(3, math.MaxInt32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return fmt.Errorf("the sandbox needs Linux 5.11 or later: close_range: %w", err)
	}
	return nil
}

func socketPair() (ours, theirs *os.File, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	return os.NewFile(uintptr(fds[0]), "sandbox"), os.NewFile(uintptr(fds[1]), "sandbox"), nil
}

// eachByte calls handle until the other end is closed.
func eachByte(control *os.File, handle func(byte)) {
	var message [1]byte
	for {
		if _, err := control.Read(message[:]); err != nil {
			return
		}
		handle(message[0])
	}
}

func shellStatus(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}
