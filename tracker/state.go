package tracker

import (
	"bytes"
	"errors"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"patchfs/internal/gitdata"
	"patchfs/overlay"
)

// lookup finds a path in one state of the overlay. An absent path is nil.
type lookup func(path string) (*overlay.Node, error)

// maxRuleFile is the size past which git, too, disregards an ignore file.
const maxRuleFile = 100 << 20

// byteOrderMark is skipped by git at the start of a file of rules or configuration.
var byteOrderMark = []byte("\ufeff")

// state lets gitdata read one state of the overlay, and the real disk around
// the workspace.
type state struct {
	tracker *Tracker
	lookup  lookup
}

func (t *Tracker) gitView(find lookup) *gitdata.View {
	return gitdata.NewView(state{t, find}, t.workspace)
}

// node takes a path that cannot be reached for an absent one, as git does.
func (s state) node(name string) *overlay.Node {
	if !path.IsAbs(name) {
		n, _ := s.lookup(name)
		return n
	}
	var st unix.Stat_t
	if unix.Lstat(name, &st) != nil {
		return nil
	}
	return &overlay.Node{
		Attr:   overlay.Attr{Mode: overlay.Mode(st.Mode), Size: st.Size},
		Origin: name, Stamp: overlay.StampOf(&st), Borrowed: true,
	}
}

func (s state) Mode(name string) uint32 {
	if n := s.node(name); n != nil {
		return uint32(n.Mode)
	}
	return 0
}

func (s state) ReadFile(name string) []byte {
	if base := path.Base(name); base == ".git" || base == "commondir" {
		// These can point anywhere on the disk, so only the owner's are followed.
		s.lookup = s.tracker.overlay.Original
	}
	if gitDir, found := strings.CutSuffix(name, "/info/exclude"); found {
		if !path.IsAbs(gitDir) {
			gitDir = path.Join(s.tracker.workspace, gitDir)
		}
		// Git takes the global rules just before these, in each repository.
		return slices.Concat(ownersExcludes(gitDir), []byte("\n"), bytes.TrimPrefix(s.read(name), byteOrderMark))
	}
	return s.read(name)
}

func (s state) read(name string) []byte {
	n := s.node(name)
	if !n.IsRegular() || n.Size > maxRuleFile {
		return nil
	}
	data, _ := s.tracker.read(n) // Rules that cannot be read fold nothing.
	return data
}

func (s state) Index(name string) (*gitdata.Index, error) {
	n := s.node(name)
	if n == nil {
		return nil, nil
	}
	return s.tracker.index(name, n)
}

func (t *Tracker) read(n *overlay.Node) ([]byte, error) {
	if path.IsAbs(n.Origin) {
		return gitdata.ReadFile(n.Origin)
	}
	return t.overlay.ReadAll(n)
}

// maxIndex is about ten million entries.
const maxIndex = 1 << 30

// index parses a git index, or returns what an earlier call parsed.
func (t *Tracker) index(name string, n *overlay.Node) (*gitdata.Index, error) {
	if !n.IsRegular() || n.Size > maxIndex {
		return nil, errors.New("not a git index")
	}
	parsed, ok := t.caches.indexes.Get(keyOf(n))
	if !ok {
		data, err := t.read(n)
		if err != nil {
			return nil, err
		}
		parsed.index, parsed.err = gitdata.ParseIndex(data, func(sibling string) []byte {
			if path.IsAbs(name) {
				return gitdata.OnDisk(name)(sibling)
			}
			snapshot := t.overlay.Snapshot()
			defer snapshot.Release()
			return snapshot.SiblingOf(name)(sibling)
		})
		t.caches.indexes.Add(keyOf(n), parsed)
	}
	return parsed.index, parsed.err
}

// differs reports whether c is a real change: not times alone, the same bytes
// again, or an index that git only refreshed. What cannot be compared differs.
func (t *Tracker) differs(c overlay.Change) bool {
	if c.Old == nil && c.New.IsRegular() && gitdata.IsSharedIndex(c.Path) {
		return false
	}
	if relinked(c.Old, c.New) {
		return true
	}
	if c.Old.IsRegular() && c.New.IsRegular() && gitdata.IsIndex(c.Path) {
		before, oldErr := t.index(c.Path, c.Old)
		after, newErr := t.index(c.Path, c.New)
		if oldErr == nil && newErr == nil {
			return before.Digest != after.Digest
		}
	}
	differs, err := t.overlay.Differs(c)
	return differs || err != nil
}
