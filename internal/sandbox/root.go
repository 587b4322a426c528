package sandbox

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// Root owns the device nodes and the files of /proc that a sandbox shares with
// the machine, and an owner needs no capability to change a mode. On a read-only
// mount it cannot, and a device still works. Other users are spared these mounts.

// freezerName is what the binary is called as on its way to becoming bwrap.
const freezerName = "patchfs: freeze devices"

// sharedDevices are those that bwrap binds into its /dev.
func sharedDevices() []string {
	return []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"}
}

// freezeDevicesFirst puts a stage before bwrap, which can make a mount read-only
// only by also disabling its devices.
func freezeDevicesFirst(bwrap *exec.Cmd) {
	bwrap.Path, bwrap.Args = "/proc/self/exe", slices.Concat([]string{freezerName}, bwrap.Args)
}

// freezeDevices runs in bwrap's private mount namespace, and returns only if it fails.
func freezeDevices(bwrap []string) error {
	// A user namespace may not clear these. statfs and mount give them the same bits.
	const locked = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	for _, device := range sharedDevices() {
		var st unix.Statfs_t
		err := unix.Statfs(device, &st)
		if err == nil {
			err = unix.Mount(device, device, "", unix.MS_BIND, "")
		}
		if err == nil {
			err = unix.Mount("", device, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY|uintptr(st.Flags&locked), "")
		}
		if err != nil {
			return fmt.Errorf("cannot make %s read-only: %w", device, err)
		}
	}
	return syscall.Exec(bwrap[0], bwrap, os.Environ())
}

// reopenDevices swaps a stream that is a shared device for the sandbox's own
// view of it: a descriptor leads to the mount that it was opened on.
func reopenDevices() error {
	for _, device := range sharedDevices() {
		for _, fd := range []int{stdinFD, stdoutFD, stderrFD} {
			var node, stream unix.Stat_t
			if unix.Stat(device, &node) != nil || unix.Fstat(fd, &stream) != nil || node.Dev != stream.Dev || node.Ino != stream.Ino {
				continue
			}
			inside, err := unix.Open(device, unix.O_RDWR|unix.O_CLOEXEC, 0)
			if err == nil {
				err = unix.Dup3(inside, fd, unix.O_CLOEXEC)
				unix.Close(inside)
			}
			if err != nil {
				return fmt.Errorf("cannot reopen %s: %w", device, err)
			}
		}
	}
	return nil
}

// freezeKernelSettings makes /proc/sys and its neighbours read-only, which bwrap
// does not. These mounts keep a nested sandbox from getting its own /proc.
func (l layout) freezeKernelSettings() error {
	names, err := os.ReadDir("/proc")
	if err != nil {
		return err
	}
	for _, name := range names {
		if _, err := strconv.Atoi(name.Name()); err != nil && name.Type() != os.ModeSymlink { // not a process
			l["/proc/"+name.Name()] = entry{readOnly, "/proc/" + name.Name()}
		}
	}
	return nil
}

// forbidNamespaces returns the option that keeps the command from making a user
// namespace, if this bwrap has it. In one it could mount the machine's cgroups
// afresh and writable, and root owns those too.
func forbidNamespaces(bwrap string) []string {
	const option = "--disable-userns" // bubblewrap 0.8
	if help, _ := exec.Command(bwrap, "--help").Output(); bytes.Contains(help, []byte(option)) {
		return []string{option}
	}
	return nil
}
