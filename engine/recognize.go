package engine

import (
	"strings"
)

// Invocation is a command line that calls apply_patch.
type Invocation struct {
	Patch *Patch
	// Dir is the argument of a leading cd, or empty. It is the base of the patch's paths.
	Dir string
}

// shell is a family of shells. Every script is parsed as Bash, but a backslash
// in a directory's name means different things.
type shell int

const (
	noShell shell = iota
	posixShell
	windowsShell
)

// Recognize reads a command line and executes nothing. Besides a patch it has
// three outcomes: [ErrNotPatch], [ErrImplicit], and the patch's syntax error.
func Recognize(argv []string) (*Invocation, error) {
	if len(argv) == 2 && isPatchCommand(argv[0]) {
		return invoke(argv[1], "")
	}
	if len(argv) == 1 {
		return nil, notACall(argv[0])
	}
	if family := shellOf(argv); family != noShell {
		return recognizeScript(argv[len(argv)-1], family)
	}
	return nil, notPatch()
}

// RecognizeScript is [Recognize] for a script given to a POSIX shell.
func RecognizeScript(script string) (*Invocation, error) { return recognizeScript(script, posixShell) }

func recognizeScript(script string, family shell) (*Invocation, error) {
	call, ok, err := findHeredoc(script, family)
	switch {
	case err != nil:
		return nil, err
	case !ok:
		return nil, notACall(script)
	}
	return invoke(call.body, call.dir)
}

func invoke(text, dir string) (*Invocation, error) {
	patch, err := ParseCodex(text)
	if err != nil {
		return nil, err
	}
	return &Invocation{Patch: patch, Dir: dir}, nil
}

func isPatchCommand(name string) bool { return name == "apply_patch" || name == "applypatch" }

// shellOf returns the shell to which argv gives a script as its last word.
func shellOf(argv []string) shell {
	if len(argv) != 3 && len(argv) != 4 {
		return noShell
	}
	name := strings.ToLower(argv[0][strings.LastIndexAny(argv[0], `/\`)+1:])
	if dot := strings.LastIndexByte(name, '.'); dot > 0 {
		name = name[:dot]
	}
	switch flags := argv[1 : len(argv)-1]; name {
	case "bash", "zsh", "sh":
		if len(flags) == 1 && (flags[0] == "-c" || flags[0] == "-lc") {
			return posixShell
		}
	case "pwsh", "powershell":
		if strings.EqualFold(flags[len(flags)-1], "-Command") && (len(flags) == 1 || strings.EqualFold(flags[0], "-NoProfile")) {
			return windowsShell
		}
	case "cmd":
		if len(flags) == 1 && strings.EqualFold(flags[0], "/c") {
			return windowsShell
		}
	}
	return noShell
}

// notACall is the error for a word or script that does not call apply_patch.
func notACall(text string) error {
	if _, err := ParseCodex(text); err != nil {
		return notPatch()
	}
	return newError(ErrImplicit, `patch detected without explicit call to apply_patch. Rerun as ["apply_patch", "<patch>"]`)
}

func notPatch() error {
	return newError(ErrNotPatch, "The command is not an apply_patch call, and nothing was run.").
		withHelp(`The accepted forms are ["apply_patch", "<patch>"], and a script of one statement: ` +
			"apply_patch <<'EOF' or cd DIR && apply_patch <<'EOF', with the patch and a closing EOF.")
}
