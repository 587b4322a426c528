package daemon

import (
	"bufio"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"patchfs/internal/state"
	"patchfs/overlay/commit"
)

// One connection carries one operation. The client sends a header and the
// operation. The daemon sends a frame that accepts it, any number of frames
// about its course, a last frame, and on success the result. The client cancels
// by closing its sending side. Values travel as gob, which keeps a string's
// bytes whatever their encoding.
const protocolVersion = 1

const socketName = "socket"

type header struct {
	Version int
	Op      string
}

type frame struct {
	Output   []byte
	Note     string
	Progress *commit.Progress
	// Offer asks the client to choose; it answers with a Choice.
	Offer    *Offer
	Attached *Mounts

	Last bool
	// Again says that the daemon did nothing, because it is stopping.
	Again    bool
	Failure  string
	Conflict *commit.ConflictError
}

func lastFrame(err error) frame {
	last := frame{Last: true, Again: errors.Is(err, errAgain)}
	if err != nil {
		last.Failure = err.Error()
		last.Conflict, _ = errors.AsType[*commit.ConflictError](err)
	}
	return last
}

func (f frame) err() error {
	switch {
	case f.Again:
		return errAgain
	case f.Conflict != nil:
		return f.Conflict
	case f.Failure != "":
		return errors.New(f.Failure)
	}
	return nil
}

// wire is either end of a connection.
type wire struct {
	conn    *net.UnixConn
	decoder *gob.Decoder

	sending sync.Mutex // guards buffer and encoder
	buffer  *bufio.Writer
	encoder *gob.Encoder
}

func newWire(conn *net.UnixConn) *wire {
	buffer := bufio.NewWriter(conn)
	return &wire{conn: conn, decoder: gob.NewDecoder(conn), buffer: buffer, encoder: gob.NewEncoder(buffer)}
}

func (w *wire) send(values ...any) error {
	w.sending.Lock()
	defer w.sending.Unlock()
	for _, value := range values {
		if err := w.encoder.Encode(value); err != nil {
			return err
		}
	}
	return w.buffer.Flush()
}

func (w *wire) receive(value any) error { return w.decoder.Decode(value) }

func (w *wire) close() { _ = w.conn.Close() } // everything sent was flushed

// atSocket gives use the socket's address. It goes through a descriptor of the
// overlay's directory, because an address holds only 107 bytes of path.
func atSocket[T any](entry *state.Entry, use func(*net.UnixAddr) (T, error)) (T, error) {
	dir, err := unix.Open(entry.Dir, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		var none T
		return none, &fs.PathError{Op: "open", Path: entry.Dir, Err: err}
	}
	defer unix.Close(dir)
	return use(&net.UnixAddr{Net: "unix", Name: fmt.Sprintf("/proc/self/fd/%d/%s", dir, socketName)})
}

// listen takes over the overlay's socket. The caller has the overlay open, so
// any socket that is there is a dead daemon's.
func listen(entry *state.Entry) (*net.UnixListener, error) {
	return atSocket(entry, func(address *net.UnixAddr) (*net.UnixListener, error) {
		if err := os.Remove(address.Name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		listener, err := net.ListenUnix("unix", address)
		if err != nil {
			return nil, fmt.Errorf("cannot make a socket in %s: %w", entry.Dir, err)
		}
		// The address means nothing once the descriptor is closed.
		listener.SetUnlinkOnClose(false)
		return listener, nil
	})
}

var (
	errNoDaemon = errors.New("no daemon")
	// errAgain says that nothing was done, because a daemon came or went.
	errAgain = errors.New("the daemon is stopping")
)

func dial(entry *state.Entry) (*wire, error) {
	conn, err := atSocket(entry, func(address *net.UnixAddr) (*net.UnixConn, error) {
		return net.DialUnix("unix", nil, address)
	})
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ECONNREFUSED) {
		return nil, errNoDaemon
	} else if err != nil {
		return nil, fmt.Errorf("cannot reach the daemon of %s: %w", entry.Name, err)
	}
	return newWire(conn), nil
}

func isHangUp(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, unix.ECONNRESET) }
