package commit

import (
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"patchfs/internal/beneath"
)

var errPowerCut = errors.New("the power is off")

// A faultyDisk changes the real filesystem, but remembers how to take back
// whatever has not been synced. It promises less than any real filesystem: a
// name is durable only once its directory is synced, a file's bytes and
// attributes only once the file is, and other changes survive in any order.
type faultyDisk struct {
	// before is called ahead of each change or sync, and may fail it.
	before func(step int, op string) error
	// attic holds removed files, so that they can come back.
	attic place
	// plainRenames imitates a filesystem without renameat2's flags.
	plainRenames bool

	mu      sync.Mutex
	steps   int
	changes []*diskChange
	fds     []int
}

type dirEntry struct {
	dir  uint64
	name string
}

type diskChange struct {
	// waiting holds the inodes that are yet to be synced.
	waiting []uint64
	entries []dirEntry
	// emptied is the inode of a directory that this change removed.
	emptied uint64
	undo    func() error
}

func inodeOf(fd int) uint64 {
	var st unix.Stat_t
	_ = unix.Fstat(fd, &st)
	return st.Ino
}

func (d *faultyDisk) hold(at place) place {
	fd, _ := unix.FcntlInt(uintptr(at.dir), unix.F_DUPFD_CLOEXEC, 0)
	d.fds = append(d.fds, fd)
	return place{fd, at.name}
}

func (d *faultyDisk) step(op string, do func() error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.steps++
	if err := d.before(d.steps, op); err != nil {
		return err
	}
	return do()
}

func (d *faultyDisk) named(undo func() error, places ...place) *diskChange {
	change := &diskChange{undo: undo}
	for _, at := range places {
		change.waiting = append(change.waiting, inodeOf(at.dir))
		change.entries = append(change.entries, dirEntry{inodeOf(at.dir), at.name})
	}
	d.changes = append(d.changes, change)
	return change
}

func (d *faultyDisk) toAttic(at place) (place, error) {
	stored := place{d.attic.dir, newID() + strconv.Itoa(d.steps)}
	return stored, moveEvenIfReadOnly(at, stored)
}

func moveEvenIfReadOnly(from, to place) error {
	if seen, err := statAt(from); err == nil && seen.isDir() && seen.Mode&unix.S_IWUSR == 0 {
		_ = unix.Fchmodat(from.dir, from.name, 0o700, 0)
		defer func() { _ = unix.Fchmodat(to.dir, to.name, uint32(seen.Mode.Perm()), 0) }()
	}
	return unix.Renameat2(from.dir, from.name, to.dir, to.name, unix.RENAME_NOREPLACE)
}

func (d *faultyDisk) make(op string, at place, do func() error) error {
	return d.step(op, func() error {
		if err := do(); err != nil {
			return err
		}
		held := d.hold(at)
		d.named(func() error { _, err := d.toAttic(held); return err }, at)
		return nil
	})
}

func (d *faultyDisk) create(at place, perm uint32, fill func(*os.File) error) error {
	var file *os.File
	err := d.make("create", at, func() error {
		fd, err := beneath.Open(at.dir, at.name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, perm)
		if err == nil {
			file = os.NewFile(uintptr(fd), at.name)
			held := d.hold(place{dir: fd}).dir
			d.changes = append(d.changes, &diskChange{
				waiting: []uint64{inodeOf(fd)},
				undo:    func() error { return unix.Ftruncate(held, 1) },
			})
		}
		return err
	})
	if err != nil {
		return err
	}
	defer file.Close()
	if err := d.step("write", func() error { return nil }); err != nil {
		return err
	}
	return fill(file)
}

func (d *faultyDisk) mkdir(at place) error {
	return d.make("mkdir", at, func() error { return realDisk{}.mkdir(at) })
}

func (d *faultyDisk) mknod(at place, mode uint32) error {
	return d.make("mknod", at, func() error { return realDisk{}.mknod(at, mode) })
}

func (d *faultyDisk) symlink(at place, target string) error {
	return d.make("symlink", at, func() error { return realDisk{}.symlink(at, target) })
}

func (d *faultyDisk) link(from, to place) error {
	return d.make("link", to, func() error { return realDisk{}.link(from, to) })
}

func (d *faultyDisk) rename(from, to place, flags uint) error {
	if d.plainRenames && flags != 0 {
		return unix.EINVAL
	}
	op := "rename"
	if flags == unix.RENAME_EXCHANGE {
		op = "exchange"
	}
	return d.step(op, func() error {
		if err := (realDisk{}).rename(from, to, flags); err != nil {
			return err
		}
		from, to := d.hold(from), d.hold(to)
		d.named(func() error { return realDisk{}.rename(to, from, flags) }, from, to)
		return nil
	})
}

func (d *faultyDisk) remove(at place, isDir bool) error {
	return d.step("remove", func() error {
		var emptied uint64
		if isDir {
			fd, err := beneath.Open(at.dir, at.name, unix.O_RDONLY|unix.O_DIRECTORY, 0)
			if err != nil {
				return err
			}
			defer beneath.Close(fd)
			if entries, _ := beneath.ReadDir(fd); len(entries) > 0 {
				return unix.ENOTEMPTY
			}
			emptied = inodeOf(fd)
		}
		stored, err := d.toAttic(at)
		if err == nil {
			held := d.hold(at)
			d.named(func() error { return moveEvenIfReadOnly(stored, held) }, at).emptied = emptied
		}
		return err
	})
}

func (d *faultyDisk) setAttrs(at place, have, want attrs) error {
	return d.step("setattr", func() error {
		if want.Mode.IsDir() || want.Mode.IsRegular() {
			fd, err := beneath.Open(at.dir, at.name, unix.O_PATH, 0)
			if err != nil {
				return err
			}
			d.fds = append(d.fds, fd)
			d.changes = append(d.changes, &diskChange{
				waiting: []uint64{inodeOf(fd)},
				entries: []dirEntry{{inodeOf(fd), "."}},
				undo: func() error {
					times := []unix.Timespec{{Nsec: unix.UTIME_OMIT}, have.Mtime.Timespec()}
					return errors.Join(unix.Chmod(procPath(fd), uint32(have.Mode.Perm())), unix.UtimesNano(procPath(fd), times))
				},
			})
		}
		return want.apply(at, have)
	})
}

func (d *faultyDisk) sync(fd int) error {
	return d.step("sync", func() error {
		synced := inodeOf(fd)
		for _, change := range d.changes {
			change.waiting = slices.DeleteFunc(change.waiting, func(ino uint64) bool { return ino == synced })
		}
		return nil
	})
}

func (d *faultyDisk) syncFilesystem(int) error {
	return d.step("syncfs", func() error {
		d.changes = nil
		return nil
	})
}

// loseUnsynced takes back each unsynced change with the given probability,
// unless a later change that survives depends on it.
func (d *faultyDisk) loseUnsynced(random *rand.Rand, probability float64) {
	pinned, removedDirs := map[dirEntry]bool{}, map[uint64]bool{}
	for _, change := range slices.Backward(d.changes) {
		needed := slices.ContainsFunc(change.entries, func(e dirEntry) bool { return pinned[e] || removedDirs[e.dir] })
		if len(change.waiting) > 0 && !needed && random.Float64() < probability && change.undo() == nil {
			continue
		}
		removedDirs[change.emptied] = true
		for _, entry := range change.entries {
			pinned[entry] = true
		}
	}
}

func (d *faultyDisk) close() {
	for _, fd := range d.fds {
		_ = unix.Close(fd)
	}
}
