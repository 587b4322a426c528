package commit

import (
	"errors"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"patchfs/internal/beneath"
)

// A rollback reverses whichever steps took effect. It works from what it finds
// on disk, so it can be cut short and run again. It deletes only files that
// the commit made and that nobody has edited since.
type rollback struct {
	*tree
	state *tree
	// rescueDir, in the state directory, takes files whose place is occupied.
	rescueDir string
	notes     []Note
}

func (w *rollback) reverse(waves []wave) error {
	for _, current := range slices.Backward(waves) {
		if err := w.reverseWave(&current); err != nil {
			return err
		}
	}
	// What was staged in a directory that never moved is still at its first address.
	var unmoved wave
	for _, current := range waves {
		for _, s := range current.Swaps {
			if s.During != s.Before {
				s.During = s.Before
				unmoved.Swaps = append(unmoved.Swaps, s)
			}
		}
	}
	return w.reverseWave(&unmoved)
}

func (w *rollback) reverseWave(current *wave) error {
	for _, r := range slices.Backward(current.Retouches) {
		if err := w.unretouch(r); err != nil {
			return err
		}
	}
	for _, s := range slices.Backward(current.Shifts) {
		if err := w.unshift(s); err != nil {
			return err
		}
	}
	for _, s := range slices.Backward(current.Swaps) {
		if err := w.unswap(s); err != nil {
			return err
		}
	}
	return w.flush(current.touched())
}

func (w *rollback) unretouch(r retouch) error {
	seen, err := w.inspect(r.Path)
	if !r.Inode.is(seen) {
		return err
	}
	// What is no longer as we set it, the owner has set since.
	want, _ := mergeAttrs(r.New, seen.attrs, r.Old)
	if want.Mtime = seen.Mtime; seen.Mtime == r.New.Mtime {
		want.Mtime = r.Old.Mtime
	}
	return w.setAttrs(r.Path, seen.attrs, want)
}

func (w *rollback) unshift(s shift) error {
	seen, err := w.stat(s.To)
	if !s.Dir.is(seen) {
		return err
	}
	return w.putBack(s.To, s.From)
}

func (w *rollback) unswap(s swap) error {
	if s.Old != nil && s.New != nil {
		if err := w.unpark(s.During.Scratch, s.During.Path); err != nil {
			return err
		}
	}
	if s.New != nil {
		if err := w.withdraw(s); err != nil {
			return err
		}
	}
	left, err := w.stat(s.During.Scratch)
	if left == nil {
		return err
	}
	if s.New.is(left) {
		if gone, err := w.prune(s.During.Scratch, s.New); gone || err != nil {
			return err
		}
	}
	return w.putBack(s.During.Scratch, s.During.Path)
}

// withdraw takes a published file or tree back to its scratch name, except for
// what has been edited since.
func (w *rollback) withdraw(s swap) error {
	displaced, err := w.stat(s.During.Scratch)
	if err != nil || s.New.is(displaced) {
		return err
	}
	published, err := w.stat(s.During.Path)
	switch {
	case err != nil:
		return err
	case published == nil && displaced != nil:
		return w.rescue(s.During.Scratch, s.During.Path) // The owner has deleted it since, and that stands.
	case !s.New.is(published), s.Old != nil && displaced == nil:
		return nil
	}
	intact, err := w.intact(s.During.Path, s.New)
	switch {
	case err != nil:
		return err
	case !intact:
		w.notes = append(w.notes, note(s.After.Path, "was edited after it landed, and that edit stays"))
		_, err := w.prune(s.During.Path, s.New)
		return err
	case displaced == nil:
		return w.move(s.During.Path, s.During.Scratch)
	}
	return w.exchange(s.During.Scratch, s.During.Path)
}

// intact reports whether name holds nothing but what m describes.
func (w *rollback) intact(name string, m *mark) (bool, error) {
	seen, err := w.stat(name)
	if !m.matches(seen) || !seen.isDir() {
		return m.matches(seen), err
	}
	entries, err := w.list(name)
	if errors.Is(err, os.ErrPermission) {
		return true, nil // We staged it unreadable, and prune looks again.
	}
	for _, entry := range entries {
		if ok, err := w.intact(path.Join(name, entry.Name), m.Children[entry.Name]); !ok {
			return false, err
		}
	}
	return err == nil, err
}

// prune removes what still matches m, and reports whether that was everything.
func (w *rollback) prune(name string, m *mark) (gone bool, err error) {
	seen, err := w.stat(name)
	if seen == nil || !m.matches(seen) {
		return seen == nil && err == nil, err
	}
	if seen.isDir() {
		if err := w.openUp(name, seen); err != nil {
			return false, err
		}
		for childName, child := range m.Children {
			if _, err := w.prune(path.Join(name, childName), child); err != nil {
				return false, err
			}
		}
	}
	err = w.remove(name, seen.isDir())
	if errors.Is(err, unix.ENOTEMPTY) {
		return false, w.syncDir(name, w.disk.sync)
	}
	return err == nil, err
}

// putBack moves from to its old name. If the owner has made a directory there
// since, the two are joined; what the owner made always keeps its place.
func (w *rollback) putBack(from, to string) error {
	err := w.move(from, to)
	if beneath.IsAbsent(err) {
		return w.rescue(from, to)
	} else if !errors.Is(err, unix.EEXIST) {
		return err
	}
	ours, err := w.stat(from)
	if err != nil {
		return err
	}
	theirs, err := w.stat(to)
	if err != nil {
		return err
	}
	if !ours.isDir() || !theirs.isDir() {
		return w.rescue(from, to)
	}
	return w.drain(from, ours, func(name string) error {
		return w.putBack(path.Join(from, name), path.Join(to, name))
	}, func() error { return w.syncDir(to, w.disk.sync) })
}

// drain empties a directory with take, and removes it once settle has made
// that durable.
func (w *rollback) drain(dir string, seen *sighting, take func(name string) error, settle func() error) error {
	if err := w.openUp(dir, seen); err != nil {
		return err
	}
	entries, err := w.list(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := take(entry.Name); err != nil {
			return err
		}
	}
	if err := settle(); err != nil {
		return err
	}
	return w.remove(dir, true)
}

// rescue moves what has no place to return to into the state directory.
func (w *rollback) rescue(from, shown string) error {
	saved := path.Join(w.rescueDir, shown)
	w.notes = append(w.notes, note(shown, "was changed after the commit began, and stays so; the version before is at "+
		quote(path.Join(w.state.name, saved))))
	return w.evacuate(from, saved)
}

func (w *rollback) evacuate(from, to string) error {
	seen, err := w.inspect(from)
	if seen == nil {
		return err
	}
	if seen.isDir() {
		return w.drain(from, seen, func(name string) error {
			return w.evacuate(path.Join(from, name), path.Join(to, name))
		}, func() error { return nil })
	}
	dirty := &unsynced{}
	if err := w.state.mkdirAll(path.Dir(to), dirty); err != nil {
		return err
	}
	if err := w.state.removeAll(to); err != nil { // An earlier attempt may have left half of it.
		return err
	}
	switch {
	case seen.isRegular():
		dirty.addFile(to)
		err = w.state.create(to, func(file *os.File) error { return w.copyTo(file, from) })
	case seen.Mode.IsSymlink():
		err = w.state.at(to, func(at place) error { return w.disk.symlink(at, seen.target) })
	}
	if err != nil {
		return err
	}
	dirty.addDir(path.Dir(to))
	if err := w.state.flush(dirty); err != nil {
		return err
	}
	return w.remove(from, false)
}
