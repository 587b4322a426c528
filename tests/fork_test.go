package tests

import (
	"fmt"
	"maps"
	"testing"

	"patchfs/tests/harness"
)

// TestForkAfterItsMoveIsCommitted has an overlay commit directory moves that its fork has too.
func TestForkAfterItsMoveIsCommitted(t *testing.T) {
	const edit = "sed -i s/two/TWO/ "
	for name, c := range map[string]struct{ shared, own string }{
		"untouched":      {"mv d m", "echo more >> top"},
		"edited":         {"mv d m", edit + "m/x; echo more >> m/e/y; echo new > m/e/new"},
		"edited before":  {"echo more >> d/x; mv d m", "rm m/e/y; chmod +x m/z"},
		"moved out":      {"mv d m", "mv m/z z; mv m/e e; " + edit + "e/y"},
		"both moved":     {"mv d m; mv m/e e", edit + "e/y"},
		"into a new one": {"mkdir -p a/b; mv d a/b/m", edit + "a/b/m/x"},
		"name reused":    {"mv d m; mkdir d; echo other > d/x", edit + "m/x; echo new > d/new"},
		"in a chain":     {"mv other old; mv d other", edit + "other/x old/x"},
		"swapped":        {"mv d t; mv other d; mv t other", edit + "other/x d/x"},
		"up":             {"mv d/e t; rm -r d; mv t d", edit + "d/y"},
		"parent moved":   {"mv d/e d/g", "mv d m; " + edit + "m/g/y"},
		"over another":   {"rm -r other; mv d other", edit + "other/x"},
	} {
		for _, variant := range []struct{ mounted, takenBack bool }{{true, false}, {false, false}, {true, true}, {false, true}} {
			t.Run(fmt.Sprintf("%s %+v", name, variant), func(t *testing.T) {
				mounted := variant.mounted
				const text = "one\ntwo\nthree\n"
				e := harness.New(t)
				plain, forked := e.Path("plain"), e.Path("forked")
				for _, dir := range []string{e.Workspace, plain} {
					e.Write(dir, map[string]string{"top": text, "d/x": text, "d/z": "z\n", "d/e/y": text, "d/e/f/w": "w\n", "other/x": "0\n" + text, "other/o": "o\n"})
				}
				fork := func(args ...string) string {
					return e.Must(e.Home, "patchfs", append([]string{"-n", "fork"}, args...)...)
				}
				mountFork := func() { e.Must(e.Home, "patchfs", "mount", e.Workspace, forked, "--name", "fork") }
				e.Mount()
				e.Sh(e.Mountpoint, c.shared)
				e.Patchfs("fork", "fork")
				mountFork()
				e.Sh(forked, c.own)
				e.Sh(plain, c.shared+"; "+c.own)
				want := harness.ReadTree(t, plain)
				harness.SameTree(t, want, harness.ReadTree(t, forked))
				turn, uncommitted := e.Read(forked, ".turn/diff"), fork("diff")

				if !mounted {
					fork("unmount")
				}
				e.Must(e.Mountpoint, "patchfs", "commit")
				if mounted {
					landed := harness.ReadTree(t, e.Workspace)
					wantOutput(t, "the fork's turn", e.Read(forked, ".turn/diff")+"\n", turn)
					harness.SameTree(t, want, harness.ReadTree(t, forked))
					fork("undo")
					harness.SameTree(t, landed, harness.ReadTree(t, forked))
					fork("redo")
					harness.SameTree(t, want, harness.ReadTree(t, forked))
				}
				if variant.takenBack {
					fork("status")
					fork("turn")
					e.Must(e.Mountpoint, "patchfs", "uncommit")
					wantOutput(t, "the fork's uncommitted changes", fork("diff")+"\n", uncommitted)
					if mounted {
						harness.SameTree(t, want, harness.ReadTree(t, forked))
						wantOutput(t, "the fork's next turn", e.Read(forked, ".turn/diff"))
					}
				}
				fork("commit")
				harness.SameTree(t, want, harness.ReadTree(t, e.Workspace))
				if !mounted {
					mountFork()
				}
				harness.SameTree(t, want, harness.ReadTree(t, forked))
				wantOutput(t, "the fork's status", e.Read(forked, ".turn/status"))
			})
		}
	}
}

// TestForkOfRandomChanges has an overlay commit everything that its fork started with.
func TestForkOfRandomChanges(t *testing.T) {
	for round := range *commitRounds {
		t.Run(fmt.Sprintf("seed %d round %d", *commitSeed, round), func(t *testing.T) {
			t.Parallel()
			e, random := randomWorkspace(t, round, 40)
			e.Mount()
			t.Log(e.Sh(e.Mountpoint, commitRandomScript(random, 25)))
			e.Patchfs("fork", "fork")
			forked := e.Path("forked")
			e.Must(e.Home, "patchfs", "mount", e.Workspace, forked, "--name", "fork")
			want := harness.ReadTree(t, forked)

			e.Must(e.Mountpoint, "patchfs", "commit")
			e.Must(forked, "patchfs", "status") // takes in the workspace's changes
			harness.SameTree(t, want, harness.ReadTree(t, forked))
			read := func(dir string) harness.Tree { return harness.ReadTree(t, dir) }
			if round%2 == 1 && e.Run(e.Mountpoint, "patchfs", "uncommit").Code == 0 {
				// An empty directory that both sides made goes with the workspace's.
				want, read = withoutDirectories(want), func(dir string) harness.Tree { return withoutDirectories(harness.ReadTree(t, dir)) }
				e.Must(forked, "patchfs", "status")
				harness.SameTree(t, want, read(forked))
			}
			e.Must(forked, "patchfs", "commit")
			harness.SameTree(t, want, read(e.Workspace))
			harness.SameTree(t, want, read(forked))
		})
	}
}

func withoutDirectories(tree harness.Tree) harness.Tree {
	maps.DeleteFunc(tree, func(_, description string) bool { return description[0] == 'd' })
	return tree
}

// TestOwnCommitIsNoMoveByTheOwner swaps two directories back after a part of their swap was committed.
func TestOwnCommitIsNoMoveByTheOwner(t *testing.T) {
	const swap = "mv a swap; mv c/b a; mv swap c/b"
	e := harness.New(t)
	e.Write(e.Workspace, map[string]string{"a/a/b": "one\n", "c/b/a": "other\n"})
	e.Mount()
	e.Sh(e.Mountpoint, "sed -i s/one/two/ a/a/b")
	want := harness.ReadTree(t, e.Mountpoint)
	e.Sh(e.Mountpoint, swap+"; patchfs commit a/a/b; mv c/b swap; mv a c/b; mv swap a")
	e.Patchfs("commit")
	harness.SameTree(t, want, harness.ReadTree(t, e.Mountpoint))
	harness.SameTree(t, want, harness.ReadTree(t, e.Workspace))
}
