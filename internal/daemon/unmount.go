package daemon

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"patchfs/internal/fusermount"
	"patchfs/internal/state"
)

// Unmount stops entry's daemon and returns when it has stopped. Without force
// it refuses a mount that is in use. If there is no daemon it clears what a
// dead one left, and returns false.
func Unmount(ctx context.Context, entry *state.Entry, force bool, stream Stream) (wasMounted bool, err error) {
	return reach(ctx, entry, entry.Lock, unmount{Force: force}, stream, func(state.Gate) (bool, error) {
		if err := clearLeftovers(entry); err != nil {
			return false, err
		}
		return false, Recover(ctx, entry, stream)
	})
}

type unmount struct{ Force bool }

func (op unmount) run(_ context.Context, c *call) (bool, error) {
	d := c.daemon
	// A commit that is under way finishes first.
	return changeHistory(c, func() (bool, error) {
		if !op.Force {
			if err := d.detach(); err != nil {
				return false, err
			}
		}
		d.stop(errUnmounted)
		return true, nil
	})
}

func (d *daemon) detach() error {
	if d.runs.active.Load() > 0 {
		return fmt.Errorf("the overlay %s is in use by `patchfs run` or `patchfs mcp`; end that first, or add --force", d.entry.Name)
	}
	point, mounted := d.table.find(d.listed)
	if !mounted {
		return nil
	}
	switch err := fusermount.Unmount(point, false); {
	case err == nil || !d.checkMounted():
		return nil
	case errors.Is(err, unix.EBUSY):
		return fmt.Errorf("%s is busy: a process has a file or its directory there (`fuser -vm %[1]s` names it); end it, or add --force", point)
	default:
		return err
	}
}
