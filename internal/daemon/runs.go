package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"patchfs/internal/state"
	"patchfs/tracker"
)

// Run describes one sandboxed command to the daemon.
type Run struct {
	// Label names the run's turn.
	Label string
	// KeepTurn leaves the turns alone: the lease only keeps the overlay mounted.
	KeepTurn bool
	// Home is the real path of the home directory, or empty for no home layer.
	Home string
	// HomeHidden lists directories, by absolute path, that the home layer shows empty.
	HomeHidden []string
}

// Summary is the state of an overlay when a run has ended.
type Summary struct {
	Status *tracker.Status
	// HomeChanges names the top-level entries of the home directory that differ
	// in the home layer.
	HomeChanges []string
}

// Lease keeps an overlay mounted for one run. The daemon takes it back by itself
// if this process dies.
type Lease struct {
	Mounts
	release context.CancelFunc
	ended   chan struct{}
	summary Summary
	err     error
}

// Attach stores entry and starts its daemon if there is none, and begins a turn.
func Attach(entry *state.Entry, run Run) (*Lease, error) {
	ctx, release := context.WithCancel(context.Background())
	lease := &Lease{release: release, ended: make(chan struct{})}
	attached := make(chan Mounts, 1)
	letGo := func() {}
	stream := Stream{attached: func(mounts Mounts) { letGo(); attached <- mounts }}
	op := attach{Run: run, Workspace: entry.Workspace, Policy: entry.Policy}
	go func() {
		defer close(lease.ended)
		lease.summary, lease.err = reach(ctx, entry, entry.Claim, op, stream, func(gate state.Gate) (Summary, error) {
			cfg := config{Entry: entry, ForRuns: true, FirstRun: run}
			entry.Home = cmp.Or(run.Home, entry.Home)
			err := cfg.launch(func() error {
				_, started, err := spawn(cfg, gate, stream)
				if err == nil {
					letGo()
					letGo = started
				}
				return err
			})
			return Summary{}, cmp.Or(err, errAgain) // now there is a daemon to attach to
		})
		letGo()
	}()
	select {
	case lease.Mounts = <-attached:
		return lease, nil
	case <-lease.ended:
		release()
		return nil, lease.err
	}
}

// Release ends the run's turn. If nothing else needs the mounts, it returns when
// they are gone.
func (l *Lease) Release() (Summary, error) {
	l.release()
	<-l.ended
	return l.summary, l.err
}

// runs is the daemon's account of the sandboxes that use it.
type runs struct {
	// active changes only under mu.
	active atomic.Int32

	mu sync.Mutex // comes before session.history
	// begun says that the first run has come, or that it never will.
	begun bool
	home  *homeLayer
	// turns counts the active runs that are a turn.
	turns int
}

// attach lasts as long as a run.
type attach struct {
	Run
	Workspace string
	Policy    state.Policy
}

func (op attach) run(ctx context.Context, c *call) (Summary, error) {
	mounts, err := c.daemon.beginRun(op)
	if err != nil {
		return Summary{}, err
	}
	c.attached(mounts)
	<-ctx.Done()
	return c.daemon.endRun(op.Run)
}

func (d *daemon) beginRun(op attach) (Mounts, error) {
	d.runs.mu.Lock()
	defer d.runs.mu.Unlock()
	if d.ctx.Err() != nil || !d.checkMounted() {
		return Mounts{}, errAgain
	}
	if err := d.entry.CheckWorkspace(op.Workspace); err != nil {
		return Mounts{}, err
	}
	if !d.entry.Policy.Equal(op.Policy) {
		return Mounts{}, fmt.Errorf("the policy of %s cannot change while it is mounted; leave the policy flags out, choose another --name, or unmount it first", d.entry.Name)
	}
	if err := d.mountHome(op.Run); err != nil {
		return Mounts{}, err
	}
	if err := d.rememberHome(op.Home); err != nil {
		return Mounts{}, errors.Join(err, d.settleRuns())
	}
	d.runs.begun = true
	if !op.KeepTurn {
		if err := d.beginTurn(op.Label); err != nil {
			return Mounts{}, errors.Join(err, d.settleRuns())
		}
		d.runs.turns++
	}
	d.runs.active.Add(1)
	mounts := d.mounts()
	if op.Home != "" {
		mounts.HomeMount = d.entry.HomeMountpoint()
	}
	return mounts, nil
}

// beginTurn gives a run the open turn if that is still blank, and else a new one.
func (d *daemon) beginTurn(label string) error {
	d.history.Lock()
	defer d.history.Unlock()
	snapshot := d.overlay.Snapshot()
	defer snapshot.Release()
	touched, err := snapshot.Between(snapshot.Turn()-1, snapshot.Turn())
	if err != nil {
		return err
	}
	if len(touched) == 0 && d.overlay.Current().Label == "" {
		return d.overlay.Relabel(label)
	}
	_, err = d.tracker.Next(label)
	return err
}

// endTurn leaves the open turn to any run that shares it.
func (d *daemon) endTurn() error {
	if d.runs.turns--; d.runs.turns > 0 {
		return nil
	}
	d.history.Lock()
	defer d.history.Unlock()
	_, err := d.tracker.Next("")
	return err
}

func (d *daemon) endRun(run Run) (summary Summary, err error) {
	d.runs.mu.Lock()
	defer d.runs.mu.Unlock()
	var turnErr, homeErr error
	d.runs.active.Add(-1)
	if !run.KeepTurn {
		turnErr = d.endTurn()
	}
	summary.Status, err = d.tracker.Status(tracker.StatusOptions{})
	if d.runs.home != nil {
		summary.HomeChanges, homeErr = changedInHome(d.runs.home.overlay)
	}
	return summary, errors.Join(turnErr, err, homeErr, d.settleRuns())
}

func (d *daemon) starterLeft() {
	d.runs.mu.Lock()
	defer d.runs.mu.Unlock()
	d.runs.begun = true
	if err := d.settleRuns(); err != nil {
		d.log.Error("cannot close the home layer", "error", err)
	}
}

// settleRuns gives up what only runs need, if none is left. The caller holds runs.mu.
func (d *daemon) settleRuns() error {
	if d.runs.active.Load() > 0 {
		return nil
	}
	if d.config.ForRuns && d.runs.begun {
		d.stop(errors.New("the last run has ended"))
		return nil
	}
	return d.unmountHome()
}
