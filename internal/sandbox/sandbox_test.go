package sandbox

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"patchfs/tests/harness"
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

var check = harness.Check
