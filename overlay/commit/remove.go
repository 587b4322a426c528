package commit

import (
	"cmp"
	"os"
	"path"
	"slices"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"patchfs/internal/beneath"
)

// Freeing a file's blocks may wait for the disk, so more run than there are cores.
const concurrentRemovals = 16

func (t *tree) remove(name string, isDir bool) error {
	err := t.at(name, func(at place) error { return t.disk.remove(at, isDir) })
	if beneath.IsAbsent(err) {
		return nil
	}
	return t.fail("remove", name, err)
}

// openUp lets us list and empty a directory that is on its way out.
func (t *tree) openUp(name string, seen *sighting) error {
	if seen.Mode&ownerAccess == ownerAccess || int(seen.UID) != os.Geteuid() {
		return nil
	}
	open := seen.attrs
	open.Mode |= ownerAccess
	return t.setAttrs(name, seen.attrs, open)
}

// removeAll removes files and whole trees, none of which may lie in another.
func (t *tree) removeAll(names ...string) error {
	r := &remover{tree: t}
	r.workers.SetLimit(concurrentRemovals)
	var err error
	for _, name := range names {
		if err = r.enter(name); err != nil {
			break
		}
	}
	if err := cmp.Or(r.workers.Wait(), err); err != nil {
		return err
	}
	for _, dir := range slices.Backward(r.dirs) {
		if err := t.remove(dir, true); err != nil {
			return err
		}
	}
	return nil
}

// A remover hands files to its workers, and lists directories, parents first.
type remover struct {
	*tree
	workers errgroup.Group
	dirs    []string
}

func (r *remover) enter(name string) error {
	seen, err := r.stat(name)
	if seen == nil {
		return err
	}
	if !seen.isDir() {
		r.workers.Go(func() error { return r.remove(name, false) })
		return nil
	}
	if err := r.openUp(name, seen); err != nil {
		return err
	}
	entries, err := r.list(name)
	if err != nil {
		return err
	}
	r.dirs = append(r.dirs, name)
	var files []string
	for _, entry := range entries {
		if child := path.Join(name, entry.Name); entry.Type != unix.DT_DIR {
			files = append(files, child)
		} else if err := r.enter(child); err != nil {
			return err
		}
	}
	for batch := range slices.Chunk(files, filesPerBatch) {
		r.workers.Go(func() error { return r.removeSiblings(batch) })
	}
	return nil
}

func (r *remover) removeSiblings(names []string) error {
	current := names[0]
	err := r.at(current, func(first place) error {
		for _, current = range names {
			if err := r.disk.remove(place{first.dir, path.Base(current)}, false); err != nil && !beneath.IsAbsent(err) {
				return err
			}
		}
		return nil
	})
	return r.fail("remove", current, err)
}
