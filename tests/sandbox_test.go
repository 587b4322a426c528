package tests

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"patchfs/tests/harness"
)

// sandboxTest runs scripts under `patchfs run` in one workspace.
type sandboxTest struct {
	*harness.Env
	t *testing.T
}

func newSandboxTest(t *testing.T) sandboxTest {
	t.Parallel()
	return sandboxTest{harness.New(t), t}
}

func (s sandboxTest) command(script string, flags ...string) *exec.Cmd {
	args := append(append([]string{"run"}, flags...), "--", "bash", "-euo", "pipefail", "-c", sandboxPrelude+script)
	return s.Command(s.Workspace, "patchfs", args...)
}

// sandboxPrelude defines `fails CMD` (`set -e` passes over `! CMD`), `bare DIR`,
// `has_landlock VERSION` (444 is landlock_create_ruleset), and clients for the tests' listeners.
const sandboxPrelude = `
fails() { if "$@" 2>/dev/null; then echo "succeeded: $*" >&2; exit 1; fi; }
bare() { test -z "$(ls -A "$1" 2>/dev/null)" || { echo "not empty: $1" >&2; exit 1; }; }
has_landlock() { perl -e 'exit(syscall(444, 0, 0, 1) < shift)' "$1"; }
dial_unix() { perl -MIO::Socket::UNIX -e '($a = shift) =~ s/^@/\0/; exit !IO::Socket::UNIX->new(Peer => $a)' "$1"; }
dial_tcp() { perl -MIO::Socket::INET -e 'exit !IO::Socket::INET->new(shift)' "$1"; }
`

// run runs a script that must succeed.
func (s sandboxTest) run(script string, flags ...string) harness.Result {
	s.t.Helper()
	result := s.Output(s.command(script, flags...))
	if result.Code != 0 {
		s.t.Fatalf("%s\n%s", script, result)
	}
	return result
}

// start runs before, and returns a function that lets the script go on with after and waits for it.
func (s sandboxTest) start(before, after string, flags ...string) (cmd *exec.Cmd, finish func() int) {
	s.t.Helper()
	cmd = s.command(before+"\necho ready; read -r _\n"+after, flags...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdin, err := cmd.StdinPipe()
	harness.Check(s.t, err)
	stdout, err := cmd.StdoutPipe()
	harness.Check(s.t, err)
	harness.Check(s.t, cmd.Start())
	finish = func() int {
		_, _ = io.WriteString(stdin, "\n") // it may have been killed
		_ = cmd.Wait()
		s.t.Log(stderr.String())
		return cmd.ProcessState.ExitCode()
	}
	if line, _ := bufio.NewReader(stdout).ReadString('\n'); line != "ready\n" {
		s.t.Fatalf("the sandbox printed %q and exited with %d", line, finish())
	}
	return cmd, finish
}

func (s sandboxTest) setenv(name, value string) { s.Vars = append(s.Vars, name+"="+value) }

// outside returns a directory that the sandbox sees, as it does not see /tmp.
func (s sandboxTest) outside() string {
	dir, err := os.MkdirTemp("/var/tmp", "patchfs-test")
	harness.Check(s.t, err)
	s.AlsoOwn(dir)
	s.setenv("OUT", dir)
	return dir
}

func (s sandboxTest) listen(network, address string) string {
	listener, err := net.Listen(network, address)
	harness.Check(s.t, err)
	s.t.Cleanup(func() { listener.Close() })
	return listener.Addr().String()
}

func (s sandboxTest) contains(text string, parts ...string) {
	s.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			s.t.Fatalf("%q is missing from:\n%s", part, text)
		}
	}
}

func TestSandboxIsolates(t *testing.T) {
	s := newSandboxTest(t)
	out := s.outside()
	s.Write(out, map[string]string{"file": "real\n"})
	s.Write(s.Root, map[string]string{"in-tmp": ""})
	s.setenv("TMPDIR", out)
	s.setenv("RESOLVER", s.Sh(s.Root, "cat /etc/resolv.conf || true"))
	before := harness.ReadTree(t, out)
	s.run(`
		test "$(cat $OUT/file)" = real
		fails touch $OUT/new; fails tee $OUT/file </dev/null; fails chmod 600 $OUT/file; fails mkdir /new
		fails ln $OUT/file link
		ln -s $OUT/file link; fails tee link </dev/null
		fails test -e ../in-tmp
		touch /tmp/private /run/private /dev/shm/private $XDG_RUNTIME_DIR/private "$(mktemp)"
		test $$ -lt 100 -a $PPID = 1
		test "$(grep -c '^Cap.*:.0*$' /proc/self/status)" = 5
		grep -q 'NoNewPrivs:.1' /proc/self/status
		fails readlink /proc/1/fd/6; fails test -w /proc/sys/kernel/hostname; fails test -w /sys/kernel
		test "$(cat /etc/resolv.conf)" = "$(printf %s "$RESOLVER")"
		test "$(id -u)" = ` + fmt.Sprint(os.Geteuid()))
	harness.SameTree(t, before, harness.ReadTree(t, out))
	s.run(`fails test -e /tmp/private; fails test -e $XDG_RUNTIME_DIR/private`)
}

func TestSandboxPassesOnNoDescriptorOfARealFile(t *testing.T) {
	s := newSandboxTest(t)
	s.Write(s.Workspace, map[string]string{"prompt": "text\n"})
	got := s.Sh(s.Workspace, `patchfs run -- sh -c 'cat; echo x >/proc/self/fd/0; ls /proc/$$/fd' <prompt 20>>prompt 21<.`)
	if got != "text\n0\n1\n2\n" || s.Read(s.Workspace, "prompt") != "text\n" {
		t.Fatalf("output %q, prompt %q", got, s.Read(s.Workspace, "prompt"))
	}
}

func TestSandboxHomeLayer(t *testing.T) {
	s := newSandboxTest(t)
	s.Write(s.Home, map[string]string{".profile": "old\n", ".ssh/key": "k", ".gnupg/key": "k", "dotfiles/aws/key": "k"})
	harness.Check(t, os.Symlink("dotfiles/aws", filepath.Join(s.Home, ".aws")))
	before := harness.ReadTree(t, s.Home)

	result := s.run(`
		echo new >>~/.profile; mkdir -p ~/notes/deep; echo work >~/notes/deep/todo
		bare ~/.ssh; bare ~/.gnupg; bare ~/.aws/; fails cat ~/.ssh/key; fails cat ~/dotfiles/aws/key
		fails mv ~/dotfiles ~/moved; touch file`, "--name", "o")
	s.contains(result.Stderr, "notes")
	if status := s.Patchfs("status"); status != "A file\n" {
		t.Fatalf("status: %q", status)
	}
	s.Patchfs("discard")
	s.Patchfs("undo")
	s.Patchfs("commit")
	s.run(`test "$(cat ~/notes/deep/todo ~/.profile | xargs)" = "work old new"`, "--name", "o")
	s.run(`cat ~/.ssh/key; bare ~/.gnupg`, "--name", "o", "--allow", filepath.Join(s.Home, ".ssh"))
	s.run(`bare ~/.ssh; fails test -e ~/notes`, "--name", "other")
	harness.SameTree(t, before, harness.ReadTree(t, s.Home))
	removal := s.Run(s.Root, "patchfs", "rm", "o")
	s.contains(removal.Stdout+removal.Stderr, "notes")
}

// The usual set-up: the workspace and the state directory are both in the home directory.
func TestSandboxWorkspaceInHome(t *testing.T) {
	for name, runtime := range map[string]string{"runtime directory": "run", "no runtime directory": "missing"} {
		t.Run(name, func(t *testing.T) {
			s := newSandboxTest(t)
			s.Workspace, s.State = filepath.Join(s.Home, "src/project"), filepath.Join(s.Home, ".local/state/patchfs")
			s.setenv("PATCHFS_STATE_DIR", "")
			s.setenv("XDG_RUNTIME_DIR", s.Path(runtime))
			s.Write(s.Workspace, map[string]string{"file": "old\n", ".env": "secret"})
			result := s.run(`
				echo new >file; grep -q +new .turn/diff; fails cat .env
				test -z "$(find ~/.local -type f -o -type s | grep -v /turn/)"`, "--hide", ".env")
			if strings.Contains(result.Stderr, "home") {
				t.Errorf("an untouched home layer is reported: %s", result.Stderr)
			}
			s.run(`fails mv ~/src ~/a; fails mv ~/.local ~/b; test "$(cat file)" = new; cat .turn/help`)
			if got := s.Read(s.Workspace, "file"); got != "old\n" {
				t.Fatalf("the workspace has %q", got)
			}
		})
	}
}

func TestSandboxWorkspaceIsHome(t *testing.T) {
	s := newSandboxTest(t)
	s.Workspace, s.State = s.Home, filepath.Join(s.Home, ".local/state/patchfs")
	s.setenv("PATCHFS_STATE_DIR", "")
	s.setenv("XDG_RUNTIME_DIR", "")
	s.Write(s.Home, map[string]string{".ssh/key": "k"})
	s.run(`
		bare ~/.ssh; fails mv ~/.ssh ~/keys; bare ~/.local/state/patchfs
		apply_patch $'*** Begin Patch\n*** Add File: new\n+text\n*** End Patch'; grep -q +text .turn/diff
		fails apply_patch $'*** Begin Patch\n*** Update File: .ssh/key\n*** Move to: key\n@@\n+more\n*** End Patch'
		fails cat key`)
	s.run(`cat ~/.ssh/key`, "--allow", ".ssh")
	s.Patchfs("commit")
	if got := s.Read(s.Home, "new") + s.Read(s.Home, ".ssh/key"); got != "text\nk" {
		t.Fatalf("the home directory has %q", got)
	}
}

func TestSandboxAllow(t *testing.T) {
	s := newSandboxTest(t)
	out := s.outside()
	s.Workspace, s.State = filepath.Join(out, "src/project"), filepath.Join(out, "state")
	s.setenv("PATCHFS_STATE_DIR", s.State)
	s.Write(s.Workspace, map[string]string{"file": "old\n"})
	s.Write(s.Home, map[string]string{".cache/": "", "login.json": ""})
	s.run(`
		echo real | tee $OUT/new ~/.cache/new ~/login.json file
		bare $OUT/state; fails touch $OUT/state/new; fails mv $OUT/src $OUT/moved; fails ln file $OUT/link`,
		"--allow", out, "--allow", s.Home+"/.cache", "--allow", s.Home+"/login.json")
	got := s.Read(out, "new") + s.Read(s.Home, ".cache/new") + s.Read(s.Home, "login.json") + s.Read(s.Workspace, "file")
	if got != "real\nreal\nreal\nold\n" {
		t.Fatalf("the real files have %q", got)
	}

	for path, cause := range map[string]string{
		"file": "only commit writes", ".": "only commit writes", s.State: "its own state", "/": "no sandbox", out + "/missing": "create it first",
	} {
		result := s.Output(s.command("echo ran", "--name", "refused", "--allow", path))
		if result.Code != 1 || result.Stdout != "" || !strings.Contains(result.Stderr, cause) {
			t.Errorf("--allow %s: %s", path, result)
		}
	}
	if list := s.Patchfs("list"); strings.Contains(list, "refused") {
		t.Errorf("a refused run left an overlay:\n%s", list)
	}
}

func TestSandboxRefusesAllowThroughAPlantedSymlink(t *testing.T) {
	s := newSandboxTest(t)
	s.Write(s.Home, map[string]string{"cache/tool/": ""})
	s.run(`rm -r ~/cache; ln -s /tmp ~/cache`)
	result := s.Output(s.command("echo ran", "--allow", s.Home+"/cache/tool"))
	if result.Code != 1 || result.Stdout != "" || !strings.Contains(result.Stderr, "symlink on the way") {
		t.Fatal(result)
	}
}

func TestSandboxNamesAnObstacleInTheHomeLayer(t *testing.T) {
	s := newSandboxTest(t)
	s.Write(s.Home, map[string]string{"cache/tool/": ""})
	allow := []string{"--allow", s.Home + "/cache/tool"}
	for name, script := range map[string]string{"parent": "rm -r ~/cache; touch ~/cache", "itself": "rmdir ~/cache/tool; touch ~/cache/tool"} {
		s.run(script+"; touch work", "--name", name)
		s.contains(s.Output(s.command("true", append(allow, "--name", name)...)).Stderr, "left a file on the way", "patchfs fork")
		s.Patchfs("-n", name, "fork", name+"-fresh")
		s.run("test -e work", append(allow, "--name", name+"-fresh")...)
	}
}

// Agents confine their own commands with bubblewrap.
func TestSandboxHoldsAnotherSandbox(t *testing.T) {
	s := newSandboxTest(t)
	s.run(`test "$(id -u)" = 0 || bwrap --unshare-all --ro-bind / / --bind . "$PWD" --dev /dev --proc /proc touch nested`)
	if nested := strings.Contains(s.Patchfs("status"), "A nested"); nested != (os.Geteuid() != 0) {
		t.Fatalf("the inner sandbox wrote: %t", nested)
	}
}

func TestSandboxLeavesUnreadInput(t *testing.T) {
	s := newSandboxTest(t)
	got := s.Sh(s.Workspace, `
		seq 100000 >../long; { patchfs run -- sh -c 'read -r _; read -r _'; head -1; } <../long
		seq 3 >../short; while read -r n; do patchfs run -- echo $n; done <../short`)
	if got != "3\n1\n2\n3\n" {
		t.Fatalf("the readers got %q", got)
	}
}

func TestSandboxKeepsLinksOnThePath(t *testing.T) {
	s := newSandboxTest(t)
	s.Write(s.Home, map[string]string{"node/bin/agent": "#!/bin/sh\necho found"})
	got := s.Sh(s.Workspace, `
		chmod +x ~/node/bin/agent; ln -s ~/node $XDG_RUNTIME_DIR/current
		PATH=$XDG_RUNTIME_DIR/current/bin:$PATH patchfs run -- agent`)
	s.contains(got, "found")
}

func TestSandboxSummary(t *testing.T) {
	s := newSandboxTest(t)
	s.contains(s.run(`touch file ~/$'two\nlines'`).Stderr, `"~/two\nlines"`)
	var report struct {
		ChangedPaths int      `json:"changed_paths"`
		HomeChanges  []string `json:"home_changes"`
	}
	harness.Check(t, json.Unmarshal([]byte(s.run("true", "--json").Stderr), &report))
	if report.ChangedPaths != 1 || !slices.Equal(report.HomeChanges, []string{"two\nlines"}) {
		t.Errorf("--json gave %+v", report)
	}

	reader, writer, err := os.Pipe()
	harness.Check(t, err)
	defer writer.Close()
	harness.Check(t, reader.Close())
	cmd := s.command("exit 7")
	cmd.Stderr = writer
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != 7 {
		t.Errorf("with no reader for the summary: %v", err)
	}
}

func TestSandboxWarnsOfHiddenFilesInAnOuterRepository(t *testing.T) {
	s := newSandboxTest(t)
	repository := s.Path("repository")
	s.Write(repository, map[string]string{"part/.env": "secret", "other/key": "secret"})
	s.GitInit(repository)
	s.Must(repository, "git", "worktree", "add", s.Workspace)
	s.contains(s.run("true", "--hide", ".env").Stderr, "git tracks part/.env, so "+repository+"/.git still")
	s.contains(s.run("true", "-C", repository+"/part", "--hide", "/.env", "--hide", "key").Stderr, "git tracks .env, so")
}

func TestSandboxHidesThroughSymlinks(t *testing.T) {
	s := newSandboxTest(t)
	s.Write(s.Workspace, map[string]string{"config [prod]/a.key": "secret", "config [prod]/other": "", "env": ""})
	s.Sh(s.Workspace, `ln -s 'config [prod]' current; ln -s env .env`)
	result := s.run(`fails cat current/a.key; fails cat config*/a.key; cat current/other`, "--hide", "current/*.key", "--hide", ".env")
	s.contains(result.Stderr, "--hide .env leads by a symlink to "+s.Workspace+"/env")
}

func TestSandboxHidesOtherOverlays(t *testing.T) {
	s := newSandboxTest(t)
	out := s.outside()
	s.Write(s.Root, map[string]string{"other/file": ""})
	mount := func(points ...string) {
		for _, point := range points {
			s.Must(s.Root, "patchfs", "mount", "other", point)
		}
	}
	mount(out+"/stale", s.Home+"/stale")
	for _, pid := range s.Daemons() {
		harness.Check(t, syscall.Kill(pid, syscall.SIGKILL))
	}
	mount(out+"/early", s.Home+"/early")
	_, finish := s.start("", `
		for dir in {$OUT,~}/{early,late}; do bare $dir; fails cat $dir/file; fails cat $dir/.turn/help; fails touch $dir/new; done`)
	mount(out+"/late", s.Home+"/late")
	if code := finish(); code != 0 {
		t.Fatalf("exit status %d", code)
	}
}

func TestSandboxHidesBindMountsAsRoot(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can make the bind mount")
	}
	s := newSandboxTest(t)
	s.Write(s.Workspace, map[string]string{"dir/file": ""})
	s.Sh(s.outside(), fmt.Sprintf("mkdir all part; mount --bind %s all; mount --bind %s/dir part", s.Root, s.Workspace))
	s.run(`test -d $OUT/all/ws; bare $OUT/all/ws; bare $OUT/all/state; bare $OUT/part`)
}

// Root could change the modes of what it shares with the machine. This only reads the mounts' flags.
func TestSandboxSharesDevicesReadOnlyAsRoot(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root owns the devices")
	}
	newSandboxTest(t).run(`
		settings=$(find /proc -mindepth 1 -maxdepth 1 ! -type l ! -name '[0-9]*' -ignore_readdir_race)
		for path in /dev/{null,zero,full,random,urandom,tty} /sys $settings; do
			findmnt -no VFS-OPTIONS -M $path | tail -1 | grep -q '^ro,'
		done
		test "$(findmnt -rno TARGET,VFS-OPTIONS | grep -E '^/(proc|sys)[/ ]' | grep -v ' ro,' | cut -d' ' -f1)" = /proc
		if [[ $(bwrap --help) = *--disable-userns* ]]; then fails unshare --user true; fi
		test /dev/stdin -ef /dev/null
		mount_of() { grep mnt_id /proc/self/fdinfo/0; }
		test "$(mount_of)" = "$(mount_of </dev/null)"
		head -c1 /dev/urandom >/dev/null; touch /dev/shm/writable`)
}

func TestSandboxInASubdirectoryNamesTheOuterOverlay(t *testing.T) {
	s := newSandboxTest(t)
	s.Write(s.Workspace, map[string]string{"dir/file": ""})
	s.run("true", "--name", "outer")
	s.contains(s.run("true", "-C", "dir").Stderr, "to resume outer, add -C "+s.Workspace)
}

func TestSandboxLinkedWorktree(t *testing.T) {
	for name, parent := range map[string]func(sandboxTest) string{
		"in tmp":    func(s sandboxTest) string { return s.Root },
		"in home":   func(s sandboxTest) string { return s.Home },
		"elsewhere": sandboxTest.outside,
	} {
		t.Run(name, func(t *testing.T) {
			s := newSandboxTest(t)
			repository := filepath.Join(parent(s), "repository")
			s.Write(repository, map[string]string{"file": "old\n"})
			s.GitInit(repository)
			s.Must(repository, "git", "worktree", "add", "-b", "side", s.Workspace)
			before := harness.ReadTree(t, repository)
			result := s.run(`echo new >file; test "$(git status --short)" = " M file"; git commit -am change || true`)
			s.contains(result.Stderr, "neither move the real branches nor land")
			s.Patchfs("commit")
			harness.SameTree(t, before, harness.ReadTree(t, repository))
			s.contains(s.Read(s.Workspace, "file"), "new")
		})
	}
}

func TestSandboxSharedByRuns(t *testing.T) {
	s := newSandboxTest(t)
	_, finish := s.start("touch first ~/first", "test -e second -a -e ~/second")
	s.run("test -e first -a -e ~/first; touch second ~/second")
	s.contains(s.Patchfs("status"), "A first", "A second")
	if code := finish(); code != 0 || len(s.Mounts()) != 0 {
		t.Fatalf("exit status %d, left mounted: %v", code, s.Mounts())
	}
}

func TestSandboxSignals(t *testing.T) {
	s := newSandboxTest(t)
	cmd, finish := s.start(`trap 'touch stopped; exit 7' TERM; sleep 1000 &`, "wait")
	harness.Check(t, cmd.Process.Signal(syscall.SIGTERM))
	if code := finish(); code != 7 {
		t.Fatalf("exit status %d after SIGTERM", code)
	}

	cmd, finish = s.start(`touch killed; setsid sleep 1000 &`, "sleep 1000")
	harness.Check(t, cmd.Process.Kill())
	finish() // returns only once nothing holds the sandbox's output
	harness.Eventually(t, "the mounts to go", func() bool { return len(s.Mounts()) == 0 })
	s.contains(s.Patchfs("status"), "A stopped", "A killed")
}

func TestSandboxRunsInARow(t *testing.T) {
	s := newSandboxTest(t)
	for range 25 {
		s.Patchfs("run", "--", "true")
		if mounts := s.Mounts(); len(mounts) != 0 {
			t.Fatalf("left mounted: %v", mounts)
		}
	}
	s.Sh(s.Workspace, `seq 24 | xargs -P 6 -n 1 patchfs run -- touch; test "$(patchfs status | grep -c ^A)" = 24`)
}
