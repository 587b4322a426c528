package main

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// A fixture is a workspace and its inputs, built once and kept in the cache directory. Every
// contender works on the same files, so they share one disk layout and one page cache.
type fixture struct {
	name     string
	needs    []*fixture
	generate func(dir string) error // writes files before script runs
	script   string                 // shell, run in the new workspace
	reset    string                 // shell, run before restore after a session that wrote to the workspace
}

// tree is a git checkout of Go's own sources, laid out so that its parent directory is a GOROOT.
var tree = &fixture{name: "tree", script: `
	cp -R "$GO_SOURCES/." . && chmod -R u+w . && seal &&
	tar -cf ../cmd.tar cmd &&
	git ls-files '*.go' | grep -v -e ^cmd/ -e testdata/ >../sources &&
	head -n 1277 ../sources >../sed-files && awk 'NR % 100 == 0' ../sources | head -n 20 >../twenty &&
	echo /large.bin >>.git/info/exclude && head -c "$(scaled 512)M" /dev/urandom >large.bin`}

// prepare builds each fixture that is missing or was built by another script, and resets those written to.
func (b *bench) prepare(fixtures ...*fixture) error {
	for _, f := range fixtures {
		if err := b.prepareOne(f); err != nil {
			return fmt.Errorf("fixture %s: %w", f.name, err)
		}
	}
	return nil
}

func (b *bench) prepareOne(f *fixture) error {
	if err := b.prepare(f.needs...); err != nil {
		return err
	}
	dir := filepath.Join(b.cache, f.name)
	built := filepath.Join(dir, fmt.Sprintf("built-%.6x", sha256.Sum256([]byte(f.script))))
	if !exists(built) {
		return b.build(f, dir, built)
	}
	if !exists(b.dirtyMark(f)) {
		return nil
	}
	return b.inWorkspace(f, f.reset+"\nrestore && rm ../dirty")
}

func (b *bench) build(f *fixture, dir, builtMark string) error {
	progress("building the fixture %s", f.name)
	if err := errors.Join(os.RemoveAll(dir), os.MkdirAll(filepath.Join(dir, "src"), 0o755)); err != nil {
		return err
	}
	if f.generate != nil {
		if err := f.generate(dir); err != nil {
			return err
		}
	}
	if err := b.inWorkspace(f, f.script); err != nil {
		return err
	}
	return os.WriteFile(builtMark, nil, 0o644)
}

func (b *bench) inWorkspace(f *fixture, script string) error {
	return b.session(side{contender: plain, fixture: f}, func(sh *shell) error {
		_, err := sh.output(script)
		return err
	})
}

func (b *bench) dirtyMark(f *fixture) string { return filepath.Join(b.cache, f.name, "dirty") }

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
