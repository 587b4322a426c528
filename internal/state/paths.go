package state

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

const maxSymlinks = 40

// RealPath makes path absolute and resolves its symlinks. The end of the path
// may be missing, or lie on a mount whose daemon has died: filepath.EvalSymlinks
// fails on both.
func RealPath(path string) (string, error) {
	resolved := "/"
	if !filepath.IsAbs(path) {
		// The kernel's answer has no symlinks, and comes on a dead mount too.
		cwd, err := unix.Getwd()
		if err != nil {
			return "", &fs.PathError{Op: "find the current directory for", Path: path, Err: err}
		}
		resolved = cwd
	}
	rest := strings.Split(path, "/")
	for links := 0; len(rest) > 0; {
		next := filepath.Join(resolved, rest[0])
		rest = rest[1:]
		target, err := os.Readlink(next)
		if err != nil {
			if !isNoLink(err) {
				return "", &fs.PathError{Op: "resolve", Path: path, Err: errors.Unwrap(err)}
			}
			resolved = next
			continue
		}
		if links++; links > maxSymlinks {
			return "", &fs.PathError{Op: "resolve", Path: path, Err: unix.ELOOP}
		}
		if filepath.IsAbs(target) {
			resolved = "/"
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	return resolved, nil
}

func isNoLink(err error) bool {
	return errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOENT) || IsDisconnected(err)
}

// IsDisconnected reports whether err came from a FUSE mount with no daemon.
func IsDisconnected(err error) bool {
	return errors.Is(err, unix.ENOTCONN) || errors.Is(err, unix.ECONNABORTED)
}

// Within returns path relative to root, "." for root itself, if it lies there.
// Both are absolute and clean. An empty root holds nothing.
func Within(root, path string) (string, bool) {
	if root == "" {
		return "", false
	}
	rel, err := filepath.Rel(root, path)
	return rel, err == nil && filepath.IsLocal(rel)
}

// Contains reports whether path lies [Within] root.
func Contains(root, path string) bool {
	_, ok := Within(root, path)
	return ok
}

// IsDir reports whether path leads to a directory.
func IsDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// DiskUse returns the bytes that the files under dir take.
func DiskUse(dir string) int64 {
	var total int64
	// Files come and go under a live daemon: what cannot be read counts nothing.
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		var st unix.Stat_t
		if unix.Lstat(path, &st) == nil {
			total += st.Blocks * 512
		}
		return nil
	})
	return total
}
