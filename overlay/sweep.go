package overlay

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// The journal is compacted once it has grown by this much.
	runningSlack = 32 << 20
	closingSlack = 1 << 20
	// sweepThreshold is how many dropped bytes make a sweep worth its syncs.
	sweepThreshold = 256 << 10
	urgentSweep    = 256 << 20
	tidyDelay      = time.Second
)

var errHeld = errors.New("a diff or a commit is still reading the overlay; try again")

// janitor schedules the work that frees disk and memory. It has no timer
// running while there is nothing to free.
type janitor struct {
	timer *time.Timer
	// dropped counts the bytes that files have let go of since the last sweep.
	dropped int64
	// Only blobs above sweptBlob can hold garbage, and only turns from
	// sweptTurn on can refer to them.
	sweptBlob blobID
	sweptTurn int
	// shrunk says that memory was let go that the system should get back.
	shrunk bool
}

func (j *janitor) resume(s *state) { j.sweptBlob, j.sweptTurn = s.startBlob, s.open.Number }

func (j *janitor) stop() {
	if j.timer != nil {
		j.timer.Stop()
	}
}

func (o *Overlay) noteDropped(bytes int64) {
	if o.janitor.dropped += bytes; o.janitor.dropped >= sweepThreshold {
		o.scheduleTidy()
	}
}

func (o *Overlay) scheduleTidy() {
	if o.janitor.timer == nil && !o.closed {
		revision := o.revision.Load()
		o.janitor.timer = time.AfterFunc(tidyDelay, func() {
			if !o.postponeTidy(revision) {
				o.tidy(runningSlack)
			}
		})
	}
}

// postponeTidy keeps the syncs of a sweep out of the way of a running build.
func (o *Overlay) postponeTidy(revision uint64) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed || o.revision.Load() == revision || o.janitor.dropped >= urgentSweep || o.journal.Outgrown(4*runningSlack) {
		return false
	}
	o.janitor.timer = nil
	o.scheduleTidy()
	return true
}

func (o *Overlay) tidy(slack int64) {
	o.maintenance.Lock()
	defer o.maintenance.Unlock()
	o.mu.Lock()
	if o.closed {
		o.mu.Unlock()
		return
	}
	o.janitor.stop()
	sweep, compact, shrunk := o.janitor.dropped >= sweepThreshold, o.journal.Outgrown(slack), o.janitor.shrunk
	o.janitor.timer, o.janitor.shrunk = nil, false
	o.mu.Unlock()

	err := o.history.seal()
	if sweep {
		err = errors.Join(err, o.sweep())
	}
	if compact {
		err = errors.Join(err, o.compact())
	}
	if err != nil && !errors.Is(err, errHeld) {
		o.options.Log.Warn("cannot free space in the overlay", "error", err)
	}
	if shrunk {
		debug.FreeOSMemory()
	}
}

// compact replaces the journal by a checkpoint, so that opening the overlay
// costs what it holds and not what has happened to it.
func (o *Overlay) compact() error {
	// Most of the waiting is done here, before writers are stopped.
	if err := errors.Join(o.history.sync(), o.store.sync(nil)); err != nil {
		return err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if err := errors.Join(o.history.sync(), o.store.sync(nil)); err != nil {
		return err
	}
	return o.journal.Replace(o.checkpoint())
}

// sweep frees the recent stored bytes that nothing refers to.
func (o *Overlay) sweep() error {
	o.mu.Lock()
	if o.holds.Load() > 0 || o.pending != nil {
		o.scheduleTidy()
		o.mu.Unlock()
		return errHeld
	}
	o.tree.freeze()
	last, j := o.store.seal(), o.janitor
	current, start, open, live := o.tables.copy(), o.start, o.open.Number, o.tree.orphanExtents()
	if o.request != nil {
		live = append(live, extentsOf(o.request.Changes)...)
	}
	from := max(j.sweptTurn, o.oldest)
	o.janitor.dropped = 0
	o.janitor.resume(&o.state)
	o.mu.Unlock()

	for _, r := range slices.Concat(current.rows(), start.rows()) {
		live = appendExtentsOf(live, r.node)
	}
	for number := from; number < open; number++ {
		extents, err := o.history.extents(number)
		if err != nil {
			return err
		}
		live = append(live, extents...)
	}
	live = slices.DeleteFunc(live, func(e extent) bool { return e.blob <= j.sweptBlob })
	// After a power cut, what replaced the freed bytes must be there.
	if err := o.sync(live); err != nil {
		return err
	}
	return o.store.keepOnly(live, j.sweptBlob, last)
}

// extents returns all the stored bytes that a closed turn refers to.
func (h *history) extents(number int) ([]extent, error) {
	turn, turnErr := h.turn(number)
	changes, changesErr := h.changes(number)
	undo, undoErr := h.undo(number)
	extents := extentsOf(changes)
	for _, r := range undo {
		extents = appendExtentsOf(extents, r.node)
	}
	var landed []Change
	var receiptErr error
	if turn.Kind == KindCommit {
		landed, receiptErr = h.receipt(number)
	}
	return slices.Concat(extents, extentsOf(landed)), errors.Join(turnErr, changesErr, undoErr, receiptErr)
}

// keepOnly frees all but the live bytes of the blobs in (after, last].
func (s *store) keepOnly(live []extent, after, last blobID) error {
	byBlob := map[blobID][]extent{}
	for _, e := range live {
		byBlob[e.blob] = append(byBlob[e.blob], e)
	}
	files, err := os.ReadDir(s.dir)
	for _, file := range files {
		number, _ := strconv.ParseUint(file.Name(), 10, 64)
		switch id := blobID(number); {
		case id <= after || id > last:
		case len(byBlob[id]) == 0:
			err = errors.Join(err, s.remove(id))
		default:
			err = errors.Join(err, s.with(id, func(file *os.File) error { return punchAround(file, byBlob[id]) }))
		}
	}
	return err
}

func punchAround(file *os.File, live []extent) error {
	var st unix.Stat_t
	// A blob with another link is shared with a fork, which may need all of it.
	if err := unix.Fstat(int(file.Fd()), &st); err != nil || st.Nlink > 1 {
		return err
	}
	slices.SortFunc(live, func(a, b extent) int { return cmp.Compare(a.at, b.at) })
	const block = 4096
	var from int64
	for _, e := range append(live, extent{at: st.Size + block - 1}) {
		if start, end := (from+block-1)&^(block-1), e.at&^(block-1); start < end {
			err := unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, start, end-start)
			if err != nil && !errors.Is(err, unix.EOPNOTSUPP) {
				return err
			}
		}
		from = max(from, e.at+e.length)
	}
	return nil
}

// sweepNow sweeps, giving brief readers a moment to finish.
func (o *Overlay) sweepNow() error {
	err := o.sweep()
	for wait := time.Millisecond; errors.Is(err, errHeld) && wait < time.Second; wait *= 2 {
		time.Sleep(wait)
		err = o.sweep()
	}
	return err
}

// GC drops all but the latest keepTurns closed turns, and frees the bytes that
// only they needed. Uncommitted changes and their bases always stay.
func (o *Overlay) GC(keepTurns int) error {
	o.maintenance.Lock()
	defer o.maintenance.Unlock()
	o.mu.Lock()
	oldest := max(o.oldest, o.open.Number-max(keepTurns, 0))
	err := o.refuseWrites()
	if err == nil {
		err = o.write(record{op: opCollect, id: ID(oldest)})
	}
	o.janitor.sweptBlob, o.janitor.sweptTurn = 0, 0
	o.mu.Unlock()
	if err != nil {
		return err
	}
	o.history.forget(oldest)
	// Sweeping comes first because on a full disk the checkpoint needs its room.
	if err := o.sweepNow(); err != nil {
		return err
	}
	if err := o.compact(); err != nil {
		return err
	}
	files, err := os.ReadDir(o.history.dir)
	for _, file := range files {
		stem, _, _ := strings.Cut(file.Name(), ".")
		if number, _ := strconv.Atoi(stem); number < oldest {
			err = errors.Join(err, os.Remove(filepath.Join(o.history.dir, file.Name())))
		}
	}
	return err
}

// forget drops the turns before oldest that have no file yet.
func (h *history) forget(oldest int) {
	h.sealing.Lock()
	defer h.sealing.Unlock()
	h.mu.Lock()
	defer h.mu.Unlock()
	for number := range h.unsealed {
		if number < oldest {
			delete(h.unsealed, number)
		}
	}
}
