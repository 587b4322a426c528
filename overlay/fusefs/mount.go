package fusefs

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"patchfs/internal/fusermount"
)

// connect mounts a new connection and returns its device descriptor. go-fuse
// does this only for a server that runs its own loop.
func connect(mountpoint string, options Options) (int, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	defer func() { _ = unix.Close(pair[0]) }()
	theirs := os.NewFile(uintptr(pair[1]), "fusermount3")
	name := strings.NewReplacer(`\`, `\\`, `,`, `\,`).Replace(options.Name)
	flags := fmt.Sprintf("subtype=patchfs,fsname=%s,default_permissions,max_read=%d", name, maxWrite)
	if options.AllowOther {
		flags += ",allow_other"
	}
	err = fusermount.Run(theirs, "-o", flags, "--", mountpoint)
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

// deviceOf identifies the filesystem at a path without sending it a request.
func deviceOf(dirfd int, path string) (uint64, error) {
	var st unix.Statx_t
	err := unix.Statx(dirfd, path, unix.AT_STATX_DONT_SYNC|unix.AT_EMPTY_PATH, 0, &st)
	return unix.Mkdev(st.Dev_major, st.Dev_minor), err
}
