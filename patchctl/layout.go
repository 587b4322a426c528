package patchctl

import (
	_ "embed"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fs"
)

//go:embed help.txt
var help string

// entry is one name in a directory.
type entry struct {
	name string
	mode uint32
	// fresh gives each lookup a node of its own, in place of a cached one.
	fresh bool
	node  func() fs.InodeEmbedder
}

const (
	modeDirectory = syscall.S_IFDIR | 0o555
	modeReadable  = syscall.S_IFREG | 0o444
	// The kernel admits only the mount's owner, unless AllowOther is set.
	modeWritable = syscall.S_IFREG | 0o666
)

func (t *tree) root() *directory {
	b := t.backend
	return t.fixed(
		t.endpoint(EndpointApply, b.MayWait()),
		t.endpoint(EndpointControl, false),
		subdirectory("deltas", t.deltas),
		t.view("diff", b.Diff),
		entry{name: "events", mode: modeReadable, node: func() fs.InodeEmbedder { return &eventsFile{tree: t} }},
		t.endpoint(EndpointExec, b.MayWait()),
		t.view("help", func() ([]byte, error) { return []byte(help), nil }),
		t.view("result", b.Result),
		t.view("status", b.Status),
		subdirectory("turns", t.turns),
		t.view("uncommitted", b.Uncommitted),
		t.endpoint(EndpointVerify, false),
	)
}

// endpoint describes a file that takes requests. The kernel holds an inode's
// lock for the whole of a write, so writers that may wait need an inode each.
// The others share one, which saves two lookups per open.
func (t *tree) endpoint(name Endpoint, mayWait bool) entry {
	return entry{name: string(name), mode: modeWritable, fresh: mayWait, node: func() fs.InodeEmbedder {
		return &requestFile{tree: t, endpoint: name}
	}}
}

// view describes a generated file. fstat does not tell which descriptor asks,
// so only a node per reader can report the size of the version being read.
func (t *tree) view(name string, render func() ([]byte, error)) entry {
	return entry{name: name, mode: modeReadable, fresh: true, node: func() fs.InodeEmbedder {
		return &viewFile{tree: t, render: render}
	}}
}

func subdirectory(name string, build func() *directory) entry {
	return entry{name: name, mode: modeDirectory, node: func() fs.InodeEmbedder { return build() }}
}

func (t *tree) fixed(entries ...entry) *directory {
	all := func(string) iter.Seq[entry] { return slices.Values(entries) }
	return &directory{tree: t, entries: all}
}

// numbered is a directory with some entries for each number in a span.
func (t *tree) numbered(span func() Span, entriesOf func(n int) []entry) *directory {
	return &directory{tree: t, entries: func(name string) iter.Seq[entry] {
		s := span()
		if name != "" {
			n := leadingNumber(name)
			s = Span{First: max(s.First, n), Last: min(s.Last, n)}
		}
		return func(yield func(entry) bool) {
			for n := s.First; n <= s.Last; n++ {
				for _, e := range entriesOf(n) {
					if !yield(e) {
						return
					}
				}
			}
		}
	}}
}

// leadingNumber returns the number that an entry is named after, or zero.
func leadingNumber(name string) int {
	digits, _, _ := strings.Cut(name, ".")
	n, _ := strconv.Atoi(digits)
	return n
}

func deltaName(seq int, extension string) string { return fmt.Sprintf("%06d.%s", seq, extension) }

func (t *tree) deltas() *directory {
	return t.numbered(t.backend.Deltas, func(seq int) []entry {
		return []entry{
			t.view(deltaName(seq, "diff"), func() ([]byte, error) { return t.backend.DeltaDiff(seq) }),
			t.view(deltaName(seq, "json"), func() ([]byte, error) { return t.backend.DeltaJSON(seq) }),
		}
	})
}

func (t *tree) turns() *directory {
	return t.numbered(t.backend.Turns, func(turn int) []entry {
		return []entry{subdirectory(strconv.Itoa(turn), func() *directory {
			return t.fixed(t.view("diff", func() ([]byte, error) { return t.backend.TurnDiff(turn) }))
		})}
	})
}
