// Package patchcase reads the cases that were recorded from Codex's apply_patch,
// and says what patchfs must do with each.
package patchcase

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"patchfs/tests/harness"
)

// Tree describes a directory. Files have mode 644 unless Modes gives another, in octal.
type Tree struct {
	Files     map[string]string
	Binary    map[string][]byte
	Links     map[string]string
	Modes     map[string]string
	EmptyDirs []string
}

// Case is one call of apply_patch. In its texts, $CWD stands for the directory of the call.
type Case struct {
	Name  string
	Patch string
	// Args are the arguments, with $PATCH for the patch. Without any, it goes to stdin.
	Args []string
	Env  map[string]string

	Before, After  Tree
	Exit           int
	Stdout, Stderr string
	// Differs is set where the exit code is not Codex's, so that its output is no guide.
	Differs bool
}

// accepted lists the cases that Codex refuses and patchfs takes.
func accepted() []string {
	return []string{
		"header-stacked", "match-chunks-out-of-order", "update-blank-before-first-header", "bom-first-line-refused",
		"envelope-bom-before-begin", "encoding-latin1-refused", "move-without-chunks",
	}
}

type record map[string]json.RawMessage

func (r record) get(t testing.TB, key string, into any) {
	if raw, ok := r[key]; ok {
		harness.Check(t, json.Unmarshal(raw, into))
	}
}

func (r record) tree(t testing.TB, files, prefix string) (tree Tree) {
	r.get(t, files, &tree.Files)
	r.get(t, files+"_b64", &tree.Binary)
	r.get(t, prefix+"links", &tree.Links)
	r.get(t, prefix+"modes", &tree.Modes)
	r.get(t, prefix+"empty_dirs", &tree.EmptyDirs)
	return tree
}

// Load reads the file of cases.
func Load(t testing.TB, path string) []Case {
	data, err := os.ReadFile(path)
	harness.Check(t, err)
	var records []record
	harness.Check(t, json.Unmarshal(data, &records))
	cases := make([]Case, len(records))
	for i, r := range records {
		c := &cases[i]
		var codexExit int
		for key, into := range map[string]any{
			"name": &c.Name, "patch": &c.Patch, "args": &c.Args, "env": &c.Env,
			"exit": &codexExit, "stdout": &c.Stdout, "stderr": &c.Stderr,
		} {
			r.get(t, key, into)
		}
		prefix := ""
		if _, faulty := r["want_exit"]; faulty {
			prefix = "want_"
		} else if slices.Contains(accepted(), c.Name) {
			prefix = "alt_"
		}
		r.get(t, prefix+"exit", &c.Exit)
		c.Before, c.After = r.tree(t, "files", ""), r.tree(t, prefix+"after", prefix+"after_")
		if c.Name == "link-delete-dangling" { // no alternative was recorded
			c.Exit, c.After = 0, Tree{}
		}
		c.Differs = c.Exit != codexExit
	}
	return cases
}

// Build creates the tree at dir.
func (tree Tree) Build(t testing.TB, dir string) {
	t.Helper()
	place := func(name string) string {
		path := filepath.Join(dir, name)
		harness.Check(t, os.MkdirAll(filepath.Dir(path), 0o755))
		return path
	}
	harness.Check(t, os.MkdirAll(dir, 0o755))
	for name, text := range tree.Files {
		harness.Check(t, os.WriteFile(place(name), []byte(text), 0o644))
	}
	for name, data := range tree.Binary {
		harness.Check(t, os.WriteFile(place(name), data, 0o644))
	}
	for name, target := range tree.Links {
		harness.Check(t, os.Symlink(target, place(name)))
	}
	for _, name := range tree.EmptyDirs {
		harness.Check(t, os.MkdirAll(place(name), 0o755))
	}
	for name, octal := range tree.Modes {
		mode, err := strconv.ParseUint(octal, 8, 32)
		harness.Check(t, err)
		harness.Check(t, os.Chmod(place(name), fs.FileMode(mode)))
	}
}

// Check fails the test unless dir holds exactly this tree.
func (tree Tree) Check(t testing.TB, dir string) {
	t.Helper()
	want := t.TempDir()
	tree.Build(t, want)
	harness.SameTree(t, harness.ReadTree(t, want), harness.ReadTree(t, dir))
}

// Text returns the patch for a call in dir.
func (c Case) Text(dir string) string { return strings.ReplaceAll(c.Patch, "$CWD", dir) }

// Check fails the test unless a call in dir had the right outcome. Help for the
// next try may follow Codex's message.
func (c Case) Check(t testing.TB, dir string, got harness.Result) {
	t.Helper()
	if got.Code != c.Exit {
		t.Fatalf("exit code %d, want %d; stderr: %s", got.Code, c.Exit, got.Stderr)
	}
	c.After.Check(t, dir)
	if c.Differs {
		return
	}
	if want := strings.ReplaceAll(c.Stdout, "$CWD", dir); got.Stdout != want {
		t.Errorf("stdout = %q, want %q", got.Stdout, want)
	}
	if want := strings.ReplaceAll(c.Stderr, "$CWD", dir); !strings.HasPrefix(got.Stderr, want) {
		t.Errorf("stderr = %q, want it to start with %q", got.Stderr, want)
	}
}
