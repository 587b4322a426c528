package harness

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// defaultTimeout bounds one test. It only ends hangs, so it is generous.
const defaultTimeout = 3 * time.Minute

// Env is one test's own corner of the machine. When the test ends, its
// processes are stopped, its mounts and files are removed, and a data race or
// panic in any patchfs process fails it.
type Env struct {
	Root       string // holds the directories below; commands start here
	Workspace  string // Root/ws, empty at first
	Mountpoint string // Root/mnt, created by Mount
	State      string // $PATCHFS_STATE_DIR
	Runtime    string // $XDG_RUNTIME_DIR
	Home       string // $HOME

	// Vars is the environment of every command. A later entry overrides an earlier one.
	Vars []string

	t        testing.TB
	watchdog *time.Timer
	owned    []string
}

// New returns an Env that is cleaned up with t.
func New(t testing.TB) *Env {
	t.Helper()
	// Not t.TempDir: its long names overflow a socket address.
	root, err := os.MkdirTemp("", "t")
	Check(t, err)
	root, err = filepath.EvalSymlinks(root)
	Check(t, err)
	Check(t, os.Chmod(root, 0o755))
	e := &Env{
		Root:       root,
		Workspace:  filepath.Join(root, "ws"),
		Mountpoint: filepath.Join(root, "mnt"),
		State:      filepath.Join(root, "state"),
		Runtime:    filepath.Join(root, "run"),
		Home:       filepath.Join(root, "home"),
		t:          t,
		owned:      []string{root},
	}
	Check(t, os.Mkdir(e.Workspace, 0o755))
	Check(t, os.Mkdir(e.Home, 0o755))
	Check(t, os.Mkdir(e.Runtime, 0o700))
	e.Vars = []string{
		e.marker(),
		"PATH=" + BinDir() + ":" + reachablePath(),
		"HOME=" + e.Home,
		"PATCHFS_STATE_DIR=" + e.State,
		"XDG_RUNTIME_DIR=" + e.Runtime,
		"GORACE=atexit_sleep_ms=0 log_path=" + filepath.Join(root, raceLogPrefix),
		"LC_ALL=C.UTF-8",
		"GIT_CONFIG_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=test", "GIT_AUTHOR_EMAIL=test@example.com",
		"GIT_COMMITTER_NAME=test", "GIT_COMMITTER_EMAIL=test@example.com",
	}
	e.watchdog = time.AfterFunc(defaultTimeout, e.endHang)
	t.Cleanup(e.cleanUp)
	return e
}

// reachablePath is $PATH less the directories that this user cannot enter,
// which would turn "not found" into "permission denied".
func reachablePath() string {
	var dirs []string
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if _, err := os.Stat(dir + "/."); err == nil {
			dirs = append(dirs, dir)
		}
	}
	return strings.Join(dirs, ":")
}

// SetTimeout gives the test d from now before it counts as hung.
func (e *Env) SetTimeout(d time.Duration) { e.watchdog.Reset(d) }

// AlsoOwn has a directory outside Root unmounted and removed with it.
func (e *Env) AlsoOwn(dir string) { e.owned = append(e.owned, dir) }

// Path joins elements to Root.
func (e *Env) Path(elements ...string) string {
	return filepath.Join(append([]string{e.Root}, elements...)...)
}

// Write creates or overwrites files below dir, with their parents. A name that
// ends in a slash is a directory.
func (e *Env) Write(dir string, files map[string]string) {
	e.t.Helper()
	for name, content := range files {
		path := filepath.Join(dir, name)
		if strings.HasSuffix(name, "/") {
			Check(e.t, os.MkdirAll(path, 0o755))
			continue
		}
		Check(e.t, os.MkdirAll(filepath.Dir(path), 0o755))
		Check(e.t, os.WriteFile(path, []byte(content), 0o644))
	}
}

// Read returns the content of the file at the joined path.
func (e *Env) Read(elements ...string) string {
	e.t.Helper()
	data, err := os.ReadFile(filepath.Join(elements...))
	Check(e.t, err)
	return string(data)
}

// GitInit makes dir a repository on branch main with all its files committed.
func (e *Env) GitInit(dir string) {
	e.t.Helper()
	e.Sh(dir, "git init -q -b main && git add -A && git commit -q --allow-empty -m start")
}

// Mount mounts Workspace at Mountpoint.
func (e *Env) Mount(flags ...string) {
	e.t.Helper()
	e.Must(e.Root, "patchfs", append([]string{"mount", e.Workspace, e.Mountpoint}, flags...)...)
}

// Unmount unmounts Mountpoint and keeps the changes.
func (e *Env) Unmount() {
	e.t.Helper()
	e.Must(e.Root, "patchfs", "-C", e.Mountpoint, "unmount")
}

// Patchfs runs a command that must succeed on Workspace's overlay, and returns its output.
func (e *Env) Patchfs(args ...string) string {
	e.t.Helper()
	return e.Must(e.Workspace, "patchfs", args...)
}

// Check stops the test if err is not nil.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually waits until done reports true, and stops the test if it never does.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	if !waitFor(done) {
		t.Fatalf("gave up waiting for %s", what)
	}
}

func waitFor(done func() bool) bool {
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// removeAll also removes what a test made unreadable.
func removeAll(root string) error {
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	return os.RemoveAll(root)
}
