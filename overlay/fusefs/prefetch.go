package fusefs

import (
	"os"
	"sync"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"patchfs/overlay"
)

const (
	// pushers is how many directories can be pushed at once. A read that finds
	// none idle does without.
	pushers = 2
	// batchSize bounds the bytes of one push, and largestPushed those of one file.
	batchSize     = 2 << 20
	largestPushed = 128 << 10
)

// prefetcher pushes the neighbours of a file that a search reads into the page
// cache. That saves each a READ, and the GETATTR that the kernel sends after any
// READ for the sake of atime. The first `rg` and `git status` benchmarks show it.
//
// A push must never land on a newer write, and it cannot be waited for, since it
// may itself be waiting for a page lock. So it is revoked by making its bytes
// unreadable: the kernel takes them only once it holds the lock, and then fails.
// Every way to change a file sends a request first, even a cached write(2), whose
// first use of an inode asks for security.capability.
type prefetcher struct {
	tree     *overlay.Tree
	notifier *notifier
	idle     chan *pusher
}

// pusher pushes one batch at a time.
type pusher struct {
	worker isolatedWorker
	// memory is mapped outside Go's heap, so that pages of it can be protected.
	memory []byte

	mu sync.Mutex
	// files holds each file's bytes, which start on a page of their own.
	files     [overlay.PrefetchFiles][]byte
	revoked   [overlay.PrefetchFiles]bool
	protected bool
}

func newPrefetcher(tree *overlay.Tree, n *notifier) *prefetcher {
	p := &prefetcher{tree: tree, notifier: n, idle: make(chan *pusher, pushers)}
	for range pushers {
		p.idle <- &pusher{worker: isolatedWorker{keep: n.fd}}
	}
	return p
}

// beside returns once the neighbours of h are cached, so that its reader finds
// them. It calls stepAside before it does anything that takes time.
func (p *prefetcher) beside(h overlay.Handle, stepAside func()) {
	select {
	case pusher := <-p.idle:
		if claim := p.tree.Prefetch(h, pusher.revoke); claim != nil {
			stepAside()
			pusher.push(claim, p.notifier)
			claim.Close()
			pusher.reset()
		}
		p.idle <- pusher
	default:
	}
}

func (p *pusher) push(claim *overlay.Prefetch, n *notifier) {
	if p.memory == nil {
		p.memory, _ = unix.Mmap(-1, 0, batchSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	}
	var files [overlay.PrefetchFiles][]byte
	free, page := p.memory, os.Getpagesize()
	for i := range claim.Handles {
		size := claim.Read(i, free[:min(len(free), largestPushed)])
		p.mu.Lock()
		if !p.revoked[i] {
			p.files[i], files[i] = free[:size], free[:size]
			free = free[(size+page-1)/page*page:]
		}
		p.mu.Unlock()
	}
	p.worker.do(func() {
		for i, h := range claim.Handles {
			if len(files[i]) > 0 {
				var buf [40]byte
				_ = n.send(fuse.NOTIFY_STORE_CACHE, notification(buf[:], uint64(h), 0, uint64(len(files[i]))), files[i])
			}
		}
	})
}

func (p *pusher) revoke(index int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.revoked[index] = true; len(p.files[index]) > 0 {
		p.protected = true
		_ = unix.Mprotect(p.files[index], unix.PROT_NONE)
	}
}

func (p *pusher) reset() {
	if p.protected && unix.Mprotect(p.memory, unix.PROT_READ|unix.PROT_WRITE) != nil {
		p.memory = nil
	}
	clear(p.files[:])
	clear(p.revoked[:])
	p.protected = false
}

// stop waits for the pushes in progress, and leaves no pusher for another.
func (p *prefetcher) stop() {
	for range pushers {
		pusher := <-p.idle
		pusher.worker.stop()
		if pusher.memory != nil {
			_ = unix.Munmap(pusher.memory)
		}
	}
}
