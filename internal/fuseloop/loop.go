// Package fuseloop serves a FUSE connection with less delay than go-fuse's own server.
package fuseloop

import (
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

const (
	// MaxWrite is the largest request. One more doubling would not fit in a pipe.
	MaxWrite = 512 << 10
	// bufferSize holds the largest request or reply with its headers.
	bufferSize = MaxWrite + 8192

	// patience is how long one request may hold up the others.
	patience = 2 * time.Millisecond
	// overloadedPatience is for a machine on which every thread waits longer than that for a core.
	overloadedPatience = 100 * time.Millisecond
)

// Loop reads requests and answers them on the same thread. Most of a round trip
// is the waking of a sleeping daemon, so there is one reader, which polls briefly
// before it sleeps. If it is held up, as by a cold disk or a large copy, a new
// reader takes over and the old one retires when it is done.
type Loop struct {
	fd        int
	protocol  *fuse.ProtocolServer
	intercept Interceptor
	// quit is an eventfd that ends the reader's sleep.
	quit     int
	stopping atomic.Bool
	poller   *poller
	buffers  sync.Pool

	// serving is the number of the request that the reader is answering, or zero.
	serving atomic.Uint64
	served  atomic.Uint64
	// guarded says that a goroutine is watching the reader. None is while idle.
	guarded atomic.Bool

	readers sync.WaitGroup
	done    chan struct{}
}

// Interceptor may answer a request itself. If the request is going to take time it
// calls stepAside, which starts the next reader at once.
type Interceptor func(request *fuse.InHeader, stepAside func()) (answered bool)

type buffers struct{ in, out [bufferSize]byte }

// Start serves the device fd, which Stop closes. intercept may be nil.
func Start(fd int, protocol *fuse.ProtocolServer, intercept Interceptor) (*Loop, error) {
	l := &Loop{fd: fd, protocol: protocol, intercept: intercept, done: make(chan struct{})}
	l.buffers.New = func() any { return new(buffers) }
	err := unix.SetNonblock(fd, true)
	if err == nil {
		l.quit, err = unix.Eventfd(0, unix.EFD_CLOEXEC)
	}
	if err != nil {
		return nil, err
	}
	l.poller = newPoller(fd, l.quit)
	l.readers.Go(l.read)
	go func() {
		l.readers.Wait()
		close(l.done)
	}()
	return l, nil
}

// Done is closed when the kernel has ended the connection, or after Stop.
func (l *Loop) Done() <-chan struct{} { return l.done }

// Stop waits for the requests in progress and closes the device.
func (l *Loop) Stop() {
	l.stopping.Store(true)
	_, _ = unix.Write(l.quit, []byte{1, 0, 0, 0, 0, 0, 0, 1})
	<-l.done
	_, _ = unix.Close(l.quit), unix.Close(l.fd)
}

func (l *Loop) read() {
	b, _ := l.buffers.Get().(*buffers)
	defer l.buffers.Put(b)
	in, out := [][]byte{nil}, [][]byte{b.out[:]}
	var number uint64
	stepAside := func() { l.relieve(number) }
	for {
		size, ok := l.next(b.in[:])
		if !ok {
			return
		}
		number = l.served.Add(1)
		l.serving.Store(number)
		// The first request is INIT, whose results go-fuse shares without a lock.
		if number > 1 && !l.guarded.Load() && l.guarded.CompareAndSwap(false, true) {
			l.readers.Go(l.guard)
		}
		in[0] = b.in[:size]
		if l.intercept != nil && l.intercept((*fuse.InHeader)(unsafe.Pointer(&b.in)), stepAside) {
			size = 0
		} else {
			size, _ = l.protocol.HandleRequest(in, out)
		}
		// The caller often takes the core as it wakes, which is no reason for a new reader.
		relieved := !l.serving.CompareAndSwap(number, 0)
		if size > 0 {
			// This fails only if the caller has been killed or the mount is gone.
			_, _, _ = unix.RawSyscall(unix.SYS_WRITE, uintptr(l.fd), uintptr(unsafe.Pointer(&b.out)), uintptr(size))
		}
		if relieved {
			return
		}
	}
}

// next waits for a request, and reports false when there will be no more.
func (l *Loop) next(buf []byte) (int, bool) {
	var since time.Time
	for !l.stopping.Load() {
		size, _, errno := unix.RawSyscall(unix.SYS_READ, uintptr(l.fd), uintptr(unsafe.Pointer(&buf[0])), uintptr(len(buf)))
		switch {
		case errno == 0:
			return int(size), true
		case errno != unix.EAGAIN && errno != unix.EINTR && errno != unix.ENOENT:
			return 0, false
		case since.IsZero():
			since = time.Now()
		}
		l.poller.wait(since)
	}
	return 0, false
}

// relieve starts a new reader if the present one is still on that request.
func (l *Loop) relieve(number uint64) {
	if number != 0 && l.serving.CompareAndSwap(number, 0) {
		l.readers.Go(l.read)
	}
}

// guard relieves a reader that is stuck, and ends when requests have ceased.
func (l *Loop) guard() {
	for {
		before := l.served.Load()
		if l.poller.overloaded.Load() {
			time.Sleep(overloadedPatience)
		} else {
			time.Sleep(patience)
		}
		if l.served.Load() != before {
			continue
		}
		l.relieve(before)
		l.guarded.Store(false)
		// A request that came just now saw a guard and started none.
		if l.serving.Load() == 0 || !l.guarded.CompareAndSwap(false, true) {
			return
		}
	}
}
