package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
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
	cause := cmp.Or(strings.TrimSpace(output), fmt.Sprint(err))
	return fmt.Errorf("the sandbox cannot start, so nothing was run: %s; %s", cause, remedy(sysctl))
}

func remedy(sysctl func(name string) string) string {
	switch {
	case sysctl("user/max_user_namespaces") == "0":
		return "user namespaces are turned off: run `sudo sysctl user.max_user_namespaces=15000`"
	case sysctl("kernel/unprivileged_userns_clone") == "0":
		return "user namespaces are for root only: run `sudo sysctl kernel.unprivileged_userns_clone=1`"
	case sysctl("kernel/apparmor_restrict_unprivileged_userns") == "1":
		return "AppArmor restricts user namespaces: give patchfs and bwrap a profile with the rule `userns,` (docs/security.md has one), " +
			"or run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`"
	default:
		return "it needs user namespaces and a fresh /proc: start a container with " +
			"`--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined`, " +
			"or use `patchfs mount` outside it"
	}
}

func sysctl(name string) string {
	value, _ := os.ReadFile("/proc/sys/" + name) // not every kernel has each
	return strings.TrimSpace(string(value))
}
