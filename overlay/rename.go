package overlay

import "golang.org/x/sys/unix"

// RenameMode says what a rename does about an existing destination.
type RenameMode int

// The modes of rename(2), RENAME_NOREPLACE and RENAME_EXCHANGE.
const (
	Replace RenameMode = iota
	NoReplace
	Exchange
)

// Rename moves a name. Moving a directory costs the same whatever it holds.
func (t *Tree) Rename(parent Handle, name string, newParent Handle, newName string, mode RenameMode) error {
	return t.change(func() error {
		from, err := t.writablePlace(parent, name)
		if err != nil {
			return err
		}
		to, err := t.writablePlace(newParent, newName)
		if err != nil {
			return err
		}
		return t.rename(from, to, mode)
	})
}

// relocation is one inode on its way between two places.
type relocation struct {
	in       *inode
	from, to place
	node     *Node
}

func (t *Tree) rename(from, to place, mode RenameMode) error {
	source, err := t.existing(from)
	if err != nil {
		return err
	}
	target, _, err := t.child(to)
	moves := []relocation{{in: source, from: from, to: to}}
	switch {
	case err != nil:
	case target == nil && mode == Exchange:
		err = unix.ENOENT
	case target == nil:
		err = t.requireVacant(to)
	case mode == NoReplace:
		err = unix.EEXIST
	case target == source:
		return nil
	case mode == Exchange:
		moves = append(moves, relocation{in: target, from: to, to: from})
	default:
		err = t.remove(to, source.dir != nil)
	}
	if err != nil {
		return err
	}
	return t.relocate(moves)
}

func (t *Tree) relocate(moves []relocation) (err error) {
	// Pinning needs the places as they are, so all of it comes before any move.
	for _, m := range moves {
		if err := t.requireMovable(m.in, m.to); err != nil {
			return err
		}
		if _, err := t.pin(m.to.parent, keepNothing); err != nil {
			return err
		}
		if _, err := t.pin(m.in, keepEvidence); err != nil {
			return err
		}
	}
	for i, m := range moves {
		if moves[i].node, err = t.removeName(m.in.node, m.from); err != nil {
			return err
		}
	}
	for _, m := range moves {
		if err := t.addName(m.in, m.node, m.to); err != nil {
			return err
		}
	}
	return nil
}
