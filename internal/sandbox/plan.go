package sandbox

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/moby/sys/mountinfo"

	"patchfs/internal/state"
	"patchfs/internal/turndir"
)

// TurnDir is where a sandbox shows the .turn directory.
const TurnDir = "/" + turndir.Name

const (
	binDir        = "/.patchfs/bin"
	workspaceLink = "/.patchfs/workspace"
	profile       = "/etc/profile"
)

// Workspace returns the workspace of the sandbox that this process is in, if it is in one.
func Workspace() (string, bool) {
	dir, err := os.Readlink(workspaceLink)
	return dir, err == nil
}

// plan lays out the sandbox's filesystem. mounts is the table that bwrap starts from.
func (s *Sandbox) plan(layers Layers, mounts []*mountinfo.Info) (layout, error) {
	l, err := readOnlySystem()
	if err != nil {
		return nil, err
	}
	l.showResolver("/etc/resolv.conf")
	if s.Home != "" {
		l[s.Home] = entry{homeLayer, layers.Home}
	}
	if s.Repository != "" {
		if backing, _ := l.backing(s.Repository); backing == "" {
			l[s.Repository] = entry{readOnly, s.Repository} // or git would not work at all
		}
	}
	s.addRuntimeDir(l)
	guarded := append(withAliases(s.guarded(), mounts), overlayMounts(mounts)...)
	for _, path := range s.allowed {
		if i := slices.IndexFunc(guarded, func(dir string) bool { return state.Contains(dir, path) }); i >= 0 {
			return nil, fmt.Errorf("cannot allow %s: %s is an overlay, or another way to the workspace or to patchfs's state; name another path", path, guarded[i])
		}
		l[path] = entry{writable, path}
	}
	l[s.workspace] = entry{overlaid, layers.Workspace}

	hidden := slices.Concat(guarded, withAliases(s.secrets, mounts))
	slices.Sort(hidden) // parents first, so that nothing is covered twice
	for _, path := range hidden {
		if path != s.workspace && path != s.Home {
			l.cover(path)
		}
	}
	if err := l.coverSockets(mounts); err != nil {
		return nil, err
	}
	l[layers.Turn] = entry{overlaid, layers.Turn} // where the workspace's .turn points
	l[TurnDir] = entry{overlaid, layers.Turn}
	l[workspaceLink] = entry{symlink, s.workspace}
	l.keepSearchPath(filepath.SplitList(os.Getenv("PATH")))
	if err := l.addPrograms(); err != nil {
		return nil, err
	}
	return l, l.anchor()
}

// readOnlySystem mirrors the root entry by entry, which leaves room for /.turn.
func readOnlySystem() (layout, error) {
	names, err := os.ReadDir("/")
	if err != nil {
		return nil, err
	}
	l := layout{}
	for _, name := range names {
		path := "/" + name.Name()
		if target, err := os.Readlink(path); err == nil {
			l[path] = entry{symlink, target}
		} else {
			l[path] = entry{readOnly, path}
		}
	}
	delete(l, filepath.Dir(binDir)) // an outer sandbox's
	l["/dev"], l["/proc"] = entry{kind: devices}, entry{kind: processes}
	l["/tmp"], l["/run"] = entry{kind: scratch}, entry{kind: scratch}
	if os.Geteuid() == 0 {
		return l, l.freezeKernelSettings()
	}
	return l, nil
}

// showResolver keeps DNS working where its configuration is a link into /run, as
// systemd-resolved and NetworkManager make it.
func (l layout) showResolver(config string) {
	file, err := filepath.EvalSymlinks(config)
	if err != nil {
		return
	}
	for path := config; path != file; {
		target, err := os.Readlink(path)
		if err != nil {
			path = file // the links left are among its parents, such as /var/run
		} else {
			path = linkTarget(path, target)
		}
		if _, kind := l.backing(path); kind == scratch {
			l[path] = entry{readOnly, file}
			return
		}
	}
}

// keepSearchPath restores the links by which PATH leads through /run or /tmp to
// programs that the sandbox shows anyway, as NixOS and fnm have it.
func (l layout) keepSearchPath(dirs []string) {
	for _, dir := range slices.Sorted(slices.Values(dirs)) { // a link may lead to a later entry too
		dir = filepath.Clean(dir)
		if _, kind := l.backing(dir); kind != scratch {
			continue
		}
		if target, err := filepath.EvalSymlinks(dir); err == nil {
			if backing, _ := l.backing(target); backing != "" {
				l[dir] = entry{symlink, target}
			}
		}
	}
}

// addRuntimeDir gives the command its own $XDG_RUNTIME_DIR in place of the user's.
func (s *Sandbox) addRuntimeDir(l layout) {
	dir := directoryIn("XDG_RUNTIME_DIR")
	if dir == "" || isSystemRoot(dir) || state.Contains(s.workspace, dir) || state.Contains(s.Home, dir) {
		return // no socket can be reached through an overlay
	}
	if _, taken := l[dir]; !taken {
		l[dir] = entry{kind: scratch}
	}
}

// addPrograms puts this binary at a place that no other entry can cover.
func (l layout) addPrograms() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	l[binDir+"/patchfs"] = entry{readOnly, self}
	for _, link := range []string{binDir + "/apply_patch", binDir + "/applypatch", initPath} {
		l[link] = entry{symlink, binDir + "/patchfs"}
	}
	if path, err := filepath.EvalSymlinks(profile); err == nil {
		if _, kind := l.backing(path); kind == readOnly {
			l[path] = entry{generated, strconv.Itoa(profileFD)}
		}
	}
	return nil
}

// loginProfile is /etc/profile with apply_patch put back on PATH. Debian's sets
// PATH afresh, and agents run their commands in login shells.
func loginProfile() []byte {
	text, _ := os.ReadFile(profile) // a login shell passes over an unreadable one too
	return append(text, "\nexport PATH="+binDir+":\"$PATH\"\n"...)
}
