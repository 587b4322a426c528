package commit

import (
	"errors"

	"golang.org/x/sys/unix"

	"patchfs/internal/beneath"
)

// parkedSuffix names the third place that an exchange needs on a filesystem
// without RENAME_EXCHANGE, such as NFS.
const parkedSuffix = "~"

// move renames without replacing anything.
func (t *tree) move(from, to string) error {
	return t.fail("move "+quote(from)+" to", to, t.between(from, t, to, func(from, to place) error {
		err := t.disk.rename(from, to, unix.RENAME_NOREPLACE)
		if !errors.Is(err, unix.EINVAL) {
			return err
		}
		// The filesystem lacks the flag, so looking first has to do.
		if _, err := statAt(to); err == nil {
			return unix.EEXIST
		} else if !beneath.IsAbsent(err) {
			return err
		}
		return t.disk.rename(from, to, 0)
	}))
}

// exchange swaps a scratch name with a real one.
func (t *tree) exchange(scratch, name string) error {
	err := t.between(scratch, t, name, func(from, to place) error {
		return t.disk.rename(from, to, unix.RENAME_EXCHANGE)
	})
	if !errors.Is(err, unix.EINVAL) {
		return t.fail("replace", name, err)
	}
	parked := scratch + parkedSuffix
	for _, hop := range [][2]string{{name, parked}, {scratch, name}, {parked, scratch}} {
		if err := t.move(hop[0], hop[1]); err != nil {
			return err
		}
	}
	return nil
}

// unpark ends an exchange in three renames that was cut short, one way or the other.
func (w *rollback) unpark(scratch, name string) error {
	parked := scratch + parkedSuffix
	if seen, err := w.stat(parked); seen == nil {
		return err
	}
	if err := w.move(parked, scratch); !errors.Is(err, unix.EEXIST) {
		return err
	}
	return w.putBack(parked, name)
}
