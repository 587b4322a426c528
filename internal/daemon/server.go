package daemon

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"patchfs/overlay/commit"
)

const (
	// outputChunk bounds a frame, and so the memory that a large diff takes.
	outputChunk = 64 << 10
	// farewellTimeout bounds how long a stuck client can hold up a stopping daemon.
	farewellTimeout = time.Second
	// acceptPause keeps a daemon that is out of descriptors from spinning.
	acceptPause = 100 * time.Millisecond
)

type handler func(d *daemon, w *wire) error

func handlers() map[string]handler {
	table := map[string]handler{}
	route(table, Status{})
	route(table, Diff{})
	route(table, Log{})
	route(table, NextTurn{})
	route(table, Undo{})
	route(table, Redo{})
	route(table, Discard{})
	route(table, Commit{})
	route(table, Uncommit{})
	route(table, Sync{})
	route(table, Fork{})
	route(table, GC{})
	route(table, Approvals{})
	route(table, Approve{})
	route(table, Deny{})
	route(table, attach{})
	route(table, unmount{})
	route(table, refuseMount{})
	route(table, refuseRemoval{})
	return table
}

func route[O Op[R], R any](table map[string]handler, example O) {
	table[opName[R](example)] = func(d *daemon, w *wire) error {
		var op O
		if err := w.receive(&op); err != nil {
			return err
		}
		if err := w.send(frame{}); err != nil {
			return err
		}
		ctx, stream := d.streamOver(w)
		result, err := perform[R](ctx, op, &call{session: d.session, Stream: stream, daemon: d})
		d.log.Debug("command", "op", opName[R](op), "error", err)
		if d.ctx.Err() != nil {
			_ = w.conn.SetWriteDeadline(time.Now().Add(farewellTimeout))
		}
		if err != nil {
			return w.send(lastFrame(err))
		}
		return w.send(lastFrame(nil), result)
	}
}

// acceptCommands serves the owner's socket until it is closed.
func (d *daemon) acceptCommands() {
	table := handlers()
	for {
		conn, err := d.listener.AcceptUnix()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			d.log.Warn("cannot accept a command", "error", err)
			time.Sleep(acceptPause)
			continue
		}
		d.commands.Go(func() {
			w := newWire(conn)
			release := context.AfterFunc(d.ctx, func() { _ = conn.SetDeadline(time.Now().Add(farewellTimeout)) })
			if err := d.serve(table, w); err != nil {
				d.log.Debug("a client went away", "error", err)
			}
			if release() {
				w.close()
			} else {
				d.hangUpWhenStopped(w)
			}
		})
	}
}

func (d *daemon) serve(table map[string]handler, w *wire) error {
	if err := d.checkPeer(w.conn); err != nil {
		return w.send(lastFrame(err))
	}
	var head header
	if err := w.receive(&head); err != nil {
		return err
	}
	handle := table[head.Op]
	switch {
	case d.ctx.Err() != nil:
		return w.send(lastFrame(errAgain))
	case head.Version != protocolVersion || handle == nil:
		return w.send(lastFrame(fmt.Errorf("the daemon of %s is another version of patchfs; stop it with `kill %d`, which keeps the changes, and mount again", d.entry.Name, os.Getpid())))
	}
	return handle(d, w)
}

// streamOver returns a stream that leads to the client, and a context that ends
// when the client cancels or goes away, or the daemon stops.
func (d *daemon) streamOver(w *wire) (context.Context, Stream) {
	ctx, cancel := context.WithCancel(d.ctx)
	choices := make(chan Choice)
	go func() {
		defer cancel()
		for {
			var choice Choice
			if w.receive(&choice) != nil {
				return
			}
			select {
			case choices <- choice:
			case <-ctx.Done():
			}
		}
	}()
	tell := func(next frame) {
		if w.send(next) != nil {
			cancel()
		}
	}
	return ctx, Stream{
		Output:   frameWriter{w},
		Note:     func(text string) { tell(frame{Note: text}) },
		Progress: func(progress commit.Progress) { tell(frame{Progress: &progress}) },
		attached: func(mounts Mounts) { tell(frame{Attached: &mounts}) },
		Choose: func(offer Offer) (Choice, error) {
			tell(frame{Offer: &offer})
			select {
			case choice := <-choices:
				return choice, nil
			case <-ctx.Done():
				return Choice{}, ctx.Err()
			}
		},
	}
}

type frameWriter struct{ w *wire }

func (f frameWriter) Write(data []byte) (int, error) {
	for sent := 0; sent < len(data); sent += outputChunk {
		if err := f.w.send(frame{Output: data[sent:min(sent+outputChunk, len(data))]}); err != nil {
			return sent, err
		}
	}
	return len(data), nil
}
