package tracker

import (
	"errors"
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
	Label delta.Text   `json:"label,omitempty"`
	// Ended is zero while the turn is Open.
	Ended   time.Time `json:"ended,omitzero"`
	Open    bool      `json:"open,omitempty"`
	ByOwner bool      `json:"by_owner,omitempty"`
	// Restores is the turn to whose end an undo or a redo went.
	Restores int `json:"restores"`
	// Files counts the changed files, ignored ones included and git's data not.
	// For a commit they are those that landed, and for an uncommit those taken back.
	Files  int            `json:"files"`
	Deltas []delta.Record `json:"deltas"`
}

// Log lists the turns that GC has kept, oldest first, with their deltas. It
// leaves out a turn in which nothing happened before a command ended it.
func (t *Tracker) Log() ([]LogEntry, error) {
	t.history.Lock()
	defer t.history.Unlock()
	snapshot := t.overlay.Snapshot()
	defer snapshot.Release()
	oldest := max(t.overlay.Oldest(), 1)
	var entries []LogEntry
	idle := map[int]bool{}
	for n := oldest; n <= snapshot.Turn(); n++ {
		turn, err := t.overlay.Turn(n)
		if err != nil {
			return nil, err
		}
		changes, err := changesOf(snapshot, turn)
		if err != nil {
			return nil, err
		}
		changes = slices.DeleteFunc(changes, func(c overlay.Change) bool { return !t.differs(c) })
		idle[n] = len(changes) == 0 && turn.Kind == overlay.KindEdit && turn.Label == ""
		entries = append(entries, LogEntry{
			Turn: n, Kind: turn.Kind, Label: delta.Text(turn.Label), Ended: turn.Ended, Open: n == snapshot.Turn(),
			ByOwner: turn.ByOwner, Restores: turn.Restores, Files: countFiles(changes), Deltas: []delta.Record{},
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
	var listed []LogEntry
	for i, entry := range entries {
		if !idle[entry.Turn] || len(entry.Deltas) > 0 || entry.Open || entries[i+1].Kind == overlay.KindEdit {
			listed = append(listed, entry)
		}
	}
	return listed, nil
}

func changesOf(snapshot *overlay.Snapshot, turn overlay.Turn) ([]overlay.Change, error) {
	if turn.Kind != overlay.KindCommit && turn.Kind != overlay.KindUncommit {
		return snapshot.Between(turn.Number-1, turn.Number)
	}
	changes, err := snapshot.Landed(turn)
	if errors.Is(err, overlay.ErrCollected) {
		return nil, nil
	}
	return changes, err
}

func countFiles(changes []overlay.Change) int {
	changes = slices.DeleteFunc(changes, func(c overlay.Change) bool { return classOf(c) == gitdata.Data })
	p := pairUp(changes, anyNode)
	return len(p.pairs) + len(p.deleted) + len(p.added)
}
