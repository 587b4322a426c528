package state

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
)

// Select returns the overlay whose mount point or workspace most closely
// encloses dir. If several do, the error lists them.
func (s Store) Select(dir string) (*Entry, error) {
	dir, err := RealPath(dir)
	if err != nil {
		return nil, err
	}
	entries, unreadable, err := s.List()
	if err != nil {
		return nil, err
	}
	matches := closest(entries, dir)
	if len(matches) > 1 {
		if matches, err = preferMounted(matches, dir); err != nil {
			return nil, err
		}
	}
	switch len(matches) {
	case 0:
		missing := fmt.Errorf("%w at %s: it is not in a mount point or a workspace; choose one with -C or -n (see `patchfs list`), or start one with `patchfs mount` or `patchfs run`", ErrNotFound, dir)
		return nil, errors.Join(append(unreadable, missing)...)
	case 1:
		// A mistyped -C must not select the overlay of the directory above.
		root, _ := matches[0].Root(dir)
		if _, err := os.Lstat(dir); dir != root && errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("%w at %s: there is no such directory; check -C", ErrNotFound, dir)
		}
		return matches[0], nil
	}
	return nil, &AmbiguousError{Dir: dir, Matches: matches}
}

// AmbiguousError says that a directory belongs to several overlays.
type AmbiguousError struct {
	Dir     string
	Matches []*Entry
}

func (e *AmbiguousError) Error() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%d overlays match %s; choose one with -n NAME:", len(e.Matches), e.Dir)
	for _, entry := range e.Matches {
		text.WriteString(strings.TrimRight("\n  "+entry.Name+"  "+entry.Mountpoint, " "))
	}
	return text.String()
}

// Root returns the overlay's mount point or workspace, whichever encloses path.
func (e *Entry) Root(path string) (string, bool) {
	for _, root := range []string{e.Mountpoint, e.PrivateMountpoint(), e.Workspace} {
		if Contains(root, path) {
			return root, true
		}
	}
	return "", false
}

func closest(entries []*Entry, dir string) []*Entry {
	var matches []*Entry
	longest := 0
	for _, entry := range entries {
		switch root, ok := entry.Root(dir); {
		case ok && len(root) > longest:
			matches, longest = []*Entry{entry}, len(root)
		case ok && len(root) == longest:
			matches = append(matches, entry)
		}
	}
	return matches
}

// preferMounted settles between overlays that have used one mount point in turn.
func preferMounted(matches []*Entry, dir string) ([]*Entry, error) {
	mounts, err := Mounts()
	if err != nil {
		return nil, err
	}
	for _, entry := range matches {
		if _, mounted := entry.MountAt(entry.Mountpoint, mounts); mounted && Contains(entry.Mountpoint, dir) {
			return []*Entry{entry}, nil
		}
	}
	return matches, nil
}
