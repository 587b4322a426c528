package tests

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"patchfs/tests/harness"
)

// TestPrefetchNeverLandsOnAWrite changes files, in each way that there is, just
// as a sweep has their old bytes pushed into the page cache.
func TestPrefetchNeverLandsOnAWrite(t *testing.T) {
	const dirs, files, size = 60, 40, 3 * 4096
	name := func(dir, file int) string { return fmt.Sprintf("%02d/%02d", dir, file) }
	e := harness.New(t)
	tree := map[string]string{}
	for i := range dirs * files {
		tree[name(i/files, i%files)] = strings.Repeat("o", size)
	}
	e.Write(e.Workspace, tree)
	e.Mount()
	e.Sh(e.Mountpoint, "find . >/dev/null")

	fresh := bytes.Repeat([]byte("n"), size)
	inPlace := func(root string, change func(fd int) error) func(string) error {
		return func(path string) error {
			fd, err := unix.Open(filepath.Join(root, path), unix.O_RDWR|unix.O_CLOEXEC, 0)
			if err != nil {
				return err
			}
			return errors.Join(change(fd), unix.Close(fd))
		}
	}
	write := func(fd int) error { _, err := unix.Pwrite(fd, fresh, 0); return err }
	ways := []func(string) error{
		inPlace(e.Mountpoint, write),
		inPlace(e.Workspace, write),
		func(path string) error { return os.WriteFile(filepath.Join(e.Mountpoint, path), fresh, 0) },
		inPlace(e.Mountpoint, func(fd int) error {
			memory, err := unix.Mmap(fd, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
			if err != nil {
				return err
			}
			copy(memory, fresh)
			return unix.Munmap(memory)
		}),
	}
	for dir := range dirs {
		var both sync.WaitGroup
		both.Go(func() {
			for file := range files / 2 {
				if _, err := os.ReadFile(filepath.Join(e.Mountpoint, name(dir, file))); err != nil {
					t.Error(err)
				}
			}
		})
		for file := files / 2; file < files; file++ {
			harness.Check(t, ways[(dir+file)%len(ways)](name(dir, file)))
			tree[name(dir, file)] = string(fresh)
		}
		both.Wait()
	}
	e.Patchfs("status") // takes in the owner's edits
	for path, want := range tree {
		harness.Eventually(t, path+" has its last bytes", func() bool { return e.Read(e.Mountpoint, path) == want })
	}
}

// TestReaderSeesEachAppend follows a new file, whose writer goes past the page cache.
func TestReaderSeesEachAppend(t *testing.T) {
	e := harness.New(t)
	e.Mount()
	path := filepath.Join(e.Mountpoint, "log")
	writer, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o644)
	harness.Check(t, err)
	defer writer.Close()
	var written atomic.Int64
	var reader sync.WaitGroup
	const lines, line = 3000, "a line\n"
	reader.Go(func() {
		for done := false; !done && !t.Failed(); {
			least := written.Load()
			done = least == lines
			data, err := os.ReadFile(path)
			if got := bytes.Count(data, []byte(line)); err != nil || int64(got) < least || got*len(line) != len(data) {
				t.Errorf("after %d lines the reader has %d in %d bytes (%v)", least, got, len(data), err)
			}
		}
	})
	defer reader.Wait()
	defer written.Store(lines)
	for range lines {
		_, err := writer.WriteString(line)
		harness.Check(t, err)
		written.Add(1)
	}
}
