package gitdata

import (
	"bytes"
	"path"
	"slices"
	"strings"

	"github.com/git-pkgs/gitignore"
	"golang.org/x/sys/unix"

	"patchfs/delta"
)

// Files is one state of a workspace. Paths inside it are relative to its root,
// and paths outside it, where its repository may be, are absolute.
type Files interface {
	// Mode returns st_mode without following a link, or 0 for an absent path.
	Mode(name string) uint32
	// ReadFile returns nil unless name is a regular file that can be read.
	ReadFile(name string) []byte
	// Index returns nil and no error if there is no such file.
	Index(name string) (*Index, error)
}

// IsRuleSource reports whether a [View] may read name. Apart from these files it
// asks only which paths are directories.
func IsRuleSource(name string) bool {
	return slices.Contains([]string{".gitignore", ".git"}, path.Base(name)) ||
		Dir(name) != "" && slices.Contains([]string{"index", "exclude", "commondir"}, path.Base(name))
}

// View answers for one state of a workspace what git would ignore and what it
// tracks. It reads only what a question needs, once. It is not safe for
// concurrent use.
type View struct {
	files     Files
	workspace string
	dirs      map[string]*directory
}

// NewView returns the view of files, whose root is the absolute path workspace.
func NewView(files Files, workspace string) *View {
	return &View{files: files, workspace: workspace, dirs: map[string]*directory{}}
}

// directory is what holds for the entries of one directory.
type directory struct {
	// prefix leads here from where the rules start, and is empty or ends in '/'.
	prefix  string
	rules   []ruleFile
	matcher *gitignore.Matcher
	// ignoredAt is the outermost ignored directory that is or holds this one.
	ignoredAt string
	absent    bool
	// repositories are those whose work trees hold the directory, outermost first.
	repositories []*repository
}

type ruleFile struct {
	text []byte
	dir  string
}

type repository struct {
	// gitDir is empty if it is unknown.
	gitDir string
	// A workspace path becomes an index entry by losing the work tree's own path,
	// or by gaining the workspace's if the work tree is further up.
	lose, gain string
	// inIgnored says that an outer repository ignores the work tree.
	inIgnored bool

	loaded, unreadable bool
	index              *Index
}

// IgnoredAt returns the outermost ignored path that is or holds name, or "" if
// no rule ignores it. Whether git tracks name is another question.
func (v *View) IgnoredAt(name string, isDir bool) string {
	if name == "." {
		return ""
	}
	parent := v.directory(delta.Dir(name))
	if parent.ignoredAt == "" && parent.ignores(path.Base(name), isDir) {
		return name
	}
	return parent.ignoredAt
}

// Tracking is what the indexes say about a path.
type Tracking int

// The answers of [View.Tracking], from the weakest to the strongest.
const (
	Untracked Tracking = iota
	// Unknown means that an index which might list the path cannot be read.
	Unknown
	// TrackedInIgnored means tracked only by a repository in an ignored
	// directory, such as a dependency that a build has cloned.
	TrackedInIgnored
	Tracked
)

// Tracking looks name up in the index of every repository that holds it.
func (v *View) Tracking(name string) Tracking {
	answer := Untracked
	for _, repo := range v.directory(delta.Dir(name)).repositories {
		if !repo.loaded {
			var err error
			if repo.gitDir != "" {
				repo.index, err = v.files.Index(path.Join(repo.gitDir, "index"))
			}
			repo.loaded, repo.unreadable = true, err != nil || repo.gitDir == ""
		}
		switch {
		case repo.unreadable:
			answer = max(answer, Unknown)
		case repo.index == nil || !repo.index.Tracks(repo.gain+name[len(repo.lose):]):
		case repo.inIgnored:
			answer = max(answer, TrackedInIgnored)
		default:
			return Tracked
		}
	}
	return answer
}

func (d *directory) ignores(entry string, isDir bool) bool {
	return d.matcher != nil && d.matcher.MatchPath(d.prefix+entry, isDir)
}

func (v *View) directory(name string) *directory {
	d, ok := v.dirs[name]
	if !ok {
		d = v.load(name)
		v.dirs[name] = d
	}
	return d
}

func (v *View) load(name string) *directory {
	var d directory
	if abs := v.absolute(name); abs != "/" {
		parent := v.directory(v.local(path.Dir(abs)))
		d = *parent
		d.prefix += path.Base(abs) + "/"
		if d.ignoredAt == "" && parent.ignores(path.Base(abs), true) {
			d.ignoredAt = name
		}
	}
	if name == "." && (d.ignoredAt != "" || len(d.repositories) == 0) {
		// A workspace that some outer repository ignores whole, such as one for the
		// home directory's dotfiles, would have nothing left to review.
		d = directory{repositories: d.repositories}
	}
	if d.absent = d.absent || name != "." && v.files.Mode(name)&unix.S_IFMT != unix.S_IFDIR; d.absent {
		return &d
	}
	if v.files.Mode(path.Join(name, ".git")) != 0 {
		v.enterRepository(&d, name)
	}
	if d.ignoredAt == "" && (!path.IsAbs(name) || len(d.repositories) > 0) {
		d.addRules(v.files.ReadFile(path.Join(name, ".gitignore")))
	}
	return &d
}

func (v *View) enterRepository(d *directory, name string) {
	repo := &repository{gitDir: path.Join(name, ".git")}
	if path.IsAbs(name) {
		repo.gain = below(name, v.workspace) + "/"
	} else if name != "." {
		repo.lose = name + "/"
	}
	if v.files.Mode(repo.gitDir)&unix.S_IFMT != unix.S_IFDIR {
		repo.gitDir = v.follow(name, bytes.TrimPrefix(v.files.ReadFile(repo.gitDir), []byte("gitdir: ")))
	}
	d.repositories = append(slices.Clip(d.repositories), repo)
	// A submodule is tracked, whatever the rules say of its directory.
	if repo.inIgnored = d.ignoredAt != "" && !path.IsAbs(name) && v.Tracking(name) != Tracked; repo.inIgnored {
		return
	}
	*d = directory{repositories: d.repositories}
	if repo.gitDir == "" {
		return
	}
	shared := v.follow(repo.gitDir, v.files.ReadFile(path.Join(repo.gitDir, "commondir")))
	if shared == "" {
		shared = repo.gitDir
	}
	d.addRules(v.files.ReadFile(path.Join(shared, "info/exclude")))
}

func (d *directory) addRules(text []byte) {
	if len(text) == 0 {
		return
	}
	d.rules = append(slices.Clip(d.rules), ruleFile{text, strings.TrimSuffix(d.prefix, "/")})
	d.matcher = gitignore.New("")
	for _, file := range d.rules {
		d.matcher.AddPatterns(file.text, file.dir)
	}
}

// follow resolves a path that a file in dir holds. It returns "" for no path.
func (v *View) follow(dir string, pointer []byte) string {
	switch target := string(bytes.TrimRight(pointer, "\r\n")); {
	case target == "":
		return ""
	case path.IsAbs(target):
		return v.local(path.Clean(target))
	default:
		return v.local(path.Join(v.absolute(dir), target))
	}
}

func (v *View) absolute(name string) string {
	if path.IsAbs(name) {
		return name
	}
	return path.Join(v.workspace, name)
}

// local turns an absolute path into the form that Files takes.
func (v *View) local(abs string) string {
	if abs == v.workspace {
		return "."
	}
	return below(v.workspace, abs)
}

// below returns abs relative to dir if it lies there, and otherwise unchanged.
func below(dir, abs string) string {
	return strings.TrimPrefix(abs, strings.TrimSuffix(dir, "/")+"/")
}
