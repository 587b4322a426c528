package fusefs

import (
	"encoding/binary"
	"errors"
	"fmt"
	"sync"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"patchfs/overlay"
)

// fuseDevIocClone is FUSE_DEV_IOC_CLONE.
const fuseDevIocClone = 0x8004e500

// notifier tells the kernel to drop cached data. A notification waits for
// kernel locks that requests hold, so it is sent from an isolated thread.
type notifier struct {
	// fd is a clone of the device. Requests that a dead daemon has read then fail
	// with the original's release, even if that thread is still waiting.
	fd    int
	waker *waker
	start sync.Once
	jobs  chan []overlay.Stale
	done  chan struct{}

	mu      sync.Mutex // serialises jobs and guards stopped
	stopped bool
	buf     []byte
}

func newNotifier(device int, w *waker) (*notifier, error) {
	fd, err := unix.Open("/dev/fuse", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("/dev/fuse: %w", err)
	}
	if err := unix.IoctlSetPointerInt(fd, fuseDevIocClone, device); err != nil {
		return nil, errors.Join(fmt.Errorf("clone the FUSE connection: %w", err), unix.Close(fd))
	}
	return &notifier{fd: fd, waker: w, jobs: make(chan []overlay.Stale), done: make(chan struct{})}, nil
}

// Invalidate implements overlay.Kernel.
func (n *notifier) Invalidate(stale []overlay.Stale) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.stopped {
		return
	}
	n.start.Do(func() { go runIsolated(n.fd, n.run) })
	n.jobs <- stale
	<-n.done
	n.waker.wake(stale)
}

func (n *notifier) run() {
	for stale := range n.jobs {
		// Names come first: dropping one waits for a listing in progress, whose
		// result must not be cached after the directory's pages were dropped.
		for _, s := range stale {
			if s.Handle == 0 {
				n.dropName(s.Parent, s.Name)
			}
		}
		dropped := map[overlay.Handle]bool{0: true}
		for _, s := range stale {
			if dropped[s.Handle] {
				continue
			}
			dropped[s.Handle] = true
			if errors.Is(dropInode(n.fd, s.Handle), unix.ENOENT) && s.Parent != 0 {
				// The lookup that brings it may still be on its way. This waits for it.
				n.dropName(s.Parent, s.Name)
				_ = dropInode(n.fd, s.Handle)
			}
		}
		n.done <- struct{}{}
	}
}

// dropName ignores errors, which mean "not cached" or "not mounted".
func (n *notifier) dropName(parent overlay.Handle, name string) {
	n.buf = append(append(notification(n.buf, uint64(parent), uint64(len(name))), name...), 0)
	_ = send(n.fd, fuse.NOTIFY_INVAL_ENTRY, n.buf)
}

// dropInode drops attributes and pages.
func dropInode(fd int, h overlay.Handle) error {
	var buf [40]byte
	return send(fd, fuse.NOTIFY_INVAL_INODE, notification(buf[:], uint64(h), 0, 0))
}

// notification starts a message in buf: room for the header, then the fields.
func notification(buf []byte, fields ...uint64) []byte {
	buf = append(buf[:0], make([]byte, outHeaderSize)...)
	for _, field := range fields {
		buf = binary.NativeEndian.AppendUint64(buf, field)
	}
	return buf
}

func send(fd int, code int32, message []byte) error {
	binary.NativeEndian.PutUint32(message, uint32(len(message)))
	binary.NativeEndian.PutUint32(message[4:], uint32(-code))
	_, err := unix.Write(fd, message)
	return err
}

func (n *notifier) stop() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.stopped = true
	close(n.jobs)
	n.waker.stop()
	_ = unix.Close(n.fd)
}
