package commit

import (
	"cmp"
	"context"
	"io/fs"
	"os"
	"path"
	"slices"

	"patchfs/overlay"
)

type planInput struct {
	changes []overlay.Change
	// incomplete holds the paths at or above changes that are not in the list.
	incomplete map[string]bool
	source     source
	hidden     func(path string) bool
	force      bool
	// fileByFile turns off moving directories in one rename.
	fileByFile bool
	// markers merges overlapping edits with conflict markers, for Sync.
	markers bool
	// reversedAt is when the commit that an uncommit reverses was made.
	reversedAt *overlay.Time
}

// A slot is one name in one directory. It keeps to that directory when it
// moves, so that an edit inside a moved directory is an ordinary edit.
//
// Three versions meet in it: base, which the overlay started from; ours, which
// the overlay has; and found, which the workspace has now.
type slot struct {
	parent   *slot
	children []*slot
	// real is the path in the workspace now, and path the one after the commit.
	real, path string
	base, ours *overlay.Node
	found      *sighting
	// vacated says that what is at real now moves away, and has a slot of its own.
	vacated bool

	// moved marks a directory that goes from real to path in one rename.
	// refilled says that something else takes its old name, and receives that
	// one moves into this directory.
	moved, refilled, receives bool
	// taken says that the file here lives on under another name.
	taken bool
	// input is the slot whose base and workspace file ours is merged with.
	input *slot
	// edited caches plan.ownerEdited.
	edited *bool

	// result is what the name holds afterwards: nil for nothing. In a conflict
	// it is what --force would leave.
	result   *file
	conflict string
	// firm marks a conflict that --force does not settle.
	firm bool

	// stagedAt and staged say where the result was staged, and as what.
	stagedAt string
	staged   *mark
}

// A file is what one or more names hold after the commit; it may be a directory.
type file struct {
	attrs
	target string
	// from is the slot whose workspace file this one continues, if any.
	from *slot
	// reuse says that it stays the same inode.
	reuse bool
	// A regular file's bytes are node's, or else data, or else from's.
	node *overlay.Node
	data []byte
	// replaces says that the attributes go back to a workspace file's, so that
	// none may be inherited from the directory.
	replaces bool
	merged   bool
	// restored says that an uncommit puts the owner's own bytes back.
	restored bool
	// markers counts the conflicts that were written into data.
	markers int
}

func (f *file) isDir() bool { return f != nil && f.Mode.IsDir() }

// permitted returns the attributes that may land. Only the user's own file gets
// its setuid bit back: another's might end up the user's, with that bit.
func (f *file) permitted() attrs {
	if f.restored && int(f.UID) == os.Geteuid() && int(f.GID) == os.Getegid() {
		return f.attrs
	}
	return f.unprivileged()
}

func (f *file) size() int64 {
	switch {
	case !f.Mode.IsRegular():
		return 0
	case f.node != nil:
		return f.node.Size
	case f.merged:
		return int64(len(f.data))
	}
	return f.from.found.size
}

// stays reports whether the name keeps its inode, or stays empty.
func (s *slot) stays() bool {
	if s.found == nil || s.result == nil {
		return s.found == nil && s.result == nil
	}
	return s.result.reuse && s.result.from.found.inode == s.found.inode
}

// retouched reports whether the result is a workspace inode with other attributes.
func (s *slot) retouched() bool {
	f := s.result
	return f != nil && f.reuse && (!f.same(f.from.found.attrs) || f.Mtime != f.from.found.Mtime)
}

// kept returns the result that leaves what the workspace has in s as it is.
func (s *slot) kept() *file {
	if s.found == nil {
		return nil
	}
	return &file{attrs: s.found.attrs, target: s.found.target, from: s, reuse: true}
}

// A plan says what becomes of every name that a list of changes touches.
type plan struct {
	planInput
	work *tree
	// slots has every parent before its children; the first is the root.
	slots  []*slot
	byReal map[string]*slot
	byPath map[string]*slot
	// sources maps each directory move's destination to its source, and destinations back.
	sources, destinations map[string]string
	notes                 []Note
	// coincided says that the owner had already made one of the changes.
	coincided bool
	// err is the first failure to read. After it the plan is worthless, so the
	// code in between need not check.
	err error
}

func makePlan(ctx context.Context, work *tree, in planInput) (*plan, error) {
	p := &plan{planInput: in, work: work, byReal: map[string]*slot{}, byPath: map[string]*slot{}}
	for _, stage := range []func(){p.findMoves, p.placeChanges, p.resolveFiles, p.settleGit, p.resolveDirectories, p.spreadToLinks} {
		stage()
		if err := cmp.Or(p.err, ctx.Err()); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (p *plan) check(err error) {
	if p.err == nil {
		p.err = err
	}
}

func (p *plan) placeChanges() {
	if root := p.slotAt("."); root.found == nil {
		p.check(p.work.fail("examine", ".", fs.ErrNotExist))
	}
	for _, c := range p.changes {
		if c.Old != nil {
			p.slotAt(c.Path).base = c.Old
		}
	}
	listed := make(map[*slot]bool, len(p.changes))
	for _, c := range p.changes {
		if c.New != nil {
			s := p.slotFor(c.Path)
			s.ours = c.New
			listed[s] = true
		}
	}
	for _, s := range p.slots {
		if s.base == nil && !listed[s] {
			s.result = s.kept()
		}
	}
}

func (p *plan) addSlot(s *slot) *slot {
	if s.parent != nil {
		s.parent.children = append(s.parent.children, s)
	}
	if !s.vacated && (s.parent == nil || s.parent.found.isDir()) {
		var err error
		s.found, err = p.work.inspect(s.real)
		p.check(err)
	}
	p.slots = append(p.slots, s)
	return s
}

// slotAt returns the slot of a path in the workspace as it is now.
func (p *plan) slotAt(real string) *slot {
	if s := p.byReal[real]; s != nil {
		return s
	}
	s := &slot{real: real, path: real}
	if real != "." {
		s.parent = p.slotAt(path.Dir(real))
		if s.path, s.moved = p.destinations[real]; !s.moved {
			s.path = path.Join(s.parent.path, path.Base(real))
		}
	}
	p.byReal[real] = s
	return p.addSlot(s)
}

// slotFor returns the slot of a path in the workspace as it will be.
func (p *plan) slotFor(name string) *slot {
	if name == "." {
		return p.slotAt(name)
	}
	if s := p.byPath[name]; s != nil {
		return s
	}
	parent := p.slotFor(path.Dir(name))
	real := path.Join(parent.real, path.Base(name))
	vacated := parent.vacated
	if _, leaves := p.destinations[real]; leaves && !vacated {
		p.slotAt(real).refilled, vacated = true, true
	}
	var s *slot
	if source, arrives := p.sources[name]; arrives {
		s, parent.receives = p.slotAt(source), true
	} else if vacated {
		s = p.addSlot(&slot{parent: parent, real: real, path: name, vacated: true})
	} else {
		s = p.slotAt(real)
	}
	p.byPath[name] = s
	return s
}

// slotAndParents is slotAt for a path that no change lists. The new slots stay as they are.
func (p *plan) slotAndParents(real string) *slot {
	known := len(p.slots)
	s := p.slotAt(real)
	for _, added := range p.slots[known:] {
		added.result = added.kept()
	}
	return s
}

// peek returns the slot of a path without adding one to the plan.
func (p *plan) peek(name string) *slot {
	if s := p.byReal[name]; s != nil {
		return s
	}
	found, err := p.work.stat(name)
	p.check(err)
	return &slot{real: name, found: found}
}

// shown returns the path by which the owner knows s.
func (s *slot) shown() string {
	if s.ours == nil {
		return s.real
	}
	return s.path
}

func (p *plan) conflicts() []Note {
	var conflicts []Note
	for _, s := range p.slots {
		if s.conflict != "" && (s.firm || !p.force) {
			conflicts = append(conflicts, note(s.shown(), s.conflict))
		}
	}
	return sortedNotes(conflicts)
}

func sortedNotes(notes []Note) []Note {
	slices.SortStableFunc(notes, func(a, b Note) int { return cmp.Compare(a.Path, b.Path) })
	return notes
}

// An identity is one of the two ways in which a file is known across a rename.
type identity struct {
	id     overlay.ID
	origin string
}

func identitiesOf(n *overlay.Node) []identity {
	ids := make([]identity, 0, 2)
	if n.ID != 0 {
		ids = append(ids, identity{id: n.ID})
	}
	if n.Origin != "" {
		ids = append(ids, identity{origin: n.Origin})
	}
	return ids
}

// sameFile reports whether b is a later version of a, and not a replacement.
func sameFile(a, b *overlay.Node) bool {
	return a != nil && b != nil && a.Mode.Type() == b.Mode.Type() &&
		(a.ID != 0 && a.ID == b.ID || a.Origin != "" && a.Origin == b.Origin)
}
