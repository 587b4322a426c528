package fusefs

import (
	"encoding/binary"
	"errors"
	"fmt"
	"unsafe"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"patchfs/overlay"
)

const outHeaderSize = int(unsafe.Sizeof(fuse.OutHeader{}))

// fuseDevIocClone is FUSE_DEV_IOC_CLONE.
const fuseDevIocClone = 0x8004e500

// notifier tells the kernel to drop cached data. A notification waits for
// kernel locks that requests hold, so it is sent from an isolated thread.
type notifier struct {
	// fd is a clone of the device. Requests that a dead daemon has read then fail
	// with the original's release, even if that thread is still waiting.
	fd    int
	waker *waker
	// Handlers have a thread of their own: the other may be waiting for one of them.
	forOverlay, forHandlers isolatedWorker
}

func newNotifier(device int, w *waker) (*notifier, error) {
	fd, err := unix.Open("/dev/fuse", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("/dev/fuse: %w", err)
	}
	if err := unix.IoctlSetPointerInt(fd, fuseDevIocClone, device); err != nil {
		return nil, errors.Join(fmt.Errorf("clone the FUSE connection: %w", err), unix.Close(fd))
	}
	return &notifier{fd: fd, waker: w, forOverlay: isolatedWorker{keep: fd}, forHandlers: isolatedWorker{keep: fd}}, nil
}

// Invalidate implements overlay.Kernel.
func (n *notifier) Invalidate(stale []overlay.Stale) {
	n.forOverlay.do(func() {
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
			if errors.Is(n.dropInode(s.Handle, 0, 0), unix.ENOENT) && s.Parent != 0 {
				// The lookup that brings it may still be on its way. This waits for it.
				n.dropName(s.Parent, s.Name)
				_ = n.dropInode(s.Handle, 0, 0)
			}
		}
	})
	n.waker.wake(stale)
}

// dropPages is dropInode for a handler whose request holds no page lock. The
// reads that it may wait for are answered by the next reader.
func (n *notifier) dropPages(h overlay.Handle, offset, length uint64) {
	n.forHandlers.do(func() { _ = n.dropInode(h, offset, length) })
}

// dropName ignores errors, which mean "not cached" or "not mounted".
func (n *notifier) dropName(parent overlay.Handle, name string) {
	var buf [32]byte
	_ = n.send(fuse.NOTIFY_INVAL_ENTRY, notification(buf[:], uint64(parent), uint64(len(name))), append([]byte(name), 0))
}

// dropInode drops a file's attributes and some of its pages. Length 0 means to the end.
func (n *notifier) dropInode(h overlay.Handle, offset, length uint64) error {
	var buf [40]byte
	return n.send(fuse.NOTIFY_INVAL_INODE, notification(buf[:], uint64(h), offset, length), nil)
}

// notification starts a message in buf: room for the header, then the fields.
func notification(buf []byte, fields ...uint64) []byte {
	buf = append(buf[:0], make([]byte, outHeaderSize)...)
	for _, field := range fields {
		buf = binary.NativeEndian.AppendUint64(buf, field)
	}
	return buf
}

func (n *notifier) send(code int32, message, payload []byte) error {
	binary.NativeEndian.PutUint32(message, uint32(len(message)+len(payload)))
	binary.NativeEndian.PutUint32(message[4:], uint32(-code))
	_, err := unix.Writev(n.fd, [][]byte{message, payload})
	return err
}

func (n *notifier) stop() {
	n.forOverlay.stop()
	n.forHandlers.stop()
	n.waker.stop()
	_ = unix.Close(n.fd)
}
