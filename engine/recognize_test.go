package engine_test

import (
	"errors"
	"strings"
	"testing"

	"patchfs/engine"
	"patchfs/tests/harness"
)

const heredocPatch = "*** Begin Patch\n*** Add File: n\n+$HOME `x` \\\n*** End Patch\n"

func heredoc(opener string) string { return opener + "\n" + heredocPatch + "EOF\n" }

// callScripts maps scripts that call apply_patch to their directory.
func callScripts() names {
	return names{
		heredoc("apply_patch <<EOF"):                      "",
		heredoc("applypatch <<'EOF'"):                     "",
		heredoc("\n  apply_patch<< \"EOF\" ") + "\n":      "",
		heredoc(`apply_patch <<\EOF`):                     "",
		heredoc("cd sub/dir && apply_patch <<EOF"):        "sub/dir",
		heredoc("cd 'a $b' && apply_patch <<EOF"):         "a $b",
		heredoc(`cd "a \"b\"" && apply_patch <<EOF`):      `a "b"`,
		heredoc(`cd a\ b && apply_patch <<EOF`):           "a b",
		heredoc(`cd /x/"y z" && apply_patch <<EOF`):       "/x/y z",
		heredoc("cd 2024 &&\napply_patch <<EOF"):          "2024",
		heredoc("cd 'a<<b' && apply_patch <<EOF"):         "a<<b",
		heredoc("cd naïve && \\\n apply_patch <<'EOF'"):   "naïve",
		"apply_patch <<'X Y'\n" + heredocPatch + "X Y":    "",
		"apply_patch <<-EOF\n\t" + heredocPatch + "\tEOF": "",

		strings.ReplaceAll(heredoc("apply_patch <<'EOF'"), "\n", "\r\n"): "",
	}
}

func otherScripts() []string {
	scripts := []string{
		"", "ls", "apply_patch", "apply_patch <<EOF", "apply_patch <<EOF\n" + heredocPatch,
		heredoc("apply_patch <<EOF") + "echo done", heredoc("apply_patch <<EOF") + "echo\nEOF",
		heredoc("apply_patch <<END"), "apply_patch <<EOF\n" + heredocPatch + " EOF",
	}
	for _, opener := range []string{
		"cd a; apply_patch <<EOF", "cd a || apply_patch <<EOF", "cd a | apply_patch <<EOF", "cd a\napply_patch <<EOF",
		"cd a && cd b && apply_patch <<EOF", "cd a b && apply_patch <<EOF", "cd && apply_patch <<EOF", "ls a && apply_patch <<EOF",
		"echo; apply_patch <<EOF", "echo && cd a && apply_patch <<EOF", "X=1 apply_patch <<EOF", "./apply_patch <<EOF", "cat <<EOF",
		"apply_patch x <<EOF", "cd a && apply_patch x <<EOF", "apply_patch <<EOF x", "! apply_patch <<EOF",
		"apply_patch <<EOF && echo", "apply_patch <<EOF || echo", "apply_patch <<EOF | cat", "apply_patch <<EOF ; echo", "apply_patch <<EOF;",
		"apply_patch <<EOF > out", "apply_patch <<EOF>out", "apply_patch > out <<EOF", "> out apply_patch <<EOF", "apply_patch <<EOF 2>&1",
		"apply_patch <<EOF &", "apply_patch 3<<EOF", "apply_patch <<<EOF", "apply_patch <<EOF <<EOF", "cd a > out && apply_patch <<EOF",
		"cd $HOME && apply_patch <<EOF", `cd "$(pwd)/x" && apply_patch <<EOF`, "cd ~/a && apply_patch <<EOF", "cd a* && apply_patch <<EOF",
		"cd - && apply_patch <<EOF", "(apply_patch <<EOF",
	} {
		scripts = append(scripts, heredoc(opener))
	}
	return scripts
}

func wantCall(t *testing.T, argv []string, dir string) {
	t.Helper()
	call, err := engine.Recognize(argv)
	if err != nil || call.Dir != dir {
		t.Errorf("%q: got %+v, %v; want a patch in %q", argv, call, err, dir)
		return
	}
	action, err := engine.Verify(call.Patch, oneFile{}, engine.Options{})
	harness.Check(t, err)
	if got := string(action.Steps[0].Data); got != "$HOME `x` \\\n" {
		t.Errorf("%q: content = %q", argv, got)
	}
}

func TestRecognizeScripts(t *testing.T) {
	for script, dir := range callScripts() {
		wantCall(t, []string{"bash", "-lc", script}, dir)
	}
	for _, script := range otherScripts() {
		if _, err := engine.RecognizeScript(script); !errors.Is(err, engine.ErrNotPatch) {
			t.Errorf("%q: error = %v, want not a patch", script, err)
		}
	}
}

func TestRecognizeArgv(t *testing.T) {
	script := heredoc("apply_patch <<EOF")
	for _, shell := range [][]string{
		{"/bin/sh", "-c"}, {"zsh", "-lc"}, {`C:\Program Files\Git\bin\BASH.exe`, "-c"}, {"pwsh", "-command"},
		{`C:\Windows\powershell.exe`, "-NoProfile", "-Command"}, {"cmd.exe", "/C"},
	} {
		wantCall(t, append(shell, script), "")
	}
	wantCall(t, []string{"applypatch", heredocPatch}, "")
	wantCall(t, []string{"cmd", "/c", heredoc(`cd a\b && apply_patch <<EOF`)}, "a/b")
	for kind, lines := range map[engine.Kind][][]string{
		engine.ErrImplicit:  {{heredocPatch}, {"bash", "-lc", heredocPatch}},
		engine.ErrMalformed: {{"apply_patch", "x"}, {"sh", "-c", "apply_patch <<EOF\nx\nEOF"}, {"sh", "-c", "apply_patch <<EOF\nEOF"}},
		engine.ErrNotPatch: {
			nil, {"apply_patch"}, {script}, {"/bin/apply_patch", heredocPatch}, {"apply_patch", heredocPatch, "x"}, {"fish", "-c", script},
			{"bash", "-C", script}, {"bash", "-l", "-c", script}, {"cmd", "-NoProfile", "/c", script}, {"pwsh", "-x", "-Command", script},
		},
	} {
		for _, argv := range lines {
			if _, err := engine.Recognize(argv); !errors.Is(err, kind) {
				t.Errorf("%q: error = %v, want %q", argv, err, kind)
			}
		}
	}
}

// FuzzRecognize checks that every script has one of the four outcomes, and that
// a call stops being one once a command is put before or after it.
func FuzzRecognize(f *testing.F) {
	for script := range callScripts() {
		f.Add(script)
	}
	for _, script := range otherScripts() {
		f.Add(script)
	}
	f.Fuzz(func(t *testing.T, script string) {
		_, err := engine.RecognizeScript(script)
		if err != nil {
			if !errors.Is(err, engine.ErrNotPatch) && !errors.Is(err, engine.ErrMalformed) && !errors.Is(err, engine.ErrImplicit) {
				t.Fatal(err)
			}
			return
		}
		for _, longer := range []string{"ls\n" + script, script + "\nls"} {
			_, err := engine.RecognizeScript(longer)
			wantError(t, err, engine.ErrNotPatch)
		}
	})
}
