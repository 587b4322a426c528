package sandbox

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"unsafe"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"patchfs/internal/state"
)

// The versions of Landlock that can bar a connection to a Unix socket outside.
const (
	landlockAbstract = 6 // Linux 6.12
	landlockNamed    = 9 // Linux 7.1
)

// coverSockets hides the live sockets in the read-only part: a read-only mount
// does not stop connect(2).
func (l layout) coverSockets(mounts []*mountinfo.Info) error {
	sockets, err := boundSockets()
	if err != nil {
		return fmt.Errorf("cannot list the sockets to hide: %w", err)
	}
	for _, path := range withAliases(sockets, mounts) {
		if backing, kind := l.backing(path); kind == readOnly && isSocket(backing) {
			l.cover(path)
		}
	}
	return nil
}

// boundSockets lists the real paths of the sockets that were bound by a full path.
func boundSockets() ([]string, error) {
	table, err := os.ReadFile("/proc/self/net/unix")
	if err != nil {
		return nil, err
	}
	var addresses, paths []string
	for line := range strings.Lines(string(table)) {
		// Seven numbers, then the address. An abstract one starts with "@".
		numbers, address, named := strings.Cut(strings.TrimSuffix(line, "\n"), " /")
		if named && !strings.Contains(numbers, "@") {
			addresses = append(addresses, "/"+address)
		}
	}
	slices.Sort(addresses)
	for _, address := range slices.Compact(addresses) { // each connection repeats its listener's
		if path, err := state.RealPath(address); err == nil {
			paths = append(paths, path)
		}
	}
	return paths, nil
}

func isSocket(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode().Type() == os.ModeSocket
}

// barSockets keeps this thread from the Unix sockets made outside the sandbox, as far
// as the kernel can. The abstract ones, such as X11's, come with the shared network.
//
// Those with a path are barred only if named is set, less the ones in allowed: a
// thread with any rule on files cannot mount, and agents start sandboxes of their own.
func barSockets(named bool, allowed []string) error {
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 || version < landlockAbstract {
		return nil
	}
	attr := unix.LandlockRulesetAttr{Scoped: unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET}
	grants := map[string]uint64{}
	if named && version >= landlockNamed {
		attr.Handled_access_fs = unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX | unix.LANDLOCK_ACCESS_FS_REFER
		grants["/"] = unix.LANDLOCK_ACCESS_FS_REFER // or no file could move to another directory
		for _, path := range allowed {
			grants[path] = unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
		}
	}
	ruleset, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return os.NewSyscallError("landlock_create_ruleset", errno)
	}
	defer unix.Close(int(ruleset))
	for path, access := range grants {
		if err := grant(ruleset, path, access); err != nil {
			return &os.PathError{Op: "landlock_add_rule", Path: path, Err: err}
		}
	}
	if _, _, errno = unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0, 0); errno != 0 {
		return os.NewSyscallError("landlock_restrict_self", errno)
	}
	return nil
}

func grant(ruleset uintptr, path string, access uint64) error {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	rule := unix.LandlockPathBeneathAttr{Allowed_access: access, Parent_fd: int32(fd)}
	if _, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, ruleset, unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0); errno != 0 {
		return errno
	}
	return nil
}
