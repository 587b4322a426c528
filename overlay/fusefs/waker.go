package fusefs

import (
	"math/rand/v2"
	"path"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"patchfs/internal/beneath"
	"patchfs/overlay"
)

// wakeDelay gathers the changes of a burst of patches.
const wakeDelay = 10 * time.Millisecond

// waker raises inotify events for changes that did not come through the mount.
// The kernel raises them only for system calls, so it makes one: it sets the
// file's mtime to a value that the filesystem recognises and ignores.
type waker struct {
	mountpoint string
	device     uint64
	time       overlay.Time

	start   sync.Once
	pending chan struct{}

	mu      sync.Mutex
	paths   map[string]struct{}
	stopped bool
}

func newWaker(mountpoint string, device uint64) *waker {
	return &waker{
		mountpoint: mountpoint, device: device, pending: make(chan struct{}, 1),
		time: overlay.Time{Sec: rand.Int64N(1 << 24), Nsec: rand.Uint32N(1e9)},
	}
}

func (w *waker) wake(stale []overlay.Stale) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, s := range stale {
		if s.Wake == "" || w.stopped {
			continue
		}
		if w.paths == nil {
			w.paths = map[string]struct{}{}
			w.start.Do(func() { go runIsolated(-1, w.run) })
			w.pending <- struct{}{}
		}
		w.paths[s.Wake] = struct{}{}
	}
}

func (w *waker) take() (paths map[string]struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	paths, w.paths = w.paths, nil
	return paths
}

func (w *waker) run() {
	for range w.pending {
		time.Sleep(wakeDelay)
		for name := range w.take() {
			w.touch(name)
		}
	}
}

// touch follows no link, since the agent may have put one anywhere on the path.
// It holds the mount for no longer than one file, so that unmounting gets through.
func (w *waker) touch(name string) {
	root, err := unix.Open(w.mountpoint, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer beneath.Close(root)
	if device, err := deviceOf(root, ""); err != nil || device != w.device {
		return
	}
	dir, err := beneath.Open(root, path.Dir(name), unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return
	}
	defer beneath.Close(dir)
	_ = unix.UtimesNanoAt(dir, path.Base(name), []unix.Timespec{{Nsec: unix.UTIME_OMIT}, w.time.Timespec()}, unix.AT_SYMLINK_NOFOLLOW)
}

func (w *waker) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.paths, w.stopped = nil, true
	close(w.pending)
}
