package request

import (
	"patchfs/delta"
	"patchfs/engine"
	"patchfs/tracker"
)

// eventWaiting tells a harness that its patch has gone to the owner. The label says why.
const eventWaiting tracker.EventType = "waiting"

// emit logs an event of this request. The request goes on even if that fails.
func (j *job) emit(event tracker.Event) {
	event.ID = j.ID
	if err := j.pipeline.Tracker.Emit(event); err != nil {
		j.pipeline.Log.Error("cannot write an event", "type", event.Type, "id", j.ID, "error", err)
	}
}

// preview is one operation in a preview event.
type preview struct {
	Op        engine.Op  `json:"op"`
	Path      delta.Path `json:"path"`
	To        delta.Path `json:"to,omitempty"`
	Text      string     `json:"text"`
	Truncated bool       `json:"truncated,omitempty"`
}

func (j *job) emitPreview(operations []engine.Preview) {
	list := make([]preview, len(operations))
	for i, op := range operations {
		list[i] = preview{op.Op, delta.Path(op.Path), delta.Path(op.To), op.Text, op.Truncated}
	}
	j.emit(tracker.Event{Type: tracker.EventPreview, Changes: encodeLine(list)})
}

func (j *job) emitEnd(record delta.Record) {
	j.emit(tracker.Event{Type: tracker.EventEnd, Turn: record.Turn, Seq: record.Seq, Status: record.Status, Error: record.Error})
	if record.Status == delta.Applied && len(record.Changes) > 0 {
		// It names this request's files only, so its cost does not grow with the turn.
		j.emit(tracker.Event{Type: tracker.EventTurnDiff, Turn: record.Turn, Seq: record.Seq, Changes: encodeLine(record.Changes)})
	}
}
