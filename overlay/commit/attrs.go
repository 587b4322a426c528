package commit

import (
	"errors"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"patchfs/internal/beneath"
	"patchfs/overlay"
)

const (
	capabilityXattr = "security.capability"
	accessACLXattr  = "system.posix_acl_access"
	ownerAccess     = 0o700
)

// attrs is the part of a file's metadata that a commit can set.
type attrs struct {
	Mode     overlay.Mode
	UID, GID uint32
	Mtime    overlay.Time
	Xattrs   map[string]string
}

func attrsOf(n *overlay.Node) attrs {
	a := attrs{Mode: n.Mode, UID: n.UID, GID: n.GID, Mtime: n.Mtime}
	if len(n.Xattrs) > 0 {
		a.Xattrs = make(map[string]string, len(n.Xattrs))
		for _, x := range n.Xattrs {
			a.Xattrs[x.Name] = x.Value
		}
	}
	return a
}

func (a attrs) setOn(n *overlay.Node) {
	n.Mode, n.UID, n.GID, n.Mtime, n.Xattrs = a.Mode, a.UID, a.GID, a.Mtime, nil
	for _, name := range slices.Sorted(maps.Keys(a.Xattrs)) {
		n.Xattrs = append(n.Xattrs, overlay.Xattr{Name: name, Value: a.Xattrs[name]})
	}
}

// same ignores the time, which alone is never a change.
func (a attrs) same(b attrs) bool {
	return a.Mode == b.Mode && a.UID == b.UID && a.GID == b.GID && maps.Equal(a.Xattrs, b.Xattrs)
}

// mergeAttrs returns theirs with each field that ours changed from base, and
// whether theirs had changed such a field to something else.
func mergeAttrs(base, ours, theirs attrs) (merged attrs, clash bool) {
	merged = theirs
	merged.Mode = pick(base.Mode, ours.Mode, theirs.Mode, &clash)
	merged.UID = pick(base.UID, ours.UID, theirs.UID, &clash)
	merged.GID = pick(base.GID, ours.GID, theirs.GID, &clash)
	if maps.Equal(base.Xattrs, ours.Xattrs) {
		return merged, clash
	}
	merged.Xattrs = map[string]string{}
	for _, side := range []attrs{ours, theirs} {
		for name := range side.Xattrs {
			if x := pick(base.xattr(name), ours.xattr(name), theirs.xattr(name), &clash); x.present {
				merged.Xattrs[name] = x.value
			}
		}
	}
	return merged, clash
}

func pick[T comparable](base, ours, theirs T, clash *bool) T {
	if ours == base {
		return theirs
	}
	if theirs != base && theirs != ours {
		*clash = true
	}
	return ours
}

type xattrValue struct {
	value   string
	present bool
}

func (a attrs) xattr(name string) xattrValue {
	value, present := a.Xattrs[name]
	return xattrValue{value, present}
}

// unprivileged returns a without what would let a program gain rights.
func (a attrs) unprivileged() attrs {
	if a.Mode.IsDir() {
		a.Mode &^= unix.S_ISUID
		return a
	}
	a.Mode &^= unix.S_ISUID | unix.S_ISGID
	if a.xattr(capabilityXattr).present {
		a.Xattrs = maps.Clone(a.Xattrs)
		delete(a.Xattrs, capabilityXattr)
	}
	return a
}

func (a attrs) apply(at place, have attrs) error {
	if a.UID != have.UID || a.GID != have.GID {
		if err := a.applyOwner(at); err != nil {
			return err
		}
	}
	if a.Mode != have.Mode || !maps.Equal(a.Xattrs, have.Xattrs) {
		if err := a.applyModeAndXattrs(at, have); err != nil {
			return err
		}
	}
	if a.Mtime == have.Mtime {
		return nil
	}
	times := []unix.Timespec{{Nsec: unix.UTIME_OMIT}, a.Mtime.Timespec()}
	return unix.UtimesNanoAt(at.dir, at.name, times, unix.AT_SYMLINK_NOFOLLOW)
}

// applyOwner does what an editor does: a user who cannot give a file away
// keeps it, in the wanted group if that is allowed.
func (a attrs) applyOwner(at place) error {
	for _, uid := range []int{int(a.UID), -1} {
		err := unix.Fchownat(at.dir, at.name, uid, int(a.GID), unix.AT_SYMLINK_NOFOLLOW)
		if !errors.Is(err, unix.EPERM) && !errors.Is(err, unix.EINVAL) {
			return err
		}
	}
	return nil
}

func (a attrs) applyModeAndXattrs(at place, have attrs) error {
	fd, err := beneath.Open(at.dir, at.name, unix.O_PATH|unix.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	defer beneath.Close(fd)
	pinned := procPath(fd)
	chmod := func() error {
		if a.Mode.IsSymlink() {
			return nil
		}
		return unix.Chmod(pinned, uint32(a.Mode.Perm()))
	}
	if maps.Equal(a.Xattrs, have.Xattrs) {
		return chmod()
	}
	// Setting an attribute takes write permission.
	if have.Mode&unix.S_IWUSR == 0 {
		if err := chmod(); err != nil {
			return err
		}
	}
	if err := a.applyXattrs(pinned, have); err != nil {
		return err
	}
	return chmod()
}

func (a attrs) applyXattrs(pinned string, have attrs) error {
	for name := range have.Xattrs {
		if a.xattr(name).present {
			continue
		}
		err := unix.Removexattr(pinned, name)
		if err != nil && !errors.Is(err, unix.ENODATA) && !errors.Is(err, unix.EOPNOTSUPP) {
			return os.NewSyscallError("remove attribute "+strconv.Quote(name), err)
		}
	}
	for name, value := range a.Xattrs {
		if have.xattr(name) == a.xattr(name) {
			continue
		}
		err := unix.Setxattr(pinned, name, []byte(value), 0)
		// A security module labels new files itself, and may refuse our copy.
		if err != nil && (!strings.HasPrefix(name, "security.") || !errors.Is(err, os.ErrPermission)) {
			return os.NewSyscallError("set attribute "+strconv.Quote(name), err)
		}
	}
	return nil
}

// procPath names the inode that fd holds, whatever has happened to its path.
func procPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }
