package fusefs

import (
	"runtime"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"patchfs/internal/beneath"
)

// isolatedWorker runs jobs one at a time with runIsolated, from when the first comes.
type isolatedWorker struct {
	keep int

	mu      sync.Mutex
	jobs    chan func()
	done    chan struct{}
	stopped bool
}

// do returns once job has run, or at once if the worker has been stopped.
func (w *isolatedWorker) do(job func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stopped {
		return
	}
	if w.jobs == nil {
		w.jobs, w.done = make(chan func()), make(chan struct{})
		go runIsolated(w.keep, func() {
			for job := range w.jobs {
				job()
				w.done <- struct{}{}
			}
		})
	}
	w.jobs <- job
	<-w.done
}

func (w *isolatedWorker) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stopped = true; w.jobs != nil {
		close(w.jobs)
	}
}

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
