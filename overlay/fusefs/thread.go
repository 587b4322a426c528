package fusefs

import (
	"runtime"
	"strconv"

	"golang.org/x/sys/unix"

	"patchfs/internal/beneath"
)

// runIsolated runs work on a thread with a descriptor table of its own, which
// holds only keep and the Go runtime's poller. The thread ends with the calling
// goroutine, and work must use no other descriptor of the process.
//
// A thread that waits on our own mount cannot be killed. If it shared the table,
// then after kill -9 it would keep the device open, and so wait for ever, and
// keep the overlay locked too.
func runIsolated(keep int, work func()) {
	runtime.LockOSThread()
	if unix.Gettid() == unix.Getpid() {
		// The main thread's table is the one that /proc/self/fd shows to everyone,
		// so hold on to this thread until work has another.
		defer runtime.UnlockOSThread()
		started := make(chan struct{})
		go runIsolated(keep, func() { close(started); work() })
		<-started
		return
	}
	keepOnly(keep)
	work()
}

func keepOnly(keep int) {
	if unix.Unshare(unix.CLONE_FILES) != nil {
		return
	}
	dir, err := unix.Open("/proc/thread-self/fd", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer beneath.Close(dir)
	entries, _ := beneath.ReadDir(dir)
	for _, e := range entries {
		fd, _ := strconv.Atoi(e.Name)
		target, _ := beneath.Readlink(dir, e.Name)
		if fd != keep && fd != dir && target != "anon_inode:[eventpoll]" && target != "anon_inode:[eventfd]" {
			beneath.Close(fd)
		}
	}
}
