package sandbox

import (
	"io"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// foregroundCheck is how often a job looks whether it has the terminal: a shell
// sends no signal when it brings a running job to the foreground.
const foregroundCheck = 200 * time.Millisecond

// terminal gives the sandbox a pseudo-terminal of its own and relays it to the
// owner's. The command never holds the owner's terminal, so it can neither type
// into it (TIOCSTI) nor read what the owner types to another job.
//
// A nil terminal, for a run that has none, does nothing.
type terminal struct {
	screen, keyboard *os.File // the owner's
	outer, inner     *os.File // the pseudo-terminal's ends
	// interactive says that the keys are the command's from the start. In a
	// pipeline they may be a pager's, so they are relayed only once it asks.
	interactive bool
	piped       bool // another program may be printing to the screen too
	output      sync.WaitGroup
	keys        sync.Once

	mu     sync.Mutex
	cooked *unix.Termios // the owner's settings, while ours are in force
	closed bool
}

// replaceTerminal swaps each standard stream that is a terminal for a new one.
func replaceTerminal(streams []*os.File) (*terminal, error) {
	var isTerminal [3]bool
	t := &terminal{}
	for i, stream := range streams {
		isTerminal[i] = term.IsTerminal(int(stream.Fd()))
		if isTerminal[i] {
			t.screen = stream
		}
	}
	if t.screen == nil {
		return nil, nil
	}
	t.keyboard = t.screen
	if isTerminal[0] {
		t.keyboard = streams[0]
		info, err := streams[1].Stat()
		t.interactive = err != nil || info.Mode().Type() != os.ModeNamedPipe
	}
	t.piped = !isTerminal[1] || !isTerminal[2]

	var err error
	if t.outer, t.inner, err = pty.Open(); err != nil {
		return nil, err
	}
	// In the background, the settings would be those of the shell's line editor.
	if settings, err := unix.IoctlGetTermios(int(t.screen.Fd()), unix.TCGETS); err == nil && isForeground(t.screen) {
		_ = unix.IoctlSetTermios(int(t.inner.Fd()), unix.TCSETS, settings) // the defaults work too
	}
	t.resize()
	for i := range streams {
		if isTerminal[i] {
			streams[i] = t.inner
		}
	}
	return t, nil
}

func isForeground(tty *os.File) bool {
	group, err := unix.IoctlGetUint32(int(tty.Fd()), unix.TIOCGPGRP)
	return err != nil || int(group) == unix.Getpgrp() // only a controlling terminal has jobs
}

func (t *terminal) resize() { _ = pty.InheritSize(t.screen, t.outer) } // the screen may be gone

// relay starts copying between the two terminals.
func (t *terminal) relay() {
	if t == nil {
		return
	}
	t.output.Go(func() {
		_, _ = io.Copy(t.screen, t.outer)
		_, _ = io.Copy(io.Discard, t.outer) // after a hang-up the command must not block
	})
	if t.interactive {
		t.takeKeyboard()
	}
}

func (t *terminal) takeKeyboard() {
	if t != nil {
		t.keys.Do(func() { go t.relayKeys() })
	}
}

func (t *terminal) relayKeys() {
	keys := make([]byte, 4096)
	for {
		n, err := t.readKeys(keys)
		if err != nil {
			return
		}
		if n == 0 {
			t.awaitKeys()
		} else if _, err := t.outer.Write(keys[:n]); err != nil {
			return
		}
	}
}

// readKeys returns what has been typed, without waiting. Under the lock, it
// never takes a key once the terminal is the owner's again.
func (t *terminal) readKeys(keys []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return 0, os.ErrClosed
	}
	if !isForeground(t.keyboard) {
		return 0, nil
	}
	if t.cooked == nil {
		if err := t.makeRaw(); err != nil {
			return 0, err
		}
	}
	n, err := unix.Read(int(t.keyboard.Fd()), keys)
	if err == unix.EINTR || err == unix.EAGAIN {
		return 0, nil
	}
	return n, err
}

func (t *terminal) awaitKeys() {
	fds := []unix.PollFd{{Fd: int32(t.keyboard.Fd()), Events: unix.POLLIN}}
	if isForeground(t.keyboard) {
		if _, _ = unix.Poll(fds, int(foregroundCheck.Milliseconds())); fds[0].Revents&^unix.POLLIN == 0 {
			return
		}
	}
	time.Sleep(foregroundCheck) // in the background, or hung up
}

// makeRaw leaves echo, line editing and Ctrl-C to the inner terminal.
func (t *terminal) makeRaw() error {
	fd := int(t.keyboard.Fd())
	cooked, err := unix.IoctlGetTermios(fd, unix.TCGETS)
	if err != nil {
		return err
	}
	t.cooked = cooked
	t.resize()
	return t.applyRaw()
}

// applyRaw differs from term.MakeRaw in that a read never waits, and in what it does to output.
func (t *terminal) applyRaw() error {
	raw := *t.cooked
	raw.Iflag &^= unix.BRKINT | unix.ISTRIP | unix.INLCR | unix.IGNCR | unix.ICRNL | unix.IXON
	raw.Lflag &^= unix.ECHO | unix.ECHONL | unix.ICANON | unix.ISIG | unix.IEXTEN
	raw.Cc[unix.VMIN], raw.Cc[unix.VTIME] = 0, 0
	if !t.piped {
		raw.Oflag &^= unix.OPOST
	}
	return unix.IoctlSetTermios(int(t.keyboard.Fd()), unix.TCSETS, &raw)
}

// restore hands the terminal back. It drops unread input, which may hold the
// terminal's answers to the command's queries.
func (t *terminal) restore() {
	if t.cooked != nil && isForeground(t.keyboard) {
		_ = unix.IoctlSetTermios(int(t.keyboard.Fd()), unix.TCSETSF, t.cooked) // it may have hung up
	}
	t.cooked = nil
}

// refresh catches up with a resize, or with a shell that had the terminal while we were stopped.
func (t *terminal) refresh() {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.resize()
	if t.cooked != nil && isForeground(t.keyboard) {
		_ = t.applyRaw() // it may have hung up
	}
}

// suspend stops this job, as the command was stopped, and returns true once it is continued.
func (t *terminal) suspend() bool {
	if t == nil {
		return false
	}
	const settle = 50 * time.Millisecond
	time.Sleep(settle) // the command's last output leaves the screen in order
	t.mu.Lock()
	defer t.mu.Unlock()
	t.restore()
	// The kernel drops this signal if no shell is there to continue us.
	_ = syscall.Kill(0, syscall.SIGTSTP)
	time.Sleep(settle) // another thread may be the one that takes it
	return true
}

// close shows the last of the output and hands the terminal back. The sandbox has ended.
func (t *terminal) close() {
	if t == nil {
		return
	}
	t.inner.Close()
	t.output.Wait()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed = true
	t.restore()
}
