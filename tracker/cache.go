package tracker

import (
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"patchfs/delta"
	"patchfs/internal/gitdata"
	"patchfs/overlay"
)

const (
	// largeFile is the size from which a file's blob id and diff are remembered.
	largeFile = 256 << 10
	// maxCachedFile and maxCachedReport bound the texts that stay in memory.
	maxCachedFile   = 256 << 10
	maxCachedReport = 8 << 20
)

// contentKey stands for a regular file's bytes: no write leaves it the same.
type contentKey struct {
	id       overlay.ID
	origin   string
	borrowed bool
	stamp    overlay.Stamp
}

func keyOf(n *overlay.Node) contentKey {
	switch {
	case n == nil:
		return contentKey{}
	case n.Borrowed:
		return contentKey{origin: n.Origin, borrowed: true, stamp: n.Stamp}
	default:
		return contentKey{id: n.ID, origin: n.Origin, stamp: overlay.Stamp{Ino: n.Ino, Size: n.Size, Mtime: n.Mtime, Ctime: n.Ctime}}
	}
}

type fileKey struct {
	oldPath, newPath string
	oldMode, newMode overlay.Mode
	old, new         contentKey
	detail           delta.Detail
}

type renderedFile struct {
	text    []byte
	summary delta.FileSummary
	differs bool
}

type parsedIndex struct {
	index *gitdata.Index
	err   error
}

type caches struct {
	blobIDs *lru.Cache[contentKey, delta.ID]
	files   *lru.Cache[fileKey, renderedFile]
	indexes *lru.Cache[contentKey, parsedIndex]
	// ruleChanges has each closed turn's changes to what decides folding.
	ruleChanges *lru.Cache[int, []overlay.Change]

	turnDiff, uncommittedDiff, statusText report
}

func newCaches() *caches {
	return &caches{
		blobIDs:     newLRU[contentKey, delta.ID](1024),
		files:       newLRU[fileKey, renderedFile](32),
		indexes:     newLRU[contentKey, parsedIndex](8),
		ruleChanges: newLRU[int, []overlay.Change](1 << 14),
	}
}

func newLRU[K comparable, V any](size int) *lru.Cache[K, V] {
	cache, _ := lru.New[K, V](size) // Only a size below one is refused.
	return cache
}

// report is the latest text of one control file.
type report struct {
	// mu is held while rendering, so that readers who arrive together share the work.
	mu       sync.Mutex
	valid    bool
	revision uint64
	patched  int
	text     []byte
}

// cached returns r's text, rendering it again only if the overlay has moved on.
func (t *Tracker) cached(r *report, render func(*overlay.Snapshot) ([]byte, error)) ([]byte, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	patched := t.patched.version()
	snapshot := t.overlay.Snapshot()
	defer snapshot.Release()
	if r.valid && r.revision == snapshot.Revision() && r.patched == patched {
		return r.text, nil
	}
	text, err := render(snapshot)
	r.revision, r.patched, r.text = snapshot.Revision(), patched, nil
	if r.valid = err == nil && len(text) <= maxCachedReport; r.valid {
		r.text = text
	}
	return text, err
}
