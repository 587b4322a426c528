package tests

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"patchfs/tests/harness"
)

// commitWork changes a tree in every way that takes another kind of step, and can be repeated.
const commitWork = `
	for f in edit/*; do echo $n >$f; done
	rm -rf made*; mkdir -p made$n/deep; echo $n >made$n/deep/file
	mv left swap; mv right left; mv swap right; echo $n >left/file
	mv file* file$n; chmod $((n % 2 ? 600 : 644)) mode
`

func newCommitEnv(t *testing.T) *harness.Env {
	e := harness.New(t)
	e.Sh(e.Workspace, `mkdir edit left right; for f in edit/{1..10} left/l right/r file mode; do echo old >$f; done`)
	return e
}

func TestCommitSurvivesKilledDaemon(t *testing.T) {
	const workers, killsEach = 4, 50
	for worker := range workers {
		t.Run(fmt.Sprintf("seed %d worker %d", *commitSeed, worker), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(*commitSeed, uint64(worker)))
			e := newCommitEnv(t)
			e.Mount()
			// The kills home in on the commit point, however fast the machine is.
			window, outcomes := 10*time.Millisecond, map[string]int{}
			for n := range killsEach {
				e.SetTimeout(time.Minute)
				e.Sh(e.Mountpoint, fmt.Sprintf("n=%d;%s", n, commitWork))
				shown := harness.ReadTree(t, e.Mountpoint)
				verb, from, to := "commit", harness.ReadTree(t, e.Workspace), shown
				if n%4 == 3 {
					e.Patchfs("commit")
					verb, from, to = "uncommit", to, from
				}
				daemon := e.DaemonPID()
				if open := harness.Descriptors(daemon); !slices.Contains(open, e.Workspace) {
					t.Fatalf("the daemon's main thread has lost its descriptors, which commit reaches through /proc: %q", open)
				}
				exited := startCommit(t, e, e.Command(e.Workspace, "patchfs", verb))
				time.Sleep(time.Duration(random.Int64N(int64(window))))
				harness.Check(t, syscall.Kill(daemon, syscall.SIGKILL))
				reported := <-exited == nil

				recovery := e.Run(e.Workspace, "patchfs", "status")
				if recovery.Code != 0 {
					t.Fatal(recovery)
				}
				got := harness.ReadTree(t, e.Workspace)
				if reported || maps.Equal(got, to) {
					harness.SameTree(t, to, got)
					window = window * 4 / 5
				} else {
					harness.SameTree(t, from, got)
					window = window * 6 / 5
				}
				outcomes[fmt.Sprintf("done: %v, recovered: %v", maps.Equal(got, to), recovery.Stderr != "")]++
				e.Mount()
				harness.SameTree(t, shown, harness.ReadTree(t, e.Mountpoint))
			}
			t.Log(outcomes)
			e.Patchfs("commit")
			harness.SameTree(t, harness.ReadTree(t, e.Mountpoint), harness.ReadTree(t, e.Workspace))
		})
	}
}

// startCommit returns once the command is writing its intent, or has ended.
func startCommit(t *testing.T, e *harness.Env, command *exec.Cmd) <-chan error {
	harness.Check(t, command.Start())
	exited := make(chan error, 1)
	go func() { exited <- command.Wait() }()
	for ; len(exited) == 0; time.Sleep(100 * time.Microsecond) {
		if intents, _ := filepath.Glob(filepath.Join(e.State, "commits", "*", "active")); len(intents) > 0 {
			break
		}
	}
	return exited
}

func TestCommitInterrupted(t *testing.T) {
	t.Parallel()
	e := newCommitEnv(t)
	e.Mount()
	e.Sh(e.Mountpoint, "n=1;"+commitWork+"mkdir many; touch many/{1..3000}")
	want, shown := harness.ReadTree(t, e.Workspace), harness.ReadTree(t, e.Mountpoint)
	command := e.Command(e.Workspace, "patchfs", "commit")
	exited := startCommit(t, e, command)
	_ = command.Process.Signal(os.Interrupt) // It may have finished.
	if <-exited == nil {
		want = shown
	}
	// No other command has had the chance to recover anything.
	harness.SameTree(t, want, harness.ReadTree(t, e.Workspace))
	harness.SameTree(t, shown, harness.ReadTree(t, e.Mountpoint))
}

func TestCommitMovesAnUnreadableDirectory(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Sh(e.Workspace, "mkdir -p old/locked; echo kept >old/locked/file; chmod 0 old/locked")
	e.Mount()
	e.Sh(e.Root, "mv mnt/old mnt/new; patchfs -C mnt commit; chmod 700 ws/new/locked; grep kept ws/new/locked/file; test ! -e ws/old")
}

func TestCommitRefusesAReplacedWorkspace(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Write(e.Workspace, map[string]string{"file": "old\n"})
	e.Mount()
	e.Sh(e.Root, bashAssertions+`
		echo agent >>mnt/file
		mv ws away; fails_with "has gone" patchfs -C mnt commit
		cp -a away ws; fails_with "was replaced" patchfs -C mnt commit
		is "$(patchfs -C mnt status 2>&1 | grep -c 'still shows the old directory')" 1
		rm -r away; fails_with "was replaced" patchfs -C mnt commit
		is "$(cat ws/file)" old
		patchfs -C mnt unmount; patchfs -C ws commit; is "$(xargs <ws/file)" "old agent"`)
}

func TestCommitWhileBothSidesWrite(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Write(e.Workspace, map[string]string{"shared": "agent 00\n-\n-\n"})
	e.Mount()
	// The owner appends to the very file that keeps being committed. The agent writes in
	// place, since reading and saving a copy would drop their lines on any filesystem.
	e.Sh(e.Root, bashAssertions+`
		(for ((n = 1; ; n++)); do echo $n >>mnt/log; test ! -e stop || break; done; echo $n >agent-count) &
		(for ((n = 1; ; n++)); do echo $n >>ws/shared; sleep 0.05; test ! -e stop || break; done; echo $n >owner-count) &
		for round in {1..20}; do
			printf 'agent %02d' $round 1<>mnt/shared
			patchfs -C mnt commit || is $? 3
		done
		touch stop; wait
		patchfs -C mnt commit
		seq $(cat agent-count) | cmp - ws/log
		{ printf 'agent 20\n-\n-\n'; seq $(cat owner-count); } | diff - ws/shared
		is "$(ls -A ws)" $'log\nshared'`)
}

func TestCommitOnFullDisks(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	// Workspace and state are two filesystems here.
	inUserNamespace(t, e)(e.Root, `
		mkdir -p state; mount -t tmpfs -o size=6m tmpfs ws; mount -t tmpfs -o size=8m,mode=700 tmpfs state
		echo old >ws/small; head -c 2M /dev/urandom >ws/large; cp -a ws before
		patchfs mount ws mnt
		echo new >mnt/small; rm mnt/large; mkdir mnt/dir; head -c 2M /dev/urandom >mnt/dir/new; cp -a mnt shown
		for filler in ws/filler:3M state/filler:5M; do
			head -c ${filler#*:} /dev/zero >${filler%:*}
			fails_with "no space left" patchfs -C mnt commit
			rm ${filler%:*}
			diff -r before ws; diff -r shown mnt
		done
		patchfs -C mnt commit; diff -r shown ws
		patchfs -C mnt uncommit; diff -r before ws; diff -r shown mnt
		patchfs -C mnt commit; diff -r shown ws
		patchfs -C mnt unmount`)
}

func TestCommitAcrossAMountPoint(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	inUserNamespace(t, e)(e.Root, `
		mkdir -p ws/volume ws/dir/sub; mount -t tmpfs tmpfs ws/volume; echo file >ws/dir/sub/file; cp -a ws before
		patchfs mount ws mnt
		mv mnt/dir mnt/volume/; cp -a mnt shown
		patchfs -C mnt commit; diff -r shown ws
		patchfs -C mnt uncommit; diff -r before ws; diff -r shown mnt
		patchfs -C mnt unmount`)
}

func TestCommitInReadOnlyDirectory(t *testing.T) {
	t.Parallel()
	e := newCommitEnv(t)
	e.Mount()
	e.Sh(e.Mountpoint, "n=1;"+commitWork)
	shown := harness.ReadTree(t, e.Mountpoint)
	e.Sh(e.Workspace, "chmod 555 edit")
	before := harness.ReadTree(t, e.Workspace)
	// Root may write anywhere.
	if os.Geteuid() != 0 {
		if result := e.Run(e.Workspace, "patchfs", "commit"); result.Code != 1 || !strings.Contains(result.Stderr, filepath.Join(e.Workspace, "edit")) {
			t.Fatalf("want a failure that names the place, got %v", result)
		}
		harness.SameTree(t, before, harness.ReadTree(t, e.Workspace))
	}
	e.Sh(e.Workspace, "chmod 755 edit")
	e.Patchfs("commit")
	harness.SameTree(t, shown, harness.ReadTree(t, e.Workspace))

	// A commit may close a directory that it writes to, and so uncommit must open it.
	e.Sh(e.Mountpoint, "echo last >edit/1; rm edit/2; chmod 555 edit")
	closed := harness.ReadTree(t, e.Mountpoint)
	e.Patchfs("commit")
	harness.SameTree(t, closed, harness.ReadTree(t, e.Workspace))
	e.Patchfs("uncommit")
	harness.SameTree(t, shown, harness.ReadTree(t, e.Workspace))
}

func TestCommitAsRootKeepsOwnersAndMakesNoDevice(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	owner, group := os.Getuid(), os.Getgid()
	if owner == 0 {
		owner, group = 1234, 5678
	}
	e.Sh(e.Workspace, fmt.Sprintf("echo old >file; chown %d:%d file", owner, group))
	e.Mount()
	// Anyone may make the device 0:0.
	e.Sh(e.Mountpoint, "echo new >>file; mknod device c 0 0 || true")
	e.Patchfs("commit")
	e.Sh(e.Workspace, bashAssertions+fmt.Sprintf(`is "$(stat -c %%u:%%g file)" %d:%d; grep new file; is "$(ls -A)" file`, owner, group))
}
