package doctor

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"patchfs/delta"
	"patchfs/internal/state"
)

const (
	devicePath = "/dev/fuse"
	// fuseDeviceNumber is character device 10:229.
	fuseDeviceNumber = 10<<8 | 229
)

func fuseDevice() Finding {
	const load = "run `sudo modprobe fuse`; start a container with `--device /dev/fuse --cap-add SYS_ADMIN`"
	f := Finding{Check: devicePath}
	var st unix.Stat_t
	if unix.Stat(devicePath, &st) == nil && st.Rdev != fuseDeviceNumber {
		return f.bad(Failure, load, "%s is not the FUSE device", devicePath)
	}
	fd, err := unix.Open(devicePath, unix.O_RDWR|unix.O_CLOEXEC, 0)
	switch {
	case errors.Is(err, unix.EACCES):
		return f.bad(Failure, "run `sudo chmod 666 /dev/fuse`, which is its usual mode", "this user may not open %s", devicePath)
	case err != nil:
		return f.bad(Failure, load, "FUSE is not available: %s: %v", devicePath, err)
	}
	_ = unix.Close(fd) // nothing was written
	return f.ok("can be opened")
}

func fusermount() Finding {
	f := Finding{Check: "fusermount3"}
	path, err := exec.LookPath("fusermount3")
	if err != nil {
		return f.bad(Failure, "install the fuse3 package", "fusermount3 is not on PATH")
	}
	if os.Geteuid() == 0 {
		return f.ok("%s", path)
	}
	if info, err := os.Stat(path); err == nil && info.Mode()&fs.ModeSetuid == 0 {
		// It may have been given capabilities instead.
		return f.bad(Warning, "if mounting fails, reinstall the fuse3 package", "%s is not setuid", path)
	}
	if set, _ := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0); set == 1 {
		return f.bad(Failure, "run patchfs outside this sandbox, or without no-new-privileges", "%s cannot gain the right to mount, because no_new_privs is set", path)
	}
	return f.ok("%s", path)
}

func otherUsers() Finding {
	const config = "/etc/fuse.conf"
	f := Finding{Check: "allow-other"}
	text, _ := os.ReadFile(config) // a missing file allows nothing
	allows := func(line string) bool { return strings.TrimSpace(line) == "user_allow_other" }
	if os.Geteuid() != 0 && !slices.ContainsFunc(strings.Split(string(text), "\n"), allows) {
		return f.bad(Failure, "add the line user_allow_other to "+config, "only root may use --allow-other here")
	}
	return f.ok("allowed")
}

func staleMounts() Finding {
	f := Finding{Check: "stale mounts"}
	mounts, err := state.Mounts()
	if err != nil {
		return f.bad(Failure, "mount /proc", "%v", err)
	}
	var points, fixes []string
	for _, mount := range mounts {
		if state.IsStale(mount.Point) {
			points = append(points, delta.Quote(mount.Point))
			fixes = append(fixes, "`patchfs -n "+mount.Name+" unmount`")
		}
	}
	if len(points) == 0 {
		return f.ok("none")
	}
	slices.Sort(fixes)
	fix := "mount again, or run " + strings.Join(slices.Compact(fixes), " and ") + "; `fusermount3 -uz PATH` clears one whose overlay is gone"
	return f.bad(Warning, fix, "the daemon has died under %s", strings.Join(points, ", "))
}
