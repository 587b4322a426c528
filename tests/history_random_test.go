package tests

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"patchfs/tests/harness"
	"patchfs/tracker"
)

var historySeeds = flag.Int("history-seeds", 4, "how many random histories to try")

// randomHistory drives one mount and remembers the tree at the end of each turn.
type randomHistory struct {
	*harness.Env
	t      *testing.T
	random *rand.Rand
	// trees and diffs are indexed by turn.
	trees []harness.Tree
	diffs []string
	// replica follows the mount through `git apply` alone.
	replica string
}

// Each turn's diff must take a plain directory where the mount went, and every
// way back must give exactly the tree that was there.
func TestRandomHistories(t *testing.T) {
	for seed := range *historySeeds {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			e := harness.New(t)
			h := &randomHistory{Env: e, t: t, random: rand.New(rand.NewPCG(uint64(seed), 5)), replica: e.Path("replica"), diffs: []string{""}}
			for range 80 {
				h.scribble(e.Workspace)
			}
			e.Write(e.Workspace, map[string]string{".gitignore": "b\n"})
			e.Must(e.Root, "cp", "-a", e.Workspace, h.replica)
			h.trees = []harness.Tree{harness.ReadTree(t, e.Workspace)}
			e.Mount()
			for range 25 {
				h.step()
			}

			e.Unmount()
			for turn := 1; turn < len(h.diffs); turn += 1 + h.random.IntN(4) {
				if diff := h.diff("--turn", strconv.Itoa(turn)); diff != h.diffs[turn] {
					t.Fatalf("the diff of turn %d was\n%s\nand is now\n%s", turn, h.diffs[turn], diff)
				}
			}
			for i, span := range [][]string{nil, {"--from", "0", "--to", strconv.Itoa(len(h.trees) - 1)}} {
				fresh := e.Path(fmt.Sprint("fresh", i))
				e.Must(e.Root, "cp", "-a", e.Workspace, fresh)
				h.apply(fresh, h.diff(span...))
			}
			harness.SameTree(t, h.trees[0], harness.ReadTree(t, e.Workspace))

			e.Patchfs("gc", "--keep", "0")
			e.Mount()
			harness.SameTree(t, h.latest(), harness.ReadTree(t, e.Mountpoint))
		})
	}
}

func (h *randomHistory) latest() harness.Tree { return h.trees[len(h.trees)-1] }

func (h *randomHistory) step() {
	before := h.latest()
	switch choice := h.random.IntN(14); choice {
	case 0:
		turn := h.random.IntN(len(h.trees))
		h.command("undo", "--to", strconv.Itoa(turn))
		harness.SameTree(h.t, h.trees[turn], h.latest())
	case 1:
		h.command("undo", "--to", strconv.Itoa(h.random.IntN(len(h.trees))))
		h.command("redo")
		harness.SameTree(h.t, before, h.latest())
	case 2, 3:
		h.discard(choice == 2)
	case 4:
		revision := h.status().Revision
		if h.random.IntN(2) == 0 {
			h.Unmount()
		} else {
			h.KillDaemon(syscall.SIGKILL)
		}
		h.Mount()
		harness.SameTree(h.t, before, harness.ReadTree(h.t, h.Mountpoint))
		if now := h.status().Revision; now != revision {
			h.t.Fatalf("a remount changed the revision from %s to %s", revision, now)
		}
	default:
		for range 1 + h.random.IntN(25) {
			h.scribble(h.Mountpoint)
		}
		h.Patchfs("turn")
		h.closeTurn(harness.ReadTree(h.t, h.Mountpoint))
		if choice == 5 && !maps.Equal(before, h.latest()) {
			h.command("undo")
			harness.SameTree(h.t, before, h.latest())
		}
	}
}

func (h *randomHistory) discard(everything bool) {
	before, changes := h.latest(), h.status().Changes
	if len(changes) == 0 {
		return
	}
	if everything {
		h.command("discard")
		harness.SameTree(h.t, h.trees[0], h.latest())
	} else {
		path := string(changes[h.random.IntN(len(changes))].Path)
		h.command("discard", "--", filepath.Join(h.Workspace, path))
		if got, want := h.latest()[path], h.trees[0][path]; got != want {
			h.t.Fatalf("after its discard %q is %s, want %s", path, got, want)
		}
	}
	if h.random.IntN(2) == 0 && !maps.Equal(before, h.latest()) {
		h.command("undo")
		harness.SameTree(h.t, before, h.latest())
	}
}

// command runs one that closes the open turn, which is empty, and is a turn itself.
func (h *randomHistory) command(args ...string) {
	h.t.Logf("turn %d: %q", len(h.trees)+1, args)
	h.Patchfs(args...)
	h.closeTurn(h.latest())
	h.closeTurn(harness.ReadTree(h.t, h.Mountpoint))
}

func (h *randomHistory) closeTurn(tree harness.Tree) {
	diff := h.diff("--turn", strconv.Itoa(len(h.trees)))
	if maps.Equal(gitVisible(h.latest()), gitVisible(tree)) != (diff == "") {
		h.t.Fatalf("turn %d changed\n%s\nbut its diff is\n%s", len(h.trees), h.latest().Diff(tree), diff)
	}
	h.trees, h.diffs = append(h.trees, tree), append(h.diffs, diff)
	h.apply(h.replica, diff)
}

func (h *randomHistory) diff(args ...string) string {
	return h.Patchfs(append([]string{"diff", "--all", "--binary"}, args...)...)
}

func (h *randomHistory) status() (status tracker.Status) {
	harness.Check(h.t, json.Unmarshal([]byte(h.Patchfs("status", "--all", "--json")), &status))
	return status
}

// apply expects the diff to bring dir to the latest tree.
func (h *randomHistory) apply(dir, diff string) {
	// A diff cannot remove the empty directories that stand in a new file's way.
	h.Must(dir, "find", "-mindepth", "1", "-type", "d", "-empty", "-delete")
	cmd := h.Command(dir, "git", "apply", "--allow-empty", "--whitespace=nowarn")
	cmd.Stdin = strings.NewReader(diff)
	result := h.Output(cmd)
	if wrong := gitVisible(h.latest()).Diff(gitVisible(harness.ReadTree(h.t, dir))); result.Code != 0 || wrong != "" {
		h.t.Fatalf("after turn %d, git apply in %s: %s\n%s\nthe diff:\n%s", len(h.trees)-1, dir, result, wrong, diff)
	}
}

// gitVisible keeps what git records: files, links and the owner's execute bit.
func gitVisible(tree harness.Tree) harness.Tree {
	visible := harness.Tree{}
	for path, description := range tree {
		if mode, content, _ := strings.Cut(description, " "); mode[0] != 'd' {
			visible[path] = mode[:1] + mode[3:4] + content
		}
	}
	return visible
}

// scribble tries one random operation below root. Many fail, as on any disk.
func (h *randomHistory) scribble(root string) {
	path, other := h.pick(root), h.pick(root)
	if info, err := os.Lstat(path); err == nil && info.Mode().IsRegular() && h.random.IntN(2) == 0 {
		h.editFile(path, other)
		return
	}
	switch h.random.IntN(10) {
	case 0:
		_ = os.RemoveAll(path)
	case 1, 2, 3:
		_ = syscall.Rename(path, other)
	case 4:
		// The link dangles, so that no later operation goes through it.
		_ = os.Symlink("/nowhere/at all/"+strconv.Itoa(h.random.IntN(3)), path)
	case 5:
		_ = os.MkdirAll(path, 0o755)
	default:
		_ = os.MkdirAll(filepath.Dir(path), 0o755)
		_ = os.WriteFile(path, h.content(), 0o644)
	}
}

func (h *randomHistory) editFile(path, other string) {
	data := []byte(h.Read(path))
	at := h.random.IntN(len(data) + 1)
	switch h.random.IntN(7) {
	case 0:
		harness.Check(h.t, os.Chmod(path, []os.FileMode{0o644, 0o755, 0o600}[h.random.IntN(3)]))
	case 1:
		harness.Check(h.t, os.Truncate(path, int64(at)))
	case 2:
		harness.Check(h.t, os.WriteFile(path, data, 0o644))
	case 3:
		harness.Check(h.t, os.WriteFile(path+"~", slices.Insert(data, at, []byte("inserted\n")...), 0o644))
		harness.Check(h.t, os.Rename(path+"~", path))
	case 4:
		_ = os.Link(path, other)
	default:
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		harness.Check(h.t, err)
		_, err = file.WriteAt([]byte("overwritten\n"), int64([]int{at, len(data)}[h.random.IntN(2)]))
		harness.Check(h.t, err)
		harness.Check(h.t, file.Close())
	}
}

func (h *randomHistory) pick(root string) string {
	names := []string{"a", "b", "with space", "caf\xe9\n\""}
	for range 1 + h.random.IntN(3) {
		root = filepath.Join(root, names[h.random.IntN(len(names))])
	}
	return root
}

func (h *randomHistory) content() []byte {
	var data []byte
	ending := []string{"\n", "\n", "\r\n", "\x00"}[h.random.IntN(4)]
	for range h.random.IntN(1 << h.random.IntN(6)) {
		data = fmt.Appendf(data, "line %d%s", h.random.IntN(20), ending)
	}
	if h.random.IntN(4) == 0 {
		return bytes.TrimSpace(data)
	}
	return data
}
