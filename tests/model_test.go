package tests

import (
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"patchfs/tests/harness"
)

var modelSeeds = flag.Int("model-seeds", 6, "how many random histories TestModel runs")

// TestModel runs the same random operations on a mount and on a plain copy of
// its workspace, with commands between that must not change what the mount shows.
func TestModel(t *testing.T) {
	for seed := range *modelSeeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := &model{t: t, e: harness.New(t), rng: rand.New(rand.NewPCG(uint64(seed), 1))}
			m.plain = m.e.Path("plain")
			m.e.Sh(m.e.Workspace, `
				mkdir -p a/a a/b b/c/a; for f in d e a/c a/a/a a/a/d a/b/e b/a b/c/b b/c/a/c; do echo "$f" >$f; done
				ln d b/d; ln a/c a/a/b; ln -s a/a c; setfattr -n user.a -v old e; chmod 600 b/a
				head -c 1500000 /dev/zero | tr '\0' '\1' >a/d; printf '\0' | dd of=a/d conv=notrunc status=none
				truncate -s 900000 a/e; echo tail >>a/e
				cp -a . ../plain`)
			m.e.Mount()
			defer func() {
				if t.Failed() {
					t.Log(strings.Join(m.log, "\n"))
				}
			}()
			for range 14 {
				m.round()
			}
			m.e.Patchfs("commit")
			harness.SameTree(t, modelTree(t, m.plain), modelTree(t, m.e.Workspace))
		})
	}
}

type model struct {
	t     *testing.T
	e     *harness.Env
	rng   *rand.Rand
	plain string
	log   []string
}

func (m *model) round() {
	m.e.Patchfs("turn")
	before, workspace := modelTree(m.t, m.plain), modelTree(m.t, m.e.Workspace)
	// One file stays open through the round, whatever happens to its name.
	held := map[string]int{}
	for range 30 {
		name, op := m.operation(held)
		want, got := op(m.plain), op(m.e.Mountpoint)
		m.log = append(m.log, fmt.Sprint(name, ": ", want))
		if fmt.Sprint(want) != fmt.Sprint(got) {
			m.t.Fatalf("%s: the disk says %v, the mount says %v", name, want, got)
		}
	}
	for _, fd := range held {
		harness.Check(m.t, unix.Close(fd))
	}
	m.check(modelTree(m.t, m.plain))
	harness.SameTree(m.t, workspace, modelTree(m.t, m.e.Workspace))
	m.interlude(before, workspace)
	m.check(modelTree(m.t, m.plain))
}

func (m *model) check(want harness.Tree) {
	m.t.Helper()
	harness.SameTree(m.t, want, modelTree(m.t, m.e.Mountpoint))
}

func (m *model) command(args ...string) {
	m.t.Helper()
	m.log = append(m.log, "patchfs "+strings.Join(args, " "))
	m.e.Patchfs(args...)
}

func (m *model) interlude(before, workspace harness.Tree) {
	changed := modelTree(m.t, m.plain).Diff(before) != ""
	switch choice := m.rng.IntN(8); {
	case choice == 0:
		m.log = append(m.log, "remount")
		m.e.Unmount()
		m.e.Mount()
	case choice == 1:
		m.log = append(m.log, "kill -9")
		m.e.KillDaemon(syscall.SIGKILL)
		m.e.Mount()
	case choice == 2:
		m.command("gc")
	case !changed:
	case choice == 3:
		m.command("undo")
		m.check(before)
		m.command("redo")
	case choice == 4:
		m.command("discard")
		m.check(workspace)
		m.command("undo")
	case choice == 5:
		m.command("commit")
		harness.SameTree(m.t, modelTree(m.t, m.plain), modelTree(m.t, m.e.Workspace))
	}
}

func (m *model) path() string {
	parts := make([]string, 1+m.rng.IntN(3))
	for i := range parts {
		parts[i] = string(rune('a' + m.rng.IntN(3+2*(i+1)/len(parts))))
	}
	return "/" + strings.Join(parts, "/")
}

// operation returns a random operation, whose error also carries what it read.
func (m *model) operation(held map[string]int) (string, func(root string) error) {
	p, q := m.path(), m.path()
	offset := []int64{0, 3, 5000, 300000, 1200000}[m.rng.IntN(5)]
	data := []byte(strings.Repeat(fmt.Sprintln(m.rng.Uint32()), []int{1, 1, 500, 30000}[m.rng.IntN(4)]))
	perm := []uint32{0o700, 0o755, 0o750, 0o1777}[m.rng.IntN(4)]
	opened := func(flags int, use func(fd int) error) func(string) error {
		return func(root string) error {
			fd, err := unix.Open(root+p, flags|unix.O_CLOEXEC, 0o644)
			if err != nil {
				return err
			}
			return errors.Join(use(fd), unix.Close(fd))
		}
	}
	write := func(fd int) error { _, err := unix.Pwrite(fd, data, offset); return err }
	rename := func(flags uint) func(string) error {
		return func(root string) error { return unix.Renameat2(unix.AT_FDCWD, root+p, unix.AT_FDCWD, root+q, flags) }
	}
	operations := []struct {
		name string
		run  func(root string) error
	}{
		{"write", opened(unix.O_WRONLY|unix.O_CREAT, write)},
		{"append", opened(unix.O_WRONLY|unix.O_APPEND, write)},
		{"rewrite", opened(unix.O_WRONLY|unix.O_CREAT|unix.O_TRUNC, write)},
		{"create", opened(unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, write)},
		{"punch", opened(unix.O_WRONLY, func(fd int) error {
			return unix.Fallocate(fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, offset, int64(len(data)))
		})},
		{"allocate", opened(unix.O_WRONLY, func(fd int) error { return unix.Fallocate(fd, 0, offset, int64(len(data))) })},
		{"truncate", func(root string) error { return unix.Truncate(root+p, offset) }},
		{"mkdir", func(root string) error { return unix.Mkdir(root+p, 0o755) }},
		{"mkdir", func(root string) error { return unix.Mkdir(root+p, 0o700) }},
		{"rmdir", func(root string) error { return unix.Rmdir(root + p) }},
		{"unlink", func(root string) error { return unix.Unlink(root + p) }},
		{"remove all", func(root string) error { return errors.Unwrap(os.RemoveAll(root + p + q)) }},
		{"rename", rename(0)},
		{"rename", rename(0)},
		{"rename noreplace", rename(unix.RENAME_NOREPLACE)},
		{"exchange", rename(unix.RENAME_EXCHANGE)},
		{"link", func(root string) error { return unix.Link(root+p, root+q) }},
		{"symlink", func(root string) error { return unix.Symlink(q[1:], root+p) }},
		{"chmod", func(root string) error { return unix.Chmod(root+p, perm) }},
		{"touch", func(root string) error { return unix.Utimes(root+p, nil) }},
		{"setxattr", func(root string) error { return unix.Setxattr(root+p, "user.a", []byte(q), int(offset%2)) }},
		{"removexattr", func(root string) error { return unix.Removexattr(root+p, "user.a") }},
		{"hold", func(root string) error {
			if _, holding := held[root]; holding {
				return nil
			}
			fd, err := unix.Open(root+p, unix.O_RDWR|unix.O_CLOEXEC, 0)
			if err == nil {
				held[root] = fd
			}
			return err
		}},
		{"use the held file", func(root string) error {
			fd, holding := held[root]
			if !holding {
				return nil
			}
			writeErr, buf := write(fd), make([]byte, 2<<20)
			n, err := unix.Pread(fd, buf, 0)
			return errors.Join(writeErr, err, fmt.Errorf("%d bytes, %x", n, sha256.Sum256(buf[:max(n, 0)])))
		}},
	}
	op := operations[m.rng.IntN(len(operations))]
	return fmt.Sprint(op.name, " ", p, " ", q, " ", offset, " ", len(data)), op.run
}

// modelTree adds to each path its link count, its attribute and the first name of its inode.
func modelTree(t *testing.T, root string) harness.Tree {
	t.Helper()
	tree := harness.ReadTree(t, root)
	firstName := map[uint64]string{}
	harness.Check(t, filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		var st unix.Stat_t
		if err = errors.Join(err, unix.Lstat(path, &st)); err != nil || path == root {
			return err
		}
		name := path[len(root)+1:]
		if firstName[st.Ino] == "" {
			firstName[st.Ino] = name
		}
		value := make([]byte, 64)
		n, _ := unix.Lgetxattr(path, "user.a", value)
		tree[name+" (inode)"] = fmt.Sprintf("%d links, first %s, attribute %q", st.Nlink, firstName[st.Ino], value[:max(n, 0)])
		return nil
	}))
	return tree
}
