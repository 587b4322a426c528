// Package fusermount runs fusermount3, which mounts and unmounts for users other than root.
package fusermount

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"golang.org/x/sys/unix"
)

// Run calls fusermount3. For a mount, it sends the device's descriptor over socket.
func Run(socket *os.File, args ...string) error {
	cmd := exec.Command("fusermount3", args...)
	cmd.Env, cmd.Dir = []string{"LC_ALL=C"}, "/"
	if socket != nil {
		cmd.Env, cmd.ExtraFiles = append(cmd.Env, "_FUSE_COMMFD=3"), []*os.File{socket}
	}
	output, err := cmd.CombinedOutput()
	switch {
	case err == nil || len(output) == 0:
		return err
	case bytes.Contains(output, []byte("Device or resource busy")):
		return unix.EBUSY
	}
	return errors.New(string(bytes.TrimSpace(output)))
}

// Unmount removes a mount, also one whose daemon has died. Unless lazy, it
// fails with EBUSY while a process is using the mount. The path is absolute.
func Unmount(mountpoint string, lazy bool) error {
	flags := "-u"
	if lazy {
		flags = "-uz"
	}
	err := Run(nil, flags, "--", mountpoint)
	// The daemon itself uses the mount for an instant when it wakes watchers.
	for wait := 2 * time.Millisecond; errors.Is(err, unix.EBUSY) && wait < 200*time.Millisecond; wait *= 3 {
		time.Sleep(wait)
		err = Run(nil, flags, "--", mountpoint)
	}
	if err != nil {
		return fmt.Errorf("unmount %s: %w", mountpoint, err)
	}
	return nil
}
