package sandbox

import (
	"os"
	"path/filepath"
	"strings"

	"patchfs/internal/state"
)

// outerRepository returns the workspace's common git directory if that lies
// outside it: the workspace is a linked worktree, a submodule, or a part of a
// work tree. It follows gitrepository-layout(5) and does not run git, which
// would obey the repository's configuration outside the sandbox.
func outerRepository(workspace string) string {
	for dir := workspace; dir != "/"; dir = filepath.Dir(dir) {
		gitDir := filepath.Join(dir, ".git")
		if _, err := os.Stat(gitDir); err != nil {
			continue
		}
		gitDir = redirect(gitDir, "gitdir: ", gitDir)
		gitDir = redirect(filepath.Join(gitDir, "commondir"), "", gitDir)
		gitDir, err := filepath.EvalSymlinks(gitDir)
		if err != nil || state.Contains(workspace, gitDir) || !state.IsDir(filepath.Join(gitDir, "objects")) {
			return ""
		}
		return gitDir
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
