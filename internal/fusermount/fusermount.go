// Package fusermount runs fusermount3, which mounts and unmounts for users other than root.
package fusermount

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Options describe a mount.
type Options struct {
	// Type and Source appear in the mount table, the type after "fuse.".
	Type, Source string
	AllowOther   bool
	Extra        []string
}

// Mount mounts a new connection and returns its device descriptor. go-fuse does
// this only for a server that runs its own loop.
func Mount(mountpoint string, options Options) (int, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	defer func() { _ = unix.Close(pair[0]) }()
	theirs := os.NewFile(uintptr(pair[1]), "fusermount3")
	name := strings.NewReplacer(`\`, `\\`, `,`, `\,`).Replace(options.Source)
	flags := append([]string{"subtype=" + options.Type, "fsname=" + name}, options.Extra...)
	if options.AllowOther {
		flags = append(flags, "allow_other")
	}
	err = run(theirs, "-o", strings.Join(flags, ","), "--", mountpoint)
	if err = errors.Join(err, theirs.Close()); err != nil {
		return -1, fmt.Errorf("mount %s: %w", mountpoint, err)
	}
	control := make([]byte, unix.CmsgSpace(4))
	_, n, _, _, err := unix.Recvmsg(pair[0], make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return -1, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:n])
	if err != nil || len(messages) == 0 {
		return -1, errors.Join(errors.New("fusermount3 passed no descriptor"), err)
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return -1, err
	}
	return fds[0], nil
}

// run calls fusermount3. For a mount, it sends the device's descriptor over socket.
func run(socket *os.File, args ...string) error {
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
	err := run(nil, flags, "--", mountpoint)
	// The daemon itself uses the mount for an instant when it wakes watchers.
	for wait := 2 * time.Millisecond; errors.Is(err, unix.EBUSY) && wait < 200*time.Millisecond; wait *= 3 {
		time.Sleep(wait)
		err = run(nil, flags, "--", mountpoint)
	}
	if err != nil {
		return fmt.Errorf("unmount %s: %w", mountpoint, err)
	}
	return nil
}
