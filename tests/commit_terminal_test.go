package tests

import (
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"patchfs/tests/harness"
)

// holdUpReaders makes every open of a file wait, until release is called.
func holdUpReaders(t *testing.T, name string) (release func()) {
	file, err := os.Open(name)
	harness.Check(t, err)
	t.Cleanup(func() { _ = file.Close() })
	_, err = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_WRLCK)
	harness.Check(t, err)
	return func() {
		_, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_UNLCK)
		harness.Check(t, err)
	}
}

func TestCommitShowsProgressAndStopsAtCtrlC(t *testing.T) {
	t.Parallel()
	for _, mounted := range []bool{true, false} {
		for _, twice := range []bool{false, true} {
			t.Run(fmt.Sprintf("mounted=%v twice=%v", mounted, twice), func(t *testing.T) {
				t.Parallel()
				e := harness.New(t)
				e.Sh(e.Root, "truncate -s 2M ws/old; ln ws/old outside")
				e.Mount()
				e.Sh(e.Mountpoint, "rm old; mkdir many; touch many/{1..300}")
				before, shown := harness.ReadTree(t, e.Workspace), harness.ReadTree(t, e.Mountpoint)
				if !mounted {
					e.Unmount()
				}
				// The commit stages everything, and then waits to copy the deleted file, which is too
				// large for the plan to read and has a name outside.
				release := holdUpReaders(t, e.Path("ws", "old"))
				terminal := cliOnTerminal(t, e, nil, "commit")
				terminal.answer("Checking the workspace", "")
				terminal.answer("Writing 300 of 300 files", "")
				terminal.answer("Saving what uncommit needs", "\x03")
				terminal.answer("Stopping safely", "")
				if twice {
					harness.Eventually(t, "the second Ctrl-C ends the command", func() bool {
						_, _ = terminal.pty.WriteString("\x03") // It may have ended.
						select {
						case <-terminal.closed:
							return true
						default:
							return false
						}
					})
					terminal.finish(-1)
					release()
					e.Patchfs("commit", "--dry-run") // It waits for the rollback, or does it.
				} else {
					release()
					cliWant(t, terminal.finish(1), "interrupted: the workspace is as it was")
				}
				harness.SameTree(t, before, harness.ReadTree(t, e.Workspace))

				cliWant(t, cliOnTerminal(t, e, nil, "commit").finish(0), "Finishing", "\rA many/ (300 paths)\r\nD old\r\n")
				harness.SameTree(t, shown, harness.ReadTree(t, e.Workspace))
				cliWant(t, cliOnTerminal(t, e, nil, "uncommit").finish(0), "Writing 1 of 1 files")
				if piped := e.Run(e.Workspace, "patchfs", "commit"); piped.Code != 0 || piped.Stderr != "" {
					t.Fatalf("want no progress without a terminal, got %v", piped)
				}
			})
		}
	}
}
