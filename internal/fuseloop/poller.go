package fuseloop

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// spinTime is how long the reader polls for the next request before it sleeps.
	// It halves the time of the untar benchmark.
	spinTime     = 50 * time.Microsecond
	napTime      = 20 * time.Millisecond
	loadInterval = 25 * time.Millisecond
	// overload is the number of runnable threads for each core at which polling
	// only takes time from others. A parallel build stays below it.
	overload = 4
)

// poller waits for the next request. Only the current reader uses it.
type poller struct {
	fds     [2]unix.PollFd
	enabled bool
	// overloaded is also read by the guard.
	overloaded atomic.Bool
	recheck    time.Time
}

func newPoller(device, quit int) *poller {
	return &poller{
		fds:     [2]unix.PollFd{{Fd: int32(device), Events: unix.POLLIN}, {Fd: int32(quit), Events: unix.POLLIN}},
		enabled: runtime.GOMAXPROCS(0) > 1 && runtime.NumCPU() > 1,
	}
}

// isOverloaded looks at the machine's run queue, if that is due.
func (p *poller) isOverloaded(now time.Time) bool {
	if now.After(p.recheck) {
		var averages [3]float64
		var runnable int
		text, _ := os.ReadFile("/proc/loadavg")
		_, _ = fmt.Sscanf(string(text), "%f %f %f %d/", &averages[0], &averages[1], &averages[2], &runnable)
		p.overloaded.Store(runnable > overload*runtime.NumCPU())
		p.recheck = now.Add(loadInterval)
	}
	return p.overloaded.Load()
}

// wait returns when the reader, which has found no request since the given time,
// should look again.
func (p *poller) wait(since time.Time) {
	switch now := time.Now(); {
	case !p.enabled:
	case p.isOverloaded(now):
		if p.nap() {
			return
		}
	case now.Sub(since) <= spinTime:
		// Whoever else wants this core, the caller above all, goes first.
		_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
		return
	}
	if _, err := unix.Poll(p.fds[:], -1); err != nil && !errors.Is(err, unix.EINTR) {
		time.Sleep(patience)
	}
}

// nap sleeps briefly without telling Go's scheduler, and reports whether it was
// woken. On an overloaded machine the scheduler's handovers, and its monitor
// thread, cost more than the requests; the benchmark of 32 busy overlays shows
// it. The collector's signal ends a nap, so it holds up no collection.
func (p *poller) nap() bool {
	timeout := unix.NsecToTimespec(int64(napTime))
	ready, _, _ := unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&p.fds)), uintptr(len(p.fds)), uintptr(unsafe.Pointer(&timeout)), 0, 0, 0)
	return ready != 0
}
