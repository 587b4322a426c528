package commit

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"patchfs/delta"
	"patchfs/internal/beneath"
)

const text = "1\n2\n3\n4\n5\n"

func remove(names ...string) func(*fixture) {
	return func(f *fixture) {
		for _, name := range names {
			check(f.t, os.RemoveAll(f.path(name)))
		}
	}
}

func write(tree files) func(*fixture) { return func(f *fixture) { f.write(tree) } }

func chmod(name string, mode os.FileMode) func(*fixture) {
	return func(f *fixture) { check(f.t, os.Chmod(f.path(name), mode)) }
}

func TestOwnersChangesThatSurvive(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		agent []string
		owner func(*fixture)
		want  files
	}{
		"edits in different places": {
			[]string{"write d/f agent\n2\n3\n4\n5\n"}, write(files{"d/f": "1\n2\n3\n4\nowner\n"}),
			files{"d/f": "agent\n2\n3\n4\nowner\n"},
		},
		"the same edit":     {[]string{"write d/f same"}, write(files{"d/f": "same"}), files{"d/f": "same"}},
		"the same new file": {[]string{"write n same"}, write(files{"n": "same"}), files{"d/f": text, "n": "same"}},
		"the same deletion": {[]string{"rm d/f"}, remove("d/f"), files{"d/": ""}},
		"the same rename": {
			[]string{"mv d/f g"}, func(f *fixture) { check(f.t, os.Rename(f.path("d/f"), f.path("g"))) },
			files{"d/": "", "g": text},
		},
		"a rewrite with the old bytes": {[]string{"write d/f new"}, write(files{"d/f": text}), files{"d/f": "new"}},
		"an edit of a file that the agent only rewrote": {
			[]string{"write d/f " + text}, write(files{"d/f": "owner"}), files{"d/f": "owner"},
		},
		"chmod against an edit": {[]string{"write d/f new"}, chmod("d/f", 0o600), files{"d/f": "(600)new"}},
		"an edit against chmod": {[]string{"chmod d/f 755"}, write(files{"d/f": "owner"}), files{"d/f": "(755)owner"}},
		"an edit of a renamed file": {
			[]string{"mv d/f g"}, write(files{"d/f": "owner"}), files{"d/": "", "g": "owner"},
		},
		"an edit of a renamed and edited file": {
			[]string{"mv d/f g", "write g agent\n2\n3\n4\n5\n"}, write(files{"d/f": "1\n2\n3\n4\nowner\n"}),
			files{"d/": "", "g": "agent\n2\n3\n4\nowner\n"},
		},
		"edits and a new file in a moved directory": {
			[]string{"mv d e", "write e/f agent\n2\n3\n4\n5\n"}, write(files{"d/f": "1\n2\n3\n4\nowner\n", "d/new": "n"}),
			files{"e/f": "agent\n2\n3\n4\nowner\n", "e/new": "n"},
		},
		"a directory made where one moves to": {
			[]string{"mv d e"}, write(files{"e/mine": "m"}), files{"e/f": text, "e/mine": "m"},
		},
		"a directory made on both sides": {
			[]string{"write n/agent a"}, write(files{"n/owner": "o"}), files{"d/f": text, "n/agent": "a", "n/owner": "o"},
		},
		"a deleted directory that gets a new file": {[]string{"write d/new n"}, remove("d"), files{"d/new": "n"}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, files{"d/f": text})
			f.edit(c.agent...)
			c.owner(f)
			before := f.tree()
			wrote := len(f.mustCommit(Options{}).Changes) > 0
			f.expectTree(c.want)
			expectEqual(t, "left in the overlay", nil, f.uncommitted())
			if wrote {
				f.mustUncommit()
				f.expectTree(before)
			}
		})
	}
}

func TestConflicts(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		agent  []string
		owner  func(*fixture)
		path   string
		forced files
		// synced is what the mount shows at path after a sync; empty if the conflict remains.
		synced string
	}{
		"overlapping edits": {
			[]string{"write d/f agent\n"}, write(files{"d/f": "owner\n"}), "d/f", files{"d/f": "agent\n"},
			"<<<<<<< overlay\nagent\n=======\nowner\n>>>>>>> workspace\n",
		},
		"two new files": {
			[]string{"write n agent\n"}, write(files{"n": "owner\n"}), "n", files{"d/f": text, "n": "agent\n"},
			"<<<<<<< overlay\nagent\n=======\nowner\n>>>>>>> workspace\n",
		},
		"edit against delete": {[]string{"write d/f agent"}, remove("d/f"), "d/f", files{"d/f": "agent"}, "agent"},
		"delete against edit": {[]string{"rm d/f d"}, write(files{"d/f": "owner"}), "d/f", files{}, "owner"},
		"a new file in a deleted directory": {
			[]string{"rm d/f d"}, write(files{"d/sub/new": "owner"}), "d/sub/new", files{}, "owner",
		},
		"binary edits": {[]string{"write d/f \x00agent"}, write(files{"d/f": "\x00owner"}), "d/f", files{"d/f": "\x00agent"}, ""},
		"two modes":    {[]string{"chmod d/f 755"}, chmod("d/f", 0o600), "d/f", files{"d/f": "(755)" + text}, ""},
		"a rename onto the owner's new file": {
			[]string{"mv d/f g"}, write(files{"g": "owner"}), "g", files{"d/": "", "g": text}, "",
		},
		"a file against a directory": {
			[]string{"write n agent"}, write(files{"n/": ""}), "n", files{"d/f": text, "n": "agent"}, "",
		},
		"a directory that is now a link": {
			[]string{"write d/new agent"}, func(f *fixture) { remove("d")(f); f.write(files{"d": "->other", "other/": ""}) },
			"d", files{"d/new": "agent", "other/": ""}, "",
		},
	} {
		prepare := func(t *testing.T) (*fixture, files) {
			f := newFixture(t, files{"d/f": text})
			f.edit(c.agent...)
			c.owner(f)
			return f, f.tree()
		}
		t.Run(name, func(t *testing.T) {
			f, before := prepare(t)
			for _, dryRun := range []bool{true, false} {
				_, err := f.commit(Options{DryRun: dryRun})
				expectEqual(t, "conflicts", []string{c.path}, conflictPaths(t, err))
				f.expectTree(before)
			}
			f.mustCommit(Options{Force: true})
			f.expectTree(c.forced)
			f.mustUncommit()
			f.expectTree(before)
		})
		t.Run(name+", synced", func(t *testing.T) {
			f, before := prepare(t)
			result, err := f.Sync(t.Context())
			check(t, err)
			expectEqual(t, "reported", []string{c.path}, conflictPaths(t, &ConflictError{Conflicts: result.Conflicts}))
			f.expectTree(before)
			if c.synced == "" {
				_, err := f.commit(Options{})
				expectEqual(t, "conflicts", []string{c.path}, conflictPaths(t, err))
				return
			}
			expectEqual(t, "the mount's file", c.synced, f.agentReads(c.path))
			f.mustCommit(Options{})
			expectEqual(t, "the workspace's file", c.synced, f.tree()[c.path])
		})
	}
}

func TestSyncMergesCleanly(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"d/f": text, "r": text, "m": text})
	f.edit("mv d e", "write e/f agent\n2\n3\n4\n5\n", "mv r s", "chmod m 755")
	f.write(files{"d/f": "1\n2\n3\n4\nowner\n", "r": "owner", "m": "owner"})
	result, err := f.Sync(t.Context())
	check(t, err)
	expectEqual(t, "conflicts", []Note{}, result.Conflicts)
	expectEqual(t, "merged", "agent\n2\n3\n4\nowner\n", f.agentReads("e/f"))
	// The owner's lines are the base now, so the agent may change them.
	f.edit("write e/f agent\n2\n3\n4\nagain\n")
	f.mustCommit(Options{})
	f.expectTree(files{"e/f": "agent\n2\n3\n4\nagain\n", "s": "owner", "m": "(755)owner"})
}

func TestSyncNeverAdoptsFilesAsDeleted(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"d/f": "f", "e/g": "g", "replaced/old": "old"})
	f.edit("mv d made", "rm replaced/old replaced", "mv e replaced")
	f.write(files{"made/mine": "1", "replaced/mine": "2"})
	chmod("replaced", 0o700)(f)
	_, err := f.Sync(t.Context())
	check(t, err)
	f.mustCommit(Options{})
	f.expectTree(files{"made/f": "f", "made/mine": "1", "replaced/": "(700)", "replaced/g": "g", "replaced/mine": "2"})
}

func TestResultListsWhatLands(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"d/f": text, "d/g": "g", "old/x": "x", "r": "r", "same": "s"})
	f.edit("mv d e", "write e/f agent\n2\n3\n4\n5\n", "rm old/x old", "mv r s", "write n/new n", "write same s")
	f.write(files{"d/f": "1\n2\n3\n4\nowner\n"})
	before, dir, same := f.tree(), f.stat("d"), f.stat("same")
	want := []Entry{
		{Op: delta.Move, Path: "d", To: "e", Dir: true},
		{Op: delta.Update, Path: "e/f", Merged: true},
		{Op: delta.Add, Path: "n/new"},
		{Op: delta.Delete, Path: "old/x"},
		{Op: delta.Move, Path: "r", To: "s"},
	}
	expectEqual(t, "plan", want, f.mustCommit(Options{DryRun: true}).Changes)
	f.expectTree(before)
	expectEqual(t, "result", want, f.mustCommit(Options{}).Changes)
	expectEqual(t, "the moved directory's inode", dir.Ino, f.stat("e").Ino)
	expectEqual(t, "the rewritten file's change time", same.Ctim, f.stat("same").Ctim)
}

func TestPartialBytes(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"f": text, "g": "g"})
	f.edit("write f one\n2\n3\n4\nfive\n", "write g agent")
	f.mustCommit(Options{Paths: []string{"f"}, Partial: map[string][]byte{"f": []byte("one\n2\n3\n4\n5\n")}})
	f.expectTree(files{"f": "one\n2\n3\n4\n5\n", "g": "g"})
	expectEqual(t, "left", []string{"f", "g"}, f.uncommitted())
	f.mustCommit(Options{})
	f.expectTree(files{"f": "one\n2\n3\n4\nfive\n", "g": "agent"})
	if _, err := f.commit(Options{Paths: []string{"typo"}}); err == nil || !strings.Contains(err.Error(), `"typo"`) {
		t.Fatalf("want an error that names the path, got %v", err)
	}
}

func TestWritesAfterTheSnapshotStay(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"f": "old"})
	f.edit("write f reviewed")
	f.mustCommit(Options{Progress: once(Writing, func() { f.edit("write f later", "write g later") })})
	f.expectTree(files{"f": "reviewed"})
	f.mustCommit(Options{})
	f.expectTree(files{"f": "later", "g": "later"})
}

// once returns a progress function that acts when a stage first shows.
func once(stage Stage, act func()) func(Progress) {
	act = sync.OnceFunc(act)
	return func(p Progress) {
		if p.Stage == stage {
			act()
		}
	}
}

func TestCancelledCommitChangesNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"f": "old"})
	f.edit("write f new", "write d/g new")
	snapshot := f.Overlay.Snapshot()
	defer snapshot.Release()
	for stage := range Stopping {
		ctx, cancel := context.WithCancel(t.Context())
		if _, err := f.Commit(ctx, snapshot, Options{Progress: once(stage, cancel)}); !errors.Is(err, context.Canceled) {
			t.Fatalf("stage %d: got %v", stage, err)
		}
		f.expectTree(files{"f": "old"})
	}
}

func TestCancelledCommitAdmitsAFailedRollback(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"f": "old"})
	f.edit("write f new")
	snapshot := f.Overlay.Snapshot()
	defer snapshot.Release()
	ctx, cancel := context.WithCancel(t.Context())
	_, stop := f.useFaultyDisk(func(_ int, op string) error {
		if op == "remove" {
			return unix.EIO
		}
		return nil
	})
	_, err := f.Commit(ctx, snapshot, Options{Progress: once(Finishing, cancel)})
	stop()
	if err == nil || !strings.Contains(err.Error(), "the next patchfs command recovers") {
		t.Fatalf("got %v", err)
	}
	f.mustCommit(Options{})
	f.expectTree(files{"f": "new"})
}

func TestLinksOutsideAreNeverWrittenTo(t *testing.T) {
	t.Parallel()
	large := strings.Repeat("x", packLimit+1)
	f := newFixture(t, files{"edited": "old", "chmod": "old", "large": large, "deep/": ""})
	store := t.TempDir()
	for _, name := range []string{"edited", "chmod", "large"} {
		check(t, os.Link(f.path(name), filepath.Join(store, name)))
	}
	check(t, os.Link(f.path("edited"), f.path("deep/twin")))
	f.edit("write edited new", "chmod chmod 600", "rm large")
	f.mustCommit(Options{})
	f.expectTree(files{"edited": "new", "deep/twin": "new", "chmod": "(600)old"})
	expectEqual(t, "the twin's inode", f.stat("edited").Ino, f.stat("deep/twin").Ino)

	outside := &fixture{t: t, Target: Target{Workspace: Workspace{Root: store}}}
	outside.expectTree(files{"edited": "old", "chmod": "old", "large": large})
	expectEqual(t, "names of the deleted file", 1, outside.stat("large").Nlink)
	outside.write(files{"large": "changed outside"})
	f.mustUncommit()
	f.expectTree(files{"edited": "old", "deep/twin": "old", "chmod": "old", "large": large})
	expectEqual(t, "the twin's inode", f.stat("edited").Ino, f.stat("deep/twin").Ino)
}

func TestHiddenPathsStay(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"gone/.env": "1", "gone/f": "f", "moved/.env": "2", "moved/f": "f", "file/": ""})
	f.edit("write late/.env agent", "mv moved moved2", "rm gone/f gone/.env gone file", "write file text")
	f.write(files{"file/.env": "3"})
	f.Hidden = func(name string) bool { return filepath.Base(name) == ".env" }
	check(t, f.Overlay.Close())
	f.open()
	_, err := f.commit(Options{Force: true})
	expectEqual(t, "conflicts", []string{"file"}, conflictPaths(t, err))
	result := f.mustCommit(Options{Force: true, Paths: []string{"gone", "late", "moved", "moved2"}})
	f.expectTree(files{"gone/.env": "1", "moved/.env": "2", "moved2/f": "f", "file/.env": "3", "late/": ""})
	expectEqual(t, "held", []Note{note("gone/.env", heldHidden), note("late/.env", heldHidden)}, result.Held)
}

func TestFileOpenForWritingIsAConflict(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"d/log": "old"})
	f.edit("rm d/log d")
	log, err := os.OpenFile(f.path("d/log"), os.O_WRONLY|os.O_APPEND, 0)
	check(t, err)
	defer log.Close()
	_, err = f.commit(Options{})
	expectEqual(t, "conflicts", []string{"d/log"}, conflictPaths(t, err))
	f.expectTree(files{"d/log": "old"})
	f.mustCommit(Options{Force: true})
	f.expectTree(files{})
}

func TestUncommitAfterLaterEdits(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"f": text, "binary": "\x00"})
	f.edit("write f agent\n2\n3\n4\n5\n", "write new new", "rm binary")
	f.mustCommit(Options{})
	f.write(files{"f": "agent\n2\n3\n4\nowner\n", "new": "NEW"})
	_, err := f.Uncommit(t.Context(), nil)
	expectEqual(t, "conflicts", []string{"new"}, conflictPaths(t, err))

	f.write(files{"new": "new"})
	check(t, os.Chtimes(f.path("new"), time.Time{}, time.Unix(5, 0)))
	f.mustUncommit()
	f.expectTree(files{"f": "1\n2\n3\n4\nowner\n", "binary": "\x00"})
	expectEqual(t, "the restored file's time", 1e9, f.stat("binary").Mtim.Sec)
	if _, err := f.Uncommit(t.Context(), nil); !errors.Is(err, ErrNoCommit) {
		t.Fatalf("got %v", err)
	}
	f.mustCommit(Options{})
	f.expectTree(files{"f": "agent\n2\n3\n4\nowner\n", "new": "new"})
}

func TestUncommitPassesOverACommitOfNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"f": "old"})
	for range 2 {
		f.edit("write f new")
		f.mustCommit(Options{})
	}
	f.mustUncommit()
	f.expectTree(files{"f": "old"})
}

func TestCommitOfHeldChangesOnlyLeavesNoTrace(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{".git/hooks/": ""})
	f.edit("write .git/hooks/pre-commit evil")
	want := &Result{Changes: []Entry{}, Held: []Note{note(".git/hooks/pre-commit", heldConfig)}}
	expectEqual(t, "result", want, f.mustCommit(Options{}))
}

func TestOverlaysTakeTurns(t *testing.T) {
	t.Parallel()
	const count = 6
	const original = "0\na\n1\nb\n2\nc\n3\nd\n4\ne\n5\n"
	first := newFixture(t, files{"f": original})
	var all []*fixture
	for i := range count {
		f := &fixture{t: t, dir: t.TempDir(), Target: Target{Workspace: first.Workspace, Name: fmt.Sprint(i)}}
		f.open()
		defer f.Overlay.Close()
		f.edit("write f " + strings.Replace(original, f.Name, "x"+f.Name, 1))
		all = append(all, f)
	}
	var commits sync.WaitGroup
	for _, f := range all {
		commits.Go(func() {
			if _, err := f.commit(Options{}); err != nil {
				t.Error(err)
			}
		})
	}
	commits.Wait()
	first.expectTree(files{"f": "x0\na\nx1\nb\nx2\nc\nx3\nd\nx4\ne\nx5\n"})
}

func TestSyncsFollowTheSizeOfTheCommit(t *testing.T) {
	t.Parallel()
	for count, wantWholeFilesystem := range map[int]int{20: 0, 2 * fsyncLimit: 1} {
		f := newFixture(t, nil)
		for i := range count {
			f.edit(fmt.Sprintf("write new/%d/%d x", i%4, i))
		}
		ops := map[string]int{}
		_, stop := f.useFaultyDisk(func(_ int, op string) error { ops[op]++; return nil })
		f.mustCommit(Options{})
		stop()
		expectEqual(t, "syncs of the filesystem", wantWholeFilesystem, ops["syncfs"])
		expectEqual(t, "renames: intent, steps, the new tree and the commit point", 4, ops["rename"])
	}
}

func TestSavedCommitsAreDropped(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"f": "0"})
	saved := func() int {
		entries, _ := os.ReadDir(f.SavedDir(f.Name))
		return len(entries)
	}
	for i := range 3 {
		f.edit(fmt.Sprint("write f v", i))
		f.mustCommit(Options{})
	}
	check(t, f.Prune(t.Context()))
	expectEqual(t, "saved commits", 3, saved())
	check(t, errors.Join(f.Overlay.GC(2), f.Prune(t.Context())))
	expectEqual(t, "saved commits after gc", 1, saved())
	f.mustUncommit()
	f.expectTree(files{"f": "v1"})
	check(t, f.Forget(t.Context(), f.Name))
	expectEqual(t, "the saved directory is gone", true, beneath.IsAbsent(unix.Access(f.SavedDir(f.Name), unix.F_OK)))
}

func TestIsScratch(t *testing.T) {
	t.Parallel()
	name := (&scratchNames{id: newID()}).next()
	for path, want := range map[string]bool{
		name: true, "a/" + name + parkedSuffix: true, ".patchfs-notes": false, ".patchfs-0123456789abcdeg-1": false, "": false,
	} {
		expectEqual(t, path, want, IsScratch(path))
	}
}
