package tests

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"patchfs/delta"
	"patchfs/tests/harness"
)

func cliWant(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("no %q in:\n%s", part, text)
		}
	}
}

func TestEveryReportHasJSON(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Write(e.Workspace, map[string]string{"a.txt": "a\n"})
	check := func(want string, args ...string) {
		t.Helper()
		result := e.Run(e.Root, "patchfs", append([]string{"--json", "-n", "one"}, args...)...)
		if result.Code != 0 || !json.Valid([]byte(result.Stdout)) || strings.Contains(result.Stdout, ": null") {
			t.Fatalf("%v: %v", args, result)
		}
		cliWant(t, result.Stdout, want)
	}
	check(`"turn_dir": "`+e.Runtime, "mount", e.Workspace, e.Mountpoint)
	check(`"changes": []`, "status")
	check(`"files": []`, "diff")
	check(`"changes": []`, "commit")
	e.Write(e.Root, map[string]string{"p": "*** Begin Patch\n*** Add File: b.txt\n+b\n*** End Patch\n"})
	check(`"applied"`, "apply", "p")
	check(`"path": "b.txt"`, "status")
	check(`+b\n`, "diff")
	check(`"label": "second"`, "turn", "second")
	check(`"warnings": []`, "log")
	check(`"restores": 0`, "undo")
	check(`"kind": "redo"`, "redo")
	check(`"name": "two"`, "fork", "two")
	check(`"dry_run": true`, "commit", "--dry-run")
	check(`"op": "add"`, "commit")
	check(`"op": "delete"`, "uncommit")
	check(`"conflicts": []`, "sync")
	check(`"kind": "discard"`, "discard")
	check(`[]`, "approvals")
	check(`"freed_bytes"`, "gc")
	check(`"state": "mounted"`, "list")
	check(`"was_mounted": true`, "unmount")
	check(`"home_changes": []`, "rm", "one")
	check(`"format": 1`, "version")
	check(`"check": "bubblewrap"`, "doctor")
}

func TestConflictIsReportedAsJSON(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Mount()
	e.Write(e.Mountpoint, map[string]string{"a.txt": "agent\n"})
	e.Write(e.Workspace, map[string]string{"a.txt": "owner\n"})
	result := e.Run(e.Workspace, "patchfs", "commit", "--json")
	var report struct{ Conflicts []struct{ Path string } }
	harness.Check(t, json.Unmarshal([]byte(result.Stdout), &report))
	if result.Code != 3 || len(report.Conflicts) != 1 || report.Conflicts[0].Path != "a.txt" {
		t.Fatal(result)
	}
}

func TestEveryCommandHasAnExampleAndAManualEntry(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	manual := e.Must(e.Root, "patchfs", "man")
	docs := e.Read("..", "docs", "commands.md")
	commands := regexp.MustCompile(`(?m)^([a-z]+)\t`).FindAllStringSubmatch(e.Must(e.Root, "patchfs", "__complete", ""), -1)
	if len(commands) < 24 {
		t.Fatalf("completion offers only %v", commands)
	}
	for _, command := range commands {
		if name := command[1]; name != "help" {
			cliWant(t, e.Must(e.Root, "patchfs", name, "--help"), "Examples:\n  ")
			cliWant(t, manual, "\n\\fB"+name+"\\fP")
			cliWant(t, docs, "`"+name)
		}
	}
	for _, shell := range []string{"bash", "zsh", "fish"} {
		cliWant(t, e.Must(e.Root, "patchfs", "completion", shell), "__complete")
	}
}

func TestOddAndLongPathsSurvive(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	const odd = "caf\xe9 \\, a\nb"
	long := filepath.Join(e.Root, strings.Repeat("s", 200), strings.Repeat("t", 200), odd)
	e.Workspace, e.Mountpoint = e.Path("ws "+odd), e.Path("mnt "+odd)
	e.Vars = append(e.Vars, "PATCHFS_STATE_DIR="+long, "XDG_RUNTIME_DIR=")
	e.Write(e.Workspace, map[string]string{"secret\xff": "x\n"})
	e.Mount("--hide", "secret\xff")
	e.Write(e.Mountpoint, map[string]string{odd: "new\n", "other": "new\n"})
	cliWant(t, e.Read(e.Mountpoint, ".turn", "status"), delta.Quote(odd))
	e.Must(e.Mountpoint, "patchfs", "commit", odd)
	e.Unmount()

	var listed []struct{ Workspace delta.Path }
	harness.Check(t, json.Unmarshal([]byte(e.Patchfs("list", "--json")), &listed))
	if len(listed) != 1 || string(listed[0].Workspace) != e.Workspace {
		t.Fatalf("listed %q", listed)
	}
	if got := e.Patchfs("status"); got != "A other\n" || e.Read(e.Workspace, odd) != "new\n" {
		t.Fatalf("status after committing one path: %q", got)
	}
	e.Mount()
	if _, err := os.Lstat(filepath.Join(e.Mountpoint, "secret\xff")); !os.IsNotExist(err) {
		t.Fatalf("the hidden file: %v", err)
	}
	e.KillDaemon(syscall.SIGKILL)
	e.Mount()
	e.Unmount()
	if mounts := e.Mounts(); len(mounts) > 0 {
		t.Fatalf("still mounted: %q", mounts)
	}
}

func TestWorkspaceMayHoldPatchfsOwnFiles(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Write(e.Home, map[string]string{"project/a.txt": "a\n", ".local/state/other": "o\n"})
	e.Vars = append(e.Vars, "PATCHFS_STATE_DIR=", "XDG_STATE_HOME=")
	e.Workspace = e.Home
	e.Mount()
	if info, err := os.Stat(filepath.Join(e.Home, ".local/state/patchfs")); err != nil || info.Mode().Perm() != 0o700 {
		t.Fatalf("the state directory: %v, %v", info, err)
	}
	// A mount made later inside the workspace does not show through either.
	e.Must(e.Home, "patchfs", "mount", "project", "inner", "--name", "inner")
	want := ".local\n.local/state\n.local/state/other\ninner\nproject\nproject/a.txt\n"
	if got := e.Sh(e.Mountpoint, "find . -mindepth 1 -printf '%P\\n' | LC_ALL=C sort"); got != want {
		t.Fatalf("the mount shows:\n%s", got)
	}
	e.Sh(e.Mountpoint, "! mkdir .local/state/patchfs; echo b > b.txt")
	e.Must(e.Mountpoint, "patchfs", "commit")
	cliWant(t, e.Read(e.Home, "b.txt"), "b\n")
}

func TestDaemonStaysOffItsMount(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Write(e.Root, map[string]string{"mnt/": ""})
	e.Must(e.Mountpoint, "patchfs", "mount", "../ws", ".")
	if cwd, err := os.Readlink(fmt.Sprintf("/proc/%d/cwd", e.DaemonPID())); err != nil || cwd != "/" {
		t.Fatalf("the daemon is in %q (%v)", cwd, err)
	}
}

func TestClosedPipeEndsQuietly(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Mount()
	e.Sh(e.Mountpoint, "seq 200000 > long.txt")
	for _, mounted := range []bool{true, false} {
		result := e.Run(e.Workspace, "bash", "-c", "patchfs diff | head -n 1")
		if result.Stdout != "diff --git a/long.txt b/long.txt\n" || result.Stderr != "" {
			t.Fatalf("mounted %v: %v", mounted, result)
		}
		cliWant(t, e.Patchfs("status"), "A long.txt")
		e.Unmount()
	}
}

func TestUnreadDiffDoesNotHoldUpUnmount(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Mount()
	e.Sh(e.Mountpoint, "seq 500000 > long.txt")
	diff := e.Command(e.Workspace, "patchfs", "diff")
	out, err := diff.StdoutPipe()
	harness.Check(t, err)
	harness.Check(t, diff.Start())
	_, err = out.Read(make([]byte, 1))
	harness.Check(t, err)
	e.Unmount()
	harness.Check(t, out.Close())
	if diff.Wait() == nil {
		t.Fatal("a diff that was cut short reported success")
	}
}

func TestDoctorNamesFixes(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	cliWant(t, e.Must(e.Root, "patchfs", "doctor"), "/dev/fuse", "fusermount3", "user namespaces", "bubblewrap", "inotify", "free space", "stale mounts")
	e.Mount("--name", "dead")
	e.KillDaemon(syscall.SIGKILL)
	result := e.Run(e.Root, "env", "PATH=/nowhere", filepath.Join(harness.BinDir(), "patchfs"), "doctor")
	if result.Code != 1 {
		t.Fatal(result)
	}
	cliWant(t, result.Stdout, "install the fuse3 package", "install the bubblewrap package", e.Mountpoint, "`patchfs -n dead unmount`")
}

func TestMountWithoutFUSE(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	// This sandbox has a /dev without the FUSE device.
	result := e.Run(e.Root, "bwrap", "--bind", "/", "/", "--dev", "/dev", "patchfs", "mount", "ws", "mnt")
	if result.Code != 1 {
		t.Fatal(result)
	}
	cliWant(t, result.Stderr, "FUSE is not available", "modprobe fuse")
	if _, err := os.Lstat(e.Mountpoint); !os.IsNotExist(err) || e.Must(e.Root, "patchfs", "list") != "" {
		t.Fatalf("the failed mount left something behind (%v)", err)
	}
}

func TestRootCannotCommandAnotherUsersOverlay(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("it takes root to be two users; make test runs this as root too")
	}
	t.Parallel()
	e := harness.New(t)
	e.Sh(e.Root, "chmod 755 . && chown -R 65534 .")
	const owner = "setpriv --reuid 65534 --regid 65534 --clear-groups "
	e.Sh(e.Root, owner+"bash -ec 'patchfs mount ws mnt; echo a > mnt/a.txt'")
	for _, where := range []string{"at the socket", "without a daemon"} {
		result := e.Run(e.Workspace, "patchfs", "commit")
		if result.Code != 1 || !strings.Contains(result.Stderr, "belongs to user 65534") || len(harness.ReadTree(t, e.Workspace)) > 0 {
			t.Fatalf("%s: %v", where, result)
		}
		e.Sh(e.Root, owner+"patchfs unmount ws")
	}
}
