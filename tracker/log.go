package tracker

import (
	"slices"
	"time"

	"patchfs/delta"
	"patchfs/internal/gitdata"
	"patchfs/overlay"
)

// LogEntry is one turn of the history.
type LogEntry struct {
	Turn  int          `json:"turn"`
	Kind  overlay.Kind `json:"kind"`
	Label string       `json:"label,omitempty"`
	// Ended is zero while the turn is Open.
	Ended   time.Time `json:"ended,omitzero"`
	Open    bool      `json:"open,omitempty"`
	ByOwner bool      `json:"by_owner,omitempty"`
	// Restores is the turn to whose end an undo or a redo went.
	Restores int `json:"restores"`
	// Files counts the changed files, ignored ones included and git's data not.
	Files  int            `json:"files"`
	Deltas []delta.Record `json:"deltas"`
}

// Log lists the turns that GC has kept, oldest first, with their deltas.
func (t *Tracker) Log() ([]LogEntry, error) {
	t.history.Lock()
	defer t.history.Unlock()
	snapshot := t.overlay.Snapshot()
	defer snapshot.Release()
	oldest := max(t.overlay.Oldest(), 1)
	var entries []LogEntry
	for n := oldest; n <= snapshot.Turn(); n++ {
		turn, err := t.overlay.Turn(n)
		if err != nil {
			return nil, err
		}
		changes, err := snapshot.Between(n-1, n)
		if err != nil {
			return nil, err
		}
		entries = append(entries, LogEntry{
			Turn: n, Kind: turn.Kind, Label: turn.Label, Ended: turn.Ended, Open: n == snapshot.Turn(),
			ByOwner: turn.ByOwner, Restores: turn.Restores, Files: t.countFiles(changes), Deltas: []delta.Record{},
		})
	}
	for seq, last := t.Deltas(); seq <= last; seq++ {
		rec, err := t.Delta(seq)
		if err != nil {
			return nil, err
		}
		if i := rec.Turn - oldest; i >= 0 && i < len(entries) {
			entries[i].Deltas = append(entries[i].Deltas, rec)
		}
	}
	return entries, nil
}

func (t *Tracker) countFiles(changes []overlay.Change) int {
	changes = slices.DeleteFunc(changes, func(c overlay.Change) bool { return classOf(c) == gitdata.Data || !t.differs(c) })
	p := pairUp(changes, func(*overlay.Node) bool { return true })
	return len(p.pairs) + len(p.deleted) + len(p.added)
}
