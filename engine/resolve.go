package engine

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"patchfs/delta"
)

// Linux's limits.
const (
	maxLinks      = 40
	maxNameLength = 255
	maxPathLength = 4095
)

// reservedName is the control directory at the root of a mount.
const reservedName = ".turn"

// fault is why a file operation would fail on a disk. The operation turns it into an [Error].
type fault struct {
	kind Kind
	// cause is the system's error as Codex prints it.
	cause string
	help  string
}

func (f *fault) Error() string { return f.help }

func notFound(name string) *fault {
	return &fault{ErrMismatch, "No such file or directory (os error 2)", fmt.Sprintf("%q does not exist. Check the path.", name)}
}

func denied(format string, args ...any) *fault {
	return &fault{ErrRefused, "Permission denied (os error 13)", fmt.Sprintf(format, args...)}
}

func tooLong() *fault {
	return &fault{ErrMismatch, "Filename too long (os error 36)",
		fmt.Sprintf("A name may have %d bytes and a path %d.", maxNameLength, maxPathLength)}
}

// place is a resolved path.
type place struct {
	path string
	// node is nil if nothing is there.
	node *node
	// dir is the deepest directory on the way that exists, and dirPath its path.
	dir     *node
	dirPath string
	// links are the paths of the links that were followed.
	links []string
}

// absolute returns a path of the patch as Codex shows it.
func (t *tree) absolute(spelled string) string {
	switch {
	case path.IsAbs(spelled):
		return path.Clean(spelled)
	case path.IsAbs(t.opts.Cwd) || len(t.opts.Roots) == 0:
		return path.Join(t.opts.Cwd, spelled)
	}
	return path.Join(t.opts.Roots[0], t.opts.Cwd, spelled)
}

// belowRoot strips from an absolute path the longest root that holds it.
func (t *tree) belowRoot(absolute string) (rest string, ok bool) {
	for _, root := range t.opts.Roots {
		root = strings.TrimSuffix(path.Clean(root), "/")
		if delta.AtOrBelow(root, absolute) && (!ok || len(absolute)-len(root) < len(rest)) {
			rest, ok = absolute[len(root):], true
		}
	}
	return strings.TrimLeft(rest, "/"), ok
}

// fold turns a path of the patch into one relative to the root. As in Codex,
// ".." is folded as text, before any link is followed.
func (t *tree) fold(spelled string) (string, error) {
	if strings.Contains(spelled, "\x00") {
		return "", newError(ErrMalformed, "'%s' is invalid on 'linux'", clip(spelled, maxEchoed)).withHelp("A path cannot hold a NUL byte.")
	}
	folded := t.absolute(spelled)
	inside := !delta.AtOrBelow("..", folded)
	if path.IsAbs(folded) {
		folded, inside = t.belowRoot(folded)
	}
	if !inside {
		return "", newError(ErrRefused, "patch rejected: writing outside of the project: %s", clip(t.absolute(spelled), maxEchoed)).
			withHelp("A patch can only change files inside the mount. Use a path below its root.")
	}
	return folded, nil
}

// locate resolves a path of the patch. A link in last place is not followed.
func (t *tree) locate(spelled string) (place, error) {
	folded, err := t.fold(spelled)
	if err != nil {
		return place{}, err
	}
	return t.resolve(folded, false)
}

// walk is a resolution under way.
type walk struct {
	place
	// above holds the directories from the root to the parent of dir.
	above []*node
	// rest is still to be walked. Its last own bytes come from the patch, the others from links.
	rest string
	own  int
}

func (t *tree) resolve(relative string, follow bool) (place, error) {
	if len(relative) > maxPathLength {
		return place{}, tooLong()
	}
	w := walk{place: place{dir: t.root, dirPath: "."}, rest: relative, own: len(relative)}
	for w.rest != "" {
		fromLink := len(w.rest) > w.own
		name, rest, more := strings.Cut(w.rest, "/")
		w.rest, w.own = rest, min(w.own, len(rest))
		if name == "" || name == "." {
			continue
		}
		if name == ".." {
			if len(w.above) == 0 {
				return place{}, w.escapes()
			}
			w.dir, w.dirPath, w.above = w.above[len(w.above)-1], path.Dir(w.dirPath), w.above[:len(w.above)-1]
			continue
		}
		if err := t.enter(&w.place, name); err != nil {
			return place{}, err
		}
		switch {
		case w.node == nil:
			return w.missing(more && fromLink)
		case w.node.isLink() && (more || follow):
			if err := t.followLink(&w, more); err != nil {
				return place{}, err
			}
		case !more:
			return w.place, nil
		case !w.node.Mode.IsDir():
			return place{}, &fault{ErrMismatch, "Not a directory (os error 20)", fmt.Sprintf("%q is not a directory.", w.path)}
		default:
			w.above, w.dir, w.dirPath = append(w.above, w.dir), w.node, w.path
		}
	}
	w.path, w.node = w.dirPath, w.dir
	return w.place, nil
}

// enter looks up one name in the place's directory.
func (t *tree) enter(at *place, name string) (err error) {
	at.path = name
	if at.dirPath != "." {
		at.path = at.dirPath + "/" + name
	}
	switch {
	case at.path == reservedName:
		return newError(ErrRefused, "patch rejected: %s is reserved for the control files", reservedName).
			withHelp("A patch cannot change anything in it. Use another path.")
	case len(name) > maxNameLength:
		return tooLong()
	case !t.opts.Caller.may(at.dir, maySearch):
		return denied("You may not enter the directory %q.", at.dirPath)
	}
	at.node, err = t.lookup(at.dir, at.path)
	return err
}

// missing ends a walk at a name that does not exist. What lies below it can be
// created, unless a link names it as a directory.
func (w *walk) missing(dangling bool) (place, error) {
	if dangling {
		return place{}, notFound(w.path)
	}
	if w.rest != "" {
		if slices.ContainsFunc(strings.Split(w.rest, "/"), func(name string) bool { return len(name) > maxNameLength }) {
			return place{}, tooLong()
		}
		w.path += "/" + w.rest
	}
	return w.place, nil
}

func (t *tree) followLink(w *walk, more bool) error {
	if w.links = append(w.links, w.path); len(w.links) > maxLinks {
		return &fault{ErrMismatch, "Symbolic link loop (os error 40)", fmt.Sprintf("The link %q leads in a circle.", w.path)}
	}
	target := w.node.Target
	if path.IsAbs(target) {
		var inside bool
		if target, inside = t.belowRoot(target); !inside {
			return w.escapes()
		}
		w.above, w.dir, w.dirPath = nil, t.root, "."
	}
	if more {
		target += "/"
	}
	w.rest = target + w.rest
	return nil
}

// escapes is the error for a link that leaves the tree. A folded path cannot do so without one.
func (w *walk) escapes() error {
	return newError(ErrRefused, "patch rejected: writing outside of the project: the link %q leads out of the mount", w.links[len(w.links)-1]).
		withHelp("A patch can only change files inside the mount. Delete the link first to put a file in its place.")
}
