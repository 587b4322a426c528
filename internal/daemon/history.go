package daemon

import (
	"context"

	"patchfs/overlay"
	"patchfs/tracker"
)

// NextTurn ends the open turn, and gives the new one.
type NextTurn struct{ Label string }

func (op NextTurn) run(_ context.Context, c *call) (overlay.Turn, error) {
	return changeHistory(c, func() (overlay.Turn, error) { return c.tracker.Next(op.Label) })
}

// Undo takes back the latest turn that changed something or, if Exact is set,
// returns to the end of turn To. It gives its entry in the log.
type Undo struct {
	Exact bool
	To    int
}

func (op Undo) run(_ context.Context, c *call) (overlay.Turn, error) {
	return changeHistory(c, func() (overlay.Turn, error) {
		if op.Exact {
			return c.tracker.UndoTo(op.To)
		}
		return c.tracker.Undo(tracker.Owner)
	})
}

// Redo reverses the latest undo, and gives its entry in the log.
type Redo struct{}

func (Redo) run(_ context.Context, c *call) (overlay.Turn, error) {
	return changeHistory(c, func() (overlay.Turn, error) { return c.tracker.Redo(tracker.Owner) })
}

// Discard drops the uncommitted changes in Paths, or all of them, and gives its
// entry in the log.
type Discard struct{ Paths []string }

func (op Discard) run(_ context.Context, c *call) (overlay.Turn, error) {
	return changeHistory(c, func() (overlay.Turn, error) { return c.tracker.Discard(op.Paths) })
}
