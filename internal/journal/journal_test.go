package journal

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"patchfs/tests/harness"
)

var must = harness.Check

func replayAll(path string) (j *Journal, frames []string, err error) {
	j, err = Open(path, 1, func(payload []byte, _ Standing) error {
		frames = append(frames, string(payload))
		return nil
	})
	return j, frames, err
}

// sample writes a checkpoint and three frames, of which the first is synced.
func sample(t *testing.T) (path string, data []byte) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "journal")
	must(t, Create(path, 1, []byte("checkpoint")))
	j, _, err := replayAll(path)
	must(t, err)
	must(t, errors.Join(j.Append([]byte("first"), Ordinary), j.Sync()))
	must(t, errors.Join(j.Append([]byte("second"), Ordinary), j.Append([]byte("third"), Ordinary), j.Close()))
	data, err = os.ReadFile(path)
	must(t, err)
	return path, data
}

func TestCorruption(t *testing.T) {
	flip := func(word string, shift int) func([]byte) []byte {
		return func(data []byte) []byte {
			data[bytes.Index(data, []byte(word))+shift] ^= 0x40
			return data
		}
	}
	afterReboot := func(spoil func([]byte) []byte) func([]byte) []byte {
		return func(data []byte) []byte {
			data[bootOffset] ^= 1
			return spoil(data)
		}
	}
	for _, c := range []struct {
		name  string
		spoil func([]byte) []byte
		last  string
		err   error
	}{
		{"cut inside the last frame", func(data []byte) []byte { return data[:bytes.Index(data, []byte("third"))+2] }, "second", nil},
		{"last frame half written", flip("third", 4), "second", nil},
		{"junk after the end", func(data []byte) []byte { return append(data, "junk junk junk junk"...) }, "third", nil},
		{"unsynced page lost in a power cut", afterReboot(flip("second", 0)), "first", nil},
		{"payload in the middle", flip("second", 0), "", ErrDamaged},
		{"length in the middle", flip("second", -frameHeaderSize), "", ErrDamaged},
		{"synced frame, after a reboot", afterReboot(flip("first", 0)), "", ErrDamaged},
		{"checkpoint", flip("checkpoint", 0), "", ErrDamaged},
		{"magic", flip(magic, 0), "", ErrDamaged},
		{"cut inside the header", func(data []byte) []byte { return data[:20] }, "", ErrDamaged},
		{"newer format", flip(magic, versionOffset), "", ErrNewerFormat},
	} {
		t.Run(c.name, func(t *testing.T) {
			path, data := sample(t)
			data = c.spoil(data)
			must(t, os.WriteFile(path, data, 0o600))
			j, frames, err := replayAll(path)
			if !errors.Is(err, c.err) {
				t.Fatalf("got %v, want %v", err, c.err)
			}
			if err != nil {
				if after, _ := os.ReadFile(path); !bytes.Equal(after, data) {
					t.Fatal("a refused journal was changed")
				}
				return
			}
			if frames[len(frames)-1] != c.last {
				t.Fatalf("replayed %q, want it to end in %q", frames, c.last)
			}
			must(t, errors.Join(j.Append([]byte("x"), Ordinary), j.Close()))
			j, again, err := replayAll(path)
			must(t, err)
			must(t, j.Close())
			if !slices.Equal(again, append(frames, "x")) {
				t.Fatalf("after one more frame: %q", again)
			}
		})
	}
}

func TestGrowAndReplace(t *testing.T) {
	path, _ := sample(t)
	j, _, err := replayAll(path)
	must(t, err)
	must(t, j.Replace([]byte("fresh")))
	want := []string{"fresh"}
	for i := range 3000 {
		want = append(want, fmt.Sprintf("%*d", 1+i%900, i))
		must(t, j.Append([]byte(want[i+1]), Ordinary))
	}
	must(t, j.Close())
	j, got, err := replayAll(path)
	must(t, err)
	must(t, j.Close())
	if !slices.Equal(got, want) {
		t.Fatalf("replayed %d frames that differ from the %d written", len(got), len(want))
	}
}
