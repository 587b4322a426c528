package harness

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/moby/sys/mountinfo"
)

const raceLogPrefix = "race"

// marker is the variable that every process started by this test inherits, and no other has.
func (e *Env) marker() string { return "PATCHFS_TEST_ROOT=" + e.Root }

// processes lists the live processes that this test started, however indirectly.
func (e *Env) processes() []int {
	entries, _ := os.ReadDir("/proc")
	var pids []int
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		environ, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
		if bytes.Contains(environ, []byte(e.marker()+"\x00")) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// Descriptors returns what each open descriptor of a process points to.
func Descriptors(pid int) []string {
	links, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	var targets []string
	for _, link := range links {
		if target, err := os.Readlink(link); err == nil {
			targets = append(targets, target)
		}
	}
	return targets
}

// Daemons returns the ids of this test's processes that serve a mount.
func (e *Env) Daemons() []int {
	return slices.DeleteFunc(e.processes(), func(pid int) bool {
		return !slices.Contains(Descriptors(pid), "/dev/fuse")
	})
}

// DaemonPID returns the process id of the test's only daemon.
func (e *Env) DaemonPID() int {
	e.t.Helper()
	pids := e.Daemons()
	if len(pids) != 1 {
		e.t.Fatalf("want one daemon, found %v", pids)
	}
	return pids[0]
}

// KillDaemon sends sig to the test's only daemon and waits until it is gone.
func (e *Env) KillDaemon(sig syscall.Signal) {
	e.t.Helper()
	pid := e.DaemonPID()
	Check(e.t, syscall.Kill(pid, sig))
	Eventually(e.t, "the daemon to exit", func() bool { return exited(pid) })
}

// exited reports whether all threads of a process have ended, and so its locks are free.
func exited(pid int) bool {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	return err != nil || bytes.Contains(status, []byte("State:\tZ")) && bytes.Contains(status, []byte("Threads:\t1\n"))
}

// Mounts returns the mount points below Root.
func (e *Env) Mounts() []string {
	e.t.Helper()
	return e.mountsBelow(e.Root)
}

func (e *Env) mountsBelow(dir string) []string {
	e.t.Helper()
	mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(dir))
	Check(e.t, err)
	var points []string
	for _, mount := range mounts {
		points = append(points, mount.Mountpoint)
	}
	return points
}

func signalAll(pids []int, sig syscall.Signal) {
	for _, pid := range pids {
		_ = syscall.Kill(pid, sig) // it may have just exited
	}
}

// endHang frees a test that is stuck in a command or on a mount.
func (e *Env) endHang() {
	e.t.Error("the test timed out; killing its processes")
	signalAll(e.Daemons(), syscall.SIGQUIT) // writes their goroutines to the log
	time.Sleep(time.Second)
	signalAll(e.processes(), syscall.SIGKILL)
}

func (e *Env) cleanUp() {
	e.watchdog.Stop()
	e.stopProcesses()
	for _, dir := range e.owned {
		e.unmountBelow(dir)
	}
	e.checkLogs()
	for _, dir := range e.owned {
		if err := removeAll(dir); err != nil {
			e.t.Error(err)
		}
	}
}

func (e *Env) stopProcesses() {
	daemons := e.Daemons()
	clients := slices.DeleteFunc(e.processes(), func(pid int) bool { return slices.Contains(daemons, pid) })
	signalAll(clients, syscall.SIGKILL)
	signalAll(daemons, syscall.SIGTERM)
	for _, pid := range daemons {
		if !waitFor(func() bool { return exited(pid) }) {
			e.t.Errorf("daemon %d did not stop on SIGTERM", pid)
			signalAll([]int{pid}, syscall.SIGQUIT)
			time.Sleep(time.Second)
		}
	}
	signalAll(e.processes(), syscall.SIGKILL)
}

// unmountBelow clears what killed daemons left.
func (e *Env) unmountBelow(dir string) {
	for _, point := range slices.Backward(e.mountsBelow(dir)) {
		if syscall.Unmount(point, syscall.MNT_DETACH) == nil {
			continue
		}
		out, err := exec.Command("fusermount3", "-uz", point).CombinedOutput()
		if err != nil && slices.Contains(e.mountsBelow(dir), point) {
			e.t.Errorf("unmounting %s: %v: %s", point, err, out)
		}
	}
}

// checkLogs fails the test on a race report or a panic, and shows a failed test its daemons' logs.
func (e *Env) checkLogs() {
	reports, _ := filepath.Glob(e.Path(raceLogPrefix + ".[0-9]*"))
	for _, report := range reports {
		e.t.Errorf("data race:\n%s", e.Read(report))
	}
	_ = filepath.WalkDir(e.State, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || !strings.HasSuffix(path, ".log") {
			return nil //nolint:nilerr // tests damage and remove the state directory on purpose
		}
		log := e.Read(path)
		if strings.Contains(log, "panic: ") || strings.Contains(log, "fatal error: ") {
			e.t.Error("the daemon panicked")
		}
		if e.t.Failed() && log != "" {
			e.t.Logf("%s:\n%s", path, log)
		}
		return nil
	})
}
