package commit

import (
	"path"

	"patchfs/internal/beneath"
	"patchfs/internal/gitdata"
	"patchfs/overlay"
)

// spareUsedObjects takes the removal of git objects out of an uncommit if the
// owner has worked in that repository since: a new branch, tag or stash may
// rest on them.
func spareUsedObjects(work *tree, changes []overlay.Change, since overlay.Time) ([]overlay.Change, error) {
	reversed := make(map[string]overlay.Change, len(changes))
	for _, c := range changes {
		reversed[c.Path] = c
	}
	used := map[string]bool{}
	var kept []overlay.Change
	for _, c := range changes {
		if c.New == nil && gitdata.Dir(c.Path) != "" {
			if role, gitDir, _ := splitGitPath(c.Path); role == roleObject && reversed[gitDir].New != nil {
				if _, known := used[gitDir]; !known {
					var err error
					if used[gitDir], err = writtenSince(work, gitDir, since, reversed); err != nil {
						return nil, err
					}
				}
				if used[gitDir] {
					continue
				}
			}
		}
		kept = append(kept, c)
	}
	return kept, nil
}

// writtenSince looks for a newer file in a git directory, other than an object
// or an index that the uncommit checks anyway.
func writtenSince(work *tree, dir string, since overlay.Time, reversed map[string]overlay.Change) (bool, error) {
	entries, err := work.list(dir)
	if beneath.IsAbsent(err) {
		return false, nil
	}
	for _, entry := range entries {
		name := path.Join(dir, entry.Name)
		role, _, _ := splitGitPath(name)
		if _, checked := reversed[name]; role == roleObject || checked && gitdata.IsIndex(name) {
			continue
		}
		seen, err := work.stat(name)
		if err != nil {
			return false, err
		}
		written := seen != nil && !later(since, seen.Mtime)
		if seen.isDir() {
			written, err = writtenSince(work, name, since, reversed)
		}
		if written || err != nil {
			return written, err
		}
	}
	return false, err
}
