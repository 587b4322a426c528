package commit

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"patchfs/internal/beneath"
)

// A place is one name in an open directory.
type place struct {
	dir  int
	name string
}

// disk is every way in which this package changes a filesystem, so that tests
// can fail or lose any one change. No method follows a symbolic link, and only
// rename with RENAME_EXCHANGE touches a name that exists.
type disk interface {
	create(at place, perm uint32, fill func(*os.File) error) error
	mkdir(at place) error
	mknod(at place, mode uint32) error
	symlink(at place, target string) error
	link(from, to place) error
	rename(from, to place, flags uint) error
	remove(at place, isDir bool) error
	// setAttrs applies the fields in which want differs from have.
	setAttrs(at place, have, want attrs) error
	sync(fd int) error
	syncFilesystem(fd int) error
}

type realDisk struct{}

func (realDisk) create(at place, perm uint32, fill func(*os.File) error) error {
	fd, err := beneath.Open(at.dir, at.name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, perm)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), at.name)
	return errors.Join(fill(file), file.Close())
}

func (realDisk) mkdir(at place) error { return unix.Mkdirat(at.dir, at.name, 0o700) }

func (realDisk) mknod(at place, mode uint32) error { return unix.Mknodat(at.dir, at.name, mode, 0) }

func (realDisk) symlink(at place, target string) error {
	return unix.Symlinkat(target, at.dir, at.name)
}

func (realDisk) link(from, to place) error {
	return unix.Linkat(from.dir, from.name, to.dir, to.name, 0)
}

func (realDisk) rename(from, to place, flags uint) error {
	return unix.Renameat2(from.dir, from.name, to.dir, to.name, flags)
}

func (realDisk) remove(at place, isDir bool) error {
	if isDir {
		return unix.Unlinkat(at.dir, at.name, unix.AT_REMOVEDIR)
	}
	return unix.Unlinkat(at.dir, at.name, 0)
}

func (realDisk) setAttrs(at place, have, want attrs) error { return want.apply(at, have) }

func (realDisk) sync(fd int) error { return unix.Fsync(fd) }

func (realDisk) syncFilesystem(fd int) error { return unix.Syncfs(fd) }
