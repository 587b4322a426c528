package state

import (
	"fmt"
	"os"
	"path/filepath"
)

// sharedDir lets anyone through to a name that they know.
const sharedDir = 0o711

func fallbackRuntime() string { return fmt.Sprintf("/tmp/patchfs-%d", os.Geteuid()) }
func sharedRuntime() string   { return fallbackRuntime() + "-shared" }

// ChooseRuntime sets Runtime for a daemon that starts in this environment. With
// allowOther, everyone can reach .turn if, and only if, they can enter the mount.
func (e *Entry) ChooseRuntime(allowOther bool) {
	switch {
	case allowOther && anyoneMayEnter(e.Workspace) && anyoneMayReach(filepath.Dir(e.Mountpoint)):
		e.Runtime = sharedRuntime()
	case Contains(e.Workspace, e.Store.Runtime):
		// The sandbox binds .turn at its own path, which the overlay would hide.
		e.Runtime = fallbackRuntime()
	default:
		e.Runtime = e.Store.Runtime
	}
}

func anyoneMayEnter(dir string) bool {
	info, err := os.Stat(dir)
	return err == nil && info.Mode()&0o001 != 0
}

func anyoneMayReach(dir string) bool {
	return anyoneMayEnter(dir) && (dir == "/" || anyoneMayReach(filepath.Dir(dir)))
}

// MakeRuntimeDir creates the directory that RuntimeDir names.
func (e *Entry) MakeRuntimeDir() error {
	perm := uint32(privateDir)
	if e.Runtime == sharedRuntime() {
		perm = sharedDir
	}
	if err := makeOwnDir(e.Runtime, perm); err != nil {
		return fmt.Errorf("cannot use the runtime directory: %w; have it removed, or set XDG_RUNTIME_DIR", err)
	}
	return makeOwnDir(e.RuntimeDir(), perm)
}

// RuntimeDir returns the directory of the overlay's own mount points. Several
// state directories can share a runtime directory, so the name alone won't do.
func (e *Entry) RuntimeDir() string {
	return filepath.Join(e.Runtime, e.Name+"-"+digest(8, e.Dir))
}

// TurnDir returns where the overlay's .turn directory is mounted.
func (e *Entry) TurnDir() string { return filepath.Join(e.RuntimeDir(), "turn") }

// PrivateMountpoint returns where `patchfs run` mounts the overlay.
func (e *Entry) PrivateMountpoint() string { return filepath.Join(e.RuntimeDir(), "workspace") }

// HomeMountpoint returns where `patchfs run` mounts the home directory's layer.
func (e *Entry) HomeMountpoint() string { return filepath.Join(e.RuntimeDir(), "home") }
