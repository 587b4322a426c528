package request

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"patchfs/delta"
	"patchfs/engine"
	"patchfs/overlay"
	"patchfs/patchctl"
)

// maxHookRounds bounds how often a patch is shown to the pre-hook again because
// its files changed while the hook ran.
const maxHookRounds = 3

// errHeld ends a transaction that only worked out a proposal.
var errHeld = errors.New("held for review")

// stages takes a parsed patch to its result. An error leaves the request to be recorded.
func (j *job) stages() (patchctl.Result, error) {
	var cleared *proposal
	for round := 0; ; round++ {
		// The snapshot keeps replaced bytes readable until the diff is made. Held
		// through a review, it would keep the overlay from freeing anything.
		snapshot := j.pipeline.Overlay.Snapshot()
		result, held, err := j.transact(cleared)
		if held != nil {
			held.describe(j.pipeline.Overlay)
		}
		snapshot.Release()

		switch {
		case err != nil:
			return result, err
		case held == nil:
			if j.pipeline.PostHook != "" {
				j.notify(&result)
			}
			return result, nil
		case j.endpoint == patchctl.EndpointVerify:
			return j.report(held), nil
		case round == maxHookRounds, cleared != nil && cleared.verdict.Decision == engine.Ask:
			return result, errChanged
		}
		if err := j.review(held); err != nil {
			return result, err
		}
		cleared = held
	}
}

// transact verifies and applies a patch in one transaction, so that nothing can
// come between. If the change first needs a review, and is not the one that was
// cleared, it is returned instead.
func (j *job) transact(cleared *proposal) (patchctl.Result, *proposal, error) {
	p := j.pipeline
	p.applying.Lock()
	defer p.applying.Unlock()
	if cleared != nil && j.caller.Dying() {
		return patchctl.Result{}, nil, errWriterKilled
	}

	var action *engine.Action
	var held *proposal
	var turn int
	changes, err := p.Overlay.Edit(func(tx *overlay.Tx) (err error) {
		if action, err = j.verify(tx, j.patch); err != nil {
			return err
		}
		verdict := engine.Judge(action, p.Policy)
		if verdict.Decision == engine.Reject {
			return rejectedf("%s", verdict.Reason)
		}
		if verdict.Decision == engine.Ask || p.PreHook != "" || j.endpoint == patchctl.EndpointVerify {
			if held, err = propose(tx, action, verdict); err != nil || cleared == nil || !held.sameAs(cleared) {
				return cmp.Or(err, errHeld)
			}
		}
		turn = tx.Turn()
		tx.SetRequest(j.ID, action.Warnings)
		tx.SetCreator(j.caller.UID, j.caller.GID, j.umask(action))
		return takeSteps(tx, action.Steps)
	})
	if errors.Is(err, errHeld) {
		return patchctl.Result{}, held, nil
	} else if err != nil {
		return patchctl.Result{}, nil, err
	}

	record := delta.Record{Turn: turn, Status: delta.Applied, Warnings: action.Warnings}
	summary := delta.Text(action.Summary)
	j.patch = nil
	j.collect()
	var diff []byte
	record.Changes, diff, record.Exact = delta.Describe(p.Tracker.Files(changes))
	record = j.record(record, diff)
	return patchctl.Result{Record: record, Summary: summary}, nil, nil
}

// report is the result of .turn/verify.
func (j *job) report(held *proposal) patchctl.Result {
	record := held.shown
	if held.verdict.Decision == engine.Ask {
		record.Warnings = append(slices.Clip(record.Warnings), "applying this needs the owner's approval: "+held.verdict.Reason)
	}
	diff := record.Diff
	record.Diff = ""
	record = j.record(record, []byte(diff))
	record.Diff = diff
	return patchctl.Result{Record: record}
}

// review shows a proposal to the pre-hook and, if policy says so, to the owner.
// It holds no lock that another patch needs.
func (j *job) review(held *proposal) (err error) {
	p := j.pipeline
	ctx, cancel := j.caller.Watch(j.wanted)
	defer cancel()
	shown := held.shown
	shown.ID = j.ID
	if p.PreHook != "" {
		if err = p.runHook(ctx, p.PreHook, shown); err != nil {
			err = rejectedf("the pre-hook refused it: %v", err)
		}
	}
	if err == nil && held.verdict.Decision == engine.Ask {
		err = j.askOwner(ctx, shown, held.verdict.Reason)
	}
	if ctx.Err() != nil {
		return j.interrupted()
	}
	return err
}

// notify runs the post-hook. It cannot undo the patch, so its failure is a warning.
func (j *job) notify(result *patchctl.Result) {
	p := j.pipeline
	record := result.Record
	diff, err := p.Tracker.DeltaDiff(record.Seq)
	if record.Diff = delta.Text(diff); err == nil {
		err = p.runHook(p.stopping, p.PostHook, record)
	}
	if err != nil {
		p.Log.Warn("the post-hook failed", "id", j.ID, "error", err)
		result.Warnings = append(slices.Clip(result.Warnings), fmt.Sprint("the post-hook failed: ", err))
	}
}
