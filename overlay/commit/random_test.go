package commit

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"testing"
)

var (
	seedFlag   = flag.Uint64("seed", 1, "seed of the random tests")
	roundsFlag = flag.Int("rounds", 60, "number of random trees")
)

func seed() uint64 { return *seedFlag }

func randomPath(random *rand.Rand) string {
	parts := make([]string, 1+random.IntN(3))
	for i := range parts {
		parts[i] = string(rune('a' + random.IntN(3)))
	}
	return path.Join(parts...)
}

func randomTree(random *rand.Rand) files {
	initial := files{}
	for range 10 {
		name := randomPath(random)
		clashes := func(other string) bool {
			return strings.HasPrefix(name, other+"/") || strings.HasPrefix(other, name+"/")
		}
		if len(name) > 1 && !slices.ContainsFunc(slices.Collect(maps.Keys(initial)), clashes) {
			initial[name] = "initial " + name
		}
	}
	return initial
}

// randomEdits gives the same commands to the overlay and to model, a plain directory.
func randomEdits(random *rand.Rand, f, model *fixture, count int) {
	for range count {
		name, other := randomPath(random), randomPath(random)
		info, err := os.Lstat(model.path(name))
		var command string
		var mirror func() error
		switch roll := random.IntN(10); {
		case err != nil || roll < 2 && !info.IsDir():
			text := fmt.Sprint(random.IntN(50))
			command = "write " + name + " " + text
			mirror = func() error { model.write(files{name: text}); return nil }
		case roll < 3:
			mode := []os.FileMode{0o700, 0o755}[random.IntN(2)]
			command = fmt.Sprintf("chmod %s %o", name, mode)
			mirror = func() error { return os.Chmod(model.path(name), mode) }
		case roll < 6:
			command = "rm " + name
			mirror = func() error { return os.Remove(model.path(name)) }
		default:
			parent, err := os.Lstat(model.path(path.Dir(other)))
			if err != nil || !parent.IsDir() || strings.HasPrefix(other+"/", name+"/") {
				continue
			}
			command = "mv " + name + " " + other
			mirror = func() error { return syscall.Rename(model.path(name), model.path(other)) }
		}
		if f.try(command) == nil {
			f.t.Log(command)
			check(f.t, mirror())
		}
	}
}

func expectView(f, model *fixture) {
	f.t.Helper()
	for name, content := range model.tree() {
		if !strings.HasSuffix(name, "/") {
			expectEqual(f.t, "the mount's "+name, content[strings.Index(content, ")")+1:], f.agentReads(name))
		}
	}
}

func TestRandomTrees(t *testing.T) {
	t.Parallel()
	for round := range *roundsFlag {
		t.Run(fmt.Sprintf("seed %d round %d", seed(), round), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed(), uint64(round)))
			initial := randomTree(random)
			t.Log(initial)
			f, model := newFixture(t, initial), newFixture(t, initial)
			var history []files
			for range 6 {
				randomEdits(random, f, model, random.IntN(10))
				before, changed := f.tree(), f.uncommitted()
				switch roll := random.IntN(5); {
				case roll == 0 && len(history) > 0:
					t.Log("uncommit")
					f.mustUncommit()
					f.expectTree(history[len(history)-1])
					history = history[:len(history)-1]
				case len(changed) == 0:
				case roll <= 2:
					name := changed[random.IntN(len(changed))]
					t.Log("commit ", name)
					if len(f.mustCommit(Options{Paths: []string{name}}).Changes) > 0 {
						history = append(history, before)
					}
				default:
					at := 1 + random.IntN(80)
					t.Log("commit, with a crash at step ", at)
					f.crash(at, random, false, func() error { _, err := f.commit(Options{}); return err })
					if check(t, f.settle()); len(f.uncommitted()) > 0 {
						f.expectTree(before)
					} else {
						f.expectTree(model.tree())
						history = append(history, before)
					}
				}
				expectView(f, model)
			}
			f.mustCommit(Options{})
			f.expectTree(model.tree())
		})
	}
}

// randomOwnerEdits changes the workspace, and returns the lines that it now has from the owner.
func randomOwnerEdits(random *rand.Rand, f *fixture) (lines []string) {
	for i := range 1 + random.IntN(4) {
		name, other := randomPath(random), randomPath(random)
		var err error
		verb := []string{"write", "write", "rm", "mv", "chmod"}[random.IntN(5)]
		switch verb {
		case "write":
			_ = os.MkdirAll(f.path(path.Dir(name)), 0o755)
			err = os.WriteFile(f.path(name), fmt.Appendf(nil, "owner %d\n", i), 0o644)
		case "rm":
			err = os.RemoveAll(f.path(name))
		case "mv":
			err = syscall.Rename(f.path(name), f.path(other))
		case "chmod":
			err = os.Chmod(f.path(name), 0o750)
		}
		f.t.Log("owner:", verb, name, other, err)
	}
	for _, content := range f.tree() {
		if at := strings.Index(content, "owner"); at >= 0 {
			lines = append(lines, content[at:])
		}
	}
	return lines
}

func TestRandomEditsOnBothSides(t *testing.T) {
	t.Parallel()
	for round := range *roundsFlag {
		t.Run(fmt.Sprintf("seed %d round %d", seed(), round), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed(), uint64(round)))
			initial := randomTree(random)
			t.Log(initial)
			f := newFixture(t, initial)
			randomEdits(random, f, newFixture(t, initial), 12)
			lines := randomOwnerEdits(random, f)
			before := f.tree()
			if random.IntN(2) == 0 {
				t.Log("sync")
				_, err := f.Sync(t.Context())
				check(t, err)
			}
			result, err := f.commit(Options{})
			if err != nil {
				t.Log(conflictPaths(t, err))
				f.expectTree(before)
				lines = nil
				if result, err = f.commit(Options{Force: true}); err != nil && strings.Contains(err.Error(), conflictGone) {
					return
				}
				check(t, err)
			}
			everything := strings.Join(slices.Collect(maps.Values(f.tree())), "|")
			for _, line := range lines {
				if !strings.Contains(everything, line) {
					t.Fatalf("%q was lost: %v", line, f.tree())
				}
			}
			expectEqual(t, "left in the overlay", nil, f.uncommitted())
			if len(result.Changes) > 0 {
				f.mustUncommit()
			}
			f.expectTree(before)
		})
	}
}
