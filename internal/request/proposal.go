package request

import (
	"maps"
	"reflect"
	"syscall"

	"patchfs/delta"
	"patchfs/engine"
	"patchfs/overlay"
)

// proposal is a verified patch that has not been applied: what verify reports,
// and what a hook or the owner is shown.
type proposal struct {
	action  *engine.Action
	verdict engine.Verdict
	turn    int
	// unread holds the files that the patch moves or drops without reading them.
	unread map[string]*overlay.Node
	// shown is the change with its diff, once describe has made it.
	shown delta.Record
}

func propose(tx *overlay.Tx, action *engine.Action, verdict engine.Verdict) (*proposal, error) {
	p := &proposal{action: action, verdict: verdict, turn: tx.Turn(), unread: map[string]*overlay.Node{}}
	for _, change := range action.Changes {
		for _, version := range []*engine.Version{change.Old, change.New, change.Replaced} {
			if version == nil || version.Unread == "" {
				continue
			}
			node, err := tx.Lookup(version.Unread)
			if err != nil {
				return nil, err
			}
			p.unread[version.Unread] = node
		}
	}
	return p, nil
}

// sameAs reports whether two proposals make the same change to the same bytes.
func (p *proposal) sameAs(other *proposal) bool {
	return reflect.DeepEqual(p.action.Changes, other.action.Changes) &&
		maps.EqualFunc(p.unread, other.unread, func(a, b *overlay.Node) bool {
			return overlay.Stamp{Ino: a.Ino, Size: a.Size, Mtime: a.Mtime, Ctime: a.Ctime} ==
				overlay.Stamp{Ino: b.Ino, Size: b.Size, Mtime: b.Mtime, Ctime: b.Ctime}
		})
}

// describe renders the proposal. A snapshot from before it was made must be held.
func (p *proposal) describe(o *overlay.Overlay) {
	var files []delta.File
	for _, change := range p.action.Changes {
		file := delta.File{OldPath: change.Path, NewPath: change.Path, Old: p.version(o, change.Old), New: p.version(o, change.New)}
		if change.Op == engine.OpMove {
			file.NewPath = change.To
		}
		if change.Replaced != nil {
			// As in a turn's diff: the source goes, and the destination is rewritten.
			files = append(files, delta.File{OldPath: change.Path, Old: file.Old})
			file.OldPath, file.Old = change.To, p.version(o, change.Replaced)
		}
		files = append(files, file)
	}
	changes, diff, exact := delta.Describe(files)
	p.shown = delta.Record{
		Turn: p.turn, Status: delta.Verified, Exact: exact,
		Warnings: p.action.Warnings, Changes: changes, Diff: delta.Text(diff),
	}
}

func (p *proposal) version(o *overlay.Overlay, v *engine.Version) *delta.Version {
	if v == nil {
		return nil
	}
	mode := delta.Symlink
	if v.Mode.IsRegular() {
		mode = delta.ModeOf(syscall.S_IFREG | uint32(v.Mode.Perm()))
	}
	if v.Unread == "" {
		return delta.InMemory(mode, v.Data)
	}
	return &delta.Version{Mode: mode, Open: func() (delta.Content, error) { return o.Content(p.unread[v.Unread]) }}
}
