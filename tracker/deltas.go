package tracker

import (
	"errors"
	"fmt"
	"time"

	"patchfs/delta"
)

// Record stores the outcome of a patch request with its diff, and returns rec
// with its number. A zero Turn or Time is set to the present. The cost does not
// depend on the turn's size or on earlier records.
//
// On an error the returned record is still fit to reply with, but may have no Seq.
func (t *Tracker) Record(rec delta.Record, diff []byte) (delta.Record, error) {
	if rec.Turn == 0 {
		rec.Turn = t.overlay.Current().Number
	}
	if rec.Time.IsZero() {
		rec.Time = time.Now().UTC()
	}
	rec = rec.WithLists()
	var patchedErr, err error
	if rec.Status == delta.Applied {
		patchedErr = t.patched.add(rec.Changes)
	}
	rec.Seq, err = t.deltas.add(rec, diff)
	if err = errors.Join(patchedErr, err); err != nil {
		return rec, fmt.Errorf("record the delta: %w", err)
	}
	t.overlay.ForgetRequest(rec.ID)
	return rec, nil
}

// Deltas returns the range of the stored deltas' numbers. With none stored,
// last is first-1.
func (t *Tracker) Deltas() (first, last int) {
	t.deltas.mu.Lock()
	defer t.deltas.mu.Unlock()
	return t.deltas.first, t.deltas.last()
}

// Delta returns a stored record, or an error that wraps [fs.ErrNotExist].
func (t *Tracker) Delta(seq int) (delta.Record, error) {
	t.deltas.mu.Lock()
	defer t.deltas.mu.Unlock()
	return t.deltas.record(seq)
}

// DeltaDiff returns the diff that was stored with a record.
func (t *Tracker) DeltaDiff(seq int) ([]byte, error) {
	t.deltas.mu.Lock()
	defer t.deltas.mu.Unlock()
	return t.deltas.diff(seq)
}

// DeltaByID returns the first result of the request with this id. Requests that
// were only verified, or were aborted, do not count.
func (t *Tracker) DeltaByID(id string) (rec delta.Record, found bool, err error) {
	t.deltas.mu.Lock()
	defer t.deltas.mu.Unlock()
	return t.deltas.find(id)
}
