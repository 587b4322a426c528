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
	Run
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
		if home.Home != run.Home {
			return fmt.Errorf("another run of %s has the home directory %s, not %s; wait for it to end, or choose another --name", d.entry.Name, home.Home, run.Home)
		}
		return nil
	}
	// The session's entry is shared, so the stored one is changed instead.
	stored := *d.entry
	stored.Home = run.Home
	if err := errors.Join(stored.Save(), os.MkdirAll(stored.HomeMountpoint(), 0o700)); err != nil {
		return err
	}
	log := d.log.With("layer", "home")
	layer, err := overlay.Open(overlay.Options{Dir: stored.HomeDir(), Workspace: run.Home, Hidden: hiddenInHome(run.Home, run.HomeHidden, d.table), Log: log})
	if err != nil {
		return fmt.Errorf("cannot open the private layer over %s: %w", run.Home, err)
	}
	files, err := fusefs.Mount(layer, stored.HomeMountpoint(), fusefs.Options{Name: state.HomeSource(stored.Name), Log: log})
	if err != nil {
		return errors.Join(err, layer.Close())
	}
	d.runs.home = &homeLayer{Run: run, overlay: layer, files: files}
	return nil
}

func (h *homeLayer) close() error {
	if h == nil {
		return nil
	}
	return errors.Join(h.files.Close(), h.overlay.Close())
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
