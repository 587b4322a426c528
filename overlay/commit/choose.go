package commit

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"patchfs/internal/gitdata"
	"patchfs/overlay"
)

const (
	heldConfig = "could make git run code, so it stays in the overlay; review it, then use --git-config"
	heldDevice = "is a device node, which a commit never makes"
	heldHidden = "is hidden, so it stays in the overlay"
	heldLock   = "is the lock of a git command in the mount, so it stays there"
	heldRoot   = "would lock its owner out, so that mode stays in the overlay"
	heldTied   = "stays in the overlay with a path that cannot land"
)

// A choice is the part of the uncommitted changes that a commit lands.
type choice struct {
	changes []overlay.Change
	held    []Note
	// incomplete holds the changes left out, and the directories above them.
	incomplete map[string]bool
}

func (t Target) choose(all []overlay.Change, opts Options) (*choice, error) {
	selected, err := selectPaths(all, opts.Paths)
	if err != nil {
		return nil, err
	}
	reasons := t.holds(selected, opts)
	spreadHolds(selected, reasons)
	c := &choice{incomplete: map[string]bool{}}
	for _, change := range selected {
		reason, held := reasons[change.Path]
		if !held {
			c.changes = append(c.changes, change)
			continue
		}
		if reason == "" || onlyDirectories(change) && reason != heldRoot {
			continue
		}
		if differs, err := t.Overlay.Differs(change); differs || err != nil {
			c.held = append(c.held, note(change.Path, reason))
		}
	}
	landing := c.changes
	for _, change := range all {
		if len(landing) > 0 && landing[0].Path == change.Path {
			landing = landing[1:]
		} else {
			addWithParents(c.incomplete, change.Path)
		}
	}
	return c, t.applyPartial(c.changes, opts.Partial)
}

func onlyDirectories(c overlay.Change) bool {
	return (c.Old == nil || c.Old.IsDir()) && (c.New == nil || c.New.IsDir())
}

// onlyAnAncestor reports whether c is listed just for what changed below it.
func onlyAnAncestor(c overlay.Change) bool {
	return c.Old.IsDir() && c.New.IsDir() && c.Old.SameMetadata(c.New)
}

func addWithParents(set map[string]bool, name string) {
	for ; !set[name]; name = path.Dir(name) {
		set[name] = true
	}
}

func selectPaths(all []overlay.Change, paths []string) ([]overlay.Change, error) {
	wanted := map[string]bool{}
	for _, name := range paths {
		wanted[path.Clean(name)] = true
	}
	if len(wanted) == 0 || wanted["."] {
		return all, nil
	}
	changed := map[string]bool{}
	for _, change := range all {
		addWithParents(changed, change.Path)
	}
	for _, name := range paths {
		if !changed[path.Clean(name)] {
			return nil, fmt.Errorf("%s has no uncommitted change; `patchfs status` lists those that do", quote(name))
		}
	}
	named := func(name string) bool {
		for !wanted[name] && name != "." {
			name = path.Dir(name)
		}
		return wanted[name]
	}
	// A repository's data lands as one, or a ref could lack its objects.
	repositories, data := map[string]bool{}, map[string]bool{}
	for _, c := range all {
		if n := cmp.Or(c.New, c.Old); gitdata.Classify(c.Path, uint32(n.Mode)) == gitdata.Data {
			data[c.Path] = true
			if !n.IsDir() && named(c.Path) {
				repositories[gitdata.Dir(c.Path)] = true
			}
		}
	}
	return overlay.Select(all, func(name string) bool { return named(name) || data[name] && repositories[gitdata.Dir(name)] }), nil
}

// holds returns the changes that must not land, each with the reason to give.
// What the owner asked to leave out has an empty reason.
func (t Target) holds(changes []overlay.Change, opts Options) map[string]string {
	reasons := map[string]string{}
	gitDirs := map[string]overlay.Change{}
	for _, c := range changes {
		if gitdata.Dir(c.Path) == c.Path {
			gitDirs[c.Path] = c
		}
	}
	for _, c := range changes {
		switch {
		case reasons[path.Dir(c.Path)] == heldHidden || c.Path != "." && t.hidden(c.Path):
			reasons[c.Path] = heldHidden
		case opts.NoGit && gitdata.Dir(c.Path) != "":
			reasons[c.Path] = ""
		case !opts.GitConfig && configuresGit(c, gitDirs[gitdata.Dir(c.Path)]):
			reasons[c.Path] = heldConfig
		case c.Old == nil && c.New.IsRegular() && gitdata.Dir(c.Path) != "" && strings.HasSuffix(c.Path, gitLockSuffix):
			reasons[c.Path] = heldLock
		case c.New != nil && isDevice(c.New.Mode) && c.New.Origin == "":
			reasons[c.Path] = heldDevice
		case c.Path == "." && c.New.Mode != c.Old.Mode && c.New.Mode&ownerAccess != ownerAccess:
			reasons[c.Path] = heldRoot
		}
	}
	return reasons
}

func isDevice(mode overlay.Mode) bool {
	return mode.Type() == unix.S_IFCHR || mode.Type() == unix.S_IFBLK
}

// configuresGit reports whether c could change what git runs. Neither removing
// a whole repository nor moving one as it is can. gitDir is the change to c's .git.
func configuresGit(c, gitDir overlay.Change) bool {
	isConfig := func(n *overlay.Node) bool {
		return n != nil && gitdata.Classify(c.Path, uint32(n.Mode)) == gitdata.Config
	}
	if !isConfig(c.Old) && !isConfig(c.New) || onlyAnAncestor(c) {
		return false
	}
	if c.New == nil {
		return gitDir.Old == nil || gitDir.New != nil
	}
	if gitDir.Old != nil || !gitDir.New.IsDir() || gitDir.New.Origin == "" || gitdata.Dir(gitDir.New.Origin) != gitDir.New.Origin {
		return true
	}
	carried := c.New.ID == 0 || c.New.IsDir()
	return !carried || c.New.Origin != gitDir.New.Origin+strings.TrimPrefix(c.Path, gitDir.Path)
}

// spreadHolds also holds whatever cannot land without a held change: the other
// names of its file, the removal of its directory, and the contents of a
// directory that is not made.
func spreadHolds(changes []overlay.Change, reasons map[string]string) {
	if len(reasons) == 0 {
		return
	}
	byPath := make(map[string]overlay.Change, len(changes))
	children := map[string][]string{}
	names := map[identity][]string{}
	var queue []string
	for _, c := range changes {
		byPath[c.Path] = c
		children[path.Dir(c.Path)] = append(children[path.Dir(c.Path)], c.Path)
		for _, id := range fileIdentities(c) {
			names[id] = append(names[id], c.Path)
		}
		if _, held := reasons[c.Path]; held {
			queue = append(queue, c.Path)
		}
	}
	for ; len(queue) > 0; queue = queue[1:] {
		c := byPath[queue[0]]
		var tied []string
		for _, id := range fileIdentities(c) {
			tied = append(tied, names[id]...)
			delete(names, id)
		}
		if parent := byPath[path.Dir(c.Path)]; c.Old != nil && parent.Old.IsDir() && !parent.New.IsDir() {
			tied = append(tied, parent.Path)
		}
		if c.New.IsDir() && !c.Old.IsDir() {
			tied = append(tied, children[c.Path]...)
		}
		for _, name := range tied {
			if _, held := reasons[name]; !held {
				reasons[name] = heldTied
				queue = append(queue, name)
			}
		}
	}
}

func fileIdentities(c overlay.Change) []identity {
	var ids []identity
	for _, n := range []*overlay.Node{c.Old, c.New} {
		if n != nil && !n.IsDir() {
			ids = append(ids, identitiesOf(n)...)
		}
	}
	return ids
}

// applyPartial puts the picked bytes in place of the overlay's, under all of a file's names.
func (t Target) applyPartial(changes []overlay.Change, partial map[string][]byte) error {
	for name, data := range partial {
		at := slices.IndexFunc(changes, func(c overlay.Change) bool { return c.Path == name })
		if at < 0 || !changes[at].New.IsRegular() {
			return fmt.Errorf("cannot commit a part of %s: it is not a file among the changes that land", quote(name))
		}
		picked, err := t.Overlay.WithContent(changes[at].New, data)
		if err != nil {
			return err
		}
		for i, c := range changes {
			if i == at || c.New != nil && c.New.ID != 0 && c.New.ID == picked.ID {
				changes[i].New = picked
			}
		}
	}
	return nil
}
