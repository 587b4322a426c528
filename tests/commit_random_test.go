package tests

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"patchfs/tests/harness"
)

var (
	commitSeed   = flag.Uint64("commit-seed", 1, "seed of the random commit tests")
	commitRounds = flag.Int("commit-rounds", 12, "number of random commit histories")
)

// commitRandomScript returns shell commands on a few short paths. Many of them fail, which is allowed.
func commitRandomScript(random *rand.Rand, count int) string {
	path := func() string {
		parts := make([]string, 1+random.IntN(3))
		for i := range parts {
			parts[i] = string(rune('a' + random.IntN(3)))
		}
		return strings.Join(parts, "/")
	}
	commands := []string{
		"mkdir -p {1}", "mkdir -p $(dirname {1}) && echo {n} >{1}", "mkdir -p $(dirname {1}) && echo {n} >{1}",
		"echo {n} >>{1}", "sed -i 1i{n} {1}", "rm -r {1}", "mv -T {1} {2}", "mv -T {1} {2}",
		"mkdir -p $(dirname {2}) && mv -T {1} {2}", "test -e {1} -a -e {2} && mv {1} swap && { mv -T {2} {1}; mv -T swap {2}; }",
		"ln -T {1} {2}", "ln -sT /nowhere/{n} {1}", "chmod 7{mode} {1}", "test ! -e {2} && [[ {2} != {1}/* ]] && cp -rT {1} {2}", "touch -c {1}",
	}
	var script strings.Builder
	for range count {
		command := strings.NewReplacer(
			"{1}", path(), "{2}", path(), "{n}", fmt.Sprint(random.IntN(100)), "{mode}", []string{"00", "55"}[random.IntN(2)],
		).Replace(commands[random.IntN(len(commands))])
		fmt.Fprintf(&script, "{ %s; } 2>/dev/null && echo '%s' || true\n", command, command)
	}
	return script.String()
}

// randomWorkspace fills a workspace by that many commands, and returns the round's generator.
func randomWorkspace(t *testing.T, round, commands int) (*harness.Env, *rand.Rand) {
	t.Helper()
	random := rand.New(rand.NewPCG(*commitSeed, uint64(round)))
	e := harness.New(t)
	// The mount need not know that two workspace names are one file, so the first tree has no links.
	t.Log(e.Sh(e.Workspace, strings.ReplaceAll(commitRandomScript(random, commands), "ln -T", "cp -T")))
	return e, random
}

// The model is a plain directory that gets the same commands as the mount, and never a commit.
func TestCommitRandomHistories(t *testing.T) {
	for round := range *commitRounds {
		t.Run(fmt.Sprintf("seed %d round %d", *commitSeed, round), func(t *testing.T) {
			t.Parallel()
			e, random := randomWorkspace(t, round, 30)
			e.Sh(e.Root, "cp -a ws model")
			e.Mount()
			var history []harness.Tree
			for range 8 {
				script := commitRandomScript(random, random.IntN(15))
				t.Log(e.Sh(e.Path("model"), script))
				e.Sh(e.Mountpoint, script)
				model, before := harness.ReadTree(t, e.Path("model")), harness.ReadTree(t, e.Workspace)
				harness.SameTree(t, model, harness.ReadTree(t, e.Mountpoint))

				switch changed := commitDifferingPaths(before, model); {
				case len(history) > 0 && random.IntN(3) == 0:
					t.Log("uncommit")
					e.Patchfs("uncommit")
					harness.SameTree(t, history[len(history)-1], harness.ReadTree(t, e.Workspace))
					history = history[:len(history)-1]
				case len(changed) > 0:
					path := []string{".", changed[random.IntN(len(changed))]}[random.IntN(2)]
					t.Log("commit", path)
					e.Patchfs("commit", path)
					after := harness.ReadTree(t, e.Workspace)
					if path == "." {
						harness.SameTree(t, model, after)
					} else if after[path] != model[path] {
						t.Fatalf("%s is %s after its commit, want %s", path, after[path], model[path])
					}
					history = append(history, before)
				}
				harness.SameTree(t, model, harness.ReadTree(t, e.Mountpoint))
			}
			e.Patchfs("commit")
			harness.SameTree(t, harness.ReadTree(t, e.Path("model")), harness.ReadTree(t, e.Workspace))
		})
	}
}

func commitDifferingPaths(a, b harness.Tree) []string {
	paths := maps.Clone(a)
	maps.Copy(paths, b)
	maps.DeleteFunc(paths, func(path, _ string) bool { return a[path] == b[path] })
	return slices.Sorted(maps.Keys(paths))
}
