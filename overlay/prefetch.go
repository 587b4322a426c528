package overlay

import (
	"maps"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"patchfs/internal/beneath"
)

const (
	// PrefetchFiles is the most files in one Prefetch.
	PrefetchFiles = 64
	// sweepGap is the longest pause within a run of reads that go through a tree.
	sweepGap = 20 * time.Millisecond
	// sweepStart is how many files such a run reads before it gets any help.
	sweepStart = 16
)

// Prefetch is a claim on files that the kernel knows and has never read, made so
// that their bytes can be pushed into its cache. If anything else touches one of
// them meanwhile, the claim on it is revoked first.
type Prefetch struct {
	tree    *Tree
	Handles []Handle
	files   []claimedFile
	folder  folder
}

type claimedFile struct {
	in     *inode
	stored *Node
	name   string
}

// prefetcher notices a program that reads file after file, as a search does.
type prefetcher struct {
	streak   int
	lastRead time.Time
	// revoke holds, for each claimed file, what withdraws its bytes.
	revoke map[*inode]func()
}

// Prefetch is told that a file is being read from its start. If that looks like
// part of a sweep it claims some of the file's neighbours, and otherwise returns
// nil. revoke is called, under the overlay's lock, with an index into Handles.
func (t *Tree) Prefetch(h Handle, revoke func(index int)) *Prefetch {
	t.lock()
	defer t.unlock()
	in, p := t.inodes[h], &t.prefetcher
	if in == nil || in.paged || in.parent == nil || in.parent.unwatched() {
		return nil
	}
	t.page(in)
	now := time.Now()
	if p.streak++; now.Sub(p.lastRead) > sweepGap {
		p.streak = 1
	}
	if p.lastRead = now; p.streak < sweepStart {
		return nil
	}
	dir := in.parent.dir
	if !dir.swept {
		dir.swept, dir.unfetched = true, slices.Collect(maps.Keys(dir.children))
	}
	claim := &Prefetch{tree: t, folder: t.workspace.folder(dir.origin)}
	for len(dir.unfetched) > 0 && len(claim.files) < PrefetchFiles {
		name := dir.unfetched[0]
		dir.unfetched = dir.unfetched[1:]
		// A file with extras is a hard link, or is watched for some other reason.
		if other := dir.children[name]; other != nil && other.kind.IsRegular() && !other.paged && other.lookups > 0 &&
			other.extra == nil && (other.node == nil || !other.node.Borrowed) {
			index := len(claim.files)
			other.paged, p.revoke[other] = true, func() { revoke(index) }
			claim.Handles = append(claim.Handles, other.handle)
			claim.files = append(claim.files, claimedFile{in: other, stored: other.node, name: name})
		}
	}
	if len(dir.unfetched) == 0 {
		dir.unfetched = nil
	}
	if len(claim.files) == 0 {
		return nil
	}
	t.overlay.holds.Add(1)
	return claim
}

// ExpectWrite says that the kernel is about to change a file's cached bytes.
func (t *Tree) ExpectWrite(h Handle) {
	t.lock()
	defer t.unlock()
	if in := t.inodes[h]; in != nil {
		t.page(in)
	}
}

// page notes that the kernel is about to read or write a file's pages itself.
func (t *Tree) page(in *inode) {
	in.paged = true
	t.revokePrefetch(in)
}

func (t *Tree) revokePrefetch(in *inode) {
	if revoke := t.prefetcher.revoke[in]; revoke != nil {
		delete(t.prefetcher.revoke, in)
		revoke()
	}
}

// Read puts a claimed file into buf and returns its size. That is zero if the
// file does not fit, or if a workspace file would have to come from the disk.
func (p *Prefetch) Read(index int, buf []byte) int {
	file := p.files[index]
	if n := file.stored; n != nil {
		if n.Size >= int64(len(buf)) || p.tree.store.read(n.extents, buf[:n.Size], 0) != nil {
			return 0
		}
		return int(n.Size)
	}
	dir, err := p.folder.open()
	if err != nil {
		return 0
	}
	fd, err := beneath.Open(dir, file.name, readFlags, 0)
	if err != nil {
		return 0
	}
	defer beneath.Close(fd)
	var st unix.Stat_t
	if unix.Fstat(fd, &st) != nil || st.Size >= int64(len(buf)) {
		return 0
	}
	if n, _ := unix.Preadv2(fd, [][]byte{buf[:st.Size]}, 0, unix.RWF_NOWAIT); int64(n) != st.Size {
		return 0
	}
	return int(st.Size)
}

// Close ends the claim. revoke is not called afterwards.
func (p *Prefetch) Close() {
	p.folder.close()
	p.tree.lock()
	defer p.tree.unlock()
	for _, file := range p.files {
		delete(p.tree.prefetcher.revoke, file.in)
	}
	p.tree.overlay.holds.Add(-1)
}
