package delta

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"patchfs/tests/harness"
)

var must = harness.Check

// git runs git in dir, where exit status 1 is not an error if differences is set.
func git(t testing.TB, dir string, stdin []byte, differences bool, args ...string) []byte {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "git", args...)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Stdin, cmd.Stderr = dir, bytes.NewReader(stdin), &stderr
	cmd.Env = append(os.Environ(), "GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1", "GIT_CEILING_DIRECTORIES="+filepath.Dir(dir))
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); err != nil && (!ok || !differences || exit.ExitCode() != 1) {
		t.Fatalf("git %v: %v\n%s\n%.4000s", args, err, &stderr, stdin)
	}
	return out
}

func render(t testing.TB, opts Options, files ...File) []byte {
	t.Helper()
	var text bytes.Buffer
	_, err := Write(&text, files, opts)
	must(t, err)
	return text.Bytes()
}

func edited(before, after []byte) File {
	return File{OldPath: "f", NewPath: "f", Old: InMemory(Regular, before), New: InMemory(Regular, after)}
}

// gitDiff returns git's own diff of two texts, from its first hunk on.
func gitDiff(t testing.TB, before, after []byte) []byte {
	t.Helper()
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "a"), before, 0o600))
	must(t, os.WriteFile(filepath.Join(dir, "b"), after, 0o600))
	return fromFirstHunk(git(t, dir, nil, true, "diff", "--no-index", "a", "b"))
}

func fromFirstHunk(diff []byte) []byte { return diff[bytes.Index(diff, []byte("\n@@ "))+1:] }

func numbered(count int, line func(i int) string) []string {
	text := make([]string, count)
	for i := range text {
		text[i] = line(i) + "\n"
	}
	return text
}

func joined(text []string) []byte { return []byte(strings.Join(text, "")) }

// mutated inserts, deletes, replaces or copies lines in the given number of places.
func mutated(random *rand.Rand, text []string, places int) []string {
	text = slices.Clone(text)
	for range places {
		at := random.IntN(len(text) + 1)
		end := min(at+1+random.IntN(3), len(text))
		fresh := fmt.Sprintf("fresh %d\n", random.Int())
		switch random.IntN(4) {
		case 0:
			text = slices.Insert(text, at, fresh)
		case 1:
			text = slices.Delete(text, at, end)
		case 2:
			text = slices.Replace(text, at, end, fresh)
		default:
			text = slices.Insert(text, random.IntN(len(text)+1), slices.Clone(text[at:end])...)
		}
	}
	return text
}
