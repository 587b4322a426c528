package daemon

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// checkPeer refuses anyone but the overlay's owner.
func (d *daemon) checkPeer(conn *net.UnixConn) error {
	switch peer, err := peerOf(conn); {
	case err != nil:
		return err
	case int(peer.Uid) != os.Geteuid():
		d.log.Warn("refused a command from another user", "uid", peer.Uid)
		return fmt.Errorf("the overlay %s belongs to user %d; run patchfs as that user", d.entry.Name, os.Geteuid())
	case isConfined(int(peer.Pid)):
		d.log.Warn("refused a command from a sandbox", "pid", peer.Pid)
		return fmt.Errorf("the overlay %s takes no commands from inside a sandbox; run patchfs outside it", d.entry.Name)
	}
	return nil
}

func peerOf(conn *net.UnixConn) (*unix.Ucred, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	var peer *unix.Ucred
	var peerErr error
	err = raw.Control(func(fd uintptr) { peer, peerErr = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	return peer, errors.Join(err, peerErr)
}

// isConfined reports whether a process is in a sandbox that this one is outside of.
// A run covers its own state directory, but cannot know of the user's others. It gives
// its command a deeper process namespace and no_new_privs, and neither can be shed.
func isConfined(pid int) bool {
	if pid == 0 { // in a namespace above ours, or beside it
		return false
	}
	if self, err := os.Readlink("/proc/self"); err != nil || self != strconv.Itoa(os.Getpid()) {
		return false // this /proc has other numbers
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return true // it has left the connection to another process
	}
	var nested, restricted bool
	for line := range strings.Lines(string(status)) {
		if ids, ok := strings.CutPrefix(line, "NSpid:"); ok {
			nested = len(strings.Fields(ids)) > 1
		}
		restricted = restricted || line == "NoNewPrivs:\t1\n"
	}
	return nested && restricted
}
