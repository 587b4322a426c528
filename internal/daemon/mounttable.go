package daemon

import (
	"errors"
	"io/fs"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"patchfs/internal/state"
)

// mountEvents becomes ready, once, whenever the mount table changes.
type mountEvents int

func openMountEvents() (mountEvents, error) {
	const path = "/proc/self/mountinfo"
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return mountEvents(fd), nil
}

// changed waits up to timeout milliseconds, or for ever if that is negative.
func (e mountEvents) changed(timeout int) bool {
	for {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(e), Events: unix.POLLPRI}}, timeout)
		if !errors.Is(err, unix.EINTR) {
			return n > 0
		}
	}
}

// mountTable follows the patchfs mounts of this namespace, for the life of the
// process.
type mountTable struct {
	mounts atomic.Pointer[[]state.Mount]

	reading sync.Mutex // held from taking an event until mounts shows it
	events  mountEvents
}

func openMountTable() (*mountTable, error) {
	events, err := openMountEvents()
	if err != nil {
		return nil, err
	}
	table := &mountTable{events: events}
	return table, table.read()
}

func (t *mountTable) read() error {
	mounts, err := state.Mounts()
	if err == nil {
		t.mounts.Store(&mounts)
	}
	return err
}

// recent returns the table as of the last call to current.
func (t *mountTable) recent() *[]state.Mount { return t.mounts.Load() }

// current costs a system call, and is never out of date.
func (t *mountTable) current() *[]state.Mount {
	t.reading.Lock()
	defer t.reading.Unlock()
	if t.events.changed(0) {
		_ = t.read() // the old table is the best there is
	}
	return t.recent()
}

// find returns where a mount is now. It reads the table twice before it gives up:
// a listing made while other mounts come and go can skip a line on older kernels.
func (t *mountTable) find(mount state.Mount) (point string, ok bool) {
	same := func(other state.Mount) bool { return other.ID == mount.ID && other.Name == mount.Name }
	mounts := *t.current()
	if !slices.ContainsFunc(mounts, same) {
		var err error
		if mounts, err = state.Mounts(); err != nil {
			return mount.Point, true
		}
	}
	if i := slices.IndexFunc(mounts, same); i >= 0 {
		return mounts[i].Point, true
	}
	return "", false
}

// watch calls onChange after each change to the table, from its own goroutine.
func (t *mountTable) watch(onChange func()) error {
	events, err := openMountEvents()
	if err != nil {
		return err
	}
	go func() {
		for ok := true; ok; ok = events.changed(-1) {
			t.current()
			onChange()
		}
	}()
	return nil
}
