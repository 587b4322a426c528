// Package beneath reaches files through a directory descriptor, so that no
// symbolic link or ".." can lead outside that directory.
package beneath

import (
	"bytes"
	"errors"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Open opens path below rootfd without following any symbolic link. The path
// may be longer than PATH_MAX. The descriptor is close-on-exec.
func Open(rootfd int, path string, flags int, mode uint32) (int, error) {
	if len(path) >= unix.PathMax {
		cut := strings.LastIndexByte(path[:unix.PathMax], '/')
		if cut <= 0 {
			return -1, unix.ENAMETOOLONG
		}
		dirfd, err := Open(rootfd, path[:cut], unix.O_PATH|unix.O_DIRECTORY, 0)
		if err != nil {
			return -1, err
		}
		defer Close(dirfd)
		return Open(dirfd, path[cut+1:], flags, mode)
	}
	how := unix.OpenHow{
		Flags:   uint64(flags | unix.O_CLOEXEC | unix.O_NOFOLLOW),
		Mode:    uint64(mode),
		Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS,
	}
	for {
		fd, err := unix.Openat2(rootfd, path, &how)
		if !errors.Is(err, unix.EINTR) {
			return fd, err
		}
	}
}

// IsAbsent reports whether an error of Open means that nothing is at the path.
// ELOOP comes from a parent that is now a symbolic link.
func IsAbsent(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}

// Close closes a descriptor through which nothing was written.
func Close(fd int) { _ = unix.Close(fd) }

// Entry is one name in a directory.
type Entry struct {
	Name string
	Ino  uint64
	// Type is a unix.DT_ constant. Some filesystems give DT_UNKNOWN.
	Type uint8
}

// ReadDir lists a directory from its current offset, leaving out "." and "..".
func ReadDir(dirfd int) ([]Entry, error) {
	var entries []Entry
	var words [2048]uint64
	buf := unsafe.Slice((*byte)(unsafe.Pointer(&words)), unsafe.Sizeof(words))
	const nameOffset = unsafe.Offsetof(unix.Dirent{}.Name)
	for {
		n, err := unix.Getdents(dirfd, buf)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil || n == 0 {
			return entries, err
		}
		for rest := buf[:n]; len(rest) > 0; {
			head := (*direntHead)(unsafe.Pointer(&rest[0]))
			name, _, _ := bytes.Cut(rest[nameOffset:head.length], []byte{0})
			if string(name) != "." && string(name) != ".." {
				entries = append(entries, Entry{Name: string(name), Ino: head.ino, Type: head.kind})
			}
			rest = rest[head.length:]
		}
	}
}

// direntHead is linux_dirent64 up to its name.
type direntHead struct {
	ino    uint64
	_      int64
	length uint16
	kind   uint8
}

// Readlink returns the text of the symbolic link name in dirfd.
func Readlink(dirfd int, name string) (string, error) {
	var buf [unix.PathMax]byte
	n, err := unix.Readlinkat(dirfd, name, buf[:])
	if err != nil {
		return "", err
	}
	return string(buf[:n]), nil
}

// ProcPath names an entry of dirfd for system calls that take no descriptor.
func ProcPath(dirfd int, name string) string {
	return "/proc/self/fd/" + strconv.Itoa(dirfd) + "/" + name
}

// Xattrs returns the extended attributes of name in dirfd that the caller may
// read. A filesystem that has none gives an empty result.
func Xattrs(dirfd int, name string) (map[string]string, error) {
	path := ProcPath(dirfd, name)
	size, err := unix.Llistxattr(path, nil)
	if errors.Is(err, unix.ENOTSUP) || err == nil && size == 0 {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	// The kernel limits a list and a value to this size.
	buf := make([]byte, 64<<10)
	if size, err = unix.Llistxattr(path, buf); err != nil {
		return nil, err
	}
	attrs := map[string]string{}
	for _, attr := range strings.FieldsFunc(string(buf[:size]), func(r rune) bool { return r == 0 }) {
		n, err := unix.Lgetxattr(path, attr, buf)
		switch {
		case err == nil:
			attrs[attr] = string(buf[:n])
		case !errors.Is(err, unix.ENODATA) && !errors.Is(err, unix.EACCES):
			return nil, err
		}
	}
	return attrs, nil
}
