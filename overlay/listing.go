package overlay

import (
	"cmp"
	"hash/maphash"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// Cookie is a position in a directory. It is a hash of the name, so it stays
// valid while other names come and go, with no state kept for each reader.
type Cookie uint64

const (
	dotCookie Cookie = iota + 1
	dotDotCookie
	firstCookie
)

var cookieSeed = sync.OnceValue(maphash.MakeSeed)

type listed struct {
	cookie Cookie
	name   string
}

// List gives emit the entries of a directory that follow after, until it returns
// false. An entry that emit accepts counts as a Lookup. "." and
// "..", and names that cannot be examined, have no handle.
func (t *Tree) List(h Handle, after Cookie, emit func(name string, next Cookie, entry Entry) bool) error {
	t.lock()
	defer t.unlock()
	dir, err := t.directory(h)
	if err != nil {
		return err
	}
	if after == 0 || dir.dir.listing == nil {
		dir.dir.swept = false
		if dir.dir.listing, err = t.listing(dir); err != nil {
			return err
		}
	}
	listing := dir.dir.listing
	start, _ := slices.BinarySearchFunc(listing, after+1, func(l listed, c Cookie) int { return cmp.Compare(l.cookie, c) })
	f := t.workspace.folder(dir.dir.origin)
	defer f.close()
	emitted := false
	for _, l := range listing[start:] {
		in, entry, ok := t.listedEntry(dir, l, &f)
		if !ok {
			continue
		}
		if !emit(l.name, l.cookie, entry) {
			return nil
		}
		if emitted = true; in != nil {
			in.lookups++
		}
	}
	if !emitted {
		dir.dir.listing = nil
	}
	return nil
}

func (t *Tree) listedEntry(dir *inode, l listed, f *folder) (in *inode, entry Entry, ok bool) {
	if l.cookie < firstCookie {
		if l.cookie == dotDotCookie && dir.parent != nil {
			dir = dir.parent
		}
		entry, _ = t.describe(dir)
		return nil, Entry{Attr: Attr{Ino: entry.Ino, Mode: unix.S_IFDIR}}, true
	}
	in, entry, err := t.childIn(place{dir, l.name}, f)
	if entry.Outdated {
		t.staleInode(in, false)
	}
	return in, entry, in != nil || err != nil
}

// listing returns the names that a directory may have, in cookie order.
func (t *Tree) listing(dir *inode) ([]listed, error) {
	names, err := t.names(dir)
	listing := make([]listed, 0, len(names)+2)
	listing = append(listing, listed{dotCookie, "."}, listed{dotDotCookie, ".."})
	for _, name := range names {
		listing = append(listing, listed{firstCookie + Cookie(maphash.String(cookieSeed(), name)>>2), name})
	}
	slices.SortFunc(listing, func(a, b listed) int { return cmp.Compare(a.cookie, b.cookie) })
	return slices.Compact(listing), err
}

// names returns all names that a directory may have, some perhaps twice.
func (t *Tree) names(dir *inode) ([]string, error) {
	entries, err := t.workspace.list(dir.dir.origin)
	names := make([]string, 0, len(entries))
	for _, e := range entries {
		names = append(names, e.Name)
	}
	if dir.node != nil {
		for e := range entriesIn(t.tables.entries, dir.node.ID) {
			if e.child != 0 {
				names = append(names, e.name)
			}
		}
	}
	return names, err
}

// requireEmpty fails unless a directory has no names, not even hidden ones.
func (t *Tree) requireEmpty(dir *inode) error {
	count, err := t.countNames(dir, 1)
	if count > 0 {
		return unix.ENOTEMPTY
	}
	return err
}

// countNames counts a directory's names, hidden ones too, up to limit.
func (t *Tree) countNames(dir *inode, limit int) (int, error) {
	names, err := t.names(dir)
	f := t.workspace.folder(dir.dir.origin)
	defer f.close()
	present := map[string]bool{}
	for _, name := range names {
		at := place{dir, name}
		found, err := t.find(at, &f)
		if err != nil {
			return 0, err
		}
		if found.exists || at.origin() != "" && t.workspace.hides(at.origin()) {
			if present[name] = true; len(present) == limit {
				break
			}
		}
	}
	return len(present), err
}
