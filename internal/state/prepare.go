package state

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"patchfs/internal/turndir"
)

// Prepare checks that workspace can be overlaid at mountpoint, and returns the
// overlay to resume or create there. It stores nothing. An empty name is derived
// from the paths; an empty mountpoint leaves the choice to the daemon.
func (s Store) Prepare(name, workspace, mountpoint string) (*Entry, error) {
	workspace, err := s.checkWorkspace(workspace)
	if err != nil {
		return nil, err
	}
	if mountpoint != "" {
		if mountpoint, err = s.checkMountpoint(mountpoint, workspace); err != nil {
			return nil, err
		}
	}
	if name == "" {
		name = defaultName(workspace, mountpoint)
	}
	entry, err := s.Entry(name)
	if err != nil {
		return nil, err
	}
	entry.Workspace, entry.Policy = workspace, defaultPolicy()
	entry.ChooseRuntime(false)
	if err := entry.load(); err != nil && !errors.Is(err, ErrNotFound) {
		return nil, err
	}
	if err := entry.CheckWorkspace(workspace); err != nil {
		return nil, err
	}
	if mountpoint != "" {
		entry.Mountpoint = mountpoint
	}
	return entry, nil
}

// CheckWorkspace refuses any workspace but the overlay's own.
func (e *Entry) CheckWorkspace(workspace string) error {
	if e.Workspace == workspace {
		return nil
	}
	return fmt.Errorf("the overlay %s belongs to the workspace %s, not %s; give that workspace, or choose another --name", e.Name, e.Workspace, workspace)
}

func defaultName(workspace, mountpoint string) string {
	const maxStem = 40
	stem := strings.Join(strings.FieldsFunc(filepath.Base(workspace), isNotForNames), "-")
	stem = strings.TrimLeft(stem[:min(len(stem), maxStem)], ".-")
	if stem == "" {
		stem = "overlay"
	}
	return stem + "-" + digest(8, workspace, mountpoint)
}

func (s Store) checkWorkspace(given string) (string, error) {
	if given == "" {
		return "", errors.New("the workspace is an empty string; give the directory that the agent is to work on")
	}
	workspace, err := RealPath(given)
	if err != nil {
		return "", fmt.Errorf("workspace: %w", err)
	}
	switch info, err := os.Stat(workspace); {
	case errors.Is(err, fs.ErrNotExist):
		return "", fmt.Errorf("the workspace %s does not exist; give the directory that the agent is to work on", workspace)
	case err != nil:
		return "", fmt.Errorf("workspace: %w", err)
	case !info.IsDir():
		return "", fmt.Errorf("the workspace %s is not a directory; give the directory that the agent is to work on", workspace)
	}
	if own, ok := s.ownDirOver(workspace); ok {
		return "", fmt.Errorf("the workspace %s is inside %s, where patchfs keeps its own files; move it, or set PATCHFS_STATE_DIR", workspace, own)
	}
	turn := filepath.Join(workspace, turndir.Name)
	if _, err := os.Lstat(turn); err == nil {
		return "", fmt.Errorf("the workspace has its own %s, and that name is reserved; rename it (if this is a patchfs mount, give its workspace)", turn)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("cannot read the workspace %s: %w; check its permissions", workspace, errors.Unwrap(err))
	}
	return workspace, nil
}

func (s Store) checkMountpoint(given, workspace string) (string, error) {
	mountpoint, err := RealPath(given)
	if err != nil {
		return "", fmt.Errorf("mount point: %w", err)
	}
	if Contains(workspace, mountpoint) {
		return "", fmt.Errorf("the mount point %s is inside the workspace %s; choose a directory outside it", mountpoint, workspace)
	}
	if own, ok := s.ownDirOver(mountpoint); ok {
		return "", fmt.Errorf("the mount point %s is inside %s, where patchfs keeps its own files; choose another directory", mountpoint, own)
	}
	for _, covered := range []string{workspace, s.Dir, s.Runtime} {
		if Contains(mountpoint, covered) {
			return "", fmt.Errorf("the mount point %s would cover %s; choose an empty directory elsewhere", mountpoint, covered)
		}
	}
	return mountpoint, nil
}

func (s Store) ownDirOver(path string) (string, bool) {
	for _, own := range []string{s.Dir, s.Runtime} {
		if Contains(own, path) {
			return own, true
		}
	}
	return "", false
}
