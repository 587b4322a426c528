package tests

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"patchfs/tests/harness"
)

// The scripts run beside ws/ and mnt/. The agent changes `mine` and caches everything else, missing
// names included; then the owner edits the workspace.
const (
	editsWorkspace = `cd ws; mkdir -p noise moved/sub $(seq -f d%g 20)
		for name in mine patched same-size grown saved deleted mode branch retyped moved/sub/f; do echo one >$name; done
		for dir in d*/; do echo one >$dir/f; done; ln -s one link; touch noise/a noise/b
		git init -q -b main; git add -A; git commit -qm one
		git checkout -qb other; echo other >branch; mkdir added; echo other >added/f; git add -A; git commit -qm other; git checkout -q main`
	editsAgent = `patchfs mount ws mnt; echo agent >>mnt/mine
		diff -r --no-dereference -x mine ws mnt; [ ! -e mnt/new ]; [ ! -e mnt/added ]; [ ! -e mnt/d20/new ]`
	editsOwner = `cd ws; git checkout -q other
		echo owner >mine; echo two >same-size; echo more >>grown; sed -i s/one/saved/ saved; rm deleted; chmod 755 mode
		echo new >new; mkdir -p fresh/sub; echo new >fresh/sub/f; mv moved renamed; rm retyped; mkdir retyped; ln -sfn two link
		for dir in d*/; do echo two >$dir/f; echo new >$dir/new; done; rm -r d1`
	editsShow = `shows() {
			diff -r --no-dereference -x mine ws mnt && [ -x mnt/mode ] && [ ! -e mnt/deleted ] && [ ! -e mnt/moved ] && [ ! -e mnt/d1 ]
		}
		for try in $(seq 200); do shows >/dev/null 2>&1 && break; sleep 0.05; done; shows >&2
		is "$(cat mnt/mine)" $'one\nagent'
		is "$(patchfs -C mnt diff --all --name-status | tr '\t' ' ')" "M mine"
		is "$(grep ^diff mnt/.turn/diff)" "diff --git a/mine b/mine"`
	// Nothing waits between the owner's write and the patch.
	editsPatch = `patch() { printf '*** Begin Patch\n*** Update File: %s\n-%s\n+agent\n*** End Patch\n' "$@"; }
		for file in patched $(seq -f d%g/f 2 20); do
			old=$(cat mnt/$file); echo own >ws/$file
			fails_with "Failed to find" env -C mnt apply_patch "$(patch $file $old)"
			echo OWN >ws/$file; patch $file OWN >mnt/.turn/apply
			is "$(cat mnt/$file)" agent
		done`
)

func TestWorkspaceEdits(t *testing.T) {
	e := harness.New(t)
	for _, script := range []string{editsWorkspace, editsAgent, editsOwner, editsShow, editsPatch} {
		e.Sh(e.Root, bashAssertions+script)
	}
}

func TestWorkspaceEditsPastInotifyLimits(t *testing.T) {
	for _, limit := range []struct {
		name  string
		value int
	}{{"max_inotify_watches", 5}, {"max_inotify_instances", 0}} {
		t.Run(limit.name, func(t *testing.T) {
			e := harness.New(t)
			sh := inUserNamespace(t, e)
			lower := fmt.Sprintf("echo %d >/proc/sys/user/%s", limit.value, limit.name)
			for _, script := range []string{lower, editsWorkspace, editsAgent, editsOwner, editsShow, editsPatch} {
				sh(e.Root, script)
			}
		})
	}
}

func TestWorkspaceEditsAfterQueueOverflow(t *testing.T) {
	e := harness.New(t)
	e.Sh(e.Root, editsWorkspace)
	e.Sh(e.Root, editsAgent)
	daemon := e.DaemonPID()
	harness.Check(t, syscall.Kill(daemon, syscall.SIGSTOP))
	// The kernel merges equal events in a row, so two files take turns. Every later event is lost.
	flooded := e.Run(e.Root, "bash", "-ec", `exec 3>>ws/noise/a 4>>ws/noise/b
		for n in $(seq "$(cat /proc/sys/fs/inotify/max_queued_events)"); do echo >&3; echo >&4; done; `+editsOwner)
	harness.Check(t, syscall.Kill(daemon, syscall.SIGCONT))
	if flooded.Code != 0 {
		t.Fatal(flooded)
	}
	e.Sh(e.Root, bashAssertions+editsShow)
	e.Sh(e.Root, bashAssertions+editsPatch)
}

// TestAgentsMoveSurvivesOwner has the owner work on and around a directory that the agent has moved.
func TestAgentsMoveSurvivesOwner(t *testing.T) {
	const edit = "echo agent >>m/x"
	for _, c := range []struct{ name, agent, owner, added string }{
		{"checkout and back", edit, "git checkout -q moved; look; git checkout -q main", ""},
		{"untouched, checkout and back", "", "git checkout -q moved; look; git checkout -q main", ""},
		{"checkout, back and again", edit, "git checkout -q moved; look; git checkout -q main; look; git checkout -q moved", ""},
		{"stash", "", "git mv d m; look; git stash -q", ""},
		{"stash and pop", edit, "git mv d m; look; git stash -q; look; git stash pop -q", ""},
		{"rename and back", edit, "mv d m; look; mv m d", ""},
		{"made anew", edit, "rm -r d; look; git checkout -q .", ""},
		{"replaced beside an unrelated one", "", "mkdir m; echo u >m/u; cp -a d copy; mv d old; mv copy d; rm -r old", "m/u"},
		{"made anew beside an unrelated one", edit, "rm -r d; mkdir m; echo u >m/u; look; git checkout -q .", "m/u"},
	} {
		for _, mounted := range []bool{true, false} {
			if mounted && c.agent == "" && c.added != "" {
				continue // Between its two renames this is the same move, for all that the mount can tell.
			}
			t.Run(fmt.Sprint(c.name, ", mounted ", mounted), func(t *testing.T) {
				e := harness.New(t)
				e.Write(e.Workspace, map[string]string{"d/x": "x\n", "d/z": "z\n", "d/e/y": "y\n"})
				e.Sh(e.Workspace, `git init -q -b main; git add -A; git commit -qm one
					git checkout -qb moved; git mv d m; git commit -qm two; git checkout -q main`)
				e.Mount()
				e.Sh(e.Mountpoint, "mv d m; "+c.agent)
				want := harness.ReadTree(t, e.Mountpoint, ".git")
				e.Patchfs("turn")
				if !mounted {
					e.Unmount()
				}
				e.Sh(e.Workspace, "look() { patchfs status; ls -R ../mnt; }; "+c.owner)
				if !mounted {
					e.Mount()
				}
				harness.Eventually(t, "the agent's tree", func() bool {
					return e.Run(e.Mountpoint, "bash", "-ec", "[ ! -e d ]; cat m/z m/e/y").Code == 0
				})
				e.Patchfs("status")
				harness.SameTree(t, want, harness.ReadTree(t, e.Mountpoint, ".git"))
				wantOutput(t, "the turn's diff", e.Read(e.Mountpoint, ".turn/diff"))
				e.Patchfs("commit")
				if c.added != "" {
					e.Must(e.Workspace, "rm", c.added)
				}
				harness.SameTree(t, want, harness.ReadTree(t, e.Workspace, ".git"))
			})
		}
	}
}

// TestOwnersEditsShowAfterAgentsCheckouts has git in the mount delete a directory and a link, and make them again.
func TestOwnersEditsShowAfterAgentsCheckouts(t *testing.T) {
	for name, between := range map[string]string{"at once": "", "remounted": "patchfs -C mnt unmount; patchfs mount ws mnt"} {
		t.Run(name, func(t *testing.T) {
			e := harness.New(t)
			e.Write(e.Workspace, map[string]string{"top": "top\n", "d/x": "x\n", "d/z": "z\n", "d/e/y": "y\n"})
			e.Sh(e.Workspace, `ln -s top link; git init -q -b main; git add -A; git commit -qm one
				git checkout -qb bare; git rm -rq d link; git commit -qm two; git checkout -q main`)
			e.Mount()
			e.Sh(e.Mountpoint, "git checkout -q bare; git checkout -q main")
			e.Sh(e.Root, between)
			harness.SameTree(t, harness.ReadTree(t, e.Workspace, ".git"), harness.ReadTree(t, e.Mountpoint, ".git"))

			e.Sh(e.Workspace, "echo owner >>d/x; rm d/z; echo new >d/e/new; ln -sfn d link; git add -A; git commit -qm three")
			wantOutput(t, "the agent's changes", e.Patchfs("diff"))
			harness.SameTree(t, harness.ReadTree(t, e.Workspace, ".git"), harness.ReadTree(t, e.Mountpoint, ".git"))
			wantOutput(t, "git status", e.Sh(e.Mountpoint, "git status --short"))
		})
	}
}

// TestOwnerOverwritesAFileTooLargeToKeep has nothing but inotify tell of the owner's write.
func TestOwnerOverwritesAFileTooLargeToKeep(t *testing.T) {
	const overwrite = "touch -r big ../times; echo owner | dd of=big conv=notrunc status=none; touch -r ../times big"
	for _, c := range []struct {
		name, agent, owner string
		conflict           bool
	}{
		{"deleted", "rm big", overwrite, true},
		{"truncated", "echo agent >big", overwrite, true},
		{"replaced", "echo agent >new; mv new big", overwrite, true},
		{"moved", "mv big new", overwrite, false},
		{"only the ctime moves", "rm big", "mv big away; mv away big; chmod u+w big; ln big link; rm link", false},
	} {
		t.Run(c.name, func(t *testing.T) {
			e := harness.New(t)
			e.Sh(e.Workspace, "head -c 2M /dev/zero >big")
			e.Mount()
			e.Sh(e.Mountpoint, c.agent)
			e.Sh(e.Workspace, c.owner)
			if status := e.Patchfs("status"); strings.Contains(status, "the owner changed it too") != c.conflict {
				t.Errorf("status gives %s", status)
			}
			e.Unmount()
			if commit := e.Run(e.Workspace, "patchfs", "commit"); commit.Code != map[bool]int{true: 3}[c.conflict] {
				t.Error(commit)
			}
			if c.owner == overwrite {
				wantOutput(t, "the owner's bytes", e.Sh(e.Workspace, "head -c 6 *"), "owner")
			}
		})
	}
}
