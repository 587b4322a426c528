package tests

import (
	"strings"
	"testing"

	"patchfs/tests/harness"
)

func TestPatchFromGitDiff(t *testing.T) {
	e := harness.New(t)
	e.Sh(e.Workspace, `seq 50 > moved; seq 100 150 > edited; echo x > run; echo l > to-link; printf 'a\0b' > bin; ln -s run link`)
	e.GitInit(e.Workspace)
	e.Sh(e.Root, `cp -a ws later; cd later; mkdir new; mv moved new; mv edited renamed; printf more >> renamed; chmod +x run renamed
		ln -sf run to-link; ln -sf bin link; printf 'a\0c' > bin; git add -A; git diff --cached --binary > ../change.diff`)
	e.Mount()
	e.Sh(e.Mountpoint, `cat ../change.diff > .turn/apply`)
	harness.SameTree(t, harness.ReadTree(t, e.Path("later"), ".git"), harness.ReadTree(t, e.Mountpoint, ".git"))
}

func TestPatchStaysInsideTheMount(t *testing.T) {
	e := harness.New(t)
	e.Sh(e.Root, `echo a > outside; echo a > ws/f; ln -s ../outside ws/relative; ln -s "$PWD/outside" ws/absolute`)
	e.Mount()
	for _, path := range []string{"../outside", e.Path("outside"), "relative", "absolute", ".turn/ctl"} {
		got := e.Run(e.Mountpoint, "apply_patch", "*** Begin Patch\n*** Delete File: f\n*** Update File: "+path+"\n-a\n+b\n*** End Patch")
		if got.Code != 1 || !strings.HasPrefix(got.Stderr, "patch rejected: ") {
			t.Errorf("%s: %+v, want a rejection", path, got)
		}
	}
	if got := e.Read(e.Root, "outside") + e.Read(e.Mountpoint, "f"); got != "a\na\n" {
		t.Errorf("the files now hold %q", got)
	}
}
