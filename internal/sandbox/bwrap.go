package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"patchfs/internal/doctor"
)

func findBwrap() (string, error) {
	path, err := exec.LookPath("bwrap")
	if err != nil {
		return "", errors.New("the sandbox needs bwrap, which is not on PATH; install the package bubblewrap (sudo apt install bubblewrap)")
	}
	return path, nil
}

// bwrapCommand isolates everything but the filesystem and the network, which args decide.
func bwrapCommand(bwrap string, args ...string) *exec.Cmd {
	cmd := exec.Command(bwrap, append([]string{
		"--unshare-user", "--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL", "--die-with-parent",
	}, args...)...)
	cmd.Dir = "/"
	uid, gid := os.Geteuid(), os.Getegid()
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Setsid: true, // the owner's terminal is not the sandbox's /dev/tty
		// bwrap lets later mounts propagate in, and writable: another overlay's, for
		// one. So it starts in a mount namespace that Go has already made private.
		Cloneflags:   syscall.CLONE_NEWUSER,
		Unshareflags: syscall.CLONE_NEWNS,
		UidMappings:  []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}},
		GidMappings:  []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}},
	}
	return cmd
}

// Probe starts an empty sandbox. Its error names the cause and the fix.
func Probe() error {
	bwrap, err := findBwrap()
	if err != nil {
		return err
	}
	out, err := bwrapCommand(bwrap, "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "true").CombinedOutput()
	if err != nil {
		return startError(string(out), err)
	}
	return nil
}

// startError explains why bwrap, having printed output, never reached the command.
func startError(output string, err error) error {
	return fmt.Errorf("the sandbox cannot start, so nothing was run: %s; %s", causeOf(output, err), doctor.SandboxRemedy())
}

func causeOf(output string, err error) string {
	return cmp.Or(strings.TrimSpace(output), fmt.Sprint(err))
}
