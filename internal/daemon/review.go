package daemon

import (
	"context"

	"golang.org/x/sys/unix"

	"patchfs/tracker"
)

// Status reports everything uncommitted.
type Status struct{ tracker.StatusOptions }

func (op Status) run(_ context.Context, c *call) (*tracker.Status, error) {
	var named unix.Stat_t
	if opened, _ := c.overlay.Original("."); unix.Stat(c.entry.Workspace, &named) != nil || opened == nil || opened.Stamp.Ino != named.Ino {
		c.note("the workspace was moved or replaced, and the mount still shows the old directory; unmount, which keeps the changes")
	}
	return c.tracker.Status(op.StatusOptions)
}

// Diff writes a diff to the stream's Output.
type Diff struct{ tracker.DiffOptions }

func (op Diff) run(_ context.Context, c *call) (tracker.Summary, error) {
	return c.tracker.Diff(c.Output, op.DiffOptions)
}

// Log lists the turns and their deltas.
type Log struct{}

func (Log) run(_ context.Context, c *call) ([]tracker.LogEntry, error) { return c.tracker.Log() }
