package gitdata

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"iter"
	"path"
	"slices"
	"strings"
)

const sharedIndexPrefix = "sharedindex."

var errIndex = errors.New("the git index is damaged, or in an unknown format")

// Index is what an index file stages, without the cached file times that
// `git status` refreshes.
type Index struct {
	// Digest is equal for two indexes that stage the same things.
	Digest [sha256.Size]byte
	// names is sorted.
	names []string
}

// Sibling reads a file in an index's own directory, or returns nil. A split
// index keeps most of its entries in one.
type Sibling func(name string) []byte

// ParseIndex reads an index file.
func ParseIndex(data []byte, sibling Sibling) (*Index, error) {
	file, err := decodeIndex(data)
	if err != nil {
		return nil, err
	}
	entries := file.entries
	if len(file.link) >= file.hashSize && !isZero(file.link[:file.hashSize]) {
		shared, err := decodeIndex(sibling(sharedIndexPrefix + hex.EncodeToString(file.link[:file.hashSize])))
		if err != nil {
			return nil, err
		}
		if entries, err = file.over(shared.entries); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(entries, func(a, b indexEntry) int {
		return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.flags, b.flags))
	})
	parsed := &Index{names: make([]string, len(entries))}
	hash := sha256.New()
	var staged []byte
	for i, entry := range entries {
		parsed.names[i] = entry.name
		staged = append(append(append(staged[:0], entry.name...), 0), entry.object...)
		hash.Write(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(staged, entry.mode), entry.flags))
	}
	hash.Sum(parsed.Digest[:0])
	return parsed, nil
}

// IsSharedIndex reports whether name is the larger part of a split index. It is
// named after its content, and stages nothing until an index refers to it.
func IsSharedIndex(name string) bool {
	dir, base := path.Split(name)
	return strings.HasPrefix(base, sharedIndexPrefix) && isStateFile(base) && IsIndex(dir+"index")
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
func SameStage(a, b []byte, sibling Sibling) bool {
	if bytes.Equal(a, b) {
		return true
	}
	x, errA := ParseIndex(a, sibling)
	y, errB := ParseIndex(b, sibling)
	return errA == nil && errB == nil && x.Digest == y.Digest
}
