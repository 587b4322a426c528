package tracker

import (
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"patchfs/overlay"
)

// notes describes what git's format cannot say about before becoming after.
func notes(before, after *overlay.Node) []string {
	if after == nil {
		return remark(!inGit(before), kindOf(before))
	}
	if before != nil && before.Mode.Type() != after.Mode.Type() {
		return append([]string{kindOf(before) + " -> " + kindOf(after)}, unusual(after)...)
	}
	if before == nil {
		return append(remark(!inGit(after) && !after.IsDir(), kindOf(after)), unusual(after)...)
	}
	return slices.Concat(
		remark(!diffShowsMode(before, after), fmt.Sprintf("mode %04o -> %04o", before.Mode.Perm(), after.Mode.Perm())),
		remark(before.UID != after.UID || before.GID != after.GID,
			fmt.Sprintf("owner %d:%d -> %d:%d", before.UID, before.GID, after.UID, after.GID)),
		remark(relinked(before, after), "hard link"),
		remark(!slices.Equal(before.Xattrs, after.Xattrs), "xattrs"))
}

// relinked reports whether a name has become a hard link to another file. A
// commit lands that even if the bytes are the same.
func relinked(before, after *overlay.Node) bool {
	return before.IsRegular() && after.IsRegular() && after.Nlink > 1 && before.ID != after.ID && before.Ino != after.Ino
}

// unusual describes what a reader of the diff would not assume of a new node.
func unusual(n *overlay.Node) []string {
	var mode []string
	if !n.Mode.IsSymlink() && !isUsual(n.Mode) {
		mode = []string{fmt.Sprintf("mode %04o", n.Mode.Perm())}
	}
	return slices.Concat(mode, remark(n.IsRegular() && n.Nlink > 1, "hard link"), remark(len(n.Xattrs) > 0, "xattrs"))
}

// isUsual reports whether a umask of 022 or 002 gives a new file this mode.
func isUsual(mode overlay.Mode) bool {
	perm := mode.Perm() &^ 0o020
	return perm == 0o755 || perm == 0o644 && !mode.IsDir()
}

func diffShowsMode(before, after *overlay.Node) bool {
	changed := before.Mode ^ after.Mode
	return changed == 0 || after.IsRegular() && changed == 0o111 && isUsual(after.Mode)
}

func kindOf(n *overlay.Node) string {
	switch n.Mode.Type() {
	case unix.S_IFREG:
		return "file"
	case unix.S_IFLNK:
		return "symlink"
	case unix.S_IFIFO:
		return "fifo"
	case unix.S_IFSOCK:
		return "socket"
	default:
		return "device"
	}
}
