package delta

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

type side struct {
	path string
	mode Mode
	data string
}

func (s side) version() *Version {
	if s.path == "" {
		return nil
	}
	return InMemory(s.mode, []byte(s.data))
}

func (s side) create(t *testing.T, dir string) {
	t.Helper()
	switch path := filepath.Join(dir, s.path); {
	case s.path == "":
	case s.mode == Symlink:
		must(t, os.Symlink(s.data, path))
	default:
		must(t, os.WriteFile(path, []byte(s.data), os.FileMode(s.mode&0o777)))
	}
}

func TestDiffsMatchGitsAndApply(t *testing.T) {
	long := string(joined(numbered(5000, func(i int) string {
		return fmt.Sprintf([]string{"func f%d() {", "\tcall(%d)", "\tmore(%d)", "\tand(%d)", "\tlast(%d)", "} // %d"}[i%6], i)
	})))
	wide := string(joined(numbered(20, func(i int) string { return " " + strings.Repeat(fmt.Sprint(i), 30_000) })))
	noise := make([]byte, 1000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise[500:])
	for name, c := range map[string][2]side{
		"add":              {{}, {"f", Regular, "a\nb\n"}},
		"add empty":        {{}, {"f", Regular, ""}},
		"add executable":   {{}, {"f", Executable, "a"}},
		"delete":           {{"f", Regular, "a\n"}, {}},
		"delete empty":     {{"f", Regular, ""}, {}},
		"truncate":         {{"f", Regular, "a\n"}, {"f", Regular, ""}},
		"gain newline":     {{"f", Regular, "a\nb"}, {"f", Regular, "a\nb\n"}},
		"unended context":  {{"f", Regular, "a\nb"}, {"f", Regular, "x\nb"}},
		"crlf":             {{"f", Regular, "a\r\nb\r\n"}, {"f", Regular, "a\r\nc\r\n"}},
		"latin-1 and bom":  {{"f", Regular, "\xef\xbb\xbfcaf\xe9\n"}, {"f", Regular, "\xef\xbb\xbfth\xe9\n"}},
		"mode":             {{"f", Regular, "a\n"}, {"f", Executable, "a\n"}},
		"mode and text":    {{"f", Executable, "a\n"}, {"f", Regular, "b\n"}},
		"rename":           {{"f", Regular, "a\n"}, {"g", Regular, "a\n"}},
		"rename and mode":  {{"f", Regular, "a\n"}, {"g h", Executable, "a\n"}},
		"rename and edit":  {{"f", Regular, "a\nb\nc\nd\n"}, {"g", Regular, "a\nb\nc\ne\n"}},
		"link":             {{}, {"f", Symlink, "target"}},
		"retarget":         {{"f", Symlink, "one"}, {"f", Symlink, "two"}},
		"file to link":     {{"f", Regular, "a\n"}, {"f", Symlink, "a"}},
		"link to file":     {{"f", Symlink, "a"}, {"f", Regular, "a"}},
		"spaces":           {{"a b", Regular, "a\n"}, {"a b", Regular, "b\n"}},
		"quoted":           {{}, {"\"é\t\n\\ \xff\x1b", Regular, "b\n"}},
		"quoted rename":    {{"é", Regular, "a\n"}, {"new\nline", Regular, "a\n"}},
		"binary":           {{"f", Regular, "a\x00b"}, {"f", Regular, string(noise)}},
		"add binary":       {{}, {"f", Regular, string(noise)}},
		"delete binary":    {{"f", Regular, string(noise)}, {}},
		"late NUL":         {{"f", Regular, long + "\x00\n"}, {"f", Regular, long + "\x00\x00\n"}},
		"middle of a file": {{"f", Regular, long}, {"f", Regular, strings.NewReplacer("(2500)", "(x)", "(2506)", "(y)", "(2600)", "()").Replace(long)}},
		"very long lines":  {{"f", Regular, wide}, {"f", Regular, strings.Replace(wide, " 1010", " x", 1)}},
	} {
		t.Run(name, func(t *testing.T) {
			before, after := c[0], c[1]
			file := File{OldPath: before.path, NewPath: after.path, Old: before.version(), New: after.version()}
			dir := t.TempDir()
			run := func(stdin []byte, args ...string) string { return string(git(t, dir, stdin, false, args...)) }
			tree := func() string {
				run(nil, "add", "-A")
				return strings.TrimSpace(run(nil, "write-tree"))
			}
			run(nil, "init", "-q", "--template=")
			before.create(t, dir)
			oldTree := tree()
			if before.path != "" {
				must(t, os.Remove(filepath.Join(dir, before.path)))
			}
			after.create(t, dir)
			newTree := tree()

			if got, want := string(render(t, Options{}, file)), run(nil, "diff", "--full-index", oldTree, newTree); got != want {
				t.Errorf("got\n%.2000s\ngit gives\n%.2000s", got, want)
			}
			run(nil, "read-tree", "--reset", "-u", oldTree)
			run(render(t, Options{Binary: true}, file), "apply")
			if tree() != newTree {
				t.Error("git apply gave another tree")
			}
		})
	}
}

func TestEqualVersionsGiveNoEntry(t *testing.T) {
	for _, data := range []string{"", "text\n", "\x00"} {
		if diff := render(t, Options{Binary: true}, edited([]byte(data), []byte(data))); len(diff) > 0 {
			t.Errorf("%q: %s", data, diff)
		}
	}
}

func TestUnreadableVersionSpoilsOnlyItsFile(t *testing.T) {
	gone := &Version{Mode: Regular, Open: func() (Content, error) { return nil, errors.New("it is gone") }}
	changes, diff, exact := Describe([]File{
		{NewPath: "a", New: InMemory(Regular, nil)},
		{OldPath: "b\n+x", Old: gone},
		{NewPath: "c", New: InMemory(Regular, []byte("c\n"))},
	})
	if exact || changes[0].Inexact || !changes[1].Inexact || changes[1].Old != "" || changes[2].New != BlobID([]byte("c\n")) {
		t.Errorf("exact %v, changes %+v", exact, changes)
	}
	if !bytes.Contains(diff, []byte("\n# inexact: D \"b\\n+x\": it is gone\ndiff --git a/c")) {
		t.Errorf("got\n%s", diff)
	}
	if got := git(t, t.TempDir(), diff, false, "apply", "--numstat"); string(got) != "0\t0\ta\n1\t0\tc\n" {
		t.Errorf("git reads it as\n%s", got)
	}
}

// generated is a long file of one repeated line, and then a tail.
type generated struct {
	block []byte
	size  int64
	tail  string
}

func (g generated) Size() int64 { return g.size + int64(len(g.tail)) }
func (generated) Close() error  { return nil }
func (g generated) ReadAt(p []byte, off int64) (int, error) {
	for n := 0; n < len(p); {
		if at := off + int64(n); at < g.size {
			n += copy(p[n:], g.block[at%int64(len(g.block)):])
		} else {
			n += copy(p[n:], g.tail[at-g.size:])
		}
	}
	return len(p), nil
}

func TestHugeFileIsNotLoaded(t *testing.T) {
	version := func(tail string) *Version {
		content := generated{bytes.Repeat([]byte(" 1 line\n"), 1<<13), 2 * maxTextWindow, tail}
		return &Version{Mode: Regular, Open: func() (Content, error) { return content, nil }}
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	appended := render(t, Options{}, File{OldPath: "f", NewPath: "f", Old: version(""), New: version("more\n")})
	added := render(t, Options{}, File{NewPath: "f", New: version("")})
	runtime.ReadMemStats(&after)
	if want := "@@ -33554430,3 +33554430,4 @@\n  1 line\n  1 line\n  1 line\n+more\n"; string(fromFirstHunk(appended)) != want {
		t.Errorf("got\n%s", appended)
	}
	if !bytes.HasSuffix(added, []byte("Binary files /dev/null and b/f differ\n")) {
		t.Errorf("got\n%.500s", added)
	}
	if used := after.TotalAlloc - before.TotalAlloc; used > 8<<20 {
		t.Errorf("allocated %d bytes", used)
	}
}

func TestStatAndNameStatus(t *testing.T) {
	files := []FileSummary{
		{Change: Change{Op: Update, Path: "a.go"}, Added: 36, Deleted: 12},
		{Change: Change{Op: Move, Path: "b", To: "c\td"}},
		{Change: Change{Op: Add, Path: "logo.png"}, Binary: true},
		{Change: Change{Op: Delete, Path: "big", Inexact: true}},
	}
	want := ` a.go        | 48 ++++++++++++++++++------
 b -> "c\td" |  0
 logo.png    | Bin
 big         | inexact
 4 files changed, 36 insertions(+), 12 deletions(-)
`
	if got := string(Stat(files)); got != want {
		t.Errorf("got\n%s", got)
	}
	if got := string(NameStatus(files)); got != "M\ta.go\nR\tb\t\"c\\td\"\nA\tlogo.png\nD\tbig\n" {
		t.Errorf("got\n%s", got)
	}
}

func TestRenamedLinkMakesWayForADirectory(t *testing.T) {
	dir, link := t.TempDir(), side{"a", Symlink, "target"}
	link.create(t, dir)
	git(t, dir, render(t, Options{},
		File{OldPath: "a", NewPath: "b", Old: link.version(), New: link.version()},
		File{NewPath: "a/file", New: InMemory(Regular, nil)}), false, "apply")
	if target, err := os.Readlink(filepath.Join(dir, "b")); target != "target" {
		t.Errorf("b leads to %q: %v", target, err)
	}
}

func TestDescribeHoldsALargeDiffOnce(t *testing.T) {
	data := bytes.Repeat([]byte(strings.Repeat("x", 79)+"\n"), 100_000)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, diff, _ := Describe([]File{{NewPath: "f", New: InMemory(Regular, data)}})
	runtime.ReadMemStats(&after)
	// Under the race detector slices.Grow allocates twice.
	if used := int(after.TotalAlloc - before.TotalAlloc); len(diff) < len(data) || used > len(data)*5/2 {
		t.Errorf("a diff of %d bytes allocated %d", len(diff), used)
	}
}
