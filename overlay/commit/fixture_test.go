package commit

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"patchfs/overlay"
	"patchfs/tests/harness"
)

// files describes a tree. A name that ends in "/" is an empty directory, and
// content that starts with "->" a symbolic link.
type files map[string]string

// A fixture is an unmounted overlay on a scratch workspace.
type fixture struct {
	Target
	t   *testing.T
	dir string
}

var check = harness.Check

func newFixture(t *testing.T, initial files) *fixture {
	t.Helper()
	dir := t.TempDir()
	f := &fixture{t: t, dir: dir}
	f.Name, f.Root, f.StateDir = "test", filepath.Join(dir, "ws"), filepath.Join(dir, "state")
	check(t, os.Mkdir(f.Root, 0o755))
	f.write(initial)
	// An edit within the clock's tick must still differ in time.
	for name, content := range initial {
		if !strings.HasPrefix(content, "->") {
			check(t, os.Chtimes(f.path(name), time.Time{}, time.Unix(1e9, 0)))
		}
	}
	f.open()
	t.Cleanup(func() { _ = f.Overlay.Close() })
	return f
}

func (f *fixture) path(name string) string { return filepath.Join(f.Root, name) }

func (f *fixture) overlayDir() string { return filepath.Join(f.dir, "overlay") }

func (f *fixture) open() {
	f.t.Helper()
	var err error
	f.Overlay, err = overlay.Open(overlay.Options{Dir: f.overlayDir(), Workspace: f.Root, Hidden: func(name string) bool { return f.hidden(name) }})
	check(f.t, err)
}

// write edits the workspace, as the owner.
func (f *fixture) write(tree files) {
	f.t.Helper()
	for name, content := range tree {
		check(f.t, os.MkdirAll(f.path(name[:strings.LastIndex(name, "/")+1]), 0o755))
		if target, isLink := strings.CutPrefix(content, "->"); isLink {
			check(f.t, os.Symlink(target, f.path(name)))
		} else if !strings.HasSuffix(name, "/") {
			check(f.t, os.WriteFile(f.path(name), []byte(content), 0o644))
		}
	}
}

// edit runs the agent's commands: "write PATH TEXT", "rm PATH...", "mv FROM TO",
// "chmod PATH MODE" and "ln PATH TARGET".
func (f *fixture) edit(commands ...string) {
	f.t.Helper()
	for _, command := range commands {
		if err := f.try(command); err != nil {
			f.t.Fatalf("%q: %v", command, err)
		}
	}
}

func (f *fixture) try(command string) error {
	verb, rest, _ := strings.Cut(command, " ")
	name, argument, _ := strings.Cut(rest, " ")
	transact := func(edit func(*overlay.Tx) error) error {
		_, err := f.Overlay.Edit(edit)
		return err
	}
	tree := f.Overlay.Tree()
	switch verb {
	case "write":
		return transact(func(tx *overlay.Tx) error { return tx.WriteFile(name, []byte(argument), 0o644) })
	case "ln":
		return transact(func(tx *overlay.Tx) error { return tx.Symlink(name, argument) })
	case "mv":
		return tree.Rename(f.lookup(filepath.Dir(name)).Handle, filepath.Base(name),
			f.lookup(filepath.Dir(argument)).Handle, filepath.Base(argument), overlay.Replace)
	case "chmod":
		var mode overlay.Mode
		_, _ = fmt.Sscanf(argument, "%o", &mode)
		_, err := tree.SetAttr(f.lookup(name).Handle, overlay.AttrChange{Perm: &mode})
		return err
	}
	for name := range strings.FieldsSeq(rest) {
		if err := tree.Remove(f.lookup(filepath.Dir(name)).Handle, filepath.Base(name), f.lookup(name).Mode.IsDir()); err != nil {
			return err
		}
	}
	return nil
}

func (f *fixture) lookup(name string) overlay.Entry {
	f.t.Helper()
	if name == "." {
		return overlay.Entry{Handle: overlay.RootHandle}
	}
	entry, err := f.Overlay.Tree().Lookup(f.lookup(filepath.Dir(name)).Handle, filepath.Base(name))
	check(f.t, err)
	return entry
}

func (f *fixture) commit(opts Options) (*Result, error) {
	snapshot := f.Overlay.Snapshot()
	defer snapshot.Release()
	return f.Commit(f.t.Context(), snapshot, opts)
}

func (f *fixture) mustCommit(opts Options) *Result {
	f.t.Helper()
	result, err := f.commit(opts)
	check(f.t, err)
	return result
}

func (f *fixture) mustUncommit() {
	f.t.Helper()
	_, err := f.Uncommit(f.t.Context(), nil)
	check(f.t, err)
}

// uncommitted returns the paths that really differ in the overlay.
func (f *fixture) uncommitted() []string {
	f.t.Helper()
	snapshot := f.Overlay.Snapshot()
	defer snapshot.Release()
	changes, err := snapshot.Uncommitted()
	check(f.t, err)
	var paths []string
	for _, c := range changes {
		differs, err := f.Overlay.Differs(c)
		if check(f.t, err); differs {
			paths = append(paths, c.Path)
		}
	}
	return paths
}

// agentReads returns a file as the mount would show it.
func (f *fixture) agentReads(name string) string {
	f.t.Helper()
	snapshot := f.Overlay.Snapshot()
	defer snapshot.Release()
	n, err := snapshot.Lookup(name)
	if check(f.t, err); n == nil {
		return "(absent)"
	}
	data, err := f.Overlay.ReadAll(n)
	check(f.t, err)
	return string(data)
}

// tree describes the workspace. Modes other than the usual ones come before the content.
func (f *fixture) tree() files {
	f.t.Helper()
	tree := files{}
	check(f.t, filepath.WalkDir(f.Root, func(full string, entry fs.DirEntry, err error) error {
		if err != nil || full == f.Root {
			return err
		}
		name := full[len(f.Root)+1:]
		if parent := filepath.Dir(name) + "/"; tree[parent] == "" {
			delete(tree, parent)
		}
		mode := f.stat(name).Mode & 0o7777
		prefix := fmt.Sprintf("(%o)", mode)
		if entry.IsDir() && mode == 0o755 || !entry.IsDir() && mode == 0o644 {
			prefix = ""
		}
		switch entry.Type() {
		case fs.ModeDir:
			tree[name+"/"] = prefix
		case fs.ModeSymlink:
			target, err := os.Readlink(full)
			tree[name] = "->" + target
			return err
		default:
			data, err := os.ReadFile(full)
			tree[name] = prefix + string(data)
			return err
		}
		return nil
	}))
	return tree
}

func (f *fixture) stat(name string) unix.Stat_t {
	f.t.Helper()
	var st unix.Stat_t
	check(f.t, unix.Lstat(f.path(name), &st))
	return st
}

func (f *fixture) expectTree(want files) {
	f.t.Helper()
	expectEqual(f.t, "workspace", want, f.tree())
}

func expectEqual[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func conflictPaths(t *testing.T, err error) []string {
	t.Helper()
	conflict, ok := errors.AsType[*ConflictError](err)
	if !ok {
		t.Fatalf("want a conflict, got %v", err)
	}
	paths := map[string]bool{}
	for _, c := range conflict.Conflicts {
		paths[string(c.Path)] = true
	}
	return slices.Sorted(maps.Keys(paths))
}

// useFaultyDisk sends the following calls through a faultyDisk, until stop is called.
func (f *fixture) useFaultyDisk(before func(step int, op string) error) (d *faultyDisk, stop func()) {
	f.t.Helper()
	attic, err := os.MkdirTemp(f.dir, "attic")
	check(f.t, err)
	fd, err := unix.Open(attic, unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	check(f.t, err)
	d = &faultyDisk{before: before, attic: place{dir: fd}, fds: []int{fd}}
	f.disk = d
	return d, func() {
		f.disk = nil
		d.close()
		check(f.t, os.RemoveAll(attic))
	}
}
