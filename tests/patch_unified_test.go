package tests

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"patchfs/tests/harness"
)

// sameFiles compares the mount, or the workspace, with the directory "later".
func sameFiles(t *testing.T, e *harness.Env, dir string) {
	t.Helper()
	harness.SameTree(t, harness.ReadTree(t, e.Path("later"), ".git"), harness.ReadTree(t, dir, ".git"))
}

func TestPatchFromEachDiffCommand(t *testing.T) {
	const (
		before = `mkdir -p emptied/deep to-file/deep to-link moved-up d; echo e > emptied/deep/f; echo f > to-file/deep/f; echo l > to-link/f
			seq 30 > moved-up/a; seq 40 90 > moved-up/b; seq 100 130 > d/edited; echo x > 'a b'; echo x > é; printf 'a\0b' > bin; echo 1 > 'end '`
		change = `rm -r emptied to-file to-link; echo new > to-file; ln -s bin to-link; mv moved-up/a up; mv moved-up/b z; rmdir moved-up; mv up moved-up
			mv d/edited 'd/re named '; echo more >> 'd/re named '; chmod +x 'a b' é; printf 'a\0c' > bin; echo 2 > 'end '; touch 'new '`
		padHeaders = ` | sed -E '/^(---|\+\+\+|index|similarity|new|old|deleted) /s/$/  /'`
	)
	for _, command := range []string{
		"git diff --binary HEAD~", "git show --binary", "git format-patch -1 --stdout", "git show --binary v1",
		"git diff --binary --no-prefix HEAD~", "git diff --binary --no-renames HEAD~", "git diff --binary --no-renames HEAD~" + padHeaders,
	} {
		t.Run(command, func(t *testing.T) {
			e := harness.New(t)
			e.Sh(e.Workspace, before)
			e.GitInit(e.Workspace)
			e.Sh(e.Root, "cp -a ws later; cd later; "+change+"; git add -A; git commit -qm change; git tag -am tag v1; "+command+" > ../change.diff")
			start := harness.ReadTree(t, e.Workspace, ".git")
			e.Mount()
			harness.SameTree(t, start, harness.ReadTree(t, e.Mountpoint, ".git")) // The kernel now has it all cached.
			e.Sh(e.Mountpoint, `cat ../change.diff > .turn/verify; cat ../change.diff > .turn/apply`)
			sameFiles(t, e, e.Mountpoint)
			e.Patchfs("undo")
			harness.SameTree(t, start, harness.ReadTree(t, e.Mountpoint, ".git"))
			e.Patchfs("redo")
			e.Unmount()
			e.Mount()
			sameFiles(t, e, e.Mountpoint)
			e.Patchfs("commit")
			sameFiles(t, e, e.Workspace)
		})
	}
}

func TestPatchWithSpacesAfterItsNames(t *testing.T) {
	e := harness.New(t)
	e.Sh(e.Root, `cd ws; echo a > f; echo a > gone; echo a > moved; echo a > run; cp -a . ../later; cd ../later
		echo b > f; rm gone; echo n > new; mv moved renamed; chmod +x run`)
	e.Write(e.Root, map[string]string{"change.diff": "--- a/f  \n+++ b/f \n@@ -1 +1 @@ \n-a\n+b\n" +
		"--- /dev/null \n+++ b/new \n@@ -0,0 +1 @@\n+n\n" +
		"--- old/gone\t2020-01-01 00:00:00 +0000 \n+++ new/gone\t1970-01-01 00:00:00 +0000 \n@@ -1 +0,0 @@\n-a\n" +
		"diff --git a/moved b/renamed \nsimilarity index 100% \nrename from moved \nrename to renamed \n" +
		"diff --git a/run b/run \nold mode 100644 \nnew mode 100755 \n"})
	e.Mount()
	e.Patchfs("apply", "../change.diff")
	sameFiles(t, e, e.Mountpoint)
}

func TestPatchWarnsOfWhatDiffOnlyMentions(t *testing.T) {
	e := harness.New(t)
	e.Sh(e.Root, `echo a > ws/f; mkdir ws/d; cp -a ws later; cd later; echo b > f; echo n > new; rmdir d; echo d > d`)
	e.Mount()
	result := e.Sh(e.Root, `{ diff -ru ws later || true; } | cat > mnt/.turn/apply; cat mnt/.turn/result`)
	for _, want := range []string{"M f\n", "only mentions it: Only in later: new", "only mentions it: File ws/d is a directory"} {
		if !strings.Contains(result, want) {
			t.Errorf("%q is missing from:\n%s", want, result)
		}
	}
}

func TestPatchKeepsDirectoriesThatAreNotItsOwn(t *testing.T) {
	e := harness.New(t)
	e.Sh(e.Workspace, `mkdir -p above/open w/{hiding,linked,cwd,shut/in,full,refilled}; ln -s linked w/link; echo s > w/hiding/secret
		for d in above/open w/{hiding,linked,cwd,shut/in,full,refilled}; do echo a > $d/f; done; touch w/full/other; chmod 555 w/shut; chmod 700 w/refilled`)
	e.Mount("--writable", "above/open", "--writable", "w", "--hide", "secret")
	remove := func(name string) string { return "--- a/" + name + "\n+++ /dev/null\n@@ -1 +0,0 @@\n-a\n" }
	add := func(name string) string { return "--- /dev/null\n+++ b/" + name + "\n@@ -0,0 +1 @@\n+a\n" }
	for _, dir := range []string{"w/full", "w/hiding"} {
		e.Write(e.Root, map[string]string{"change.diff": remove(dir+"/f") + add(dir)})
		if got := e.Run(e.Mountpoint, "patchfs", "apply", "../change.diff"); got.Code != 1 || !strings.Contains(got.Stderr, "names that the diff does not remove") {
			t.Errorf("a file in place of %s: %s", dir, got)
		}
	}
	e.Write(e.Root, map[string]string{
		"change.diff": remove("above/open/f") + remove("w/hiding/f") + remove("w/link/f") + remove("w/shut/in/f") + remove("w/refilled/f") + add("w/refilled/g"),
		"in-cwd.json": fmt.Sprintf(`{"cwd": "w/cwd", "patch": %q}`, remove("f")),
	})
	e.Sh(e.Mountpoint, `cat ../change.diff > .turn/apply; cat ../in-cwd.json > .turn/apply
		test ! -e above/open; test "$(stat -c %a w/refilled)" = 700; ls -d above w/hiding w/link/. w/cwd; test $UID = 0 || ls w/shut/in`)
}

// Names come from a small set, so that files, links and directories keep replacing each other.
func TestPatchFromRandomCommitSeries(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			name := func() string {
				return []string{"a", "b", "c", "d", "a/x", "a/y", "b/x", "b/x/z", "c/x/z"}[random.IntN(9)]
			}
			commits := func(count int) string {
				script := `room() { rm -rf "$1"; d=$1; while d=$(dirname "$d"); [ "$d" != . ]; do [ -d "$d" ] || rm -f "$d"; done; mkdir -p "$(dirname "$1")"; }
					plain() { [ -f "$1" ]; }; `
				for i := range count {
					for range 3 {
						script += fmt.Sprintf("f=%s g=%s n=%d; ", name(), name(), random.IntN(1e6)) + []string{
							`room $f; seq $n $((n+30)) > $f`, `room $f; seq $n $((n+30)) > $f`, `room $f; ln -s /$n $f`, `rm -rf $f`,
							`if plain $f; then echo $n >> $f; fi`, `if plain $f; then chmod +x $f; fi`, `if plain $f; then : > $f; fi`,
							`if plain $f; then mv $f ../t; room $g; mv ../t $g; fi`, `if plain $f; then cp $f ../t; room $g; mv ../t $g; fi`,
						}[random.IntN(9)] + "\n"
					}
					script += fmt.Sprintf("echo %d >> log; git add -A; git commit -qm 'step %d'\n", i, i)
				}
				return script + "find . -path ./.git -prune -o -type d -empty -print0 | xargs -0r rmdir -p --ignore-fail-on-non-empty 2>/dev/null || true"
			}
			e := harness.New(t)
			e.GitInit(e.Workspace)
			e.Sh(e.Workspace, commits(6))
			e.Sh(e.Root, "cp -a ws later; cd later; "+commits(25)+"; git format-patch -25 -C -C --stdout > ../series; git log -25 --reverse -p > ../log")
			e.Mount()
			for _, file := range []string{"series", "log"} {
				e.Sh(e.Mountpoint, "cat ../"+file+" > .turn/verify && cat ../"+file+" > .turn/apply || { cat .turn/result; false; }")
				sameFiles(t, e, e.Mountpoint)
				e.Patchfs("undo")
			}
			e.Patchfs("redo")
			e.Patchfs("commit")
			sameFiles(t, e, e.Workspace)
		})
	}
}

func TestPatchWithHeadersThatPeopleWrite(t *testing.T) {
	e := harness.New(t)
	e.Sh(e.Root, `cd ws; echo a > f; echo a > gone; echo a > old; : > empty; cp -a . ../later; cd ../later
		echo b > f; rm gone old; for name in pasted 'no mode' no-null empty; do echo '*** Begin Patch' > "$name"; done`)
	const fills = "@@ -0,0 +1 @@\n+*** Begin Patch\n"
	e.Write(e.Root, map[string]string{"change.diff": "Here is the change:\n" +
		"diff --git a/no mode b/no mode\n--- /dev/null\n+++ b/no mode\n" + fills +
		"diff --git a/gone b/gone\n--- a/gone\n+++ /dev/null\n@@ -1 +0,0 @@\n-a\n" +
		"--- a/f    2020-01-01 10:00:00.123456789 +0100\n+++ b/f 2020-01-01 10:00:00 +0100\n@@ -1 +1 @@\n-a\n+b\n" +
		"--- a/old  2020-01-01 10:00:00 +0000\n+++ b/old  1970-01-01 00:00:00.000000000 +0000\n@@ -1 +0,0 @@\n-a\n" +
		"--- /dev/null\n+++ b/pasted   2020-01-01 10:00:00 +0000\n" + fills +
		"--- a/no-null\n+++ b/no-null\n" + fills + "--- a/empty\n+++ b/empty\n" + fills})
	e.Mount()
	e.Patchfs("apply", "--dry-run", "../change.diff")
	e.Patchfs("apply", "../change.diff")
	sameFiles(t, e, e.Mountpoint)
}

func TestPatchRefusalsNameTheirCause(t *testing.T) {
	e := harness.New(t)
	e.Write(e.Workspace, map[string]string{"f": "a\n", "accent": "e\u0301\n"})
	e.Mount()
	const (
		diff    = "diff --git a/f b/f\n--- a/f\n+++ b/f\n@@ -1 +1 @@\n-a\n+b\n"
		raw     = "cat ../patch > .turn/apply"
		command = "patchfs apply ../patch"
	)
	for _, c := range []struct{ route, patch, want string }{
		{raw, diff + turnAdd("new", "n"), "Send the two separately"},
		{raw, "\x1b[1m" + diff, "--color=never"},
		{raw, "```diff\n" + diff + "```\n", "without the code fence"},
		{raw, `{"id": "7"}`, `"patch" is missing`},
		{raw, diff + "diff --cc g\nindex 1,2..3\nBinary files differ\n", "--first-parent"},
		{raw, "diff --git a/f b/g\nnew file mode 100644\nrename from f\nrename to g\n", "more than one of"},
		{raw, "diff --git a/g b/g\nnew file mode 100644\ndeleted file mode 100644\n", "more than one of"},
		{command, strings.ReplaceAll(diff, "\n", "\r"), "CR alone"},
		{command, "*** Begin Patch\n*** Update File: accent\n-é\n+e\n*** End Patch\n", `"e\u0301"`},
	} {
		e.Write(e.Root, map[string]string{"patch": c.patch})
		if got := e.Sh(e.Mountpoint, "if ! "+c.route+"; then cat .turn/result; fi"); !strings.Contains(got, c.want) {
			t.Errorf("%q: %q is missing from:\n%s", c.patch, c.want, got)
		}
	}
	harness.SameTree(t, harness.ReadTree(t, e.Workspace), harness.ReadTree(t, e.Mountpoint))
}
