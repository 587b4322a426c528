package tests

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/creack/pty"

	"patchfs/tests/harness"
)

// cliTerminal is a patchfs command on a terminal of its own.
type cliTerminal struct {
	t       *testing.T
	command *exec.Cmd
	pty     *os.File
	closed  chan struct{}

	mu     sync.Mutex
	screen strings.Builder
	// answered is how much of the screen earlier answers have dealt with.
	answered int
}

func cliOnTerminal(t *testing.T, e *harness.Env, vars []string, args ...string) *cliTerminal {
	t.Helper()
	command := e.Command(e.Workspace, "patchfs", args...)
	command.Env = append(append(command.Env, "TERM=xterm", "NO_COLOR=", "PAGER="), vars...)
	command.SysProcAttr = nil
	file, err := pty.Start(command)
	harness.Check(t, err)
	terminal := &cliTerminal{t: t, command: command, pty: file, closed: make(chan struct{})}
	go func() {
		defer close(terminal.closed)
		_, _ = io.Copy(terminal, file) // it ends in EIO when the command does
	}()
	return terminal
}

func (c *cliTerminal) Write(data []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.screen.Write(data)
}

// answer waits for text to appear, then types keys.
func (c *cliTerminal) answer(text, keys string) {
	c.t.Helper()
	harness.Eventually(c.t, text, func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		at := strings.Index(c.screen.String()[c.answered:], text)
		if at >= 0 {
			c.answered += at + len(text)
		}
		return at >= 0
	})
	_, err := c.pty.WriteString(keys)
	harness.Check(c.t, err)
}

// finish waits for the command to exit with code, and returns all that it showed.
func (c *cliTerminal) finish(code int) string {
	c.t.Helper()
	<-c.closed
	err := c.command.Wait()
	harness.Check(c.t, c.pty.Close())
	if c.command.ProcessState.ExitCode() != code {
		c.t.Fatalf("%v, want exit %d:\n%s", err, code, c.screen.String())
	}
	return c.screen.String()
}

func TestTerminalHonoursColourAndPager(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Mount()
	e.Write(e.Mountpoint, map[string]string{"a.txt": "new\n"})
	diff := func(vars ...string) string { return cliOnTerminal(t, e, vars, "diff").finish(0) }
	cliWant(t, diff(), "\x1b[32m+new")
	if plain := diff("NO_COLOR=1"); strings.Contains(plain, "\x1b") || !strings.Contains(plain, "+new") {
		t.Fatalf("with NO_COLOR: %q", plain)
	}
	cliWant(t, diff("NO_COLOR=1", "PAGER=sed 's/^/paged /'"), "paged +new")
	cliWant(t, diff("PAGER=no-such-pager"), "+new")
	if quit := diff("PAGER=true"); quit != "" {
		t.Fatalf("after the pager quit: %q", quit)
	}
}

func TestTerminalNeverGetsTheAgentsControlCharacters(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Mount()
	const marked = "x\x1b[7m\u009b\u202e\a"
	e.Write(e.Mountpoint, map[string]string{marked: marked + "\n"})
	e.Sh(e.Mountpoint, "echo 'next "+marked+"' > .turn/ctl || patchfs turn '"+marked+"'")
	e.Sh(e.Mountpoint, "! printf '*** Begin Patch\\n*** Delete File: no"+marked+"\\n*** End Patch\\n' > .turn/apply")
	for _, line := range []string{"status", "status --json", "diff", "diff --stat", "diff --json", "log", "log --json", "commit --dry-run"} {
		screen := cliOnTerminal(t, e, []string{"NO_COLOR=1"}, strings.Fields(line)...).finish(0)
		if strings.ContainsAny(screen, "\x1b\u009b\u202e\a") || !strings.Contains(screen, "[7m") {
			t.Errorf("%s showed %q", line, screen)
		}
	}
	e.Write(e.Workspace, map[string]string{marked: "the owner's\n"})
	if screen := cliOnTerminal(t, e, nil, "commit").finish(3); strings.ContainsAny(screen, "\x1b\u009b\u202e\a") {
		t.Errorf("a conflict showed %q", screen)
	}
}

func TestTerminalCommitFoldsLongRuns(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Mount()
	e.Sh(e.Mountpoint, "mkdir deps few; touch deps/{1..30} few/{a,b} z")
	cliWant(t, e.Patchfs("commit", "--dry-run"), "A deps/17\n")
	cliWant(t, cliOnTerminal(t, e, nil, "commit").finish(0), "A deps/ (30 paths)\r\nA few/a\r\nA few/b\r\nA z\r\n")
}

func cliNumbered(replace map[int]string) string {
	var text strings.Builder
	for n := range 30 {
		fmt.Fprintf(&text, "line %d%s\n", n, replace[n])
	}
	return text.String()
}

func TestInteractiveCommit(t *testing.T) {
	t.Parallel()
	for _, mounted := range []bool{true, false} {
		t.Run(fmt.Sprint("mounted=", mounted), func(t *testing.T) {
			t.Parallel()
			e := harness.New(t)
			e.Write(e.Workspace, map[string]string{"a.txt": cliNumbered(nil), "gone.txt": "g\n"})
			e.Mount()
			e.Write(e.Mountpoint, map[string]string{"a.txt": cliNumbered(map[int]string{1: " first", 28: " last"}), "b/new.txt": "b\n", "z.txt": "z\n"})
			e.Sh(e.Mountpoint, "rm gone.txt")
			if !mounted {
				e.Unmount()
			}
			before := harness.ReadTree(t, e.Workspace)
			terminal := cliOnTerminal(t, e, nil, "commit", "-i")
			terminal.answer("hunk 1 of 2", "y\n")
			terminal.answer("hunk 2 of 2", "\x03")
			cliWant(t, terminal.finish(1), "interrupted")
			harness.SameTree(t, before, harness.ReadTree(t, e.Workspace))

			terminal = cliOnTerminal(t, e, nil, "commit", "-i")
			terminal.answer("hunk 1 of 2", "what\n")
			terminal.answer("leave the rest", "n\n")
			if mounted {
				e.Write(e.Mountpoint, map[string]string{"b/new.txt": "written meanwhile\n"})
			}
			terminal.answer("hunk 2 of 2", "y\n")
			terminal.answer("A b/new.txt", "y\n")
			terminal.answer("D gone.txt", "q\n")
			terminal.finish(0)

			want := t.TempDir()
			e.Write(want, map[string]string{"a.txt": cliNumbered(map[int]string{28: " last"}), "gone.txt": "g\n", "b/new.txt": "b\n"})
			harness.SameTree(t, harness.ReadTree(t, want), harness.ReadTree(t, e.Workspace))
			rest := e.Patchfs("diff")
			cliWant(t, rest, "+line 1 first", "-g\n", "+z\n")
			if strings.Contains(rest, "+line 28") || strings.Contains(rest, "+written meanwhile") != mounted {
				t.Fatalf("left in the overlay:\n%s", rest)
			}
		})
	}
}

func TestInteractiveCommitRefusesAfterDiscard(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Mount()
	e.Write(e.Mountpoint, map[string]string{"a.txt": "a\n"})
	terminal := cliOnTerminal(t, e, nil, "commit", "-i")
	terminal.answer("A a.txt", "")
	e.Patchfs("discard")
	terminal.answer("Commit this", "y\n")
	cliWant(t, terminal.finish(1), "nothing was committed")
	if _, err := os.Lstat(filepath.Join(e.Workspace, "a.txt")); !os.IsNotExist(err) {
		t.Fatalf("a discarded file landed (%v)", err)
	}
}
