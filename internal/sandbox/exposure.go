package sandbox

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"

	"patchfs/internal/state"
)

// overlayMounts lists the mount points of every overlay and .turn directory.
func overlayMounts(mounts []*mountinfo.Info) []string {
	var points []string
	for _, mount := range mounts {
		if strings.HasPrefix(mount.FSType, "fuse.patch") {
			points = append(points, mount.Mountpoint)
		}
	}
	return points
}

// withAliases adds the other places where bind mounts show some or all of each directory.
func withAliases(dirs []string, mounts []*mountinfo.Info) []string {
	all := slices.Clone(dirs)
	for _, dir := range dirs {
		var holder *mountinfo.Info
		for _, mount := range mounts {
			if state.Contains(mount.Mountpoint, dir) && (holder == nil || len(mount.Mountpoint) >= len(holder.Mountpoint)) {
				holder = mount
			}
		}
		if holder == nil {
			continue
		}
		rel, _ := state.Within(holder.Mountpoint, dir)
		onDevice := filepath.Join(holder.Root, rel)
		for _, mount := range mounts {
			if mount == holder || mount.Major != holder.Major || mount.Minor != holder.Minor {
				continue
			}
			alias, original := mount.Mountpoint, dir
			if rel, ok := state.Within(mount.Root, onDevice); ok {
				alias = filepath.Join(alias, rel)
			} else if rel, ok := state.Within(onDevice, mount.Root); ok {
				original = filepath.Join(original, rel)
			} else {
				continue
			}
			if !state.Contains(dir, alias) && sameFile(alias, original) {
				all = append(all, alias)
			}
		}
	}
	return all
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// coverSockets hides the live sockets in the read-only part: a read-only mount
// does not stop connect(2).
func (l layout) coverSockets() error {
	table, err := os.ReadFile("/proc/self/net/unix")
	if err != nil {
		return fmt.Errorf("cannot list the sockets to hide: %w", err)
	}
	seen := map[string]bool{} // each connection repeats its listener's path
	for line := range strings.Lines(string(table)) {
		// Seven numbers, then the address. An abstract one starts with "@".
		numbers, address, named := strings.Cut(strings.TrimSuffix(line, "\n"), " /")
		if !named || strings.Contains(numbers, "@") || seen[address] {
			continue
		}
		seen[address] = true
		path, err := state.RealPath("/" + address)
		if err != nil {
			continue
		}
		if backing, kind := l.backing(path); kind == readOnly && isSocket(backing) {
			l.cover(path)
		}
	}
	return nil
}

func isSocket(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode().Type() == os.ModeSocket
}
