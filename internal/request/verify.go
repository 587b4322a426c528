package request

import (
	"errors"
	"path"
	"slices"

	"patchfs/engine"
	"patchfs/overlay"
)

// verify matches a patch against the tree as its writer sees it and may change it.
// Asking /proc about the writer costs as much as a small patch does, so each
// question waits until its answer matters.
func (j *job) verify(tx *overlay.Tx, patch *engine.Patch) (*engine.Action, error) {
	p := j.pipeline
	opts := engine.Options{
		Roots:        j.roots(nil),
		Cwd:          string(j.Cwd),
		Environment:  p.Name,
		AllowRepeats: j.Codex,
		LineEndings:  p.LineEndings,
		Writable:     p.Policy.Writable,
		Caller:       engine.Caller{UID: j.caller.UID, Groups: []uint32{j.caller.GID}},
	}
	if j.Codex {
		opts.Environment = ""
	}
	action, err := engine.Verify(patch, txFiles{tx}, opts)
	if _, ok := errors.AsType[*engine.Error](err); !ok {
		return action, err
	}
	roots := j.roots(j.mountpoints())
	groups := j.caller.Groups()
	if slices.Equal(roots, opts.Roots) && (len(groups) == 1 || j.caller.UID == 0) {
		return nil, err
	}
	opts.Roots, opts.Caller.Groups = roots, groups
	return engine.Verify(patch, txFiles{tx}, opts)
}

// mountpoints returns where the writer sees the overlay. In `patchfs run` that
// is the workspace's own path, which for anyone else lies outside the mount.
func (j *job) mountpoints() []string {
	var points []string
	for _, mount := range j.caller.Mounts() {
		if mount.FSType == "fuse.patchfs" && mount.Source == j.pipeline.Name && mount.Root == "/" {
			points = append(points, mount.Mountpoint)
		}
	}
	// A later mount covers an earlier one, so it is the likelier to be in use.
	slices.Reverse(points)
	return points
}

// roots lists the names of the mount, the writer's own first.
func (j *job) roots(mountpoints []string) []string {
	var list []string
	for _, root := range j.Roots {
		list = append(list, path.Clean(string(root)))
	}
	for _, point := range append(mountpoints, j.pipeline.Mountpoint) {
		if point != "" && !slices.Contains(list, point) {
			list = append(list, point)
		}
	}
	return list
}

func (j *job) umask(action *engine.Action) overlay.Mode {
	creates := func(c engine.Change) bool { return c.Op == engine.OpAdd || c.Op == engine.OpMove }
	switch {
	case j.Umask != nil:
		return overlay.Mode(*j.Umask)
	case slices.ContainsFunc(action.Changes, creates):
		return overlay.Mode(j.caller.Umask())
	default:
		return 0o022
	}
}
