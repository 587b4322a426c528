package tests

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"patchfs/overlay"
	"patchfs/tests/harness"
)

// unpackFormat1 restores the overlay called stored, as from a backup: the
// workspace's files have new inode numbers and perhaps another owner.
//
// Turn 1 edited version.txt, and 2 committed that. Turn 4 is a patch, 5 renamed a
// file and a directory, 6 edited shared.txt, and 7 is open. The owner has edited
// shared.txt since. want/ holds what the build that stored it showed.
func unpackFormat1(t *testing.T) *harness.Env {
	t.Parallel()
	e := harness.New(t)
	archive, err := filepath.Abs("testdata/format1.tar.gz")
	harness.Check(t, err)
	e.Must(e.Root, "tar", "--no-same-owner", "-xpzf", archive)

	const storedWorkspace = "/workspace"
	commitsOf := func(workspace string) string {
		return filepath.Join(e.State, "commits", fmt.Sprintf("%.12x", sha256.Sum256([]byte(workspace))))
	}
	harness.Check(t, os.Rename(commitsOf(storedWorkspace), commitsOf(e.Workspace)))
	formatEdit(e, "settings.json", strings.NewReplacer(storedWorkspace, e.Workspace, "/runtime", e.Runtime).Replace)
	return e
}

func formatEdit(e *harness.Env, file string, edit func(string) string) {
	dir := filepath.Join(e.State, "overlays", "stored")
	e.Write(dir, map[string]string{file: edit(e.Read(dir, file))})
}

func TestFormat1OpensWhole(t *testing.T) {
	e := unpackFormat1(t)
	same := func(what, got, want string) {
		t.Helper()
		if got != want {
			t.Errorf("%s is\n%s\nwant\n%s", what, got, want)
		}
	}
	e.Mount("--name", "stored")
	tree := harness.ReadTree(t, e.Path("want", "tree"))
	harness.SameTree(t, tree, harness.ReadTree(t, e.Mountpoint))
	cliWant(t, e.Patchfs("status"), "R notes.txt -> README", "R util/text.go -> lib/text.go", "D obsolete.txt", "M shared.txt (the owner changed it too")
	cliWant(t, e.Patchfs("log"), "turn 2   commit", "renames", "delta 000001  applied")
	cliWant(t, e.Patchfs("list", "--json"), `".env"`)
	same("the uncommitted diff", e.Patchfs("diff"), e.Read(e.Root, "want", "uncommitted.diff"))
	for turn := 1; turn <= 7; turn++ {
		name := fmt.Sprintf("turn%d.diff", turn)
		same(name, e.Patchfs("diff", "--turn", strconv.Itoa(turn)), e.Read(e.Root, "want", name))
	}
	for _, name := range []string{"000001.json", "000001.diff"} {
		same(name, e.Read(e.Mountpoint, ".turn", "deltas", name), e.Read(e.Root, "want", name))
	}
	cliWant(t, e.Sh(e.Mountpoint, `echo repeated | patchfs apply --id call-1`), "applied: delta 1")

	e.Patchfs("undo", "--to", "4")
	same("the tree after turn 4", e.Sh(e.Mountpoint, "cat greeting.txt notes.txt util/text.go; ls"),
		"goodbye\nnotes\ntext\ngreeting.txt\nnotes.txt\nshared.txt\nutil\nversion.txt\n")
	e.Patchfs("redo")
	harness.SameTree(t, tree, harness.ReadTree(t, e.Mountpoint))

	e.Patchfs("uncommit")
	same("version.txt after uncommit", e.Read(e.Workspace, "version.txt"), "v1\n")
	e.Patchfs("commit")
	e.Write(e.Path("want", "tree"), map[string]string{"shared.txt": "one\n2\n3\n4\n5\n6\nseven\n"})
	harness.SameTree(t, harness.ReadTree(t, e.Path("want", "tree")), harness.ReadTree(t, e.Workspace))
}

func TestNewerFormatIsRefusedUntouched(t *testing.T) {
	for file, raise := range map[string]func(string) string{
		"settings.json": strings.NewReplacer(`"format": 1`, `"format": 1000`).Replace,
		"journal": func(journal string) string {
			return journal[:8] + string(binary.LittleEndian.AppendUint32(nil, overlay.FormatVersion+1)) + journal[12:]
		},
	} {
		t.Run(file, func(t *testing.T) {
			e := unpackFormat1(t)
			formatEdit(e, file, raise)
			state, workspace := harness.ReadTree(t, e.State), harness.ReadTree(t, e.Workspace)
			for _, command := range []string{"status", "commit", "discard", "gc", "fork other", "rm stored", "mount ws mnt", "-C ws run true"} {
				result := e.Run(e.Root, "patchfs", strings.Fields("-n stored "+command)...)
				if result.Code != 1 || !strings.Contains(result.Stderr, "newer") {
					t.Errorf("%s: %s", command, result)
				}
			}
			harness.SameTree(t, state, harness.ReadTree(t, e.State))
			harness.SameTree(t, workspace, harness.ReadTree(t, e.Workspace))
		})
	}
}
