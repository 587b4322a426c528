package tests

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"patchfs/tests/harness"
)

// A diskCase is something that works on a local disk and must work alike in a mount.
//
// It runs three times: in a plain directory, which proves the case itself right; in a mount, on files
// from the workspace; and in a mount, on files made there. Both mounts must end with the plain
// directory's tree, also after a remount, and a commit must put that tree in the workspace.
type diskCase struct {
	name  string
	files string     // Bash that creates the files to work on
	steps []diskStep // with a remount between each two
	skip  []string   // names to leave out when comparing trees
}

type diskStep func(diskSite)

// A diskSite is the directory in which a step works.
type diskSite struct {
	*testing.T
	env    *harness.Env
	dir    string
	opened *[]*os.File
}

// bashAssertions names the command that failed, and replaces `!`, which `set -e` ignores.
const bashAssertions = `set -E; trap 'echo "line $LINENO: $BASH_COMMAND" >&2' ERR
	is() { [ "$1" = "$2" ] || { echo "line $BASH_LINENO: got '$1', want '$2'" >&2; exit 1; }; }
	fails_with() { local text; text=$("${@:2}" 2>&1) && is success "$1"; [[ $text == *"$1"* ]] || is "$text" "$1"; }
	names() { echo $(ls -A "$@"); }
`

func inBash(script string) diskStep {
	return func(d diskSite) { d.env.Sh(d.dir, bashAssertions+script) }
}

func (d diskSite) path(name string) string { return filepath.Join(d.dir, name) }

func (d diskSite) check(err error) {
	d.Helper()
	harness.Check(d, err)
}

// open opens a file until the step ends.
func (d diskSite) open(name string, flags int) *os.File {
	d.Helper()
	file, err := os.OpenFile(d.path(name), flags, 0o644)
	d.check(err)
	*d.opened = append(*d.opened, file)
	return file
}

func (d diskSite) is(got, want string) {
	d.Helper()
	if got != want {
		d.Fatalf("got %.200q, want %.200q", got, want)
	}
}

func (d diskSite) holds(name, want string) {
	d.Helper()
	d.is(d.env.Read(d.dir, name), want)
}

func runDiskCases(t *testing.T, cases []diskCase) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			e := harness.New(t)
			e.Sh(e.Workspace, c.files)
			c.runSteps(t, e, e.Workspace, func() {})
			want := harness.ReadTree(t, e.Workspace, c.skip...)
			t.Run("workspace", func(t *testing.T) { c.runMounted(t, c.files, "", want) })
			t.Run("new", func(t *testing.T) { c.runMounted(t, "", c.files, want) })
		})
	}
}

func (c diskCase) runMounted(t *testing.T, workspaceFiles, newFiles string, want harness.Tree) {
	e := harness.New(t)
	e.Sh(e.Workspace, workspaceFiles)
	const inventory = `find . -printf '%p %y %m %s %i %n %T@ %C@\n'`
	untouched := e.Sh(e.Workspace, inventory)
	e.Mount()
	e.Sh(e.Mountpoint, newFiles)
	remount := func() {
		e.Unmount()
		e.Mount()
	}
	c.runSteps(t, e, e.Mountpoint, remount)
	harness.SameTree(t, want, harness.ReadTree(t, e.Mountpoint, c.skip...))
	remount()
	harness.SameTree(t, want, harness.ReadTree(t, e.Mountpoint, c.skip...))
	if e.Sh(e.Workspace, inventory) != untouched {
		t.Fatal("the workspace changed before the commit")
	}
	e.Patchfs("commit")
	harness.SameTree(t, want, harness.ReadTree(t, e.Workspace, c.skip...))
	harness.SameTree(t, want, harness.ReadTree(t, e.Mountpoint, c.skip...))
}

func (c diskCase) runSteps(t *testing.T, e *harness.Env, dir string, between func()) {
	for i, step := range c.steps {
		if i > 0 {
			between()
		}
		var files []*os.File
		step(diskSite{t, e, dir, &files})
		for _, file := range files {
			file.Close()
		}
	}
}

// inUserNamespace returns a function like [harness.Env.Sh] whose scripts, with bashAssertions, all
// run in one new user and mount namespace. There they may mount a tmpfs or lower a limit, and the
// machine stays as it was.
func inUserNamespace(t *testing.T, e *harness.Env) func(dir, script string) string {
	holder := e.Command(e.Root, "unshare", "-Urm", "sh", "-c", "echo && exec sleep infinity")
	ready, err := holder.StdoutPipe()
	harness.Check(t, err)
	harness.Check(t, holder.Start())
	t.Cleanup(func() {
		harness.Check(t, holder.Process.Kill())
		_ = holder.Wait() // reports the kill
	})
	if _, err := ready.Read(make([]byte, 1)); err != nil {
		t.Fatalf("no user namespace: %v", err)
	}
	return func(dir, script string) string {
		t.Helper()
		return e.Must(e.Root, "nsenter", "-t", fmt.Sprint(holder.Process.Pid), "--user", "--mount", "--preserve-credentials",
			"bash", "-euo", "pipefail", "-c", bashAssertions+`cd "$0"; `+script, dir)
	}
}
