package sandbox

import (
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

// withAliases adds the other places where bind mounts show some or all of each file or directory.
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
