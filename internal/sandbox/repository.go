package sandbox

import (
	"os"
	"path/filepath"
	"strings"

	"patchfs/internal/state"
)

// Repository is the git repository that a workspace belongs to. Its paths are real.
type Repository struct {
	// Top is the root of the work tree: the workspace, or a directory above it.
	Top string
	// GitDir holds this work tree's index, and Common what all work trees share.
	GitDir, Common string
}

// FindRepository follows gitrepository-layout(5). It does not run git, which
// would obey the repository's configuration outside the sandbox.
func FindRepository(workspace string) (Repository, bool) {
	for dir := workspace; dir != "/"; dir = filepath.Dir(dir) {
		dotGit := filepath.Join(dir, ".git")
		if _, err := os.Stat(dotGit); err != nil {
			continue
		}
		gitDir, err := filepath.EvalSymlinks(redirect(dotGit, "gitdir: ", dotGit))
		if err != nil {
			break
		}
		common, err := filepath.EvalSymlinks(redirect(filepath.Join(gitDir, "commondir"), "", gitDir))
		return Repository{dir, gitDir, common}, err == nil && state.IsDir(filepath.Join(common, "objects"))
	}
	return Repository{}, false
}

// outerRepository returns the workspace's common git directory if that lies
// outside it: the workspace is a linked worktree, a submodule, or a part of a
// work tree.
func outerRepository(workspace string) string {
	if repo, ok := FindRepository(workspace); ok && !state.Contains(workspace, repo.Common) {
		return repo.Common
	}
	return ""
}

// redirect returns the path that a one-line file holds after prefix, or otherwise.
func redirect(file, prefix, otherwise string) string {
	const maxLength = 8192
	if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() || info.Size() > maxLength {
		return otherwise
	}
	data, err := os.ReadFile(file)
	target, ok := strings.CutPrefix(strings.TrimRight(string(data), "\r\n"), prefix)
	if err != nil || !ok {
		return otherwise
	}
	return linkTarget(file, target)
}

// linkTarget makes absolute what a link or a file at path points to.
func linkTarget(path, target string) string {
	if filepath.IsAbs(target) {
		return filepath.Clean(target)
	}
	return filepath.Join(filepath.Dir(path), target)
}
