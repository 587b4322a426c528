package doctor

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"patchfs/delta"
)

const (
	// A workspace takes a watch for each directory that is visited, and an
	// overlay under `run` takes two instances.
	wantWatches   = 65536
	wantInstances = 128

	lowSpace = 1 << 30
	noSpace  = 16 << 20
)

// sysctl returns a setting, and false if this kernel does not have it.
func sysctl(root, name string) (int, bool) {
	text, err := os.ReadFile(filepath.Join(root, strings.ReplaceAll(name, ".", "/")))
	if err != nil {
		return 0, false
	}
	value, err := strconv.Atoi(strings.TrimSpace(string(text)))
	return value, err == nil
}

func setSysctl(name string, value int) string {
	return "run `sudo sysctl " + name + "=" + strconv.Itoa(value) + "`, and keep it in /etc/sysctl.d"
}

func userNamespaces(sysctls string) Finding {
	const (
		limit    = "user.max_user_namespaces"
		debian   = "kernel.unprivileged_userns_clone"
		apparmor = "kernel.apparmor_restrict_unprivileged_userns"
	)
	f := Finding{Check: "user namespaces"}
	switch most, ok := sysctl(sysctls, limit); {
	case !ok:
		return f.bad(Failure, "use a kernel built with CONFIG_USER_NS", "this kernel has none, and `patchfs run` needs one")
	case most == 0:
		return f.bad(Failure, setSysctl(limit, 16384), "they are turned off, and `patchfs run` needs one")
	}
	if allowed, ok := sysctl(sysctls, debian); ok && allowed == 0 {
		return f.bad(Failure, setSysctl(debian, 1), "only root may make one, and `patchfs run` needs one")
	}
	if restricted, _ := sysctl(sysctls, apparmor); restricted != 0 {
		return f.bad(Warning, "if no sandbox starts, give patchfs and bwrap an AppArmor profile with the rule `userns,` (docs/security.md has one), or "+setSysctl(apparmor, 0), "AppArmor restricts them")
	}
	return f.ok("enabled")
}

// SandboxRemedy names the likely cause of a sandbox that did not start, and its fix.
func SandboxRemedy() string {
	if f := userNamespaces("/proc/sys"); f.Level != OK {
		return f.Check + ": " + f.Detail + "; " + f.Fix
	}
	return "it needs user namespaces and a fresh /proc: start a container with " +
		"`--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined`, " +
		"or use `patchfs mount` outside it"
}

func bubblewrap(trySandbox func() error) Finding {
	f := Finding{Check: "bubblewrap"}
	path, err := exec.LookPath("bwrap")
	if err != nil {
		return f.bad(Failure, "install the bubblewrap package", "bwrap is not on PATH, and `patchfs run` needs it")
	}
	if err := trySandbox(); err != nil {
		return f.bad(Failure, "`patchfs mount` works without a sandbox", "%v", err)
	}
	return f.ok("%s starts a sandbox", path)
}

func inotifyLimits(sysctls string) Finding {
	const (
		watches   = "fs.inotify.max_user_watches"
		instances = "fs.inotify.max_user_instances"
		slower    = "; past that, mounts are slower, as they must check the workspace again and again"
	)
	f := Finding{Check: "inotify"}
	mostWatches, _ := sysctl(sysctls, watches)
	mostInstances, _ := sysctl(sysctls, instances)
	if mostWatches < wantWatches {
		return f.bad(Warning, setSysctl(watches, 8*wantWatches), "only %d directories can be watched"+slower, mostWatches)
	}
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC)
	if err == nil {
		_ = unix.Close(fd) // nothing was written
	}
	if err != nil || mostInstances < wantInstances {
		return f.bad(Warning, setSysctl(instances, 4*max(mostInstances, wantInstances)), "only %d programs can watch files"+slower, mostInstances)
	}
	return f.ok("%d watches, %d instances", mostWatches, mostInstances)
}

func freeSpace(stateDir string) Finding {
	const (
		move = "set PATCHFS_STATE_DIR to a directory of your own"
		free = "run `patchfs gc` or `patchfs rm` (`patchfs list` shows disk use), or set PATCHFS_STATE_DIR to a larger disk"
	)
	f := Finding{Check: "state directory"}
	var st unix.Statfs_t
	// Until the first mount, what counts is the directory that it will be made in.
	dir := stateDir
	err := unix.Statfs(dir, &st)
	for errors.Is(err, unix.ENOENT) {
		dir = filepath.Dir(dir)
		err = unix.Statfs(dir, &st)
	}
	if err == nil {
		err = unix.Access(dir, unix.W_OK|unix.X_OK)
	}
	if err != nil {
		return f.bad(Failure, move, "cannot write to %s: %v", delta.Quote(dir), err)
	}
	available := st.Bavail * uint64(st.Frsize)
	detail := delta.Quote(stateDir) + " has " + humanize.IBytes(available) + " of free space"
	switch {
	case available < noSpace:
		return f.bad(Failure, free, "%s", detail)
	case available < lowSpace:
		return f.bad(Warning, free, "%s", detail)
	}
	return f.ok("%s", detail)
}
