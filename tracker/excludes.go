package tracker

import (
	"bytes"
	"cmp"
	"io"
	"os"
	"os/user"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/go-git/gcfg/v2"
	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"patchfs/internal/gitdata"
)

// maxIncludeDepth is git's own limit, which ends a loop of includes.
const maxIncludeDepth = 10

// ownersExcludes returns the rules in the file that core.excludesFile names for
// the repository at the absolute path gitDir. The configuration and the rules
// come from the real disk, so that the agent cannot fold anything with them.
func ownersExcludes(gitDir string) []byte {
	xdg := cmp.Or(os.Getenv("XDG_CONFIG_HOME"), "~/.config")
	var files []string
	if noSystem, _ := strconv.ParseBool(os.Getenv("GIT_CONFIG_NOSYSTEM")); !noSystem {
		files = append(files, cmp.Or(os.Getenv("GIT_CONFIG_SYSTEM"), "/etc/gitconfig"))
	}
	if global, isSet := os.LookupEnv("GIT_CONFIG_GLOBAL"); isSet {
		files = append(files, global)
	} else {
		files = append(files, xdg+"/git/config", "~/.gitconfig")
	}
	config := gitConfig{gitDir: gitDir, excludesFile: xdg + "/git/ignore"}
	for _, file := range append(files, gitDir+"/config") {
		if config.read(expandHome(file), 0) != nil {
			return nil // It might have named another file.
		}
	}
	name := expandHome(config.excludesFile)
	if workTree, found := strings.CutSuffix(gitDir, "/.git"); found && !path.IsAbs(name) {
		name = workTree + "/" + name
	}
	return readOwners(name)
}

// gitConfig is what review needs of git's configuration for one repository.
type gitConfig struct{ gitDir, excludesFile string }

func (c *gitConfig) read(file string, depth int) error {
	if depth > maxIncludeDepth {
		return unix.ELOOP
	}
	text := bytes.TrimPrefix(readOwners(file), byteOrderMark)
	// The parser wants UTF-8, where git takes a user's name in any encoding.
	text = bytes.ToValidUTF8(text, []byte("?"))
	return gcfg.ReadWithCallback(bytes.NewReader(text), func(section, condition, key, value string, _ bool) error {
		switch name := strings.ToLower(section + "." + key); {
		case name == "core.excludesfile" && condition == "":
			c.excludesFile = value
		case name == "include.path" && condition == "", name == "includeif.path" && c.meets(condition, file):
			if value = expandHome(value); !path.IsAbs(value) {
				value = path.Dir(file) + "/" + value
			}
			return c.read(value, depth+1)
		}
		return nil
	})
}

// meets decides a condition of an includeIf in file. Only those on gitdir can hold.
func (c *gitConfig) meets(condition, file string) bool {
	kind, pattern, _ := strings.Cut(condition, ":")
	if pattern = expandHome(pattern); strings.HasPrefix(pattern, "./") {
		pattern = path.Dir(file) + pattern[1:]
	} else if !path.IsAbs(pattern) {
		pattern = "/**/" + pattern
	}
	if strings.HasSuffix(pattern, "/") {
		pattern += "**"
	}
	return kind == "gitdir" && doublestar.MatchUnvalidated(pattern, c.gitDir) ||
		kind == "gitdir/i" && doublestar.MatchUnvalidated(strings.ToLower(pattern), strings.ToLower(c.gitDir))
}

// expandHome replaces a leading ~ or ~user, if that has a home.
func expandHome(name string) string {
	first, _, _ := strings.Cut(name, "/")
	var home string
	if login, found := strings.CutPrefix(first, "~"); found && login == "" {
		home = os.Getenv("HOME")
	} else if found {
		if account, err := user.Lookup(login); err == nil {
			home = account.HomeDir
		}
	}
	if home == "" {
		return name
	}
	return strings.TrimSuffix(home, "/") + name[len(first):]
}

// readOwners returns nil unless name is the absolute path of a regular file
// that can be read and lies in no overlay's mount.
func readOwners(name string) []byte {
	if !path.IsAbs(name) {
		return nil
	}
	file, err := gitdata.Open(name)
	if err != nil {
		return nil
	}
	defer file.Close()
	var st unix.Stat_t
	if unix.Fstat(int(file.Fd()), &st) != nil || st.Mode&unix.S_IFMT != unix.S_IFREG || st.Size > maxRuleFile || mayBeInMount(file, st.Dev) {
		return nil
	}
	data, err := io.ReadAll(file)
	if err != nil {
		return nil
	}
	return data
}

func mayBeInMount(file *os.File, device uint64) bool {
	var fs unix.Statfs_t
	if unix.Fstatfs(int(file.Fd()), &fs) == nil && fs.Type != unix.FUSE_SUPER_MAGIC {
		return false
	}
	mounts, err := mountinfo.GetMounts(mountinfo.FSTypeFilter("fuse.patchfs"))
	return err != nil || slices.ContainsFunc(mounts, func(m *mountinfo.Info) bool {
		return unix.Mkdev(uint32(m.Major), uint32(m.Minor)) == device
	})
}
