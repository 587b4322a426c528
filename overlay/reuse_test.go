package overlay

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
)

func (r *rig) patch(name string, edit func(old []byte) []byte) (data []byte) {
	_, err := r.Edit(func(tx *Tx) error {
		old, err := tx.ReadFile(name)
		if err != nil {
			return err
		}
		data = edit(bytes.Clone(old))
		return tx.WriteFile(name, data, 0)
	})
	must(r.t, err)
	return data
}

func randomBytes(source *rand.ChaCha8, size int) []byte {
	data := make([]byte, size)
	_, _ = source.Read(data)
	return data
}

func TestPatchesStoreWhatChanged(t *testing.T) {
	const size, patches = 4 << 20, 50
	source := rand.NewChaCha8([32]byte{})
	r := newRig(t, map[string][]byte{"f": randomBytes(source, size)})
	var want []byte
	for i := range patches {
		want = r.patch("f", func(old []byte) []byte { return slices.Insert(old, i*size/patches, []byte("a line\n")...) })
		r.mark()
	}
	if !bytes.Equal(r.read("f"), want) {
		t.Fatal("the file is not as the patches left it")
	}
	if stored := r.stored(); stored > size*5/4 {
		t.Fatalf("%d bytes are stored for %d small patches to a file of %d", stored, patches, size)
	}
}

// TestVersionsThatShareBytes checks that writes, sweeps and gc disturb no version
// that a patch made out of an earlier one's bytes.
func TestVersionsThatShareBytes(t *testing.T) {
	source := rand.NewChaCha8([32]byte{1})
	rng := rand.New(source)
	// A repeating half lets the search fall in step at the wrong place.
	want := append(randomBytes(source, 1<<20), bytes.Repeat([]byte("same line\n"), 100_000)...)
	r := newRig(t, map[string][]byte{"f": want})
	var versions [][]byte
	for turn := range 12 {
		for range 4 {
			want = r.patch("f", func(old []byte) []byte {
				for range 1 << rng.IntN(8) {
					at, most := rng.IntN(len(old)+1), 1<<rng.IntN(16)
					old = slices.Replace(old, at, min(len(old), at+rng.IntN(most)), randomBytes(source, rng.IntN(most))...)
				}
				return old
			})
			data := randomBytes(source, 5000)
			at := rng.IntN(len(want) - len(data))
			must(t, r.write(r.open("f"), data, int64(at), WriteOptions{}))
			copy(want[at:], data)
			if rng.IntN(3) == 0 {
				must(t, r.sweep())
			}
		}
		if turn%4 == 3 {
			r.reopen()
		}
		r.mark()
		versions = append(versions, want)
	}
	const kept = 6
	must(t, r.GC(kept))
	for turn := len(versions); turn > len(versions)-kept; turn-- {
		_, err := r.Restore(Turn{Kind: KindUndo, Restores: turn})
		must(t, err)
		if !bytes.Equal(r.read("f"), versions[turn-1]) {
			t.Fatalf("the file is not as turn %d left it", turn)
		}
	}
}
