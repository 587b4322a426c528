package tests

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"patchfs/patchctl"
	"patchfs/tests/harness"
)

// recipe returns the first code block in a language under a heading of docs/recipes.md.
func recipe(t *testing.T, heading, language string) string {
	t.Helper()
	page, err := os.ReadFile("../docs/recipes.md")
	harness.Check(t, err)
	_, section, _ := strings.Cut(string(page), "\n## "+heading+"\n")
	_, block, _ := strings.Cut(section, "```"+language+"\n")
	code, _, found := strings.Cut(block, "```")
	if !found {
		t.Fatalf("no %s block under %q", language, heading)
	}
	return code
}

func TestRecipeClaudeCodeHook(t *testing.T) {
	s := newSandboxTest(t)
	var settings struct {
		Hooks map[string][]struct{ Hooks []struct{ Command string } }
	}
	harness.Check(t, json.Unmarshal([]byte(recipe(t, "Claude Code", "json")), &settings))
	s.setenv("HOOK", settings.Hooks["UserPromptSubmit"][0].Hooks[0].Command)
	s.setenv("CLAUDE_PROJECT_DIR", s.Workspace)

	s.Sh(s.Workspace, `sh -c "$HOOK"; test -z "$(ls -A)"`) // harmless without patchfs
	if result := s.run(`touch first; sh -c "$HOOK"; touch second`); result.Stdout != "" {
		t.Errorf("the hook adds %q to the prompt", result.Stdout)
	}
	for turn, want := range map[string]string{"1": "A first", "2": "A second"} {
		if got := strings.Join(strings.Fields(s.Patchfs("diff", "--turn", turn, "--name-status")), " "); got != want {
			t.Errorf("turn %s: %q, want %q", turn, got, want)
		}
	}
}

// playTurn applies a model's patch in a turn of its own. It returns what to
// tell the model: the diff, or why the patch failed.
func playTurn(mount, callID, patch string) (string, error) {
	client, err := patchctl.Find(mount)
	if err != nil {
		return "", err
	}
	if _, err := client.NextTurn(callID); err != nil {
		return "", err
	}
	if result, err := client.Apply(patchctl.Request{ID: callID, Patch: patch}); result.Error != "" {
		return result.Error, nil
	} else if err != nil {
		return "", err
	}
	diff, err := client.Diff()
	return string(diff), err
}

func TestRecipeGoHarness(t *testing.T) {
	s := newSandboxTest(t)
	s.contains(s.Read("recipes_test.go"), recipe(t, "A Go harness", "go"))
	s.Write(s.Workspace, map[string]string{"greeting": "hello\n"})
	s.Mount()
	const patch = "*** Begin Patch\n*** Update File: greeting\n@@\n-hello\n+goodbye\n*** End Patch\n"

	reply, err := playTurn(s.Mountpoint, "call-1", patch)
	harness.Check(t, err)
	s.contains(reply, "-hello\n+goodbye\n")
	reply, err = playTurn(s.Mountpoint, "call-2", patch)
	harness.Check(t, err)
	s.contains(reply, "Failed to find expected lines")
}

// bwrap stands in for a container engine: root binds the two directories, and another user works in them.
func TestRecipeContainerAsRoot(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("a container engine binds as root")
	}
	s := newSandboxTest(t)
	s.Write(s.Workspace, map[string]string{"greeting": "hello\n"})
	s.Sh(s.Root, `
		chown -R nobody ws
		patchfs mount ws mnt --allow-other
		turn=$(readlink mnt/.turn)
		printf '*** Begin Patch\n*** Add File: patched\n+text\n*** End Patch\n' |
		bwrap --ro-bind / / --dev /dev --tmpfs /tmp --dir "$(dirname "$turn")" --bind mnt /tmp/work --bind "$turn" "$turn" \
			--chdir /tmp/work setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups \
			sh -ec 'cat >.turn/apply; echo more >>greeting; grep -q +more .turn/diff; test -O patched'`)
	s.contains(s.Patchfs("status"), "M greeting", "A patched")
}
