package tracker

import (
	"bytes"
	"os"
	"sync"

	"patchfs/delta"
)

const patchedFile = "patched"

// patchedPaths is the set of paths that any patch has touched, which review
// never folds. The file holds them between NUL bytes, and is read only once an
// ignored path has changed.
type patchedPaths struct {
	mu     sync.Mutex
	file   *appendFile
	known  map[string]struct{}
	loaded bool
	// additions moves whenever the set may have grown.
	additions int
}

func openPatchedPaths(path string) (*patchedPaths, error) {
	file, err := openAppendFile(path)
	if err != nil {
		return nil, err
	}
	return &patchedPaths{file: file, known: map[string]struct{}{}}, nil
}

func (p *patchedPaths) add(changes []delta.Change) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	var added []byte
	for _, change := range changes {
		for _, path := range []delta.Path{change.Path, change.To} {
			if _, known := p.known[string(path)]; !known && path != "" {
				p.known[string(path)] = struct{}{}
				p.additions++
				// With the NUL in front, a torn entry cannot spoil the next.
				added = append(append(added, 0), path...)
			}
		}
	}
	return p.file.add(added)
}

func (p *patchedPaths) version() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.additions
}

func (p *patchedPaths) has(path string) (bool, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.loaded {
		data, err := p.file.read(0, p.file.size)
		if err != nil {
			return false, err
		}
		for entry := range bytes.SplitSeq(data, []byte{0}) {
			p.known[string(entry)] = struct{}{}
		}
		p.loaded = true
	}
	_, known := p.known[path]
	return known, nil
}

func (p *patchedPaths) copyTo(path string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	data, err := p.file.read(0, p.file.size)
	if err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o600)
}
