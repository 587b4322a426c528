package sandbox

import (
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// shieldInput turns a redirected file into a pipe. Given the file's own
// descriptor, the command could reopen it for writing through /proc/self/fd.
//
// Once the command has ended, giveBack leaves what it did not read to the file's
// next reader, such as a `while read` loop around the run.
func shieldInput(stdin *os.File) (shielded *os.File, giveBack func(), err error) {
	info, err := stdin.Stat()
	if err != nil || info.Mode()&(os.ModeCharDevice|os.ModeNamedPipe|os.ModeSocket) != 0 {
		return stdin, func() {}, err
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	start, _ := stdin.Seek(0, io.SeekCurrent) // what cannot seek gets nothing back
	sent := make(chan int64, 1)
	go func() {
		n, _ := io.Copy(writer, stdin) // the command need not read it all
		writer.Close()
		sent <- n
	}()
	return reader, func() {
		defer reader.Close()
		writer.Close() // ends a write that waits
		end := start + <-sent
		if unread, err := unix.IoctlGetUint32(int(reader.Fd()), unix.TIOCINQ); err == nil {
			_, _ = stdin.Seek(max(start, end-int64(unread)), io.SeekStart)
		}
	}, nil
}
