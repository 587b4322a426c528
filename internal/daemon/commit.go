package daemon

import (
	"context"
	"errors"
	"fmt"

	"patchfs/overlay"
	"patchfs/overlay/commit"
)

// Commit writes changes to the workspace, all from one snapshot.
type Commit struct {
	Paths                           []string
	DryRun, Force, NoGit, GitConfig bool
	// Expect, unless empty, is the revision that the snapshot must have.
	Expect string
	// Interactive lands only what the stream's Choose picks.
	Interactive bool
}

func (op Commit) run(ctx context.Context, c *call) (*commit.Result, error) {
	opts := commit.Options{Paths: op.Paths, DryRun: op.DryRun, Force: op.Force, NoGit: op.NoGit, GitConfig: op.GitConfig, Progress: c.Progress}
	c.overlay.AdmitMoves()
	if op.Interactive {
		return op.runInteractive(ctx, c, opts)
	}
	return changeHistory(c, func() (_ *commit.Result, err error) {
		snapshot := c.overlay.Snapshot()
		defer snapshot.Release()
		if err := op.checkRevision(c, snapshot); err != nil {
			return nil, err
		}
		if opts.Paths, err = c.tracker.BothEnds(snapshot, op.Paths); err != nil {
			return nil, err
		}
		return c.landed(c.target.Commit(ctx, snapshot, opts))
	})
}

// runInteractive holds no lock while a person chooses, so the agent can go on.
func (op Commit) runInteractive(ctx context.Context, c *call, opts commit.Options) (*commit.Result, error) {
	snapshot := c.overlay.Snapshot()
	defer snapshot.Release()
	if err := op.checkRevision(c, snapshot); err != nil {
		return nil, err
	}
	picked, err := pick(c, snapshot, op.Paths)
	if err != nil {
		return nil, err
	}
	if opts.Paths, opts.Partial = picked.paths, picked.partial; len(opts.Paths) == 0 {
		return &commit.Result{DryRun: op.DryRun}, nil
	}
	return changeHistory(c, func() (*commit.Result, error) {
		for n := snapshot.Turn(); n < c.overlay.Current().Number; n++ {
			if turn, err := c.overlay.Turn(n); err != nil || turn.Kind != overlay.KindEdit {
				return nil, errors.New("nothing was committed: the overlay's history was rewritten while you chose; see `patchfs log`, and start again")
			}
		}
		return c.landed(c.target.Commit(ctx, snapshot, opts))
	})
}

func (op Commit) checkRevision(c *call, snapshot *overlay.Snapshot) error {
	if op.Expect == "" {
		return nil
	}
	revision, err := c.tracker.RevisionOf(snapshot)
	if err == nil && revision != op.Expect {
		return fmt.Errorf("nothing was committed: the overlay has changed since revision %s; review it again, and take the new revision from `patchfs status --json`", op.Expect)
	}
	return err
}

// landed finishes off a commit or an uncommit.
func (c *call) landed(result *commit.Result, err error) (*commit.Result, error) {
	if err == nil {
		c.announce(result.Turn)
	}
	return result, err
}

func (c *call) announce(entry int) {
	if turn, err := c.overlay.Turn(entry); entry != 0 && err == nil {
		c.tracker.Announce(turn)
	}
}

// Uncommit reverses the last commit.
type Uncommit struct{}

func (Uncommit) run(ctx context.Context, c *call) (*commit.Result, error) {
	return changeHistory(c, func() (*commit.Result, error) { return c.landed(c.target.Uncommit(ctx, c.Progress)) })
}

// Sync merges the workspace's newer edits into the overlay.
type Sync struct{}

func (Sync) run(ctx context.Context, c *call) (*commit.SyncResult, error) {
	return changeHistory(c, func() (*commit.SyncResult, error) {
		result, err := c.target.Sync(ctx)
		if err == nil {
			c.announce(result.Turn)
		}
		return result, err
	})
}
