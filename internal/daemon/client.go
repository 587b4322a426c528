// Package daemon wires one overlay together, serves it, and carries out its
// owner's commands.
//
// Each command is an [Op]. [Do] sends it over the owner's socket if the overlay
// has a daemon, and otherwise opens the overlay and runs it in this process.
// The overlay's gate (see [state.Entry.Lock]) keeps the two apart: it is held
// while a daemon starts, while one stops, and while a command runs without one.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"patchfs/internal/state"
	"patchfs/overlay"
	"patchfs/overlay/commit"
)

// Op is an operation on one overlay that gives an R.
type Op[R any] interface {
	run(ctx context.Context, c *call) (R, error)
}

// Stream takes what an operation gives before its result. An operation's
// comment says which fields it needs; Note and Progress may always be nil.
type Stream struct {
	Output   io.Writer
	Note     func(text string)
	Progress func(commit.Progress)
	Choose   func(Offer) (Choice, error)

	attached func(Mounts)
}

func (s Stream) note(text string) {
	if s.Note != nil {
		s.Note(text)
	}
}

// call is what a running operation works with.
type call struct {
	*session
	Stream
	// daemon is nil if the overlay is not mounted.
	daemon *daemon
}

func perform[R any](ctx context.Context, op Op[R], c *call) (R, error) {
	if err := Recover(ctx, c.entry, c.Stream); err != nil {
		var none R
		return none, err
	}
	return op.run(ctx, c)
}

// Do carries out op, mounted or not. Cancelling ctx asks it to stop, and Do
// still reports how it ended.
func Do[R any](ctx context.Context, entry *state.Entry, op Op[R], stream Stream) (R, error) {
	return reach(ctx, entry, entry.Lock, op, stream, func(state.Gate) (result R, err error) {
		err = withSession(ctx, entry, stream, func(s *session) (err error) {
			result, err = op.run(ctx, &call{session: s, Stream: stream})
			return err
		})
		return result, err
	})
}

// reach sends op to the overlay's daemon. If there is none it calls alone
// instead, holding the gate.
func reach[R any](ctx context.Context, entry *state.Entry, lock func() (state.Gate, error), op Op[R], stream Stream, alone func(state.Gate) (R, error)) (result R, err error) {
	attempt := func() (none R, err error) {
		w, err := dial(entry)
		if errors.Is(err, errNoDaemon) {
			var gate state.Gate
			if gate, err = lock(); err != nil {
				return none, err
			}
			if w, err = dial(entry); errors.Is(err, errNoDaemon) {
				defer gate.Release()
				return alone(gate)
			}
			gate.Release()
		}
		if err != nil {
			return none, err
		}
		return exchange(ctx, entry, w, op, stream)
	}
	// A daemon that was just killed gives up its socket and its lock in no fixed
	// order, and holds no gate meanwhile. Nothing else makes this loop wait.
	const longestPause = 2 * time.Second
	for pause := time.Millisecond; ; {
		switch result, err = attempt(); {
		case errors.Is(err, overlay.ErrBusy) && pause < longestPause:
			time.Sleep(pause)
			pause *= 2
		case !errors.Is(err, errAgain):
			return result, err
		}
	}
}

func opName[R any](op Op[R]) string { return fmt.Sprintf("%T", op) }

// exchange runs op over w, and closes w.
func exchange[R any](ctx context.Context, entry *state.Entry, w *wire, op Op[R], stream Stream) (result R, err error) {
	defer w.close()
	// If this fails the daemon has hung up, and what it said first tells why.
	_ = w.send(header{Version: protocolVersion, Op: opName(op)}, op)
	defer context.AfterFunc(ctx, func() { _ = w.conn.CloseWrite() })()

	for accepted := false; ; accepted = true {
		var next frame
		if err := w.receive(&next); err != nil {
			if !accepted && isHangUp(err) {
				return result, errAgain
			}
			return result, lostDaemon(entry, err)
		}
		if next.Last {
			if err = next.err(); err == nil {
				if err := w.receive(&result); err != nil {
					return result, lostDaemon(entry, err)
				}
			}
			// If the operation stops the daemon, it hangs up only when it has stopped.
			_, _ = io.Copy(io.Discard, w.conn)
			return result, err
		}
		if err := stream.deliver(next, w); err != nil {
			return result, err
		}
	}
}

func (s Stream) deliver(next frame, w *wire) error {
	switch {
	case next.Output != nil:
		_, err := s.Output.Write(next.Output)
		return err
	case next.Note != "":
		s.note(next.Note)
	case next.Progress != nil && s.Progress != nil:
		s.Progress(*next.Progress)
	case next.Attached != nil:
		s.attached(*next.Attached)
	case next.Offer != nil:
		choice, err := s.Choose(*next.Offer)
		if err != nil {
			return err
		}
		_ = w.send(choice) // the next frame tells why the daemon no longer listens
	}
	return nil
}

func lostDaemon(entry *state.Entry, err error) error {
	return fmt.Errorf("the daemon of %s ended before it had answered (%w); its log is %s, and `patchfs status` shows where things stand", entry.Name, err, entry.LogPath())
}

// NotMounted is the error for a command that needs entry's daemon.
func NotMounted(entry *state.Entry) error {
	return fmt.Errorf("the overlay %s is not mounted; mount it with `patchfs mount --name %[1]s %s MOUNTPOINT`", entry.Name, entry.Workspace)
}
