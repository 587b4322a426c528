package tracker

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"

	"patchfs/delta"
	"patchfs/internal/gitdata"
	"patchfs/overlay"
)

// pending is the real uncommitted changes, and what the owner has done to the
// same paths since.
type pending struct {
	changes []overlay.Change
	// owners has the workspace's present node, or nil, for each such path.
	owners map[string]*overlay.Node
}

func (p *pending) ownerChanged(path string) bool {
	_, changed := p.owners[path]
	return changed
}

func (t *Tracker) pendingOf(structural []overlay.Change) *pending {
	p := &pending{changes: make([]overlay.Change, 0, len(structural)), owners: map[string]*overlay.Node{}}
	// Below a directory that the workspace lacks there is nothing to look at.
	missing := map[string]bool{}
	for _, c := range structural {
		if !t.differs(c) {
			continue
		}
		p.changes = append(p.changes, c)
		var present *overlay.Node
		if !missing[delta.Dir(c.Path)] {
			present, _ = t.overlay.Original(c.Path) // What is out of reach counts as gone.
		}
		if present == nil && c.New.IsDir() {
			missing[c.Path] = true
		}
		if t.ownerReplaced(c, present) {
			p.owners[c.Path] = present
		}
	}
	return p
}

// ownerReplaced reports whether the workspace's present node is not c's base.
func (t *Tracker) ownerReplaced(c overlay.Change, present *overlay.Node) bool {
	switch base := c.Old; {
	case base == nil || present == nil:
		return base != present
	case base.IsDir() && present.IsDir(), base.Stamp == present.Stamp:
		return false
	case !t.readable(pair{old: base}):
		return true
	default:
		return t.differs(overlay.Change{Path: c.Path, Old: base, New: present})
	}
}

// RevisionOf returns the token that [Status] would carry for a snapshot.
func (t *Tracker) RevisionOf(snapshot *overlay.Snapshot) (string, error) {
	changes, err := snapshot.Uncommitted()
	if err != nil {
		return "", err
	}
	return t.revision(t.pendingOf(changes)), nil
}

// revision hashes each changed path with the identity of its new version and,
// as a commit would merge it in, of any version that the owner has made since.
// Bytes are not read: every write moves a ctime, which no program can set.
func (t *Tracker) revision(p *pending) string {
	hash := sha256.New()
	var line, length []byte
	for _, c := range p.changes {
		line = t.appendIdentity(appendString(line[:0], c.Path), c.Path, c.New)
		if present, changed := p.owners[c.Path]; changed {
			line = t.appendIdentity(line, c.Path, present)
		}
		length = appendNumbers(length[:0], int64(len(line)))
		hash.Write(length)
		hash.Write(line)
	}
	return hex.EncodeToString(hash.Sum(nil)[:16])
}

func (t *Tracker) appendIdentity(out []byte, path string, n *overlay.Node) []byte {
	if n == nil {
		return append(out, 0)
	}
	if gitdata.IsIndex(path) {
		if index, err := t.index(path, n); err == nil {
			return append(append(out, 1), index.Digest[:]...)
		}
	}
	out = appendNumbers(append(out, 2), int64(n.Mode), int64(n.UID), int64(n.GID), int64(n.Rdev), int64(len(n.Xattrs)))
	for _, xattr := range n.Xattrs {
		out = appendString(appendString(out, xattr.Name), xattr.Value)
	}
	if n.IsRegular() {
		key := keyOf(n)
		out = appendNumbers(appendString(out, key.origin),
			int64(key.stamp.Ino), key.stamp.Size, key.stamp.Ctime.Sec, int64(key.stamp.Ctime.Nsec), n.Mtime.Sec, int64(n.Mtime.Nsec))
	}
	return appendString(out, n.Target)
}

func appendNumbers(out []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		out = binary.AppendVarint(out, n)
	}
	return out
}

func appendString(out []byte, s string) []byte {
	return append(appendNumbers(out, int64(len(s))), s...)
}
