package tests

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"patchfs/tests/harness"
)

func TestFullStateDisk(t *testing.T) {
	e := harness.New(t)
	e.Write(e.Workspace, map[string]string{"a": "one\n", "large": strings.Repeat("large\n", 1<<20)})
	inUserNamespace(t, e)(e.Root, `
		mkdir state; mount -t tmpfs -o size=4m,mode=700 tmpfs state
		patchfs mount ws mnt; echo kept >mnt/kept
		full="No space left on device"
		intact() { is "$(cat mnt/kept mnt/a)" $'kept\none'; cmp ws/large mnt/large; }

		# The agent fills the disk, and can free it.
		fails_with "$full" dd if=/dev/urandom of=mnt/filler bs=64k count=100
		intact; rm mnt/filler
		for try in $(seq 200); do head -c 1M /dev/urandom >mnt/after && break; sleep 0.05; done 2>/dev/null
		is "$(stat -c %s mnt/after)" 1048576

		# Something else fills it.
		fails_with "$full" dd if=/dev/zero of=state/ballast bs=4k
		fails_with "$full" dd if=/dev/urandom of=mnt/large bs=1M count=6 iflag=fullblock conv=notrunc
		for try in $(seq 200); do cmp -s ws/large mnt/large && break; sleep 0.05; done; intact
		{ printf '*** Begin Patch\n*** Update File: a\n-one\n+two\n*** Add File: added\n'; seq -f +%g 900000; echo '*** End Patch'; } >patch
		fails_with "$full" dd if=patch of=mnt/.turn/apply bs=64k
		[ ! -e mnt/added ]
		made=0; while message=$(mkdir mnt/$(printf %0200d $made) 2>&1); do made=$((made + 1)); done
		[[ $message == *"$full" ]] || is "$message" "$full"
		intact

		rm state/ballast
		printf '*** Begin Patch\n*** Add File: added\n+later\n*** End Patch\n' >mnt/.turn/apply
		patchfs -C mnt unmount; patchfs mount ws mnt
		intact; is "$(find mnt -name '000*' | wc -l)" $made
		patchfs -C mnt commit
		is "$(cat ws/kept ws/added)" $'kept\nlater'`)
}

const killOriginal = "original\n"

// A killWrite changes one directory, which starts with the file f. Once it has returned, the directory
// must hold want whenever the daemon dies.
type killWrite struct {
	do   func(root, dir string) error
	want map[string]string
}

func killWrites() []killWrite {
	large := strings.Repeat("large\n", 100_000)
	edit := func(flags int, change func(*os.File) error) func(root, dir string) error {
		return func(root, dir string) error {
			file, err := os.OpenFile(root+dir+"/f", os.O_RDWR|flags, 0)
			if err != nil {
				return err
			}
			return errors.Join(change(file), file.Close())
		}
	}
	put := func(name, text string) func(root, dir string) error {
		return func(root, dir string) error { return os.WriteFile(root+dir+"/"+name, []byte(text), 0o644) }
	}
	store := func(barrier func(mapping []byte) error) func(root, dir string) error {
		return edit(0, func(file *os.File) (err error) {
			mapping, err := unix.Mmap(int(file.Fd()), 0, len(killOriginal), unix.PROT_WRITE, unix.MAP_SHARED)
			if err != nil {
				return err
			}
			defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
			defer func() {
				if fault := recover(); fault != nil { // the daemon died first
					err = errors.Join(fmt.Errorf("%v", fault), unix.Munmap(mapping))
				}
			}()
			copy(mapping, "ORIG")
			return barrier(mapping)
		})
	}
	return []killWrite{
		{put("f", "rewritten"), map[string]string{"f": "rewritten"}},
		{put("new", "small"), map[string]string{"f": killOriginal, "new": "small"}},
		{put("new", large), map[string]string{"f": killOriginal, "new": large}},
		{edit(os.O_APPEND, func(f *os.File) error { _, err := f.WriteString("more"); return err }), map[string]string{"f": killOriginal + "more"}},
		{edit(0, func(f *os.File) error { return f.Truncate(4) }), map[string]string{"f": "orig"}},
		{store(unix.Munmap), map[string]string{"f": "ORIGinal\n"}},
		{store(func(m []byte) error { return errors.Join(unix.Msync(m, unix.MS_SYNC), unix.Munmap(m)) }), map[string]string{"f": "ORIGinal\n"}},
		{func(root, dir string) error { return os.Rename(root+dir+"/f", root+dir+"/g") }, map[string]string{"g": killOriginal}},
		{func(root, dir string) error { return os.Remove(root + dir + "/f") }, nil},
		{func(root, dir string) error {
			patch := fmt.Sprintf("*** Begin Patch\n*** Update File: %s/f\n-original\n+patched\n*** Add File: %[1]s/new\n+added\n*** End Patch\n", dir)
			return os.WriteFile(root+".turn/apply", []byte(patch), 0o644)
		}, map[string]string{"f": "patched\n", "new": "added\n"}},
		{func(root, dir string) error {
			return errors.Join(put("new", "before")(root, dir), put("../.turn/ctl", "next\n")(root, dir), put("f", "after")(root, dir))
		}, map[string]string{"f": "after", "new": "before"}},
	}
}

func TestKillKeepsAcknowledgedWrites(t *testing.T) {
	const kills, writesEach = 12, 40
	e := harness.New(t)
	for i := range kills * writesEach {
		e.Write(e.Workspace, map[string]string{fmt.Sprint(i, "/f"): killOriginal})
	}
	random, writes := rand.New(rand.NewPCG(1, 1)), killWrites()
	acknowledged := map[string]killWrite{}
	e.Mount()
	for kill := range kills {
		var killed atomic.Bool
		daemon, killAt, dead := e.DaemonPID(), random.IntN(writesEach-10), make(chan error, 1)
		for i := range writesEach {
			if i == killAt {
				go func() {
					killed.Store(true)
					dead <- syscall.Kill(daemon, syscall.SIGKILL)
				}()
			}
			dir, write := fmt.Sprint(kill*writesEach+i), writes[random.IntN(len(writes))]
			err := write.do(e.Mountpoint+"/", dir)
			if killed.Load() { // munmap cannot report that the daemon died under it
				break
			}
			harness.Check(t, err)
			acknowledged[dir] = write
		}
		harness.Check(t, <-dead)
		harness.Eventually(t, "the daemon to die", func() bool { return len(e.Daemons()) == 0 })
		e.Mount()
		for dir, write := range acknowledged {
			entries, err := os.ReadDir(e.Path("mnt", dir))
			harness.Check(t, err)
			if len(entries) != len(write.want) {
				t.Fatalf("after kill %d, %s has %v, want %d files", kill+1, dir, entries, len(write.want))
			}
			for name, want := range write.want {
				if got := e.Read(e.Mountpoint, dir, name); got != want {
					t.Fatalf("after kill %d, %s/%s holds %.40q, want %.40q", kill+1, dir, name, got, want)
				}
			}
		}
	}
}
