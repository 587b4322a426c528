package state

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"patchfs/delta"
	"patchfs/tests/harness"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var check = harness.Check

func TestHiddenGlobs(t *testing.T) {
	for _, c := range []struct{ glob, hidden, shown string }{
		{".env", ".env a/b/.env .env/inside", ".envrc a.env ."},
		{"*.pem", "a.pem .a.pem x/y/a.pem a.pem/b", "a.pem.txt pem"},
		{"secrets/", "secrets secrets/a x/secrets/a", "secrets2"},
		{"/top", "top top/a", "a/top"},
		{"./top", "top", "a/top"},
		{"config/*.key", "config/a.key", "config x/config/a.key config/sub/a.key"},
		{"config/*", "config/a config/a/b", "config"},
		{"secrets/**", "secrets secrets/a/b", "a/secrets"},
		{"deploy/**/*.{key,crt}", "deploy/a.key deploy/x/y/a.crt", "deploy deploy/x a.key"},
		{"**", "a a/b", "."},
		{`\[x\]`, "[x] a/[x]", "x"},
		{"caf\xe9", "caf\xe9", "caf"},
	} {
		policy := defaultPolicy()
		policy.Hide = []delta.Path{delta.Path(c.glob)}
		check(t, policy.Validate())
		for want, paths := range map[bool]string{true: c.hidden, false: c.shown} {
			for _, path := range strings.Fields(paths) {
				if got := policy.HiddenFunc()(path); got != want {
					t.Errorf("--hide %s: hidden(%q) = %v", c.glob, path, got)
				}
			}
		}
	}
}

func TestRealPathFollowsLinksAsTheKernelDoes(t *testing.T) {
	root := must(filepath.EvalSymlinks(t.TempDir()))
	t.Chdir(root)
	check(t, os.MkdirAll("a/b", 0o755))
	check(t, errors.Join(os.Symlink("a/b", "link"), os.Symlink(root+"/missing", "dangling")))
	for given, want := range map[string]string{"link": "a/b", "link/..": "a", "link/new/dir/": "a/b/new/dir", "dangling": "missing", "": "."} {
		if got := must(RealPath(given)); got != filepath.Join(root, want) {
			t.Errorf("RealPath(%q) = %s, want %s", given, got, want)
		}
	}
}

func newEntry(t *testing.T) *Entry {
	t.Helper()
	t.Setenv("PATCHFS_STATE_DIR", t.TempDir())
	workspace := filepath.Join(t.TempDir(), "caf\xe9")
	check(t, os.Mkdir(workspace, 0o755))
	entry := must(must(Locate()).Prepare("", workspace, workspace+"-mnt"))
	must(entry.Claim()).Release()
	check(t, entry.Save())
	return entry
}

func TestSettingsKeepEveryByte(t *testing.T) {
	entry := newEntry(t)
	entry.Policy.Hide, entry.Policy.PreHook = []delta.Path{"\xff*"}, `"my hook" --flag`
	check(t, entry.Save())
	if got := must(entry.Store.Get(entry.Name)); !reflect.DeepEqual(got, entry) {
		t.Fatalf("stored %+v, loaded %+v", entry, got)
	}
}

func TestNewerSettingsAreRefused(t *testing.T) {
	entry := newEntry(t)
	check(t, os.WriteFile(entry.settingsPath(), []byte(`{"format": 2, "workspace": 7}`), 0o600))
	if _, err := entry.Store.Prepare(entry.Name, entry.Workspace, ""); err == nil || !strings.Contains(err.Error(), "use a newer patchfs") {
		t.Fatal(err)
	}
}

func TestWaiterAtTheGateLearnsOfRemoval(t *testing.T) {
	entry := newEntry(t)
	gate := must(entry.Lock())
	waited := make(chan error)
	go func() {
		_, err := entry.Lock()
		waited <- err
	}()
	check(t, entry.Remove())
	gate.Release()
	if err := <-waited; !errors.Is(err, ErrNotFound) {
		t.Fatal(err)
	}
}

func TestFailedForkLeavesNothing(t *testing.T) {
	entry := newEntry(t)
	failure := errors.New("disk full")
	_, err := entry.Fork("copy", func(fork *Entry) error { return errors.Join(os.Mkdir(fork.Dir, 0o700), failure) })
	if !errors.Is(err, failure) {
		t.Fatal(err)
	}
	if overlays, scratch := must(os.ReadDir(entry.Store.overlaysDir())), must(os.ReadDir(entry.Store.scratchDir())); len(overlays) != 1 || len(scratch) != 0 {
		t.Fatalf("left %v and %v", overlays, scratch)
	}
}

func TestTurnIsSharedOnlyWithThoseWhoCanEnterTheMount(t *testing.T) {
	root := must(os.MkdirTemp("/tmp", "patchfs-test"))
	t.Cleanup(func() { check(t, os.RemoveAll(root)) })
	entry := &Entry{Store: Store{Runtime: "/run/own"}, Workspace: "/usr", Mountpoint: filepath.Join(root, "mnt")}
	for _, c := range []struct {
		perm       os.FileMode
		allowOther bool
		want       string
	}{{0o750, true, "/run/own"}, {0o711, false, "/run/own"}, {0o711, true, sharedRuntime()}} {
		check(t, os.Chmod(root, c.perm))
		if entry.ChooseRuntime(c.allowOther); entry.Runtime != c.want {
			t.Errorf("%+v: the runtime directory is %s", c, entry.Runtime)
		}
	}
}
