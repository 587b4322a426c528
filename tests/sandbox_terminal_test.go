package tests

import (
	"regexp"
	"strings"
	"testing"

	"patchfs/tests/harness"
)

// ownerTerminal is an interactive shell in a tmux server of the test's own.
type ownerTerminal struct{ sandboxTest }

func newOwnerTerminal(t *testing.T) ownerTerminal {
	o := ownerTerminal{newSandboxTest(t)}
	o.tmux("-f", "/dev/null", "new-session", "-d", "-x", "120", "-y", "100", "env", "PS1=owner>", "bash", "--norc")
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(o.screen())
		}
	})
	o.await(`owner>\z`)
	return o
}

func (o ownerTerminal) tmux(args ...string) string {
	o.t.Helper()
	return o.Must(o.Workspace, "tmux", append([]string{"-S", o.Path("tmux")}, args...)...)
}

func (o ownerTerminal) screen() string { return strings.TrimSpace(o.tmux("capture-pane", "-p")) }

func (o ownerTerminal) await(pattern string) {
	o.t.Helper()
	re := regexp.MustCompile("(?ms)" + pattern)
	harness.Eventually(o.t, pattern, func() bool { return re.MatchString(o.screen()) })
}

// enter types a line, then waits for the screen to match pattern.
func (o ownerTerminal) enter(line, pattern string) {
	o.t.Helper()
	o.tmux("send-keys", "-l", line)
	o.press("Enter", pattern)
}

func (o ownerTerminal) press(key, pattern string) {
	o.t.Helper()
	o.tmux("send-keys", key)
	o.await(pattern)
}

func TestSandboxTerminalShell(t *testing.T) {
	o := newOwnerTerminal(t)
	o.enter("stty -g >../before; patchfs run -- env 'PS1=agent>' bash --norc", `^agent>\z`)
	o.enter("tty >/dev/tty && stty size", `^/dev/\w+\n100 120\nagent>\z`)
	o.tmux("resize-window", "-x", "110", "-y", "90")
	o.enter("until [ \"$(stty size)\" = '90 110' ]; do sleep .01; done; echo resized", `^resized\nagent>\z`)

	o.enter("sh -c 'echo started; exec cat -n'", `^started\z`)
	o.press("C-z", `Stopped.*agent>\z`)
	o.enter("fg", `fg\n.*cat -n'\z`)
	o.enter("line", `1\s+line\z`)
	o.press("C-c", `\^C\nagent>\z`)
	o.enter("touch file; exit 5", `patchfs commit.*owner>\z`)
	o.enter("echo status $?; stty -g | cmp - ../before && echo restored", `^status 5\nrestored$`)
}

func TestSandboxTerminalJobControl(t *testing.T) {
	o := newOwnerTerminal(t)
	o.enter(`patchfs run -- sh -c 'trap "echo caught" INT; echo started; cat -n; echo again; exec cat'`, `^started\z`)
	o.press("C-z", `Stopped.*owner>\z`)
	o.enter("bg", `&\nowner>\z`)
	o.enter("echo to the $((1+1))nd", `^to the 2nd\nowner>\z`)
	o.enter("fg", `fg\n.*cat'\z`)
	o.enter("line", `1\s+line\z`)
	o.press("C-c", `caught\nagain\z`)
	o.press("C-c", `again.*owner>\z`)
	o.enter("echo status $?", `^status 130$`)
}

func TestSandboxTerminalInPipeline(t *testing.T) {
	o := newOwnerTerminal(t)
	// The keys stay with the pipeline's last command, as with a pager.
	o.enter(`patchfs run -- yes 2>&1 | sh -c 'head -n 1; read -r key </dev/tty; echo pager got $key'`, `^y\z`)
	o.enter("q", `^pager got q$.*owner>\z`)
	// A command that asks for them gets them.
	o.enter(`echo | patchfs run -- sh -c 'echo prompt; read -r key </dev/tty; echo agent got $key' | cat`, `^prompt\z`)
	o.enter("yes", `agent got yes.*owner>\z`)
}

func TestSandboxCannotTypeIntoTheTerminal(t *testing.T) {
	o := newOwnerTerminal(t)
	o.Write(o.Workspace, map[string]string{"type.pl": `
		use constant TIOCSTI => 0x5412;
		open my $tty, "+<", "/dev/tty" or die;
		for my $to ($tty, \*STDIN, \*STDOUT, \*STDERR) { ioctl($to, TIOCSTI, $_) for split //, "touch typed\n" }
		print "tried\n";`})
	o.enter("patchfs run -- perl type.pl", `^tried$.*owner>\z`)
	o.enter("ls; echo listed", `^type.pl\nlisted\nowner>\z`)
}

func TestSandboxEndsWithItsTerminal(t *testing.T) {
	o := newOwnerTerminal(t)
	o.enter("patchfs run -- sh -c 'touch kept; echo started; exec cat'", `^started\z`)
	o.tmux("new-session", "-d", "-s", "other", "cat", ";", "kill-session", "-t", "0")
	harness.Eventually(t, "the mounts to go", func() bool { return len(o.Mounts()) == 0 })
	o.contains(o.Patchfs("status"), "A kept")
}
