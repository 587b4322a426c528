package overlay

import (
	"os"
	"path/filepath"
)

// Fork stores in dir a new overlay that starts with this one's uncommitted
// changes and has no history. The two share bytes through hard links, so dir
// must be on the same filesystem, and either can be removed.
func (o *Overlay) Fork(dir string) error {
	// A sweep that saw a blob unshared must not go on to punch it.
	o.maintenance.Lock()
	defer o.maintenance.Unlock()
	o.mu.Lock()
	err := o.refuseWrites()
	o.tree.freeze()
	forked := newState()
	forked.tables = o.tables.copy()
	forked.begin(&mark{opened: forked.open, lastID: o.lastID, lastBlob: o.store.seal()})
	o.mu.Unlock()
	if err != nil {
		return err
	}

	data := filepath.Join(dir, "data")
	if err := os.MkdirAll(data, 0o700); err != nil {
		return err
	}
	linked := map[blobID]bool{}
	for _, r := range forked.tables.rows() {
		for _, e := range appendExtentsOf(nil, r.node) {
			if linked[e.blob] {
				continue
			}
			linked[e.blob] = true
			if err := os.Link(o.store.path(e.blob), filepath.Join(data, e.blob.String())); err != nil {
				return err
			}
		}
	}
	return createStored(dir, &forked)
}
