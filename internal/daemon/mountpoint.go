package daemon

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"patchfs/internal/fusermount"
	"patchfs/internal/state"
)

// clearStale unmounts what dead daemons left at any of dirs.
func clearStale(dirs ...string) error {
	mounts, err := state.Mounts()
	if err != nil {
		return err
	}
	for _, mount := range mounts {
		if slices.Contains(dirs, mount.Point) && state.IsStale(mount.Point) {
			if err := fusermount.Unmount(mount.Point, true); err != nil {
				return fmt.Errorf("cannot clear the stale mount at %s: %w", mount.Point, err)
			}
		}
	}
	return nil
}

// clearLeftovers removes the mounts and mount points of entry's last daemon.
// The caller holds the gate.
func clearLeftovers(entry *state.Entry) error {
	private := []string{entry.TurnDir(), entry.PrivateMountpoint(), entry.HomeMountpoint()}
	if err := clearStale(append(private, entry.Mountpoint)...); err != nil {
		return err
	}
	removeRuntimeDir(entry)
	return nil
}

// removeRuntimeDir never deletes a file: what is still mounted, or not empty, stays.
func removeRuntimeDir(entry *state.Entry) {
	for _, dir := range []string{entry.TurnDir(), entry.PrivateMountpoint(), entry.HomeMountpoint(), entry.RuntimeDir()} {
		_ = os.Remove(dir)
	}
}

// claimMountpoint makes sure that dir is an empty directory with no overlay on it.
func claimMountpoint(dir string) (created bool, err error) {
	if err := clearStale(dir); err != nil {
		return false, err
	}
	switch info, err := os.Stat(dir); {
	case errors.Is(err, fs.ErrNotExist):
		if err := os.MkdirAll(dir, 0o777); err != nil {
			return false, fmt.Errorf("cannot create the mount point: %w; choose a place where you can write", err)
		}
		return true, nil
	case err != nil:
		return false, fmt.Errorf("cannot use the mount point: %w; choose another directory", err)
	case !info.IsDir():
		return false, fmt.Errorf("the mount point %s is not a directory; choose an empty directory or a new name", dir)
	}
	return false, checkVacant(dir)
}

func checkVacant(dir string) error {
	mounts, err := state.Mounts()
	if err != nil {
		return err
	}
	for _, mount := range mounts {
		if mount.Point == dir {
			return fmt.Errorf("the overlay %s is already mounted at %s; choose another mount point, or run `patchfs -n %[1]s unmount`", mount.Name, dir)
		}
	}
	file, err := os.Open(dir)
	if err == nil {
		defer file.Close()
		_, err = file.Readdirnames(1)
	}
	switch {
	case err == nil:
		return fmt.Errorf("the mount point %s is not empty; choose an empty directory or a new name", dir)
	case !errors.Is(err, io.EOF):
		return fmt.Errorf("cannot use the mount point: %w; choose another directory", err)
	}
	return nil
}
