package commit

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"patchfs/overlay"
)

const (
	// A commit that loses a race plans again, this often and after growing pauses.
	maxAttempts = 6
	firstPause  = 10 * time.Millisecond
)

// A transaction is one commit or uncommit. docs/commit.md has its invariants.
type transaction struct {
	*session
	intent intent
	input  planInput
	dryRun bool
	// advice ends a ConflictError.
	advice string
	meter  *meter
	// land runs publish inside the overlay's own transaction.
	land func(publish func() error) (overlay.Turn, error)

	notes []Note
}

func (tx *transaction) run(ctx context.Context) (*Result, error) {
	defer tx.meter.follow(ctx)()
	for attempt := 1; ; attempt++ {
		result, err := tx.attempt(ctx)
		var race *raceError
		switch {
		case errors.As(err, new(*unfinishedError)):
			return nil, err
		case errors.Is(err, unix.EXDEV) && !tx.input.fileByFile:
			tx.input.fileByFile = true // A directory moved across a mount point.
		case errors.As(err, &race) && attempt < maxAttempts:
			if err := sleep(ctx, firstPause<<(attempt-1)); err != nil {
				return nil, tx.withNotes(err)
			}
		case race != nil:
			return nil, tx.withNotes(&ConflictError{
				Conflicts: []Note{race.Note},
				Advice:    "Run the command again when the other program is done.",
			})
		case err != nil:
			return nil, tx.withNotes(err)
		default:
			result.Notes = append(result.Notes, tx.notes...)
			return result, nil
		}
	}
}

// interruptedError is a cancellation after which nothing is left to roll back.
type interruptedError struct{}

func (interruptedError) Error() string {
	return "interrupted: the workspace is as it was, and the overlay has all its changes"
}

func (interruptedError) Unwrap() error { return context.Canceled }

// withNotes adds what earlier attempts could not roll back.
func (tx *transaction) withNotes(err error) error {
	if errors.Is(err, context.Canceled) {
		err = interruptedError{}
	}
	if conflict := (*ConflictError)(nil); errors.As(err, &conflict) {
		conflict.Conflicts = append(conflict.Conflicts, tx.notes...)
		return err
	}
	for _, n := range tx.notes {
		err = fmt.Errorf("%w\n%s", err, n)
	}
	return err
}

func (tx *transaction) attempt(ctx context.Context) (*Result, error) {
	tx.meter.begin(Progress{Stage: Checking})
	p, err := makePlan(ctx, tx.work, tx.input)
	if err != nil {
		return nil, err
	}
	if conflicts := p.conflicts(); len(conflicts) > 0 {
		return nil, &ConflictError{Conflicts: conflicts, Advice: tx.advice + gitAdvice(conflicts, tx.intent.Reverses)}
	}
	result := p.summary()
	if result.DryRun = tx.dryRun; tx.dryRun {
		return result, nil
	}
	tx.intent.Attempt = newID()
	layout := p.layOut(&scratchNames{id: tx.intent.Attempt})
	tx.intent.Scratch = layout.scratchPaths()
	waves, err := tx.prepare(ctx, p, layout)
	if err != nil {
		return nil, tx.giveUp(nil, err)
	}
	turn, err := tx.execute(ctx, waves)
	if err != nil {
		return nil, err
	}
	result.ID, result.Turn = tx.intent.Commit, turn.Number
	if err := tx.finish(&tx.intent, waves); err != nil {
		result.Notes = append(result.Notes, note(".", "holds files left over, which the next command will clear away: "+err.Error()))
	}
	return result, nil
}

// prepare does all the writing, and ends with the steps on disk.
func (tx *transaction) prepare(ctx context.Context, p *plan, l *layout) ([]wave, error) {
	dirty := &unsynced{}
	if err := tx.state.mkdirAll(activeDir, dirty); err != nil {
		return nil, err
	}
	if err := storeAt(tx.state, intentFile, &tx.intent, dirty); err != nil {
		return nil, err
	}
	staged, err := stage(ctx, p, l, tx.meter)
	if err != nil {
		return nil, err
	}
	// The disk writes the staged files out while the record is made.
	var both errgroup.Group
	both.Go(func() error { return tx.work.flush(staged) })
	both.Go(func() error {
		defer tx.meter.begin(Progress{Stage: Finishing})
		if tx.intent.Reverses {
			return nil
		}
		return save(ctx, p, tx.state, tx.intent.savedDir(), dirty, tx.meter)
	})
	waves := l.waves()
	if err := both.Wait(); err != nil {
		return nil, err
	}
	return waves, storeAt(tx.state, stepsFile, &waves, dirty)
}

// execute renames with the mount stopped. It returns nil if and only if the
// transaction stands and the overlay knows it.
func (tx *transaction) execute(ctx context.Context, waves []wave) (overlay.Turn, error) {
	if err := ctx.Err(); err != nil {
		return overlay.Turn{}, tx.giveUp(waves, err)
	}
	var began, stands bool
	turn, err := tx.land(func() error {
		began = true
		err := publisher{tree: tx.work, ignoreWriters: tx.input.force}.publish(waves)
		if err == nil {
			err = tx.decide()
		}
		if stands = err == nil; stands || errors.As(err, new(*unfinishedError)) {
			return err
		}
		return tx.giveUp(waves, err)
	})
	switch {
	case err == nil:
		return turn, nil
	case !began:
		return turn, tx.giveUp(waves, err)
	case stands:
		return turn, &unfinishedError{fmt.Errorf("the workspace was written, but the overlay could not note that: %w", err)}
	}
	return turn, err
}

// decide passes the commit point. If that cannot be made durable it goes back.
func (tx *transaction) decide() error {
	from, to := tx.intent.commitPoint()
	if err := tx.state.move(from, to); err != nil {
		return err
	}
	sync := func() error { return tx.state.syncDir(path.Dir(to), tx.state.disk.sync) }
	err := sync()
	if err == nil || tx.state.move(to, from) != nil {
		return nil //nolint:nilerr // Recovery will find it decided, so the overlay must too.
	}
	if sync() != nil {
		return &unfinishedError{err}
	}
	return err
}

// giveUp rolls back and returns cause in words for the owner.
func (tx *transaction) giveUp(waves []wave, cause error) error {
	notes, err := tx.abandon(&tx.intent, waves)
	if err != nil {
		return &unfinishedError{fmt.Errorf("%w; and while rolling back: %w", cause, err)}
	}
	tx.notes = slices.Concat(tx.notes, notes)
	if errors.Is(cause, context.Canceled) {
		return cause
	}
	return fmt.Errorf("%w; nothing was changed, so fix that and run the command again", cause)
}

// An unfinishedError means that the intent stays on disk for recovery.
type unfinishedError struct{ cause error }

func (e *unfinishedError) Error() string {
	return e.cause.Error() + "; nothing is lost, and once that is fixed the next patchfs command recovers the workspace"
}

func (e *unfinishedError) Unwrap() error { return e.cause }
