package tests

import (
	"os"
	"strings"
	"testing"

	"patchfs/tests/harness"
)

func wantOutput(t *testing.T, what, got string, lines ...string) {
	t.Helper()
	if want := strings.Join(append(lines, ""), "\n"); got != want {
		t.Errorf("%s gives\n%swant\n%s", what, got, want)
	}
}

// Git is the judge of which of the owner's files apply.
func TestGlobalIgnoreRulesAreGits(t *testing.T) {
	const names = `printf '[core]\n\texcludesFile = %s\n'`
	for name, setUp := range map[string]string{
		"default":    `mkdir -p ~/.config/git; mv ~/rules ~/.config/git/ignore`,
		"configured": `mkdir -p ~/.config/git; echo '*.c' > ~/.config/git/ignore; git config --global core.excludesFile '~/rules'`,
		"linked":     names + ` ~/rules > ~/dotfile; ln -s dotfile ~/.gitconfig`,
		"repository": `echo '*.c' > ~/other; git config --global core.excludesFile ~/other; git config core.excludesFile ~/rules`,
		"relative":   `mv ~/rules .; git add rules; git config --global core.excludesFile rules`,
		"included":   names + ` ~/rules > ~/more; git config --global include.path more`,
		"conditional": names + ` ~/rules > ~/yes; ` + names + ` /dev/null > ~/no
			git config --global "includeIf.gitdir:${PWD%/*}/.path" '~/yes'; git config --global includeIf.gitdir:elsewhere/.path no`,
		"odd syntax": `printf '\xef\xbb\xbf[user]\r\n name = Ren\xe9 ; me\r\n[alias]\r\n l = "!f() { git log \\"$@\\"; }; f"\r\n` +
			`[url "git@host:"]\r\n insteadOf = h:\r\n[CORE]\r\n bare-word\r\n EXCLUDESFILE = "~/rules" # mine\r\n' > ~/.gitconfig`,
	} {
		t.Run(name, func(t *testing.T) {
			e := harness.New(t)
			e.Write(e.Workspace, map[string]string{".gitignore": "!keep.swp\n", "tracked.swp": ""})
			e.GitInit(e.Workspace)
			e.Write(e.Home, map[string]string{"rules": "/.idea/\n*.swp"})
			e.Sh(e.Workspace, `mkdir -p .git/info; printf '\xef\xbb\xbf!excluded.swp\n' > .git/info/exclude; `+setUp)
			e.Mount()
			e.Sh(e.Mountpoint, "mkdir .idea; echo x | tee .idea/x a.c a.swp excluded.swp keep.swp tracked.swp")
			wantOutput(t, "git", e.Sh(e.Mountpoint, "git check-ignore .idea a.c *.swp"), ".idea", "a.swp")
			wantOutput(t, "status", e.Patchfs("status"), "A a.c", "A excluded.swp", "A keep.swp", "M tracked.swp", "! .idea/ (1 file)", "! a.swp")
		})
	}
}

func TestAgentCannotChangeTheGlobalIgnoreRules(t *testing.T) {
	for name, c := range map[string]struct{ owner, agent string }{
		"by configuration":        {`true`, `git config core.excludesFile rules`},
		"in the workspace":        {`git config --global core.excludesFile "$PWD/rules"`, `true`},
		"through a link to there": {`mkdir -p ~/.config/git; ln -s "$PWD/../mnt/rules" ~/.config/git/ignore`, `true`},
	} {
		t.Run(name, func(t *testing.T) {
			e := harness.New(t)
			e.Write(e.Workspace, map[string]string{"rules": ""})
			e.GitInit(e.Workspace)
			e.Sh(e.Workspace, c.owner)
			// With one processor, a daemon that polls a file of its own mount hangs every time.
			e.Vars = append(e.Vars, "GOMAXPROCS=1")
			e.Mount()
			e.Sh(e.Mountpoint, "echo '*.c' > rules; touch a.c; "+c.agent)
			if diff := e.Patchfs("diff", "--name-status"); !strings.Contains(diff, "A\ta.c\n") {
				t.Errorf("a.c is left out of\n%s", diff)
			}
		})
	}
}

func TestGlobalIgnoreRulesComeFromTheRealHome(t *testing.T) {
	e := harness.New(t)
	e.GitInit(e.Workspace)
	e.Write(e.Home, map[string]string{".config/git/ignore": "*.swp\n"})
	got := e.Patchfs("run", "--", "sh", "-ec", "echo '*.c' > ~/.config/git/ignore; touch a.c a.swp; cat .turn/status")
	wantOutput(t, "status in the run", got, "A a.c", "! a.swp")
	wantOutput(t, "status after the run", e.Patchfs("status"), "A a.c", "! a.swp")
}

// The summaries read less than the whole diff does, and must agree with it.
func TestSummariesOfLargeFiles(t *testing.T) {
	e := harness.New(t)
	e.Sh(e.Workspace, `seq 200000 | tee appended cut middle same > regrown; { printf '\0'; seq 200000; } | tee binary > binary-same`)
	e.Mount()
	e.Sh(e.Mountpoint, `put() { printf "$2" | dd of="$1" bs=1 seek=588895 conv=notrunc status=none; }
		echo more >> appended; truncate -s -14 cut; put middle 'x\ny'; put same 1; put binary x; put binary-same '\n'
		truncate -s -7 regrown; echo 200000 >> regrown`)
	for _, span := range [][]string{{"diff"}, {"diff", "--turn", "1"}} {
		wantOutput(t, "--name-status", e.Patchfs(append(span, "--name-status")...), "M\tappended", "M\tbinary", "M\tcut", "M\tmiddle")
		wantOutput(t, "--stat", e.Patchfs(append(span, "--stat")...),
			" appended | 1 +", " binary   | Bin", " cut      | 2 --", " middle   | 3 ++-", " 4 files changed, 3 insertions(+), 3 deletions(-)")
		e.Patchfs("turn")
	}
	id := strings.TrimSpace(e.Sh(e.Mountpoint, "git hash-object appended"))
	if got := e.Patchfs("diff", "--name-status", "--json"); !strings.Contains(got, id) {
		t.Errorf("the JSON lacks the blob id %s:\n%s", id, got)
	}
}

func TestStatusSaysWhatLands(t *testing.T) {
	for name, c := range map[string]struct {
		owner, agent string
		want         []string
	}{
		"a link over equal bytes": {`echo 1 | tee a > b`, `ln -f a b`, []string{"M b (hard link)"}},
		"the same link again":     {`echo 1 > a; ln a b`, `rm b; ln a b; touch c`, []string{"A c"}},
		"names that look like more": {`echo 1 > 'a -> b'`, `mv 'a -> b' c; touch 'd (empty directory)' 'e (1).txt'`,
			[]string{`R "a -> b" -> c`, `A "d (empty directory)"`, `A e (1).txt`}},
		"an unreadable directory": {`mkdir -p d/shut; touch d/shut/x; chmod 0 d/shut`, `mv d e`,
			[]string{"D d/shut/ (unreadable directory)", "A e/shut/ (unreadable directory; mode 0000)"}},
		"a lost branch": {`git init -q; git commit -q --allow-empty -m 1; git branch other`, `rm .git/refs/heads/other`,
			[]string{"M .git/ (git data, 1 file; 1 deleted)"}},
	} {
		t.Run(name, func(t *testing.T) {
			if os.Geteuid() == 0 && strings.Contains(c.owner, "chmod 0") {
				c.want = []string{"A e/shut/ (mode 0000)", "R d/shut/x -> e/shut/x"} // Root reads everything.
			}
			e := harness.New(t)
			e.Sh(e.Workspace, c.owner)
			e.Mount()
			e.Sh(e.Mountpoint, c.agent)
			wantOutput(t, "status", e.Patchfs("status"), c.want...)
			e.Patchfs("undo")
			wantOutput(t, "status after undo", e.Patchfs("status"))
		})
	}
}

// Had the discard gone through, the undo that it offers would take back another turn.
func TestDiscardRefusesAPathThatIsOnlyTouched(t *testing.T) {
	e := harness.New(t)
	e.Write(e.Workspace, map[string]string{"dir/touched": "1\n", "rewritten": "2\n"})
	e.Mount()
	e.Sh(e.Mountpoint, "touch dir/touched; echo 2 > rewritten; echo 3 > new")
	for _, name := range []string{"dir", "dir/touched", "rewritten"} {
		if result := e.Run(e.Mountpoint, "patchfs", "discard", "new", name); result.Code != 1 || !strings.Contains(result.Stderr, name+" has no uncommitted") {
			t.Errorf("discard of %s: %s", name, result)
		}
	}
	wantOutput(t, "status", e.Patchfs("status"), "A new")
}

func TestTheStartIsGoneAfterGC(t *testing.T) {
	e := harness.New(t)
	e.Mount()
	e.Sh(e.Mountpoint, "touch a; patchfs turn; patchfs gc --keep 0")
	for _, args := range [][]string{{"diff", "--from", "0"}, {"undo", "--to", "0"}} {
		if result := e.Run(e.Mountpoint, "patchfs", args...); result.Code != 1 || !strings.Contains(result.Stderr, "gc has dropped") {
			t.Errorf("%q: %s", args, result)
		}
	}
}

// These files are never copied, and the diff needs their bytes.
func TestDiffOfMovedFilesOutlivesTheirCommit(t *testing.T) {
	for name, agent := range map[string]string{
		"over a directory":  `rm -r old; mv new old`,
		"swapped":           `mv old tmp; mv new old; mv tmp new`,
		"out of ignored":    `mv build out`,
		"into ignored":      `mv new build/`,
		"large over a file": `mv large old/x`,
	} {
		t.Run(name, func(t *testing.T) {
			e := harness.New(t)
			e.Write(e.Workspace, map[string]string{
				".gitignore": "build/\n", "old/x": "old\n", "new/x": "new\n", "build/x": "built\n", "large": strings.Repeat("\x00", 2<<20),
			})
			e.Mount()
			e.Sh(e.Mountpoint, agent)
			want := e.Patchfs("diff", "--turn", "1", "--binary")
			e.Patchfs("commit")
			if got := e.Patchfs("diff", "--turn", "1", "--binary"); got != want || !strings.Contains(got, "\nindex ") {
				t.Errorf("the diff was\n%.2000s\nand is now\n%.2000s", want, got)
			}
		})
	}
}

func TestUndoAndRedoNameTurnsThatTheLogShows(t *testing.T) {
	e := harness.New(t)
	e.Mount()
	got := e.Sh(e.Mountpoint, `touch a; patchfs turn > /dev/null; touch b
		patchfs undo; patchfs undo; patchfs redo; ls; patchfs redo; ls; patchfs discard > /dev/null; patchfs undo; ls
		patchfs log | cut -d' ' -f2 | xargs`)
	wantOutput(t, "the session", got,
		"Back at the end of turn 1. `patchfs redo` reverses this.", "Back at the start. `patchfs redo` reverses this.",
		"Redone: the files are as at the end of turn 3.", "a", "Redone: the files are as at the end of turn 2.", "a", "b",
		"Back at the end of turn 9. `patchfs redo` reverses this.", "a", "b", "1 2 3 5 7 9 11 13 14")
}

func TestSubmoduleInIgnoredDirectoryIsReviewed(t *testing.T) {
	e := harness.New(t)
	e.Write(e.Root, map[string]string{"lib/a.c": "a\n", "lib/.gitignore": "*.o\n"})
	e.GitInit(e.Path("lib"))
	e.Write(e.Workspace, map[string]string{".gitignore": "vendor/\n"})
	e.GitInit(e.Workspace)
	e.Sh(e.Workspace, "git -c protocol.file.allow=always submodule --quiet add -f ../lib vendor/lib; git clone -q ../lib vendor/cloned")
	e.Mount()
	e.Sh(e.Mountpoint, "echo new | tee vendor/lib/new.c vendor/lib/new.o vendor/cloned/new.c")
	wantOutput(t, "the diff", e.Patchfs("diff", "--name-status"), "A\tvendor/lib/new.c")
}
