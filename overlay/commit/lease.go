package commit

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// A lease keeps writers out of a file for a moment. It shows what no timestamp
// can: a program that has opened the file and is yet to write, and whose bytes
// would vanish with the displaced inode. The zero lease guards nothing.
type lease struct{ file *os.File }

// takeLease reports busy if the file is open for writing. Where the kernel
// grants no lease, as on another user's file, timestamps alone must do.
func (t *tree) takeLease(name string) (held lease, busy bool) {
	file, err := t.open(name)
	if err != nil {
		return lease{}, false
	}
	if _, err = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK); err == nil {
		return lease{file}, false
	}
	defer file.Close()
	return lease{}, errors.Is(err, unix.EAGAIN) && !onFileServer(file)
}

// onFileServer recognises the filesystems that also answer EAGAIN when the
// server has not delegated the file.
func onFileServer(file *os.File) bool {
	var fs unix.Statfs_t
	if unix.Fstatfs(int(file.Fd()), &fs) != nil {
		return false
	}
	kind := uint32(fs.Type)
	return kind == unix.NFS_SUPER_MAGIC || kind == unix.CIFS_SUPER_MAGIC || kind == unix.SMB2_SUPER_MAGIC
}

// contested reports whether a writer is waiting for the lease to end.
func (l lease) contested() bool {
	if l.file == nil {
		return false
	}
	kind, err := unix.FcntlInt(l.file.Fd(), unix.F_GETLEASE, 0)
	return err == nil && kind != unix.F_RDLCK
}

func (l lease) release() {
	if l.file != nil {
		_ = l.file.Close()
	}
}
