package request

import (
	"errors"
	"io/fs"

	"patchfs/delta"
	"patchfs/overlay"
	"patchfs/patchctl"
)

// This file is the read side of patchctl.Backend.

func read[T any](p *Pipeline, get func() (T, error)) (value T, err error) {
	err = p.whileOpen(func() error {
		value, err = get()
		return err
	})
	return value, err
}

// Result is the latest outcome. After a restart that is the last delta's.
func (p *Pipeline) Result() ([]byte, error) {
	return read(p, func() ([]byte, error) {
		result := p.latest.Load()
		if result == nil {
			first, last := p.Tracker.Deltas()
			if last < first {
				return []byte("no request yet; .turn/help says how to make one\n"), nil
			}
			record, err := p.Tracker.Delta(last)
			if err != nil {
				return nil, err
			}
			result = &patchctl.Result{Record: record}
		}
		return []byte(result.Text() + string(result.Diff)), nil
	})
}

// Diff is the open turn's diff.
func (p *Pipeline) Diff() ([]byte, error) { return read(p, p.Tracker.TurnDiff) }

// Uncommitted is the diff of everything uncommitted.
func (p *Pipeline) Uncommitted() ([]byte, error) { return read(p, p.Tracker.UncommittedDiff) }

// Status lists the uncommitted paths.
func (p *Pipeline) Status() ([]byte, error) { return read(p, p.Tracker.StatusText) }

// Deltas gives the numbers of the stored deltas.
func (p *Pipeline) Deltas() patchctl.Span {
	first, last := p.Tracker.Deltas()
	return patchctl.Span{First: first, Last: last}
}

// DeltaJSON is one delta's record.
func (p *Pipeline) DeltaJSON(seq int) ([]byte, error) {
	record, err := read(p, func() (delta.Record, error) { return p.Tracker.Delta(seq) })
	if err != nil {
		return nil, err
	}
	return encodeLine(record.WithLists()), nil
}

// DeltaDiff is one delta's diff.
func (p *Pipeline) DeltaDiff(seq int) ([]byte, error) {
	return read(p, func() ([]byte, error) {
		record, err := p.Tracker.Delta(seq)
		if err != nil {
			return nil, err
		}
		for _, change := range record.Changes {
			if p.Overlay.Hides(string(change.Path)) || change.To != "" && p.Overlay.Hides(string(change.To)) {
				return []byte("# withheld: this patch touched a path that has been hidden since\n"), nil
			}
		}
		return p.Tracker.DeltaDiff(seq)
	})
}

// Turns gives the numbers of the turns that are kept, the open one included.
func (p *Pipeline) Turns() patchctl.Span {
	return patchctl.Span{First: p.Overlay.Oldest(), Last: p.Overlay.Current().Number}
}

// TurnDiff is one turn's diff.
func (p *Pipeline) TurnDiff(turn int) ([]byte, error) {
	diff, err := read(p, func() ([]byte, error) { return p.Tracker.DiffOfTurn(turn) })
	if errors.Is(err, overlay.ErrNoTurn) || errors.Is(err, overlay.ErrCollected) {
		return nil, fs.ErrNotExist
	}
	return diff, err
}

// EventsSize is the length of the event log.
func (p *Pipeline) EventsSize() int64 { return p.Tracker.EventsSize() }

// ReadEvents reads the event log.
func (p *Pipeline) ReadEvents(dest []byte, offset int64) (int, error) {
	return read(p, func() (int, error) { return p.Tracker.ReadEvents(dest, offset) })
}
