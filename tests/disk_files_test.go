package tests

import (
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hanwen/go-fuse/v2/posixtest"
	"golang.org/x/sys/unix"

	"patchfs/tests/harness"
)

func TestDiskPosix(t *testing.T) {
	e := harness.New(t)
	e.Mount()
	for name, run := range posixtest.All {
		if name == "FcntlFlockLocksFile" {
			continue // expects a process to conflict with its own lock, which fails on a local disk too
		}
		dir := e.Path("mnt", name)
		harness.Check(t, os.Mkdir(dir, 0o755))
		t.Run(name, func(t *testing.T) {
			t.Cleanup(func() {
				if t.Skipped() {
					t.Error("skipped: the mount lacks a feature")
				}
			})
			run(t, dir)
		})
	}
}

func (d diskSite) write(file *os.File, text string, offset int64) {
	d.Helper()
	_, err := file.WriteAt([]byte(text), offset)
	d.check(err)
}

func (d diskSite) reads(file *os.File, want string) {
	d.Helper()
	got, err := io.ReadAll(io.NewSectionReader(file, 0, 1<<30))
	d.check(err)
	d.is(string(got), want)
}

// uncache makes the next read of file reach the filesystem.
func (d diskSite) uncache(file *os.File) {
	d.check(unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED))
}

func TestDiskOpenFiles(t *testing.T) {
	const oneFile = `printf original >f`
	runDiskCases(t, []diskCase{
		{name: "created read-only", files: `mkdir dir`, steps: []diskStep{func(d diskSite) {
			file, err := os.OpenFile(d.path("dir/object"), os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o444)
			d.check(err)
			defer file.Close()
			d.write(file, "written twice", 0)
			d.check(file.Truncate(7))
			d.holds("dir/object", "written")
		}}},
		{name: "unlinked", files: oneFile + `; printf other >g; printf third >h`, steps: []diskStep{func(d diskSite) {
			unlinked, replaced := d.open("f", os.O_RDWR), d.open("g", os.O_RDONLY)
			inBash(`rm f; printf successor >f; mv h g`)(d)
			d.write(unlinked, " and more", 8)
			d.check(unlinked.Chmod(0o600))
			d.uncache(unlinked)
			d.reads(unlinked, "original and more")
			d.uncache(replaced)
			d.reads(replaced, "other")
			var stat unix.Stat_t
			d.check(unix.Fstat(int(unlinked.Fd()), &stat))
			d.is(fmt.Sprintf("%d links, mode %o", stat.Nlink, stat.Mode&0o777), "0 links, mode 600")
		}}},
		{name: "a reader sees a later write", files: oneFile, steps: []diskStep{func(d diskSite) {
			reader := d.open("f", os.O_RDONLY)
			d.reads(reader, "original")
			inBash(`printf ' and more' >>f`)(d)
			d.uncache(reader)
			d.reads(reader, "original and more")
		}}},
		{name: "shared mapping", files: `head -c 100000 /dev/zero | tr '\0' . >f`, steps: []diskStep{func(d diskSite) {
			file := d.open("f", os.O_RDWR)
			mapping, err := unix.Mmap(int(file.Fd()), 0, 100000, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
			d.check(err)
			d.write(file, "write", 50000)
			d.is(string(mapping[50000:50005]), "write")
			copy(mapping[4094:], "synced")
			d.check(unix.Msync(mapping, unix.MS_SYNC))
			d.check(file.Close())
			copy(mapping[99992:], "unmapped")
			d.check(unix.Munmap(mapping))
			d.is(strings.ReplaceAll(d.env.Read(d.dir, "f"), ".", ""), "syncedwriteunmapped")
		}}},
		{name: "locks last through the first write", files: oneFile, steps: []diskStep{func(d diskSite) {
			holder := d.open("f", os.O_RDONLY)
			d.check(unix.Flock(int(holder.Fd()), unix.LOCK_EX))
			d.check(unix.FcntlFlock(holder.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_RDLCK}))
			inBash(`printf ' and more' >>f; mv f g`)(d)
			rival := d.open("g", os.O_RDWR)
			exclusive := &unix.Flock_t{Type: unix.F_WRLCK}
			d.refuses(unix.Flock(int(rival.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK)
			d.refuses(unix.FcntlFlock(rival.Fd(), unix.F_OFD_SETLK, exclusive), unix.EAGAIN)
			d.check(holder.Close())
			d.check(unix.Flock(int(rival.Fd()), unix.LOCK_EX))
			d.check(unix.FcntlFlock(rival.Fd(), unix.F_OFD_SETLKW, exclusive))
		}}},
		{name: "O_TMPFILE", files: `mkdir dir`, steps: []diskStep{func(d diskSite) {
			kept, dropped := d.open("dir", unix.O_TMPFILE|os.O_RDWR), d.open("dir", unix.O_TMPFILE|os.O_RDWR)
			d.write(kept, "kept", 0)
			d.write(dropped, "dropped", 0)
			inBash(`is "$(names dir)" ""`)(d)
			d.check(unix.Linkat(unix.AT_FDCWD, fmt.Sprint("/proc/self/fd/", kept.Fd()), unix.AT_FDCWD, d.path("dir/f"), unix.AT_SYMLINK_FOLLOW))
			d.write(kept, " and named", 4)
			d.holds("dir/f", "kept and named")
		}}},
		{name: "SQLite in WAL mode", files: `sqlite3 db 'pragma journal_mode = wal; create table t (n); insert into t values (0)'`, skip: []string{"db"}, steps: []diskStep{
			inBash(`seq 4 | xargs -P 4 -I {} sh -c 'seq -f "insert into t values (%g);" 50 | sqlite3 -bail -cmd ".timeout 60000" db'`),
			inBash(`is "$(sqlite3 db 'pragma journal_mode; pragma integrity_check; select count(*), sum(n) from t')" $'wal\nok\n201|5100'`),
		}},
		{name: "a binary just built", files: `echo 'int main(void) { return 7; }' >p.c; cc -o p p.c`, steps: []diskStep{
			inBash(`is "$(./p || echo $?)" 7; sed -i s/7/8/ p.c; cc -o q p.c; is "$(./q || echo $?)" 8
				cat q >p; is "$(./p || echo $?)" 8; chmod -x q; fails_with "Permission denied" ./q`),
		}},
	})
}

func TestDiskFileKinds(t *testing.T) {
	const sparse = `[ "$(stat -c %b f)" -lt 4096 ];`
	runDiskCases(t, []diskCase{
		{name: "socket", files: `mkdir dir`, steps: []diskStep{func(d diskSite) {
			listener, err := net.Listen("unix", d.path("dir/socket"))
			d.check(err)
			defer listener.Close()
			client, err := net.Dial("unix", d.path("dir/socket"))
			d.check(err)
			_, err = io.WriteString(client, "hello")
			d.check(err)
			d.check(client.Close())
			server, err := listener.Accept()
			d.check(err)
			defer server.Close()
			received, err := io.ReadAll(server)
			d.check(err)
			d.is(string(received), "hello")
		}}},
		{name: "FIFO", files: `mkfifo pipe`, steps: []diskStep{
			inBash(`echo hello >pipe & is "$(cat pipe)" hello; wait; chmod 600 pipe; mv pipe moved`),
			inBash(`is "$(stat -c '%F %a' moved)" "fifo 600"; echo again >moved & is "$(cat moved)" again; wait; rm moved`),
		}},
		{name: "xattrs", files: `mkdir dir; echo one >f; setfattr -n user.kept -v 1 f dir; setfattr -n user.gone -v 2 f dir`, steps: []diskStep{
			inBash(`is "$(getfattr --only-values -n user.gone f dir)" 22
				echo more >>f; setfattr -x user.gone f dir; setfattr -n user.new -v 0x00ff f dir; mv f dir; mv dir moved`),
			inBash(`for path in moved moved/f; do
					is "$(getfattr -d -e hex $path | grep ^user | sort)" $'user.kept=0x31\nuser.new=0x00ff'
					fails_with "No such attribute" setfattr -x user.gone $path
				done`),
		}},
		{name: "fallocate", files: `seq 10000 >f`, steps: []diskStep{
			inBash(`size=$(stat -c %s f); fallocate --keep-size -l 1M f; is "$(stat -c %s f)" "$size"
				fallocate --punch-hole -o 4096 -l 8192 f; cmp -n 8192 -i 4096:0 f /dev/zero
				fallocate -l 1M f; is "$(stat -c %s f)" 1048576; fallocate -l 5000 new`),
		}},
		{name: "sparse", files: `echo start >f; truncate -s 64M f; echo end >>f`, steps: []diskStep{
			inBash(sparse + `echo middle | dd of=f bs=1M seek=32 conv=notrunc;` + sparse + `mkdir -p "$PATCHFS_STATE_DIR"; [ "$(du -sm "$PATCHFS_STATE_DIR" | cut -f 1)" -lt 8 ]`),
			func(d diskSite) {
				inBash(sparse)(d)
				data, err := d.open("f", os.O_RDONLY).Seek(16<<20, unix.SEEK_DATA)
				d.check(err)
				d.is(fmt.Sprint(data), fmt.Sprint(32<<20))
			},
		}},
		{name: "statfs", files: `touch f`, steps: []diskStep{
			inBash(`is "$(stat -f -c '%l %S %b' f)" "$(stat -f -c '%l %S %b' ~)"; [ "$(stat -f -c %a .)" -gt 0 ]`),
		}},
		{name: "setgid directory", files: `mkdir dir; chgrp "$(id -G | awk '{ print $NF }')" dir; chmod g+s dir`, steps: []diskStep{
			inBash(`mkdir -p dir/a/b; touch dir/a/b/f`),
			inBash(`[ -g dir/a/b ]; [ ! -g dir/a/b/f ]; is "$(stat -c %g dir/a/b/f)" "$(stat -c %g dir)"`),
		}},
		{name: "times", files: `echo one >f; mkdir dir; touch -d 2001-01-01 f dir`, steps: []diskStep{
			inBash(`touch -d 2002-01-01 mark; chmod 600 f; mv f g; [ g -ot mark ]; : >g; [ g -nt mark ]
				touch dir/new; [ dir -nt mark ]; touch -d @1234567890.123456789 mark`),
			inBash(`is "$(stat -c %.9Y mark)" 1234567890.123456789; [ g -nt mark ]; [ dir -nt mark ]`),
		}},
	})
}

func TestDiskNoDescriptorLeak(t *testing.T) {
	const dirs, filesEach = 2000, 25 // from the workspace, and as many new ones: 100,000 in all
	e := harness.New(t)
	e.SetTimeout(10 * time.Minute)
	files := map[string]string{}
	for i := range dirs * filesEach {
		files[fmt.Sprintf("%d/%d", i%dirs, i)] = strconv.Itoa(i)
	}
	e.Write(e.Workspace, files)
	e.Sh(e.Root, `ulimit -n 1024; patchfs mount ws mnt`)
	large := strings.Repeat("x", 128<<10) // too large to be kept without a file of its own
	for name, content := range files {
		if got := e.Read(e.Mountpoint, name); got != content {
			t.Fatalf("%s holds %q", name, got)
		}
		if len(content) <= 3 { // the first 1,000
			content = large
			harness.Check(t, os.WriteFile(e.Path("mnt", name), []byte(content), 0o644))
		}
		harness.Check(t, os.WriteFile(e.Path("mnt", name+".new"), []byte(content), 0o644))
	}
	if open := harness.Descriptors(e.DaemonPID()); len(open) > 768 {
		t.Errorf("the daemon holds %d of its 1,024 descriptors, such as %s", len(open), open[len(open)/2])
	}
	if got := strings.Count(e.Patchfs("diff", "--name-status"), ".new\n"); got != len(files) {
		t.Errorf("the diff has %d of %d new files", got, len(files))
	}
}
