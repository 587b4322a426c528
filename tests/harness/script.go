package harness

import (
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/sys/unix"
)

// RunScripts runs each testscript file in dir with its own [Env]. Scripts start
// in $WORK, which by convention holds ws/ and mnt/. They have the condition
// [root] and these commands beside testscript's own:
//
//	[!] patchfs ARG...       short for exec patchfs
//	[!] apply_patch ARG...   short for exec apply_patch
//	[!] sh SCRIPT            run Bash, stopping at the first failure
//	exits CODE CMD ARG...    run CMD, which must exit with CODE
//	eventually CMD ARG...    run CMD until it succeeds
//	gitinit DIR              make DIR a repository with all its files committed
//	[!] sametree A B [NAME...]  compare two trees, less everything called NAME
//	killdaemon [SIGNAL]      signal the only daemon (KILL by default) and wait for its end
func RunScripts(t *testing.T, dir string) {
	t.Helper()
	testscript.Run(t, testscript.Params{
		Dir:                dir,
		RequireUniqueNames: true,
		Setup:              setUpScript,
		Condition: func(name string) (bool, error) {
			if name != "root" {
				return false, os.ErrInvalid
			}
			return os.Geteuid() == 0, nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"patchfs":     program("patchfs"),
			"apply_patch": program("apply_patch"),
			"sh":          cmdSh,
			"exits":       positive(2, cmdExits),
			"eventually":  positive(1, cmdEventually),
			"gitinit":     positive(1, cmdGitInit),
			"killdaemon":  positive(0, cmdKillDaemon),
			"sametree":    cmdSameTree,
		},
	})
}

type envKey struct{}

func envOf(ts *testscript.TestScript) *Env { return ts.Value(envKey{}).(*Env) }

func setUpScript(script *testscript.Env) error {
	e := New(script.T().(testing.TB))
	script.Values[envKey{}] = e
	script.Vars = append(script.Vars, e.Vars...)
	// testscript removes $WORK before the test's own clean-up runs.
	script.Defer(func() {
		e.stopProcesses()
		e.unmountBelow(script.WorkDir)
	})
	return nil
}

func program(name string) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, mustFail bool, args []string) {
		code, err := exitCodeOf(ts.Exec(name, args...))
		ts.Check(err)
		if (code != 0) != mustFail {
			ts.Fatalf("unexpected exit status %d", code)
		}
	}
}

// positive adapts a command that cannot be negated.
func positive(minArgs int, run func(*testscript.TestScript, []string)) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		if negated || len(args) < minArgs {
			ts.Fatalf("this command takes no ! and at least %d arguments", minArgs)
		}
		run(ts, args)
	}
}

func cmdSh(ts *testscript.TestScript, mustFail bool, args []string) {
	program("bash")(ts, mustFail, strictBash(strings.Join(args, " ")))
}

func cmdExits(ts *testscript.TestScript, args []string) {
	want, err := strconv.Atoi(args[0])
	ts.Check(err)
	got, err := exitCodeOf(ts.Exec(args[1], args[2:]...))
	ts.Check(err)
	if got != want {
		ts.Fatalf("exit status %d, want %d", got, want)
	}
}

func cmdEventually(ts *testscript.TestScript, args []string) {
	if !waitFor(func() bool { return ts.Exec(args[0], args[1:]...) == nil }) {
		ts.Fatalf("never succeeded")
	}
}

func cmdGitInit(ts *testscript.TestScript, args []string) { envOf(ts).GitInit(ts.MkAbs(args[0])) }

func cmdKillDaemon(ts *testscript.TestScript, args []string) {
	sig := syscall.SIGKILL
	if len(args) > 0 {
		sig = unix.SignalNum("SIG" + args[0])
	}
	envOf(ts).KillDaemon(sig)
}

func cmdSameTree(ts *testscript.TestScript, mustDiffer bool, args []string) {
	if len(args) < 2 {
		ts.Fatalf("usage: sametree A B [NAME...]")
	}
	t, skip := envOf(ts).t, args[2:]
	diff := ReadTree(t, ts.MkAbs(args[0]), skip...).Diff(ReadTree(t, ts.MkAbs(args[1]), skip...))
	switch {
	case diff == "" && mustDiffer:
		ts.Fatalf("the trees are the same")
	case diff != "" && !mustDiffer:
		ts.Fatalf("the trees differ (-%s +%s):\n%s", args[0], args[1], diff)
	}
}
