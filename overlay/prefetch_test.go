package overlay

import (
	"fmt"
	"testing"
	"time"

	"patchfs/tests/harness"
)

type silentKernel struct{}

func (silentKernel) Invalidate([]Stale) {}

// TestPrefetchLooksAtADirectoryOncePerListing guards against a pass over all
// known names for each file of a large directory that is opened by name.
func TestPrefetchLooksAtADirectoryOncePerListing(t *testing.T) {
	files := map[string][]byte{}
	for i := range 6 {
		files[fmt.Sprint(i)] = []byte("text")
	}
	r := newRig(t, files)
	harness.Check(t, r.tree.Attach(silentKernel{}))
	claims := func(h Handle) int {
		r.tree.prefetcher.streak, r.tree.prefetcher.lastRead = sweepStart, time.Now().Add(time.Hour)
		claim := r.tree.Prefetch(h, func(int) {})
		if claim == nil {
			return 0
		}
		defer claim.Close()
		return len(claim.Handles)
	}
	first, _ := r.open("0"), r.open("1")
	if got := claims(first); got != 1 {
		t.Fatalf("the first read claimed %d files, want its one known neighbour", got)
	}
	third, fourth := r.open("2"), r.open("3")
	if got := claims(third); got != 0 {
		t.Fatalf("a later read claimed %d files with no listing between", got)
	}
	harness.Check(t, r.tree.List(RootHandle, 0, func(string, Cookie, Entry) bool { return true }))
	if got := claims(fourth); got != 2 {
		t.Fatalf("after a listing a read claimed %d files, want the two unread ones", got)
	}
}
