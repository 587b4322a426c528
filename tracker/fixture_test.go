package tracker

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"patchfs/delta"
	"patchfs/overlay"
	"patchfs/tests/harness"
)

// fixture is a tracker over an unmounted overlay.
type fixture struct {
	*Tracker
	t   testing.TB
	dir string
}

var must = harness.Check

// newFixture makes the workspace with a shell script.
func newFixture(t testing.TB, script string) *fixture {
	t.Helper()
	f := &fixture{t: t, dir: t.TempDir()}
	t.Setenv("GIT_CONFIG_GLOBAL", "/dev/null")
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	t.Setenv("XDG_CONFIG_HOME", f.path("config"))
	must(t, os.Mkdir(f.path("ws"), 0o755))
	f.owner(script)
	f.open()
	t.Cleanup(f.close)
	return f
}

func (f *fixture) path(name string) string { return filepath.Join(f.dir, name) }

func (f *fixture) open() {
	f.t.Helper()
	o, err := overlay.Open(overlay.Options{Dir: f.path("overlay"), Workspace: f.path("ws")})
	must(f.t, err)
	f.Tracker, err = Open(o, Options{Dir: f.path("history"), Workspace: f.path("ws")})
	must(f.t, err)
}

func (f *fixture) close() {
	must(f.t, f.Close())
	must(f.t, f.overlay.Close())
}

func (f *fixture) reopen() {
	f.close()
	f.open()
}

// owner runs a script in the workspace.
func (f *fixture) owner(script string) string {
	f.t.Helper()
	cmd := exec.Command("bash", "-ec", "umask 022;"+script)
	cmd.Dir = f.path("ws")
	out, err := cmd.Output()
	must(f.t, err)
	return string(out)
}

func (f *fixture) edit(steps ...func(*overlay.Tx) error) []overlay.Change {
	f.t.Helper()
	changes, err := f.overlay.Edit(func(tx *overlay.Tx) error {
		for _, step := range steps {
			if err := step(tx); err != nil {
				return err
			}
		}
		return nil
	})
	must(f.t, err)
	return changes
}

func write(path, data string) func(*overlay.Tx) error {
	return func(tx *overlay.Tx) error { return tx.WriteFile(path, []byte(data), 0o644) }
}

func remove(path string) func(*overlay.Tx) error {
	return func(tx *overlay.Tx) error { return tx.Remove(path) }
}

func rename(from, to string) func(*overlay.Tx) error {
	return func(tx *overlay.Tx) error { return tx.Rename(from, to) }
}

func chmod(path string, mode overlay.Mode) func(*overlay.Tx) error {
	return func(tx *overlay.Tx) error { return tx.Chmod(path, mode) }
}

// patch edits and records a delta, as a patch request does.
func (f *fixture) patch(id string, steps ...func(*overlay.Tx) error) delta.Record {
	f.t.Helper()
	before := f.overlay.Snapshot()
	defer before.Release()
	changes, diff, exact := delta.Describe(f.Files(f.edit(steps...)))
	rec, err := f.Record(delta.Record{ID: id, Status: delta.Applied, Changes: changes, Exact: exact}, diff)
	must(f.t, err)
	return rec
}

func (f *fixture) ok(_ overlay.Turn, err error) {
	f.t.Helper()
	must(f.t, err)
}

func (f *fixture) text(data []byte, err error) string {
	f.t.Helper()
	must(f.t, err)
	return string(data)
}

func (f *fixture) report() *Status {
	f.t.Helper()
	status, err := f.Status(StatusOptions{})
	must(f.t, err)
	return status
}

func (f *fixture) wantStatus(lines ...string) {
	f.t.Helper()
	if got, want := f.text(f.StatusText()), strings.Join(append(lines, ""), "\n"); got != want {
		f.t.Errorf("status is\n%swant\n%s", got, want)
	}
}

// wantDiff compares a name-status listing, with spaces for its tabs.
func (f *fixture) wantDiff(opts DiffOptions, lines ...string) {
	f.t.Helper()
	var text strings.Builder
	opts.Format = NameStatus
	_, err := f.Diff(&text, opts)
	must(f.t, err)
	if got, want := strings.ReplaceAll(text.String(), "\t", " "), strings.Join(append(lines, ""), "\n"); got != want {
		f.t.Errorf("diff %+v is\n%swant\n%s", opts, got, want)
	}
}
