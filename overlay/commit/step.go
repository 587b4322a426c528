package commit

import (
	"path"

	"patchfs/overlay"
)

// A mark recognises a file, or a whole directory tree, after it was renamed.
type mark struct {
	Ino      uint64
	Mode     overlay.Mode
	Size     int64
	Mtime    overlay.Time
	Children map[string]*mark

	// alias says that this is one more name for a file that the workspace had, so
	// that an edit of it was made under the old name. It is not stored: after a
	// crash the owner has had time to use the new one.
	alias bool
	// ctime tells more than the rest, but only until we rename or link the file.
	ctime overlay.Time
}

func markOf(seen *sighting) *mark {
	return &mark{Ino: seen.number, Mode: seen.Mode, Size: seen.size, Mtime: seen.Mtime, ctime: seen.ctime}
}

// stamp is empty if an edit in the same tick of the clock could leave it as it is.
func (m *mark) stamp() overlay.Stamp {
	if m.Mtime == m.ctime {
		return overlay.Stamp{}
	}
	return overlay.Stamp{Ino: m.Ino, Size: m.Size, Mtime: m.Mtime, Ctime: m.ctime}
}

func (m *mark) add(name string, child *mark) {
	if m.Children == nil {
		m.Children = map[string]*mark{}
	}
	m.Children[name] = child
}

// is reports whether seen is the marked inode, edited or not. The device is
// left out because its number may change with a reboot.
func (m *mark) is(seen *sighting) bool {
	return m != nil && seen != nil && m.Ino == seen.number && m.Mode.Type() == seen.Mode.Type()
}

// matches reports whether seen is the marked inode, unedited. It does not look
// into a directory.
func (m *mark) matches(seen *sighting) bool {
	if !m.is(seen) {
		return false
	}
	return seen.isDir() || m.alias && seen.links > 1 ||
		m.Mode == seen.Mode && m.Size == seen.size && m.Mtime == seen.Mtime
}

// untouched is matches for a file that we have not renamed yet. It also notices
// an edit whose author put the old size and time back.
func (m *mark) untouched(seen *sighting) bool {
	return m.matches(seen) && (seen.isDir() || seen.links > 1 || m.ctime == seen.ctime)
}

// A swap puts what was staged at Scratch in the place of what Path holds, which
// ends up at Scratch. Old is nil for an addition and New for a removal.
type swap struct {
	// The two names are known by three paths: before directories move, while
	// the swap is made, and afterwards.
	Before, During, After address
	Old, New              *mark
	// Temporary marks a lock file, which goes again when the commit ends.
	Temporary bool
}

type address struct{ Path, Scratch string }

// A shift renames a directory.
type shift struct {
	From, To string
	Dir      *mark
}

// A retouch changes attributes in place.
type retouch struct {
	Path     string
	Inode    *mark
	Old, New attrs
}

// A wave is a set of steps that do not depend on each other, so that any of
// them may reach the disk without the rest. Each wave is synced before the next.
type wave struct {
	Swaps     []swap
	Shifts    []shift
	Retouches []retouch
}

// touched returns what has to be synced after the wave, or after its reversal.
func (w *wave) touched() *unsynced {
	dirty := &unsynced{}
	for _, s := range w.Swaps {
		dirty.addDir(path.Dir(s.During.Path))
		dirty.addDir(path.Dir(s.During.Scratch))
	}
	for _, s := range w.Shifts {
		dirty.addDir(path.Dir(s.From))
		dirty.addDir(path.Dir(s.To))
	}
	for _, r := range w.Retouches {
		dirty.addDir(path.Dir(r.Path))
		if r.Inode.Mode.IsDir() {
			dirty.addDir(r.Path)
		} else {
			dirty.addFile(r.Path)
		}
	}
	return dirty
}
