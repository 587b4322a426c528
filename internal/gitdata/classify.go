// Package gitdata knows what git keeps in a work tree: which paths under a .git
// are plain data, what an index stages, and which paths git would ignore.
package gitdata

import (
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Class says what a path is to git.
type Class int

const (
	// WorkTree is any path outside a .git.
	WorkTree Class = iota
	// Data is what git writes as it works and never runs: objects, refs, logs,
	// the index and the like.
	Data
	// Config is everything else under a .git. Hooks, configuration, attributes,
	// redirects and a rebase's list of commands can all make git run code, and so
	// might a file that is not known here.
	Config
)

// Classify returns the class of a slash-separated path whose st_mode is given.
// Nested repositories, submodules and linked worktrees count.
func Classify(name string, stMode uint32) Class {
	dir := Dir(name)
	if dir == "" {
		return WorkTree
	}
	kind := stMode & unix.S_IFMT
	isDir := kind == unix.S_IFDIR
	inside := strings.TrimPrefix(name[len(dir):], "/")
	switch {
	case !isDir && kind != unix.S_IFREG, Dir(inside) != "":
		return Config
	case inside == "" && isDir, inside != "" && isData(strings.Split(inside, "/"), isDir):
		return Data
	default:
		return Config
	}
}

// Dir returns the outermost .git that name is or lies under, or "" if there is
// none. Like git, it takes any spelling for one, as the disk may fold case.
func Dir(name string) string {
	end := 0
	for part := range strings.SplitSeq(name, "/") {
		if end += len(part); len(part) == len(".git") && strings.EqualFold(part, ".git") {
			return name[:end]
		}
		end++
	}
	return ""
}

// IsIndex reports whether name is the index of a repository, a submodule or a
// linked worktree.
func IsIndex(name string) bool {
	dir, found := strings.CutSuffix(name, "/index")
	if !found || Classify(name, unix.S_IFREG) != Data {
		return false
	}
	parts := strings.Split(dir[len(Dir(dir)):], "/")
	return !slices.Contains(parts, "refs") && !slices.Contains(parts, "logs")
}

// isData takes the parts of a path inside a git directory.
func isData(parts []string, isDir bool) bool {
	top, rest := parts[0], parts[1:]
	switch top {
	case "refs", "logs", "reftable", "rr-cache":
		return isDir || len(rest) > 0
	case "objects":
		return isDir || isObjectFile(rest)
	case "lfs":
		return isDir || len(rest) > 1 && slices.Contains([]string{"objects", "tmp", "incomplete"}, rest[0])
	case "info":
		return len(rest) == 0 && isDir || len(rest) == 1 && rest[0] == "refs"
	case "branches":
		return len(rest) == 0 && isDir
	case "worktrees":
		return len(rest) <= 1 && isDir || len(rest) > 1 && isData(rest[1:], isDir)
	case "modules":
		return isSubmoduleData(rest, isDir)
	}
	return len(rest) == 0 && !isDir && isStateFile(strings.TrimSuffix(top, ".lock"))
}

func isStateFile(name string) bool {
	switch name {
	case "HEAD", "index", "packed-refs", "shallow", "gc.log", "gc.pid", "AUTO_MERGE",
		"ORIG_HEAD", "FETCH_HEAD", "MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD",
		"COMMIT_EDITMSG", "TAG_EDITMSG", "NOTES_EDITMSG", "MERGE_MSG", "SQUASH_MSG",
		"MERGE_MODE", "MERGE_RR", "MERGE_AUTOSTASH",
		"BISECT_HEAD", "BISECT_LOG", "BISECT_START", "BISECT_EXPECTED_REV", "BISECT_ANCESTORS_OK":
		return true
	}
	hash, shared := strings.CutPrefix(name, sharedIndexPrefix)
	return shared && isHex(hash)
}

func isObjectFile(parts []string) bool {
	if len(parts) < 2 {
		return len(parts) == 1 && parts[0] == "maintenance.lock"
	}
	switch dir, name := parts[0], strings.TrimSuffix(parts[1], ".lock"); dir {
	case "pack":
		return true
	case "info":
		return name == "packs" || name == "commit-graph" || name == "commit-graphs"
	default:
		return len(parts) == 2 && len(dir) == 2 && isHex(dir) && (isHex(name) || strings.HasPrefix(name, "tmp_obj_"))
	}
}

func isHex(s string) bool { return s != "" && strings.Trim(s, "0123456789abcdef") == "" }

// isSubmoduleData takes the parts below modules/. A submodule's name may hold
// slashes, so its git directory could start at any of them, and a path is data
// only if no such reading makes it dangerous.
func isSubmoduleData(parts []string, isDir bool) bool {
	data := isDir
	for i := 1; i < len(parts); i++ {
		if canRunCode(path.Join(parts[i:]...)) {
			return false
		}
		// Reading on from a nested "modules" would repeat this loop's own work.
		data = data || parts[i] != "modules" && parts[i] != "worktrees" && isData(parts[i:], isDir)
	}
	return data
}

func canRunCode(inside string) bool {
	top, _, _ := strings.Cut(inside, "/")
	return slices.Contains([]string{"hooks", "rebase-merge", "rebase-apply", "sequencer"}, top) ||
		slices.Contains([]string{
			"config", "config.worktree", "commondir", "gitdir", "info/attributes", "info/grafts",
			"objects/info/alternates", "objects/info/http-alternates",
		}, inside)
}
