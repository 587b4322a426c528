package gitdata

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/go-git/go-git/v5/plumbing/format/index"
)

// Index is what an index file stages, without the cached file times that
// `git status` refreshes.
type Index struct {
	// Digest is equal for two indexes that stage the same things.
	Digest [sha256.Size]byte
	// names is sorted.
	names []string
}

// ParseIndex reads an index file. It fails on a split index and on that of a
// SHA-256 repository.
func ParseIndex(data []byte) (*Index, error) {
	var decoded index.Index
	err := index.NewDecoder(bytes.NewReader(data)).Decode(&decoded)
	// The decoder has read every entry by the time it meets the mark of a sparse
	// index, or the zeros that index.skipHash leaves in place of a checksum.
	sparse := errors.Is(err, index.ErrUnknownExtension) && bytes.Contains(data, []byte("sdir\x00\x00\x00\x00"))
	unhashed := errors.Is(err, index.ErrInvalidChecksum) && bytes.HasSuffix(data, make([]byte, 20))
	if err != nil && !sparse && !unhashed {
		return nil, fmt.Errorf("read git index: %w", err)
	}
	parsed := &Index{names: make([]string, len(decoded.Entries))}
	hash := sha256.New()
	var staged []byte
	for i, entry := range decoded.Entries {
		parsed.names[i] = entry.Name
		staged = append(append(staged[:0], entry.Name...), 0, byte(entry.Stage), flag(entry.IntentToAdd), flag(entry.SkipWorktree))
		staged = binary.BigEndian.AppendUint32(append(staged, entry.Hash[:]...), uint32(entry.Mode))
		hash.Write(staged)
	}
	hash.Sum(parsed.Digest[:0])
	slices.Sort(parsed.names)
	return parsed, nil
}

func flag(set bool) byte {
	if set {
		return 1
	}
	return 0
}

// Tracks reports whether the index has an entry for name, a path from the top
// of its work tree.
func (x *Index) Tracks(name string) bool {
	_, found := slices.BinarySearch(x.names, name)
	return found
}

// Paths yields the tracked paths in order.
func (x *Index) Paths() iter.Seq[string] { return slices.Values(x.names) }

// SameStage reports whether two index files stage the same things. Files that
// cannot be parsed do so only if their bytes are equal.
func SameStage(a, b []byte) bool {
	if bytes.Equal(a, b) {
		return true
	}
	x, errA := ParseIndex(a)
	y, errB := ParseIndex(b)
	return errA == nil && errB == nil && x.Digest == y.Digest
}
