package commit

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"patchfs/internal/beneath"
	"patchfs/internal/sparse"
	"patchfs/overlay"
)

// A tree reaches the files below one directory by path, never through a
// symbolic link. It serves both the workspace and the state directory.
type tree struct {
	name string
	root int
	disk disk
}

func openTree(dir string, d disk) (*tree, error) {
	fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: dir, Err: err}
	}
	return &tree{name: dir, root: fd, disk: d}, nil
}

func (t *tree) close() { beneath.Close(t.root) }

func (t *tree) fail(action, name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot %s %q: %w", action, path.Join(t.name, name), err)
}

func (t *tree) at(name string, use func(place) error) error {
	dir, base := path.Split(name)
	if dir == "" {
		return use(place{t.root, base})
	}
	fd, err := beneath.Open(t.root, dir[:len(dir)-1], unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer beneath.Close(fd)
	return use(place{fd, base})
}

func (t *tree) between(from string, other *tree, to string, use func(from, to place) error) error {
	return t.at(from, func(source place) error {
		return other.at(to, func(destination place) error { return use(source, destination) })
	})
}

// An inode names a file on this machine until the next reboot.
type inode struct{ device, number uint64 }

// A sighting is what a path held when it was looked at.
type sighting struct {
	attrs
	inode
	size       int64
	ctime      overlay.Time
	links      uint32
	mountPoint bool
	// target and Xattrs are set by inspect only.
	target string
}

func (s *sighting) isDir() bool     { return s != nil && s.Mode.IsDir() }
func (s *sighting) isRegular() bool { return s != nil && s.Mode.IsRegular() }

func (s *sighting) stamp() overlay.Stamp {
	return overlay.Stamp{Ino: s.number, Size: s.size, Mtime: s.Mtime, Ctime: s.ctime}
}

func statAt(at place) (*sighting, error) {
	var st unix.Statx_t
	if err := unix.Statx(at.dir, at.name, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BASIC_STATS, &st); err != nil {
		return nil, err
	}
	return &sighting{
		attrs: attrs{
			Mode: overlay.Mode(st.Mode), UID: st.Uid, GID: st.Gid,
			Mtime: overlay.Time{Sec: st.Mtime.Sec, Nsec: st.Mtime.Nsec},
		},
		inode:      inode{unix.Mkdev(st.Dev_major, st.Dev_minor), st.Ino},
		size:       int64(st.Size),
		ctime:      overlay.Time{Sec: st.Ctime.Sec, Nsec: st.Ctime.Nsec},
		links:      st.Nlink,
		mountPoint: st.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0,
	}, nil
}

func inspectAt(at place) (*sighting, error) {
	seen, err := statAt(at)
	if err != nil {
		return nil, err
	}
	if seen.Mode.IsSymlink() {
		if seen.target, err = beneath.Readlink(at.dir, at.name); err != nil {
			return nil, err
		}
	}
	seen.Xattrs, err = beneath.Xattrs(at.dir, at.name)
	return seen, err
}

// stat returns nil if nothing is there.
func (t *tree) stat(name string) (*sighting, error) { return t.look(name, statAt) }

// inspect is stat with the link text and the extended attributes.
func (t *tree) inspect(name string) (*sighting, error) { return t.look(name, inspectAt) }

func (t *tree) look(name string, how func(place) (*sighting, error)) (seen *sighting, err error) {
	err = t.at(name, func(at place) (err error) {
		seen, err = how(at)
		return err
	})
	if beneath.IsAbsent(err) {
		return nil, nil
	}
	return seen, t.fail("examine", name, err)
}

// list returns the entries of a directory. All subdirectories have the type DT_DIR.
func (t *tree) list(dir string) ([]beneath.Entry, error) {
	fd, err := beneath.Open(t.root, dir, unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, t.fail("list", dir, err)
	}
	defer beneath.Close(fd)
	entries, err := beneath.ReadDir(fd)
	for i, entry := range entries {
		if entry.Type != unix.DT_UNKNOWN {
			continue
		}
		if seen, _ := statAt(place{fd, entry.Name}); seen.isDir() {
			entries[i].Type = unix.DT_DIR
		}
	}
	return entries, t.fail("list", dir, err)
}

// open opens a regular file. It looks through a path descriptor first, because
// a FIFO or a device may have taken the name.
func (t *tree) open(name string) (*os.File, error) {
	pinned, err := beneath.Open(t.root, name, unix.O_PATH, 0)
	if err != nil {
		return nil, t.fail("read", name, err)
	}
	defer beneath.Close(pinned)
	var st unix.Stat_t
	if err := unix.Fstat(pinned, &st); err != nil {
		return nil, t.fail("read", name, err)
	}
	if !overlay.Mode(st.Mode).IsRegular() {
		return nil, t.fail("read", name, unix.ENOENT)
	}
	fd, err := unix.Open(procPath(pinned), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, t.fail("read", name, err)
	}
	return os.NewFile(uintptr(fd), name), nil
}

func (t *tree) readFile(name string) ([]byte, error) {
	file, err := t.open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(file)
	return data, t.fail("read", name, err)
}

func (t *tree) copyTo(dst *os.File, name string) error {
	file, err := t.open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	return sparse.Copy(dst, file)
}

func (t *tree) create(name string, fill func(*os.File) error) error {
	return t.fail("write", name, t.at(name, func(at place) error { return t.disk.create(at, 0o600, fill) }))
}

// mkdirAll makes private directories, and adds their parents to dirty.
func (t *tree) mkdirAll(name string, dirty *unsynced) error {
	if name == "." {
		return nil
	}
	if err := t.mkdirAll(path.Dir(name), dirty); err != nil {
		return err
	}
	dirty.addDir(path.Dir(name))
	if err := t.at(name, t.disk.mkdir); !errors.Is(err, unix.EEXIST) {
		return t.fail("create", name, err)
	}
	return nil
}

func (t *tree) setAttrs(name string, have, want attrs) error {
	return t.fail("set the attributes of", name, t.at(name, func(at place) error { return t.disk.setAttrs(at, have, want) }))
}
