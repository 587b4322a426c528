package daemon

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"

	"patchfs/internal/state"
	"patchfs/overlay"
	"patchfs/overlay/fusefs"
)

// homeLayer is a second overlay, over the home directory, that is never committed.
type homeLayer struct {
	dir     string
	overlay *overlay.Overlay
	files   *fusefs.Server
}

// mountHome mounts the home layer for run, unless another run has. The caller
// holds runs.mu.
func (d *daemon) mountHome(run Run) error {
	if run.Home == "" {
		return nil
	}
	if home := d.runs.home; home != nil {
		if home.dir != run.Home {
			return fmt.Errorf("another run of %s has the home directory %s, not %s; wait for it to end, or choose another --name", d.entry.Name, home.dir, run.Home)
		}
		return nil
	}
	if err := os.MkdirAll(d.entry.HomeMountpoint(), 0o700); err != nil {
		return err
	}
	log := d.log.With("layer", "home")
	hidden := hidingInHome(run.Home, run.HomeHidden, d.table)
	layer, err := overlay.Open(overlay.Options{
		Dir: d.entry.HomeDir(), Workspace: run.Home, Hidden: hidden.hides, ShowsAllBelow: hidden.showsAllBelow, Log: log,
	})
	if err != nil {
		return fmt.Errorf("cannot open the private layer over %s: %w", run.Home, err)
	}
	files, err := fusefs.Mount(layer, d.entry.HomeMountpoint(), fusefs.Options{Name: state.HomeSource(d.entry.Name), Log: log})
	if err != nil {
		return errors.Join(err, layer.Close())
	}
	d.runs.home = &homeLayer{dir: run.Home, overlay: layer, files: files}
	return nil
}

// rememberHome lets rm tell later what the home layer holds.
func (d *daemon) rememberHome(home string) error {
	if home == "" {
		return nil
	}
	stored := *d.entry // which other goroutines read
	stored.Home = home
	return stored.Save()
}

// unmountHome closes the home layer, if it is open. The caller holds runs.mu.
func (d *daemon) unmountHome() error {
	home := d.runs.home
	if home == nil {
		return nil
	}
	d.runs.home = nil
	return errors.Join(home.files.Close(), home.overlay.Close())
}

// changedInHome names the top-level entries that hold a change. A directory's
// name ends in a slash.
func changedInHome(layer *overlay.Overlay) ([]string, error) {
	snapshot := layer.Snapshot()
	defer snapshot.Release()
	changes, err := snapshot.Uncommitted()
	if err != nil {
		return nil, err
	}
	var names []string
	found := map[string]bool{".": true}
	for _, change := range changes {
		top, _, below := strings.Cut(change.Path, "/")
		if found[top] {
			continue
		}
		// What cannot be compared is better named than lost unseen.
		if differs, err := layer.Differs(change); differs || err != nil {
			found[top] = true
			if below || change.New.IsDir() || change.Old.IsDir() {
				top += "/"
			}
			names = append(names, top)
		}
	}
	slices.Sort(names)
	return names, nil
}

// changedInStoredHome is changedInHome for a layer that is not mounted.
func changedInStoredHome(dir, home string, log *slog.Logger) ([]string, error) {
	layer, err := overlay.Open(overlay.Options{Dir: dir, Workspace: home, Log: log})
	if err != nil {
		return nil, err
	}
	names, err := changedInHome(layer)
	return names, errors.Join(err, layer.Close())
}
