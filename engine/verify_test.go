package engine_test

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"testing"

	"patchfs/engine"
	"patchfs/tests/harness"
	"patchfs/tests/patchcase"
)

type names = map[string]string

const editA = "-a\n+b\n"

func linkedTree(t *testing.T) disk {
	d := newDisk(t, patchcase.Tree{
		Files: names{"d/f": "a\n", "g": "a\n"},
		Links: names{
			"ld": "d", "lf": "d/f", "d/up": "../g", "ll": "lf", "alias": "/other/spelling/d/f", "dangling": "no/where",
			"out": "../x", "abs": "/elsewhere", "loop": "loop", "control": ".turn/apply", "self": ".",
		},
	})
	harness.Check(t, os.Symlink(d.path("d"), d.path("inside")))
	harness.Check(t, os.Link(d.path("g"), d.path("hard")))
	return d
}

func TestPathsResolve(t *testing.T) {
	for _, c := range []struct{ cwd, path, want string }{
		{"", "ld/f", "d/f"}, {"", "ll", "d/f"}, {"", "ld/up", "g"}, {"", "inside/f", "d/f"}, {"", "alias", "d/f"},
		{"d", "../g", "g"}, {"/other/spelling/d", "f", "d/f"}, {"", "/other/spelling/g", "g"}, {"", "self/self/g", "g"},
		{"", "abs/../g", "g"},
	} {
		opts := engine.Options{Cwd: c.cwd, Roots: []string{"/other/spelling"}}
		action, err := linkedTree(t).apply(t, codex("*** Update File: "+c.path+"\n"+editA), opts)
		if err != nil || action.Changes[0].Path != c.want {
			t.Errorf("%q in %q: got %+v, %v; want %q", c.path, c.cwd, action, err, c.want)
		}
	}
}

func TestPathsCannotEscape(t *testing.T) {
	d := linkedTree(t)
	for _, path := range []string{"../x", "d/../../x", "/elsewhere", string(d) + "2/x", "out", "out/x", "abs/x", ".turn", ".turn/x", "self/.turn/x", "control"} {
		for _, body := range []string{"*** Add File: " + path + "\n", "*** Update File: " + path + "\n+x\n", "*** Update File: g\n*** Move to: " + path + "\n"} {
			if _, err := d.apply(t, codex(body), engine.Options{}); !errors.Is(err, engine.ErrRefused) {
				t.Errorf("%q: error = %v, want a refusal", body, err)
			}
		}
	}
	_, err := d.apply(t, codex("*** Add File: x\n"), engine.Options{Cwd: ".."})
	wantError(t, err, engine.ErrRefused, "outside of the project")
	_, err = d.apply(t, codex("*** Delete File: out\n"), engine.Options{})
	harness.Check(t, err)
}

func TestImpossibleOperations(t *testing.T) {
	d := linkedTree(t)
	for body, want := range (names{
		"*** Update File: loop\n+x\n":                              "Symbolic link loop (os error 40)",
		"*** Update File: g/x\n+x\n":                               "Not a directory (os error 20)",
		"*** Add File: dangling/x\n":                               `"no" does not exist`,
		"*** Add File: .\n":                                        "is a directory",
		"*** Add File: n\n*** Add File: n/x\n":                     "not a directory",
		"*** Add File: n/x\n*** Add File: n\n":                     "is a directory",
		"*** Add File: n/" + strings.Repeat("x", 256) + "\n":       "255 bytes",
		"*** Delete File: ld\n":                                    "link to a directory",
		"*** Update File: d\n*** Move to: e\n":                     "is a directory",
		"*** Update File: g\n*** Move to: g/x\n":                   "not a directory",
		"*** Delete File: d/f\n*** Update File: lf\n+x\n":          "No such file",
		"*** Update File: g\n*** Move to: n\n*** Delete File: g\n": "does not exist",
	}) {
		_, err := d.apply(t, codex(body), engine.Options{AllowRepeats: true})
		wantError(t, err, engine.ErrMismatch, want)
	}
}

func TestRepeatedFile(t *testing.T) {
	for _, pair := range [][2]string{{"g", "g"}, {"g", "./d/../g"}, {"d/f", "ld/f"}, {"lf", "d/f"}, {"g", "hard"}} {
		d := linkedTree(t)
		text := codex("*** Update File: " + pair[0] + "\n" + editA + "*** Update File: " + pair[1] + "\n-b\n+c\n")
		_, err := d.apply(t, text, engine.Options{})
		wantError(t, err, engine.ErrMalformed, "multiple operations target "+d.path(pair[1]))
		_, err = d.apply(t, text, engine.Options{AllowRepeats: true})
		harness.Check(t, err)
		if got, _ := d.ReadFile(pair[0]); string(got) != "c\n" {
			t.Errorf("%v: content = %q", pair, got)
		}
	}
}

func TestMoveSparesOtherNames(t *testing.T) {
	d := newDisk(t, patchcase.Tree{Files: names{"f": "a\n"}, Modes: names{"f": "666"}, Links: names{"l": "f"}})
	harness.Check(t, os.Link(d.path("f"), d.path("hard")))
	_, err := d.apply(t, codex("*** Update File: hard\n*** Move to: g\n"+editA+"*** Update File: l\n*** Move to: m\n"), engine.Options{})
	harness.Check(t, err)
	patchcase.Tree{Files: names{"f": "a\n", "g": "b\n"}, Modes: names{"f": "666", "g": "666"}, Links: names{"m": "f"}}.Check(t, string(d))
}

func TestReplacingWarns(t *testing.T) {
	d := newDisk(t, patchcase.Tree{Files: names{"a": "1\n", "b": "2\n", "c": "3\n"}})
	action, err := d.apply(t, codex("*** Add File: a\n+x\n*** Update File: b\n*** Move to: c\n"), engine.Options{})
	harness.Check(t, err)
	wantText(t, strings.Join(action.Warnings, "\n"), "a: Add File replaced", `b: the move replaced "c"`)
	if action.Changes[0].Old.Unread != "a" || action.Changes[1].Replaced.Unread != "c" {
		t.Errorf("the changes do not say what was replaced: %+v", action.Changes)
	}
}

// hugeFile is a tree whose file cannot be read.
type hugeFile struct{ oneFile }

func (h hugeFile) Lstat(name string) (*engine.Info, error) {
	if name == "f" {
		return &engine.Info{Mode: 0o644, Size: 1 << 40}, nil
	}
	return h.oneFile.Lstat(name)
}

func (hugeFile) ReadFile(string) ([]byte, error) { return nil, fs.ErrInvalid }

func TestHugeFileIsNotRead(t *testing.T) {
	verify := func(text string) error {
		patch, err := engine.Parse(text)
		harness.Check(t, err)
		_, err = engine.Verify(patch, hugeFile{}, engine.Options{})
		return err
	}
	for _, text := range []string{
		codex("*** Delete File: f\n"), codex("*** Add File: f\n"), update("*** Move to: g\n"),
		"diff --git a/f b/g\nrename from f\nrename to g\n", "diff --git a/f b/f\nold mode 100644\nnew mode 100755\n",
	} {
		harness.Check(t, verify(text))
	}
	wantError(t, verify(update("+x\n")), engine.ErrTooBig, "too large")
}

func TestPermissions(t *testing.T) {
	d := newDisk(t, patchcase.Tree{
		Files: names{"ro": "a\n", "secret": "a\n", "group": "a\n", "sealed/f": "a\n", "closed/f": "a\n", "open/ro": "a\n", "sticky/f": "a\n"},
		Modes: names{".": "755", "secret": "600", "group": "664", "sealed/f": "666", "closed": "700", "open": "777"},
	})
	harness.Check(t, os.Chmod(d.path("sticky"), fs.ModeSticky|0o777))
	stranger := engine.Options{Caller: engine.Caller{UID: uint32(os.Getuid()) + 1, Groups: []uint32{uint32(os.Getgid())}}}
	for body, want := range (names{
		"*** Update File: ro\n" + editA:       `"ro" is read-only`,
		"*** Add File: ro\n":                  `"ro" is read-only`,
		"*** Update File: secret\n" + editA:   "Permission denied (os error 13)",
		"*** Add File: sealed/new/f\n":        `directory "sealed" is read-only`,
		"*** Delete File: sealed/f\n":         `directory "sealed" is read-only`,
		"*** Update File: closed/f\n" + editA: `may not enter the directory "closed"`,
		"*** Delete File: sticky/f\n":         "sticky",
	}) {
		_, err := d.apply(t, codex(body), stranger)
		wantError(t, err, engine.ErrRefused, want)
	}
	_, err := d.apply(t, codex("*** Update File: group\n"+editA+"*** Update File: sealed/f\n"+editA+"*** Delete File: open/ro\n"), stranger)
	harness.Check(t, err)
}

func TestEnvironmentID(t *testing.T) {
	text := codex("*** Environment ID: box\n*** Delete File: f\n")
	_, err := oneFile{}.verify(text, engine.Options{Environment: "other"})
	wantError(t, err, engine.ErrRefused, `"box"`, `"other"`)
	_, err = oneFile{}.verify(text, engine.Options{Environment: "box"})
	harness.Check(t, err)
}

func TestJudge(t *testing.T) {
	d := newDisk(t, patchcase.Tree{
		Files: names{"src/f": "a\n", "doc/f": "a\n", ".git": "gitdir: src/repo\n", "src/repo/config": "a\n", "src/skills/s": ""},
		Links: names{"src/out": "../doc/f", "in": "src/f", ".agents": "src/skills"},
	})
	policy := engine.Policy{
		Writable: func(path string) bool { return !strings.HasPrefix(path, "doc") },
		Hidden:   func(path string) bool { return path == "src/secret" },
	}
	inside := [3]engine.Decision{engine.Approve, engine.Approve, engine.Ask}
	outside := [3]engine.Decision{engine.Reject, engine.Ask, engine.Ask}
	for body, want := range map[string][3]engine.Decision{
		"*** Update File: in\n" + editA:                  inside,
		"*** Delete File: src/out\n":                     inside,
		"*** Add File: src/.git/x\n":                     inside,
		"*** Add File: .gitignore\n":                     inside,
		"*** Update File: src/out\n" + editA:             outside,
		"*** Update File: src/f\n*** Move to: src/out\n": outside,
		"*** Update File: doc/f\n*** Move to: src/g\n":   outside,
		"*** Add File: .codex/x\n":                       outside,
		"*** Delete File: .git\n":                        outside,
		"*** Delete File: src/repo/config\n":             outside,
		"*** Add File: .agents/x\n":                      outside,
		"*** Add File: src/secret/x\n":                   {engine.Reject, engine.Reject, engine.Reject},
	} {
		patch, err := engine.Parse(codex(body))
		harness.Check(t, err)
		action, err := engine.Verify(patch, d, engine.Options{})
		harness.Check(t, err)
		for i, approval := range []engine.Approval{engine.ApprovalNever, engine.ApprovalOnRequest, engine.ApprovalUntrusted} {
			policy.Approval = approval
			if got := engine.Judge(action, policy); got.Decision != want[i] || (got.Reason == "") != (want[i] == engine.Approve) {
				t.Errorf("%q under %s: %+v, want %s", body, approval, got, want[i])
			}
		}
	}
	if got := engine.Judge(&engine.Action{}, policy); got.Decision != engine.Reject {
		t.Errorf("empty action: %+v", got)
	}
}
