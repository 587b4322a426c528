package engine_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"patchfs/engine"
	"patchfs/tests/harness"
	"patchfs/tests/patchcase"
)

func TestMain(m *testing.M) {
	syscall.Umask(0o022)
	os.Exit(m.Run())
}

// disk is a real directory, so that the kernel checks what the engine assumes of its steps.
type disk string

func newDisk(t testing.TB, tree patchcase.Tree) disk {
	dir := t.TempDir()
	tree.Build(t, dir)
	return disk(dir)
}

func (d disk) path(name string) string { return filepath.Join(string(d), name) }

func (d disk) Lstat(name string) (*engine.Info, error) {
	stat, err := os.Lstat(d.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	sys := stat.Sys().(*syscall.Stat_t)
	info := &engine.Info{Mode: stat.Mode(), Size: stat.Size(), UID: sys.Uid, GID: sys.Gid}
	if sys.Nlink > 1 {
		info.Inode = sys.Ino
	}
	if stat.Mode().Type() == fs.ModeSymlink {
		info.Target, err = os.Readlink(d.path(name))
	}
	return info, err
}

func (d disk) ReadFile(name string) ([]byte, error) { return os.ReadFile(d.path(name)) }

func (d disk) CountNames(name string, _ int) (int, error) {
	entries, err := os.ReadDir(d.path(name))
	return len(entries), err
}

func (d disk) step(s engine.Step) error {
	path := d.path(s.Path)
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	switch s.Kind {
	case engine.StepWrite:
		return os.WriteFile(path, s.Data, s.Perm)
	case engine.StepRemove:
		return syscall.Unlink(path)
	case engine.StepRemoveDir:
		return syscall.Rmdir(path)
	case engine.StepChmod:
		return os.Chmod(path, s.Perm)
	case engine.StepSymlink:
		return os.Symlink(string(s.Data), path)
	case engine.StepRename:
	}
	to := d.path(s.To)
	if _, err := os.Lstat(to); err == nil {
		return fs.ErrExist
	}
	return errors.Join(os.MkdirAll(filepath.Dir(to), 0o777), os.Rename(path, to))
}

// apply verifies a patch and carries it out. A verified step must not fail.
func (d disk) apply(t testing.TB, text string, opts engine.Options) (*engine.Action, error) {
	t.Helper()
	patch, err := engine.Parse(text)
	if err != nil {
		return nil, err
	}
	opts.Roots = append([]string{string(d)}, opts.Roots...)
	action, err := engine.Verify(patch, d, opts)
	if err != nil {
		return nil, err
	}
	for _, s := range action.Steps {
		if err := d.step(s); err != nil {
			t.Fatalf("%v\n%s", err, text)
		}
	}
	return action, nil
}

// command does what apply_patch does with its input.
func (d disk) command(t testing.TB, text string) harness.Result {
	t.Helper()
	_, err := engine.ParseCodex(text)
	var action *engine.Action
	if err == nil {
		action, err = d.apply(t, text, engine.Options{AllowRepeats: true})
	}
	if err != nil {
		return harness.Result{Code: 1, Stderr: err.Error() + "\n"}
	}
	return harness.Result{Stdout: action.Summary}
}

// oneFile is a tree in memory that holds the file "f".
type oneFile []byte

func (f oneFile) Lstat(name string) (*engine.Info, error) {
	switch name {
	case ".":
		return &engine.Info{Mode: fs.ModeDir | 0o755}, nil
	case "f":
		return &engine.Info{Mode: 0o644, Size: int64(len(f))}, nil
	}
	return nil, nil
}

func (f oneFile) ReadFile(string) ([]byte, error) { return f, nil }

func (oneFile) CountNames(string, int) (int, error) { return 1, nil }

func (f oneFile) verify(text string, opts engine.Options) (*engine.Action, error) {
	patch, err := engine.Parse(text)
	if err != nil {
		return nil, err
	}
	return engine.Verify(patch, f, opts)
}

func codex(body string) string { return "*** Begin Patch\n" + body + "*** End Patch\n" }

func update(chunks string) string { return codex("*** Update File: f\n" + chunks) }

func wantError(t testing.TB, err error, kind engine.Kind, parts ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("error = %v, want kind %q", err, kind)
	}
	wantText(t, err.Error(), parts...)
}

func wantText(t testing.TB, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%q is missing from:\n%s", part, got)
		}
	}
}
