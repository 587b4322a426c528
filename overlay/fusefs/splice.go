package fusefs

import (
	"encoding/binary"
	"os"

	"github.com/hanwen/go-fuse/v2/fuse"
	"github.com/hanwen/go-fuse/v2/splice"

	"patchfs/internal/fuseloop"
)

// smallestSpliced is the read from which a copy costs more than two more system calls.
const smallestSpliced = 128 << 10

// spliceRead answers a large READ without copying the bytes into the daemon,
// and reports whether it did. go-fuse's protocol server cannot.
func (f *filesystem) spliceRead(in *fuse.ReadIn) (answered bool) {
	if in.Size < smallestSpliced {
		return false
	}
	pipe, err := splice.Get()
	if err != nil {
		return false
	}
	defer splice.Done(pipe)
	// The header and an unaligned start take a page each.
	if pipe.Grow(fuseloop.MaxWrite+2*os.Getpagesize()) != nil {
		return false
	}
	f.tree.Locate(handle(&in.InHeader), int64(in.Offset), int64(in.Size), func(fd int, at int64) {
		total := outHeaderSize + int(in.Size)
		var header [outHeaderSize]byte
		binary.NativeEndian.PutUint32(header[:], uint32(total))
		binary.NativeEndian.PutUint64(header[8:], in.Unique)
		if _, err := pipe.Write(header[:]); err != nil {
			return
		}
		// A read that reaches the end of the file comes short, and is answered the usual way.
		if n, _ := pipe.LoadFromAt(uintptr(fd), int(in.Size), at); n == int(in.Size) {
			_, err := pipe.WriteTo(uintptr(f.device), total)
			answered = err == nil
		}
	})
	return answered
}
