package state

import (
	"fmt"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// homeSuffix has a character that no overlay's name has.
const homeSuffix = "+home"

// HomeSource returns what the mount table calls an overlay's home layer.
func HomeSource(name string) string { return name + homeSuffix }

// Mount is a patchfs filesystem in the mount table.
type Mount struct {
	// ID stays the same if a directory above the mount is renamed.
	ID int
	// Point is the directory that it covers.
	Point string
	// Name is its overlay's name.
	Name string
}

// Mounts lists every patchfs filesystem that this process can see, whoever owns
// it, the .turn directories included.
func Mounts() ([]Mount, error) {
	infos, err := mountinfo.GetMounts(mountinfo.FSTypeFilter("fuse.patchfs", "fuse.patchctl"))
	if err != nil {
		return nil, fmt.Errorf("cannot read the mount table: %w", err)
	}
	mounts := make([]Mount, len(infos))
	for i, info := range infos {
		mounts[i] = Mount{ID: info.ID, Point: info.Mountpoint, Name: strings.TrimSuffix(info.Source, homeSuffix)}
	}
	return mounts, nil
}

// MountAt returns the overlay's mount at point, if it is among mounts.
func (e *Entry) MountAt(point string, mounts []Mount) (Mount, bool) {
	for _, mount := range slices.Backward(mounts) {
		if mount.Point == point && mount.Name == e.Name {
			return mount, true
		}
	}
	return Mount{}, false
}

// IsStale reports whether dir is covered by a FUSE mount whose daemon has died.
func IsStale(dir string) bool {
	// The kernel answers stat from its cache; statfs always asks the daemon.
	var st unix.Statfs_t
	return IsDisconnected(unix.Statfs(dir, &st))
}
