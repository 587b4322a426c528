package main

import (
	"os"
	"path/filepath"
	"strings"

	"patchfs/delta"
	"patchfs/internal/gitdata"
	"patchfs/internal/sandbox"
	"patchfs/internal/state"
)

// These warn of a policy that does less than its flags seem to say.

func (a *app) warnOfMissingWritable(entry *state.Entry) {
	for _, dir := range entry.Policy.Writable {
		if path := filepath.Join(entry.Workspace, string(dir)); !exists(path) {
			a.notef("warning: --writable counts from the workspace's root, and there is no %s yet", path)
		}
	}
}

// warnOfLinkedHidden is for a glob that names a symlink, or a path beyond one that leaves the workspace.
func (a *app) warnOfLinkedHidden(entry *state.Entry) {
	hidden := entry.Policy.HiddenFunc()
	for _, glob := range entry.Policy.Hide {
		path := filepath.Join(entry.Workspace, string(glob))
		target, err := filepath.EvalSymlinks(path)
		if rel, inside := state.Within(entry.Workspace, target); err == nil && target != path && (!inside || !hidden(rel)) {
			a.notef("warning: --hide %s leads by a symlink to %s, which it does not hide", glob, target)
		}
	}
}

func (a *app) warnOfTrackedHidden(entry *state.Entry) {
	hidden := entry.Policy.HiddenFunc()
	repo, found := sandbox.FindRepository(entry.Workspace)
	objects, inside := state.Within(entry.Workspace, filepath.Join(repo.Common, "objects"))
	if !found || inside && hidden(objects) {
		return
	}
	file := filepath.Join(repo.GitDir, "index")
	data, err := os.ReadFile(file)
	if err != nil {
		return // nothing has been added yet
	}
	index, err := gitdata.ParseIndex(data, gitdata.OnDisk(file))
	if err != nil {
		a.notef("warning: cannot tell whether git tracks a hidden file (%v); if it does, .git still holds it", err)
		return
	}
	prefix, _ := state.Within(repo.Top, entry.Workspace)
	prefix = strings.TrimPrefix(prefix+"/", "./")
	var tracked []string
	for path := range index.Paths() {
		if path, ok := strings.CutPrefix(path, prefix); ok && hidden(path) {
			tracked = append(tracked, path)
		}
	}
	if len(tracked) == 0 {
		return
	}
	which := delta.Quote(tracked[0])
	if len(tracked) > 1 {
		which += " and " + plural(len(tracked)-1, "other hidden file")
	}
	if !inside {
		a.notef("warning: git tracks %s, so %s still holds its content, where --hide does not reach", which, repo.Common)
		return
	}
	a.notef("warning: git tracks %s, so .git still holds its content; add --hide .git to close that way in", which)
}
