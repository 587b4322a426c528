package harness

import (
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// Tree describes each path below a directory: its type, its mode, and its bytes or link text.
type Tree map[string]string

// ReadTree describes dir, less everything named like one of skip (such as ".git").
func ReadTree(t testing.TB, dir string, skip ...string) Tree {
	t.Helper()
	tree := Tree{}
	Check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || path == dir:
			return err
		case !slices.Contains(skip, entry.Name()):
			name, _ := filepath.Rel(dir, path) // path is below dir
			tree[name], err = describe(path)
			return err
		case entry.IsDir():
			return fs.SkipDir
		}
		return nil
	}))
	return tree
}

func describe(path string) (string, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return "", err
	}
	var content string
	switch {
	case info.Mode().Type() == fs.ModeSymlink:
		content, err = os.Readlink(path)
	case info.Mode().IsRegular():
		content, err = summarize(path, info.Size())
	}
	return fmt.Sprintf("%v %q", info.Mode(), content), err
}

// summarize gives a short file whole, so that a failure shows it, and a longer one by its hash.
func summarize(path string, size int64) (string, error) {
	if size <= 200 {
		data, err := os.ReadFile(path)
		return string(data), err
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := sha256.New()
	n, err := io.Copy(hash, file)
	return fmt.Sprintf("%d bytes, sha256 %x", n, hash.Sum(nil)), err
}

// Diff lists the differences from want to got, or is empty.
func (want Tree) Diff(got Tree) string { return cmp.Diff(want, got) }

// SameTree stops the test if the trees differ.
func SameTree(t testing.TB, want, got Tree) {
	t.Helper()
	if diff := want.Diff(got); diff != "" {
		t.Fatalf("trees differ (-want +got):\n%s", diff)
	}
}
