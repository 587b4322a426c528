package commit

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// newBusyFixture has a change of every kind that takes a different step.
func newBusyFixture(t *testing.T) (f *fixture, before, after files) {
	t.Helper()
	large := strings.Repeat("large\n", packLimit/5)
	before = files{
		"edit": "old", "gone": "gone", "chmod": "x", "renamed": "r", "large": large, "to-dir": "file",
		"to-file/inner": "i", "link": "->edit", "left/l": "l", "right/r": "r", "moved/same": "s", "moved/edit": "old",
		"doomed/a": "a", "doomed/saved/b": "b",
	}
	f = newFixture(t, before)
	f.edit("write edit new", "rm gone large link", "ln link gone", "chmod chmod 755", "mv renamed renamed2",
		"rm to-dir", "write to-dir/inner i", "rm to-file/inner to-file", "write to-file file",
		"mv left tmp", "mv right left", "mv tmp right", "write left/r edited",
		"write new/deep/file n", "mv moved new/moved", "write new/moved/edit new",
		"mv doomed/saved saved", "rm doomed/a doomed", "chmod saved 750")
	after = files{
		"edit": "new", "chmod": "(755)x", "renamed2": "r", "to-dir/inner": "i", "to-file": "file", "link": "->gone",
		"left/r": "edited", "right/l": "l", "new/deep/file": "n", "new/moved/same": "s", "new/moved/edit": "new",
		"saved/": "(750)", "saved/b": "b",
	}
	return f, before, after
}

// A direction is commit or uncommit, ready to run on a busy fixture.
type direction struct {
	*fixture
	from, to files
	run      func() error
}

func inBothDirections(t *testing.T, test func(t *testing.T, prepare func(*testing.T) direction)) {
	t.Run("commit", func(t *testing.T) {
		t.Parallel()
		test(t, func(t *testing.T) direction {
			f, before, after := newBusyFixture(t)
			return direction{f, before, after, func() error { _, err := f.commit(Options{}); return err }}
		})
	})
	t.Run("uncommit", func(t *testing.T) {
		t.Parallel()
		test(t, func(t *testing.T) direction {
			f, before, after := newBusyFixture(t)
			_, stop := f.useFaultyDisk(func(int, string) error { return nil }) // It does not wait for syncs.
			f.mustCommit(Options{})
			stop()
			return direction{f, after, before, func() error { _, err := f.Uncommit(t.Context(), nil); return err }}
		})
	})
}

// atEveryStep runs test with growing step numbers, until it says that the step was not reached.
func atEveryStep(t *testing.T, test func(t *testing.T, step int) (reached bool)) {
	step := 1
	for reached := true; reached; step++ {
		reached = false // The subtest may be filtered out.
		if !t.Run(fmt.Sprint("step ", step), func(t *testing.T) { reached = test(t, step) }) {
			return
		}
	}
	if step < 50 && !t.Failed() {
		t.Fatalf("only %d steps went through the disk interface", step)
	}
}

// crash cuts the power at a step of run, and reopens the overlay as it was then.
func (f *fixture) crash(at int, random *rand.Rand, plainRenames bool, run func() error) (reached bool) {
	f.t.Helper()
	image := filepath.Join(f.dir, "image")
	var imageErr error
	d, stop := f.useFaultyDisk(func(step int, _ string) error {
		if step == at {
			reached, imageErr = true, copyLiveDir(image, f.overlayDir())
		}
		if step >= at {
			return errPowerCut
		}
		return nil
	})
	defer stop()
	d.plainRenames = plainRenames
	err := run()
	if check(f.t, imageErr); !reached {
		check(f.t, err)
	}
	// Even what has returned must survive.
	d.loseUnsynced(random, []float64{0, 0.5, 1}[random.IntN(3)])
	if reached {
		_ = f.Overlay.Close()
		check(f.t, errors.Join(os.RemoveAll(f.overlayDir()), os.Rename(image, f.overlayDir())))
		f.open()
	}
	return reached
}

// copyLiveDir starts again if the overlay's background writer renames a file meanwhile.
func copyLiveDir(to, from string) error {
	for {
		if err := errors.Join(os.RemoveAll(to), os.CopyFS(to, os.DirFS(from))); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
}

func (f *fixture) settle() error {
	_, err := f.Settle(f.t.Context())
	return err
}

// expectAllOrNothing also checks that the overlay agrees, and that a retry works.
func (d direction) expectAllOrNothing() {
	d.t.Helper()
	if !maps.Equal(d.tree(), d.to) {
		d.expectTree(d.from)
		_, stop := d.useFaultyDisk(func(int, string) error { return nil })
		check(d.t, d.run())
		stop()
		d.expectTree(d.to)
	}
	_, committed := d.to["renamed2"]
	if left := d.uncommitted(); committed != (len(left) == 0) {
		d.t.Fatalf("committed is %v, but the overlay holds %q", committed, left)
	}
	expectEqual(d.t, "the mount's view", "edited", d.agentReads("left/r"))
	if _, stands, _ := d.Overlay.LastCommit(); stands != committed {
		d.t.Fatalf("committed is %v, but the overlay's last commit stands is %v", committed, stands)
	}
}

func TestCrashAtEveryStep(t *testing.T) {
	t.Parallel()
	inBothDirections(t, func(t *testing.T, prepare func(*testing.T) direction) {
		atEveryStep(t, func(t *testing.T, step int) bool {
			random := rand.New(rand.NewPCG(seed(), uint64(step)))
			d := prepare(t)
			reached := d.crash(step, random, false, d.run)
			// Recovery can be cut short too.
			d.crash(1+random.IntN(step), random, false, d.settle)
			check(t, d.settle())
			d.expectAllOrNothing()
			return reached
		})
	})
}

func TestCrashAtEveryStepWithoutExchange(t *testing.T) {
	t.Parallel()
	atEveryStep(t, func(t *testing.T, step int) bool {
		before, after := files{}, files{}
		for _, name := range []string{"a", "b", "c", "d/e"} {
			before[name], after[name] = "old", "new"
		}
		f := newFixture(t, before)
		f.edit("write a new", "write b new", "write c new", "write d/e new")
		random := rand.New(rand.NewPCG(seed(), uint64(step)))
		reached := f.crash(step, random, true, func() error { _, err := f.commit(Options{}); return err })
		f.crash(1+random.IntN(step), random, true, f.settle)
		check(t, f.settle())
		if len(f.uncommitted()) > 0 {
			after = before
		}
		f.expectTree(after)
		return reached
	})
}

func TestErrorAtEveryStep(t *testing.T) {
	t.Parallel()
	inBothDirections(t, func(t *testing.T, prepare func(*testing.T) direction) {
		atEveryStep(t, func(t *testing.T, at int) (reached bool) {
			d := prepare(t)
			_, stop := d.useFaultyDisk(func(step int, _ string) error {
				if step != at {
					return nil
				}
				reached = true
				return unix.ENOSPC
			})
			if err := d.run(); err == nil {
				check(t, d.settle()) // Only clearing up may have failed.
				d.expectTree(d.to)
			} else if !errors.Is(err, unix.ENOSPC) {
				t.Fatal(err)
			} else {
				d.expectTree(d.from)
			}
			stop()
			d.expectAllOrNothing()
			return reached
		})
	})
}

func TestRecoveryKeepsTheOwnersEdits(t *testing.T) {
	t.Parallel()
	atEveryStep(t, func(t *testing.T, step int) bool {
		f, _, _ := newBusyFixture(t)
		random := rand.New(rand.NewPCG(seed(), uint64(step)))
		reached := f.crash(step, random, false, func() error { _, err := f.commit(Options{}); return err })

		// The owner edits some of the files that they see, and adds one to some directories.
		edits := map[string]bool{}
		for _, name := range []string{"edit", "gone", "renamed", "renamed2", "new/deep/file", "new/deep/mine", "doomed/mine", "moved/mine", "new/moved/edit", "to-dir/mine", "left/mine"} {
			mine := "the owner's " + name
			if random.IntN(2) == 0 && os.WriteFile(f.path(name), []byte(mine), 0o644) == nil {
				edits[mine] = true
			}
		}
		recovery, err := f.Settle(t.Context())
		check(t, err)

		var everything strings.Builder
		for name, content := range f.tree() {
			if strings.Contains(name, scratchPrefix) {
				t.Errorf("%s was left behind", name)
			}
			delete(edits, content)
			everything.WriteString(content + "|")
		}
		// Two names of one inode can hold only the later edit.
		if strings.Contains(everything.String(), "the owner's renamed2|") {
			delete(edits, "the owner's renamed")
		}
		expectEqual(t, "lost edits", map[string]bool{}, edits)
		if len(f.uncommitted()) > 0 {
			expectEqual(t, "the agent's edit", "new", f.agentReads("edit"))
		}
		expectRescuedFilesAreNamed(t, f, recovery)
		return reached
	})
}

func expectRescuedFilesAreNamed(t *testing.T, f *fixture, recovery Recovery) {
	t.Helper()
	_ = filepath.WalkDir(filepath.Join(f.home(), rescuedDir), func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		for _, n := range recovery.Notes {
			if _, at, ok := strings.Cut(n.Reason, `"`); ok && strings.HasPrefix(name, strings.TrimSuffix(at, `"`)) {
				return nil
			}
		}
		t.Errorf("nothing in %v names %s", recovery.Notes, name)
		return nil
	})
}

func TestRacingSaveAtEveryStep(t *testing.T) {
	t.Parallel()
	for name, save := range map[string]func(f *fixture, text string) error{
		"in place": func(f *fixture, text string) error { return os.WriteFile(f.path("file"), []byte(text), 0o644) },
		"by rename": func(f *fixture, text string) error {
			return errors.Join(os.WriteFile(f.path("tmp"), []byte(text), 0o644), os.Rename(f.path("tmp"), f.path("file")))
		},
	} {
		t.Run(name, func(t *testing.T) {
			for at, exchanged := 1, false; !exchanged; at++ {
				f := newFixture(t, files{"file": "1\n2\n3\n4\n5\n"})
				f.edit("write file agent\n2\n3\n4\n5\n")
				saved := make(chan error, 1)
				_, stop := f.useFaultyDisk(func(step int, op string) error {
					if step != at {
						return nil
					}
					if exchanged = op == "exchange"; exchanged && name == "in place" {
						// The lease makes this writer wait, holding the old inode.
						go func() { saved <- save(f, "1\n2\n3\n4\nowner\n") }()
						waitForLeaseBreak(t, f.stat("file").Ino)
					} else {
						saved <- save(f, "1\n2\n3\n4\nowner\n")
					}
					return nil
				})
				f.mustCommit(Options{})
				check(t, <-saved)
				stop()
				f.expectTree(files{"file": "agent\n2\n3\n4\nowner\n"})
			}
		})
	}
}

func waitForLeaseBreak(t *testing.T, ino uint64) {
	for {
		locks, err := os.ReadFile("/proc/locks")
		check(t, err)
		for line := range strings.Lines(string(locks)) {
			if strings.Contains(line, "BREAKING") && strings.Contains(line, fmt.Sprintf(":%d ", ino)) {
				return
			}
		}
	}
}
