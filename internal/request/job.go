package request

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path"
	"runtime/debug"

	"patchfs/delta"
	"patchfs/engine"
	"patchfs/patchctl"
	"patchfs/tracker"
)

// job is one patch request, from its begin event to its end event.
type job struct {
	pipeline *Pipeline
	endpoint patchctl.Endpoint
	// Request holds the id, and the options of a JSON wrapper.
	patchctl.Request
	// caller is set once the request is complete.
	caller *patchctl.Caller
	begun  bool
	// size counts the bytes written, and patch is their meaning until it is applied.
	size  int
	patch *engine.Patch
	// wanted ends when the request is cancelled or the pipeline stops.
	wanted context.Context
	// recorded, if set, is sent the delta: the owner waits for it.
	recorded chan delta.Record
}

// randomID is short enough to type, and does not recur after a restart as a counter would.
func randomID() string { return fmt.Sprintf("%012x", rand.Uint64()>>16) }

// begin announces the request, which is as soon as its id is known.
func (j *job) begin() {
	if !j.begun {
		j.ID, j.begun = cmp.Or(j.ID, randomID()), true
		j.emit(tracker.Event{Type: tracker.EventBegin})
	}
}

// runWrapped runs a JSON request, or reports invalid, unless its id has a result already.
func (j *job) runWrapped(r patchctl.Request, invalid error) patchctl.Result {
	j.Request = r
	if r.ID != "" {
		if err := j.claimID(); err != nil {
			// The first request with this id still stands, and has the delta.
			return j.unrecorded(err)
		}
		defer j.releaseID()
		if first, found, err := j.pipeline.Tracker.DeltaByID(r.ID); err != nil {
			return j.unrecorded(fmt.Errorf("cannot tell whether the id was used before, so nothing was applied: %w", err))
		} else if found {
			return patchctl.Result{Record: first}
		}
	}
	switch {
	case invalid != nil:
		return j.fail(invalid)
	case r.Argv != nil:
		return j.runCall(engine.Recognize(r.Argv))
	case j.endpoint == patchctl.EndpointExec:
		return j.runCall(engine.RecognizeScript(r.Script + r.Patch))
	case r.Codex:
		return j.runPatch(engine.ParseCodex(r.Patch))
	default:
		return j.runPatch(engine.Parse(r.Patch))
	}
}

// claim is the hold that a request under way has on its id.
type claim struct {
	released chan struct{}
	cancel   context.CancelCauseFunc
}

// claimID waits until no other request with this id is under way.
func (j *job) claimID() error {
	for {
		wanted, withdraw := context.WithCancelCause(j.pipeline.stopping)
		other, taken := j.pipeline.running.LoadOrStore(j.ID, &claim{make(chan struct{}), withdraw})
		if !taken {
			j.wanted = wanted
			return nil
		}
		withdraw(nil)
		ctx, cancel := j.caller.Watch(j.pipeline.stopping)
		select {
		case <-other.(*claim).released:
			cancel()
		case <-ctx.Done():
			cancel()
			return j.interrupted()
		}
	}
}

func (j *job) releaseID() {
	held, _ := j.pipeline.running.LoadAndDelete(j.ID)
	held.(*claim).cancel(nil)
	close(held.(*claim).released)
}

// interrupted says why a wait was cut short.
func (j *job) interrupted() error {
	if j.pipeline.stopping.Err() != nil {
		return errStopping
	}
	if errors.Is(context.Cause(j.wanted), errCancelled) {
		return errCancelled
	}
	return errWriterKilled
}

func (j *job) runCall(call *engine.Invocation, err error) patchctl.Result {
	if err != nil {
		return j.fail(err)
	}
	if path.IsAbs(call.Dir) {
		j.Cwd = ""
	}
	j.Cwd = delta.Path(path.Join(string(j.Cwd), call.Dir))
	return j.runPatch(call.Patch, nil)
}

func (j *job) runPatch(patch *engine.Patch, err error) patchctl.Result {
	if err != nil {
		return j.fail(err)
	}
	j.begin()
	j.patch, j.Patch, j.Script, j.Argv = patch, "", "", nil
	j.collect()
	result, err := j.stages()
	if err != nil {
		return j.fail(err)
	}
	return result
}

// collect frees what the last stage of a large request left behind. Each stage
// makes its own copy of the text, and the collector's usual slack would let them add up.
func (j *job) collect() {
	const large = 8 << 20
	if j.size > large {
		debug.FreeOSMemory()
	}
}

func (j *job) fail(err error) patchctl.Result {
	j.begin()
	return patchctl.Result{Record: j.record(j.unrecorded(err).Record, nil)}
}

func (j *job) unrecorded(err error) patchctl.Result {
	record := recordOf(err)
	record.ID, record.Turn = j.ID, j.pipeline.Overlay.Current().Number
	return patchctl.Result{Record: record}
}

// record ends the request. A failure to store its delta changes nothing about its outcome.
func (j *job) record(record delta.Record, diff []byte) delta.Record {
	record.ID = j.ID
	record, err := j.pipeline.Tracker.Record(record, diff)
	if err != nil {
		j.pipeline.Log.Error("cannot store a delta", "id", j.ID, "error", err)
		record.Warnings = append(record.Warnings, "this request has no delta, because storing it failed: "+err.Error())
	}
	j.emitEnd(record)
	if j.recorded != nil {
		j.recorded <- record
	}
	return record
}
