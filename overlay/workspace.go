package overlay

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"patchfs/internal/beneath"
)

// Inode numbers are the workspace's own, apart from these ranges. All are below
// 2^53, because Node.js holds them in doubles.
const (
	// madeIno marks nodes made in the mount.
	madeIno = 1 << 52
	// foreignIno marks files on another filesystem than the workspace's root.
	foreignIno = 1 << 51
	// reusedIno marks a workspace file whose number a pinned node still shows.
	reusedIno = 1 << 50
)

// workspace reads the owner's directory. It keeps no descriptor but the root's,
// so it holds nothing that can go stale and needs no lock.
type workspace struct {
	root   *os.File
	fd     int
	dev    uint64
	hidden func(path string) bool
}

func openWorkspace(path string, hidden func(string) bool) (*workspace, error) {
	root, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, fmt.Errorf("workspace: %w", err)
	}
	w := &workspace{root: root, fd: int(root.Fd()), hidden: hidden}
	var st unix.Stat_t
	if err := unix.Fstat(w.fd, &st); err != nil {
		return nil, errors.Join(err, root.Close())
	}
	w.dev = st.Dev
	return w, nil
}

func (w *workspace) hides(path string) bool { return w.hidden != nil && path != "." && w.hidden(path) }

// folder is a workspace directory that is opened on first use, so that work on
// many of its names resolves its path once.
type folder struct {
	workspace *workspace
	path      string
	fd        int
	opened    bool
}

func (w *workspace) folder(path string) folder { return folder{workspace: w, path: path} }

func (f *folder) open() (fd int, err error) {
	if f.path == "." {
		return f.workspace.fd, nil
	}
	if !f.opened {
		f.fd, err = beneath.Open(f.workspace.fd, f.path, unix.O_PATH|unix.O_DIRECTORY, 0)
		f.opened = err == nil
	}
	return f.fd, err
}

func (f *folder) close() {
	if f.opened {
		beneath.Close(f.fd)
	}
}

// stat reports whether the folder has a visible name, and describes it.
func (f *folder) stat(name string, st *unix.Stat_t) (bool, error) {
	if f.path == "" || f.workspace.hides(join(f.path, name)) {
		return false, nil
	}
	fd, err := f.open()
	if err == nil {
		err = unix.Fstatat(fd, name, st, unix.AT_SYMLINK_NOFOLLOW)
	}
	if beneath.IsAbsent(err) {
		return false, nil
	}
	return err == nil, err
}

// node describes a name in full, or returns nil if it is not there.
func (f *folder) node(name string) (*Node, error) {
	var st unix.Stat_t
	if found, err := f.stat(name, &st); !found {
		return nil, f.describe(name, err)
	}
	fd, _ := f.open()
	n := &Node{Attr: f.workspace.attr(&st), Origin: join(f.path, name), Stamp: StampOf(&st)}
	n.Borrowed = n.IsRegular()
	xattrs, err := beneath.Xattrs(fd, name)
	for _, attr := range slices.Sorted(maps.Keys(xattrs)) {
		n.Xattrs = append(n.Xattrs, Xattr{Name: attr, Value: xattrs[attr]})
	}
	if err == nil && n.Mode.IsSymlink() {
		n.Target, err = beneath.Readlink(fd, name)
	}
	if beneath.IsAbsent(err) {
		return nil, nil
	}
	return n, f.describe(name, err)
}

func (f *folder) describe(name string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: "read workspace path", Path: join(f.path, name), Err: err}
}

func (w *workspace) stat(path string, st *unix.Stat_t) (bool, error) {
	dir, name := split(path)
	f := w.folder(dir)
	defer f.close()
	return f.stat(name, st)
}

func (w *workspace) node(path string) (*Node, error) {
	dir, name := split(path)
	f := w.folder(dir)
	defer f.close()
	return f.node(name)
}

// birth returns when a file was made, if its filesystem records that.
func (w *workspace) birth(path string) (born Time, known bool) {
	dir, name := split(path)
	f := w.folder(dir)
	defer f.close()
	var st unix.Statx_t
	fd, err := f.open()
	if err == nil {
		err = unix.Statx(fd, name, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BTIME, &st)
	}
	return Time{Sec: st.Btime.Sec, Nsec: st.Btime.Nsec}, err == nil && st.Mask&unix.STATX_BTIME != 0
}

// list returns a directory's names, hidden ones included. One that is gone has none.
func (w *workspace) list(path string) ([]beneath.Entry, error) {
	if path == "" {
		return nil, nil
	}
	fd, err := beneath.Open(w.fd, path, unix.O_RDONLY|unix.O_DIRECTORY, 0)
	var entries []beneath.Entry
	if err == nil {
		defer beneath.Close(fd)
		entries, err = beneath.ReadDir(fd)
	}
	if err != nil && !beneath.IsAbsent(err) {
		return nil, &fs.PathError{Op: "list workspace directory", Path: path, Err: err}
	}
	return entries, nil
}

// readFlags open a file without waiting if it has become a FIFO.
const readFlags = unix.O_RDONLY | unix.O_NONBLOCK | unix.O_NOCTTY

func (w *workspace) open(path string) (int, error) {
	fd, err := beneath.Open(w.fd, path, readFlags, 0)
	if err != nil {
		return -1, &fs.PathError{Op: "open workspace file", Path: path, Err: err}
	}
	return fd, nil
}

func (w *workspace) openFile(path string) (*os.File, error) {
	fd, err := w.open(path)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), path), nil
}

func (w *workspace) attr(st *unix.Stat_t) Attr {
	return Attr{
		Ino: w.ino(st), Size: st.Size, Blocks: st.Blocks,
		Atime: timeOf(st.Atim), Mtime: timeOf(st.Mtim), Ctime: timeOf(st.Ctim),
		Mode: Mode(st.Mode), Nlink: uint32(st.Nlink), UID: st.Uid, GID: st.Gid, Rdev: uint32(st.Rdev),
	}
}

func (w *workspace) ino(st *unix.Stat_t) uint64 {
	if st.Dev == w.dev && st.Ino < reusedIno {
		return st.Ino
	}
	return foreignIno | mix(mix(st.Dev)+st.Ino)%reusedIno
}

// mix spreads the bits of v. It is fixed, so that numbers survive a remount.
func mix(v uint64) uint64 {
	const goldenRatio = 0x9e3779b97f4a7c15
	v = (v ^ v>>32) * goldenRatio
	v = (v ^ v>>29) * goldenRatio
	return v ^ v>>32
}
