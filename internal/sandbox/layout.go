package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"patchfs/internal/state"
)

// kind says what stands at one path of the sandbox.
type kind int

const (
	empty     kind = iota // a read-only directory with nothing in it; the root is one
	scratch               // a private, writable directory in memory
	readOnly              // a real path
	writable              // a real path
	overlaid              // the workspace's overlay or its .turn directory
	homeLayer             // the home directory's private layer
	symlink
	generated // a read-only file, read from a descriptor
	devices
	processes
)

type entry struct {
	kind   kind
	source string
}

// layout is the sandbox's filesystem, by absolute path. The deepest entry above
// a path decides what is seen there.
type layout map[string]entry

// enclosing returns the nearest entry above path, and where it stands.
func (l layout) enclosing(path string) (string, entry) {
	for path != "/" {
		path = filepath.Dir(path)
		if e, ok := l[path]; ok {
			return path, e
		}
	}
	return "/", entry{kind: empty}
}

// backing returns the path outside the sandbox that shows at path inside, and
// the kind of entry that shows it. The path is empty if nothing real shows there.
func (l layout) backing(path string) (string, kind) {
	at, e := path, l[path]
	if _, ok := l[path]; !ok {
		at, e = l.enclosing(path)
	}
	switch e.kind {
	case readOnly, writable, overlaid, homeLayer:
		rel, _ := state.Within(at, path)
		return filepath.Join(e.source, rel), e.kind
	default:
		return "", e.kind
	}
}

// cover hides what shows at path, if anything real does.
func (l layout) cover(path string) {
	backing, _ := l.backing(path)
	if backing == "" || !isDirect(backing) || state.IsStale(backing) {
		return
	}
	switch info, err := os.Stat(backing); {
	case err != nil: // out of the command's reach too
	case info.IsDir():
		l[path] = entry{kind: empty}
	default:
		l[path] = entry{readOnly, os.DevNull}
	}
}

// isDirect reports whether path leads through no symlink.
func isDirect(path string) bool {
	resolved, err := state.RealPath(path)
	return err == nil && resolved == path
}

// anchor makes sure that every entry stays where it is put. Below a writable
// directory it turns the entry's parents into mount points, which cannot be
// renamed: otherwise a command could move the real workspace away and put its
// own in that place.
func (l layout) anchor() error {
	for _, path := range l.paths() {
		at, outer := l.enclosing(path)
		rel, _ := state.Within(at, path)
		switch outer.kind {
		case homeLayer:
			if found := l[path].obstacleAt(filepath.Join(outer.source, rel)); found != "" {
				return fmt.Errorf("an earlier run left %s on the way to %s in its private home directory; "+
					"`patchfs fork NEWNAME` gives an overlay with the same changes and a fresh one", found, path)
			}
		case writable, overlaid:
			for dir := filepath.Dir(rel); dir != "."; dir = filepath.Dir(dir) {
				l[filepath.Join(at, dir)] = entry{outer.kind, filepath.Join(outer.source, dir)}
			}
		default:
		}
	}
	return nil
}

// obstacleAt names what keeps e from being mounted on point, if anything does.
func (e entry) obstacleAt(point string) string {
	switch info, err := os.Lstat(point); {
	case errors.Is(err, fs.ErrPermission):
		return "a closed directory"
	case errors.Is(err, syscall.ENOTDIR):
		return "a file"
	case !isDirect(point): // older versions of bwrap would follow it while they still see the real root
		return "a symlink"
	case err != nil || e.kind != writable || info.IsDir() == state.IsDir(e.source):
		return ""
	case info.IsDir():
		return "a directory"
	default:
		return "a file"
	}
}

// paths lists the entries with parents first.
func (l layout) paths() []string { return slices.Sorted(maps.Keys(l)) }

// arguments renders the layout for bwrap.
func (l layout) arguments() []string {
	var args []string
	seal := []string{"--remount-ro", "/"} // last, once the mount points inside exist
	for _, path := range l.paths() {
		switch e := l[path]; e.kind {
		case empty:
			args = append(args, "--tmpfs", path)
			seal = append(seal, "--remount-ro", path)
		case scratch:
			args = append(args, "--perms", scratchMode(path), "--tmpfs", path)
		case readOnly:
			args = append(args, "--ro-bind-try", e.source, path)
		case writable:
			args = append(args, "--dev-bind", e.source, path)
		case overlaid, homeLayer:
			args = append(args, "--bind", e.source, path)
		case symlink:
			args = append(args, "--symlink", e.source, path)
		case generated:
			args = append(args, "--perms", "0644", "--ro-bind-data", e.source, path)
		case devices:
			args = append(args, "--dev", path)
		case processes:
			args = append(args, "--proc", path)
		}
	}
	return append(args, seal...)
}

// scratchMode is the mode that programs expect of a scratch directory.
func scratchMode(path string) string {
	switch path {
	case "/tmp":
		return "1777"
	case "/run":
		return "0755"
	default:
		return "0700"
	}
}
