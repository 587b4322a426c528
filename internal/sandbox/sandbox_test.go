package sandbox

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestProbe(t *testing.T) {
	if err := Probe(); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", t.TempDir())
	if err := Probe(); err == nil || !strings.Contains(err.Error(), "install the package bubblewrap") {
		t.Fatalf("without bwrap: %v", err)
	}
}

func TestRemedyNamesTheSetting(t *testing.T) {
	for _, test := range []struct{ name, value, want string }{
		{"user/max_user_namespaces", "0", "user.max_user_namespaces="},
		{"kernel/unprivileged_userns_clone", "0", "kernel.unprivileged_userns_clone=1"},
		{"kernel/apparmor_restrict_unprivileged_userns", "1", "AppArmor"},
		{"kernel/apparmor_restrict_unprivileged_userns", "0", "container"},
	} {
		got := remedy(func(name string) string { return map[string]string{test.name: test.value}[name] })
		if !strings.Contains(got, test.want) {
			t.Errorf("%s=%s: %q lacks %q", test.name, test.value, got, test.want)
		}
	}
}

func TestResolverBehindLinksIntoRun(t *testing.T) {
	root, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)
	etc, run := filepath.Join(root, "etc"), filepath.Join(root, "run")
	check(t, os.Mkdir(etc, 0o755))
	check(t, os.Mkdir(run, 0o755))
	check(t, os.WriteFile(run+"/stub.conf", nil, 0o644))
	check(t, os.Symlink("stub.conf", run+"/link.conf"))
	check(t, os.Symlink("run", root+"/var-run"))

	for target, shownAt := range map[string]string{
		"../run/stub.conf":     run + "/stub.conf",
		run + "/link.conf":     run + "/link.conf",
		"../var-run/stub.conf": run + "/stub.conf",
	} {
		config := etc + "/resolv.conf"
		check(t, os.Symlink(target, config))
		l := layout{root: {readOnly, root}, run: {kind: scratch}}
		l.showResolver(config)
		if l[shownAt] != (entry{readOnly, run + "/stub.conf"}) {
			t.Errorf("resolv.conf -> %s: nothing at %s in %v", target, shownAt, l)
		}
		check(t, os.Remove(config))
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
