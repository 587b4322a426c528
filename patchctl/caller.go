package patchctl

import (
	"context"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"github.com/moby/sys/mountinfo"
)

// Caller is the process behind one write or close. It is valid only during
// the Session call that it is passed to.
type Caller struct {
	UID, GID uint32

	thread thread
	// interrupted is closed when the thread first gets any signal.
	interrupted <-chan struct{}
}

func callerOf(ctx context.Context) *Caller {
	c, _ := fuse.FromContext(ctx)
	return &Caller{UID: c.Uid, GID: c.Gid, thread: thread(c.Pid), interrupted: ctx.Done()}
}

// Umask returns the caller's umask, or 022 if the process is out of sight.
func (c *Caller) Umask() uint32 {
	if mask := c.thread.fields("status").numbers("Umask", 8); len(mask) == 1 {
		return uint32(mask[0])
	}
	return 0o022
}

// Groups returns the caller's group and its supplementary ones.
func (c *Caller) Groups() []uint32 {
	groups := []uint32{c.GID}
	for _, gid := range c.thread.fields("status").numbers("Groups", 10) {
		groups = append(groups, uint32(gid))
	}
	return groups
}

// Mounts returns the caller's own mount table, which differs from the server's
// in a sandbox or a container. It is empty if the process is out of sight.
func (c *Caller) Mounts() []*mountinfo.Info { return c.thread.mounts() }

// Dying reports whether a signal that ends the caller waits for this call to
// return. Other signals do not count: the Go runtime sends its own all the time.
func (c *Caller) Dying() bool {
	select {
	case <-c.interrupted:
		return c.thread.askedToEnd()
	default:
		return false
	}
}

// Watch returns a context that also ends when the caller is dying. The cancel
// function must be called before the Session call returns.
func (c *Caller) Watch(parent context.Context) (context.Context, context.CancelFunc) {
	const pollInterval = 20 * time.Millisecond
	ctx, cancel := context.WithCancel(parent)
	go func() {
		select {
		case <-ctx.Done():
			return
		case <-c.interrupted:
		}
		// The kernel reports only the first signal, and a fatal one may follow it.
		for !c.thread.askedToEnd() {
			select {
			case <-ctx.Done():
				return
			case <-time.After(pollInterval):
			}
		}
		cancel()
	}()
	return ctx, cancel
}
