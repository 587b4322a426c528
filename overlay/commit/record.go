package commit

import (
	"crypto/sha256"
	"io"
	"path"
	"strconv"

	"patchfs/overlay"
)

const packName = "pack"

// A record is what uncommit needs: the touched paths before and after.
type record struct {
	Before, After []version
	Blobs         []blob
	// Time is when the commit was staged.
	Time overlay.Time
	// Empty marks a commit that only released files which had not really changed.
	Empty bool
}

// A version is what one path held.
type version struct {
	Path string
	// File is equal for the names of one file, on both sides of a rename.
	File   overlay.ID
	Attrs  attrs
	Target string
	// Blob is the index of a regular file's bytes.
	Blob int
	// Stamp is that of a staged file. While it holds, the file need not be read.
	Stamp overlay.Stamp
}

// A blob is one content. It is in the pack, in a file named by its index, or not kept.
type blob struct {
	Size           int64
	Packed, Single bool
	Offset         int64
	Digest         []byte
}

func (b blob) kept() bool { return b.Packed || b.Single }

func singleName(dir string, index int) string { return path.Join(dir, strconv.Itoa(index)) }

// digestOf reads through buffer, which for many small files is most of the cost.
func digestOf(r io.ReaderAt, size int64, buffer []byte) ([]byte, error) {
	hash := sha256.New()
	_, err := io.CopyBuffer(hash, io.NewSectionReader(r, 0, size), buffer)
	return hash.Sum(nil), err
}
