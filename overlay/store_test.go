package overlay

import (
	"bytes"
	"errors"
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

var must = harness.Check

// rig is an overlay over a scratch workspace, with no mount.
type rig struct {
	*Overlay
	t *testing.T
}

func newRig(t *testing.T, files map[string][]byte) *rig {
	t.Helper()
	options := Options{Dir: t.TempDir(), Workspace: t.TempDir()}
	for name, data := range files {
		must(t, os.WriteFile(filepath.Join(options.Workspace, name), data, 0o644))
	}
	o, err := Open(options)
	must(t, err)
	r := &rig{o, t}
	t.Cleanup(func() { must(t, r.Close()) })
	return r
}

func (r *rig) reopen() {
	must(r.t, r.Close())
	o, err := Open(r.options)
	must(r.t, err)
	r.Overlay = o
}

func (r *rig) open(name string) Handle {
	entry, err := r.tree.Lookup(RootHandle, name)
	if err == nil && entry.Handle == 0 {
		entry, err = r.tree.Create(RootHandle, name, Spec{Mode: unix.S_IFREG | 0o644})
	}
	must(r.t, err)
	return entry.Handle
}

func (r *rig) write(h Handle, data []byte, offset int64, options WriteOptions) error {
	_, err := r.tree.Write(h, data, offset, options)
	return err
}

func (r *rig) mark() {
	_, err := r.Mark("")
	must(r.t, err)
}

func (r *rig) bytesOf(n *Node) []byte {
	data, err := r.ReadAll(n)
	must(r.t, err)
	return data
}

func (r *rig) read(name string) []byte {
	s := r.Snapshot()
	defer s.Release()
	n, err := s.Lookup(name)
	must(r.t, err)
	return r.bytesOf(n)
}

func (r *rig) stored() (total int64) {
	must(r.t, filepath.WalkDir(r.store.dir, func(path string, _ fs.DirEntry, err error) error {
		var st syscall.Stat_t
		err = errors.Join(err, syscall.Stat(path, &st))
		total += st.Blocks * 512
		return err
	}))
	return total
}

// TestScatteredWrites checks that no write, sweep or compaction disturbs the
// file, or any version of it that an earlier turn holds.
func TestScatteredWrites(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	rng := rand.New(random)
	want := bytes.Repeat([]byte{0}, 3<<20)
	_, _ = random.Read(want)
	r := newRig(t, map[string][]byte{"f": want})
	var versions [][]byte
	for turn := range 8 {
		h := r.open("f")
		for range 400 {
			offset, data := rng.IntN(len(want)+20000), make([]byte, 1+rng.IntN(3000))
			switch _, _ = random.Read(data); rng.IntN(60) {
			case 0:
				size := max(offset, len(want)-50000)
				_, err := r.tree.SetAttr(h, AttrChange{Size: new(int64(size))})
				must(t, err)
				want = append(want, make([]byte, 20000)...)[:size]
			case 1:
				must(t, r.tree.Allocate(h, int64(offset), 9000, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE))
				clear(want[min(offset, len(want)):min(offset+9000, len(want))])
			case 2:
				must(t, r.sweep())
			default:
				must(t, r.write(h, data, int64(offset), WriteOptions{}))
				want = append(want, make([]byte, max(0, offset+len(data)-len(want)))...)
				copy(want[offset:], data)
			}
		}
		if turn%3 == 1 {
			must(t, r.compact())
			r.reopen()
		}
		r.mark()
		versions = append(versions, bytes.Clone(want))
	}
	must(t, r.GC(len(versions)))
	for turn, version := range versions {
		_, err := r.Restore(Turn{Kind: KindUndo, Restores: turn + 1})
		must(t, err)
		if !bytes.Equal(r.read("f"), version) {
			t.Fatalf("the file is not as turn %d left it", turn+1)
		}
	}
}

func TestAppendingCopiesOnce(t *testing.T) {
	const size, turns = 8 << 20, 600
	r := newRig(t, map[string][]byte{"log": bytes.Repeat([]byte("a"), size)})
	h := r.open("log")
	for range turns {
		must(t, r.write(h, []byte("line\n"), 0, WriteOptions{Append: true}))
		r.mark()
	}
	if got := r.read("log"); !bytes.Equal(got[size-1:], append([]byte("a"), bytes.Repeat([]byte("line\n"), turns)...)) {
		t.Fatalf("the file has the wrong end; its size is %d", len(got))
	}
	if stored := r.stored(); stored > size*3/2 {
		t.Fatalf("%d bytes are stored for a file of %d", stored, size)
	}
}

func TestSweepFreesOnlyWhatNobodyHolds(t *testing.T) {
	r := newRig(t, nil)
	data := bytes.Repeat([]byte("x"), 2<<20)
	handles := map[string]Handle{}
	for _, name := range []string{"kept", "open", "closed"} {
		handles[name] = r.open(name)
		must(t, r.write(handles[name], data, 0, WriteOptions{}))
	}
	reader := r.Snapshot()
	must(t, errors.Join(r.tree.Remove(RootHandle, "open", false), r.tree.Remove(RootHandle, "closed", false)))
	r.tree.Forget(handles["closed"], 1)
	if err := r.sweep(); !errors.Is(err, errHeld) {
		t.Fatalf("a sweep under a snapshot gave %v", err)
	}
	reader.Release()
	r.mark()
	must(t, r.sweep())
	if stored := r.stored(); stored < 4<<20 || stored > 5<<20 {
		t.Fatalf("%d bytes are stored, want those of two files", stored)
	}
	got := make([]byte, len(data))
	_, err := r.tree.Read(handles["open"], got, 0)
	if err != nil || !bytes.Equal(got, data) || !bytes.Equal(r.read("kept"), data) {
		t.Fatalf("live bytes were freed (%v)", err)
	}
}

func TestFailedEditChangesNothing(t *testing.T) {
	r := newRig(t, map[string][]byte{"a": []byte("a"), "b": []byte("b")})
	r.open("a")
	failure := errors.New("no")
	_, err := r.Edit(func(tx *Tx) error {
		must(t, errors.Join(tx.WriteFile("a", nil, 0), tx.Rename("a", "new/dir/c"), tx.Remove("b"), tx.Symlink("a", "b")))
		return failure
	})
	if !errors.Is(err, failure) {
		t.Fatal(err)
	}
	for range 2 {
		s := r.Snapshot()
		changes, err := s.Uncommitted()
		s.Release()
		got := make([]byte, 4)
		n, readErr := r.tree.Read(r.open("a"), got, 0)
		if must(t, errors.Join(err, readErr)); len(changes) > 0 || string(got[:n]) != "a" {
			t.Fatalf("left %v, and a holds %q", changes, got[:n])
		}
		r.reopen()
	}
}

func TestSecondOpenIsRefused(t *testing.T) {
	if _, err := Open(newRig(t, nil).options); !errors.Is(err, ErrBusy) {
		t.Fatalf("got %v", err)
	}
}

func TestSmallFileStaysInFewPieces(t *testing.T) {
	r := newRig(t, map[string][]byte{"f": []byte("start\n")})
	h := r.open("f")
	for range 100 {
		must(t, r.write(h, []byte("line\n"), 0, WriteOptions{Append: true}))
		r.mark()
	}
	if got := string(r.read("f")); got != "start\n"+strings.Repeat("line\n", 100) {
		t.Fatalf("the file holds %q", got)
	}
	if pieces := len(r.tree.inodes[h].node.extents); pieces > maxEarlierExtents {
		t.Fatalf("it is in %d pieces", pieces)
	}
}

// TestPowerCutKeepsSyncedBytes has the journal reach the disk and the bytes that
// it refers to not.
func TestPowerCutKeepsSyncedBytes(t *testing.T) {
	r := newRig(t, nil)
	h := r.open("f")
	must(t, errors.Join(r.write(h, []byte("synced"), 0, WriteOptions{}), r.tree.Sync(h)))
	must(t, r.write(h, []byte("unsynced"), 0, WriteOptions{}))
	pack := r.store.path(r.store.pack)
	must(t, errors.Join(r.Close(), os.Truncate(pack, int64(len("synced")))))
	log, err := os.OpenFile(filepath.Join(r.options.Dir, "journal"), os.O_WRONLY, 0)
	must(t, err)
	const bootIDOffset = 32
	_, err = log.WriteAt([]byte("another boot"), bootIDOffset)
	must(t, errors.Join(err, log.Close()))
	r.reopen()
	if got := string(r.read("f")); got != "synced" {
		t.Fatalf("the file holds %q", got)
	}
}

// TestEditIsBasedOnWhatItRead has the owner save a file while a patch to it is
// being worked out. With that save as the base, a commit would silently undo it.
func TestEditIsBasedOnWhatItRead(t *testing.T) {
	r := newRig(t, map[string][]byte{"f": []byte("one\n")})
	_, err := r.Edit(func(tx *Tx) error {
		data, err := tx.ReadFile("f")
		saveErr := os.WriteFile(filepath.Join(r.options.Workspace, "f"), []byte("owner\none\n"), 0)
		return errors.Join(err, saveErr, tx.WriteFile("f", []byte(string(data)+"agent\n"), 0))
	})
	s := r.Snapshot()
	defer s.Release()
	base, baseErr := s.Base("f")
	harness.Check(t, errors.Join(err, baseErr))
	if got := string(r.bytesOf(base)); got != "one\n" {
		t.Fatalf("the base is %q", got)
	}
}
