package gitdata

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"slices"
)

// This file decodes gitformat-index(5), versions 2 to 4. go-git's decoder is
// built for one hash at a time, and refuses a split index.

const (
	flagStage    = 0x3000
	flagExtended = 0x4000
	// statSize covers an entry's cached stat data, in which the mode is at modeOffset.
	statSize, modeOffset = 40, 24
)

type indexEntry struct {
	name   string
	object []byte
	mode   uint32
	// flags holds the merge stage, and above it intent-to-add and skip-worktree.
	flags uint32
}

type indexFile struct {
	hashSize int
	entries  []indexEntry
	// link is the extension that makes the index a split one.
	link []byte
}

// decodeIndex tells the repository's hash by the checksum, since the file does
// not name it. index.skipHash leaves zeros there.
func decodeIndex(data []byte) (*indexFile, error) {
	for _, size := range []int{sha1.Size, sha256.Size} {
		if len(data) < size {
			break
		}
		body, sum := data[:len(data)-size], data[len(data)-size:]
		if isZero(sum) || bytes.Equal(sum, checksum(body, size)) {
			if file := (&indexFile{hashSize: size}); file.decode(&cursor{rest: body}) {
				return file, nil
			}
		}
	}
	return nil, errIndex
}

func checksum(body []byte, size int) []byte {
	if size == sha1.Size {
		return new(sha1.Sum(body))[:]
	}
	return new(sha256.Sum256(body))[:]
}

func isZero(data []byte) bool { return len(bytes.TrimLeft(data, "\x00")) == 0 }

func (f *indexFile) decode(c *cursor) (ok bool) {
	signature, version, count := c.take(4), c.number(4), c.number(4)
	if string(signature) != "DIRC" || version < 2 || version > 4 || count > uint64(len(c.rest)/statSize) {
		return false
	}
	f.entries = make([]indexEntry, count)
	previous := ""
	for i := range f.entries {
		start := len(c.rest)
		c.take(modeOffset)
		e := indexEntry{mode: uint32(c.number(4))}
		c.take(statSize - modeOffset - 4)
		e.object = c.take(uint64(f.hashSize))
		flags := uint32(c.number(2))
		if e.flags = flags & flagStage; flags&flagExtended != 0 {
			e.flags |= uint32(c.number(2)) << 16
		}
		if version == 4 {
			e.name = c.compressedName(previous)
		} else {
			e.name = c.text()
			c.bad = !isZero(c.take(uint64((len(c.rest)-start)&7))) || c.bad
		}
		f.entries[i], previous = e, e.name
	}
	for len(c.rest) > 0 {
		signature, payload := string(c.take(4)), c.take(c.number(4))
		switch {
		case signature == "link":
			f.link = payload
		case signature != "sdir" && (signature < "A" || signature[0] > 'Z'):
			return false // Only an extension with a capital may be passed over.
		}
	}
	return !c.bad
}

// over returns the entries of a split index: the shared ones, replaced and
// deleted as its two bitmaps say, and its own that are left.
func (f *indexFile) over(shared []indexEntry) ([]indexEntry, error) {
	c, own := &cursor{rest: f.link[f.hashSize:]}, f.entries
	if len(c.rest) == 0 {
		return append(shared, own...), nil
	}
	deleted, replaced := c.bitmap(len(shared)), c.bitmap(len(shared))
	var entries []indexEntry
	for i, e := range shared {
		if replaced[i] {
			if len(own) == 0 {
				return nil, errIndex
			}
			own[0].name = e.name
			e, own = own[0], own[1:]
		}
		if !deleted[i] {
			entries = append(entries, e)
		}
	}
	if c.bad {
		return nil, errIndex
	}
	return slices.Concat(entries, own), nil
}

// cursor reads big-endian data. Past the end it is bad, and yields nothing.
type cursor struct {
	rest []byte
	bad  bool
}

func (c *cursor) take(n uint64) (taken []byte) {
	if n > uint64(len(c.rest)) {
		c.rest, c.bad = nil, true
		return nil
	}
	taken, c.rest = c.rest[:n], c.rest[n:]
	return taken
}

func (c *cursor) number(size uint64) uint64 {
	var padded [8]byte
	copy(padded[8-size:], c.take(size))
	return binary.BigEndian.Uint64(padded[:])
}

func (c *cursor) text() string {
	text, rest, ended := bytes.Cut(c.rest, []byte{0})
	c.rest, c.bad = rest, c.bad || !ended
	return string(text)
}

// compressedName reads how much to cut from the previous name, and what to add.
func (c *cursor) compressedName(previous string) string {
	b := c.number(1)
	cut := b & 0x7f
	for b&0x80 != 0 {
		b = c.number(1)
		cut = (cut+1)<<7 | b&0x7f
	}
	if cut > uint64(len(previous)) {
		c.rest, c.bad = nil, true
		return ""
	}
	return previous[:len(previous)-int(cut)] + c.text()
}

// bitmap reads the first size bits of an EWAH bitmap, in which each marker word
// gives a run of equal words and the number of literal ones that follow.
func (c *cursor) bitmap(size int) []bool {
	c.take(4)
	words := cursor{rest: c.take(c.number(4) * 8)}
	c.take(4)
	bits := make([]bool, 0, size+64)
	for len(words.rest) > 0 && len(bits) < size {
		marker := words.number(8)
		for range min(marker>>1&(1<<32-1)*64, uint64(size-len(bits))) {
			bits = append(bits, marker&1 != 0)
		}
		for literals := marker >> 33; literals > 0 && len(bits) < size; literals-- {
			word := words.number(8)
			for bit := range 64 {
				bits = append(bits, word>>bit&1 != 0)
			}
		}
	}
	c.bad = c.bad || words.bad
	return bits[:size]
}
