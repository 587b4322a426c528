package patchctl

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"patchfs/delta"
	"patchfs/internal/turndir"
)

// Client uses the .turn directory of a mounted overlay. It holds nothing open
// and is safe for concurrent use.
//
// A request that is answered but fails or is refused returns its Result and an
// *Error. One that needs approval blocks until the owner decides.
type Client struct{ dir string }

// NewClient returns a client for a .turn directory, such as "mnt/.turn".
func NewClient(turnDir string) *Client { return &Client{dir: turnDir} }

// ErrNoMount says that a directory is not under a patchfs mount.
var ErrNoMount = turndir.ErrNoMount

// Find returns a client for the mount that holds dir.
func Find(dir string) (*Client, error) {
	root, err := filepath.Abs(dir)
	if err == nil {
		root, err = filepath.EvalSymlinks(root)
	}
	if err == nil {
		root, err = turndir.MountRoot(root)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", dir, err)
	}
	return &Client{dir: filepath.Join(root, turndir.Name)}, nil
}

// Apply applies a patch, all or nothing.
func (c *Client) Apply(r Request) (Result, error) { return c.send(EndpointApply, r) }

// ApplyContext is Apply for a caller that may give up. If ctx ends while the patch
// waits for a hook or the owner, it is withdrawn, and its result is aborted.
func (c *Client) ApplyContext(ctx context.Context, r Request) (Result, error) {
	if err := ctx.Err(); err != nil {
		return Result{}, err
	}
	r.ID = cmp.Or(r.ID, rand.Text())
	answered := make(chan struct{})
	defer close(answered)
	defer context.AfterFunc(ctx, func() { c.withdraw(r.ID, answered) })()
	return c.Apply(r)
}

// withdraw keeps asking, since the request may not have arrived yet.
func (c *Client) withdraw(id string, answered <-chan struct{}) {
	const pause = 50 * time.Millisecond
	quoted, _ := json.Marshal(id) // Every string can be encoded.
	for {
		_, _ = c.control("cancel " + string(quoted)) // The request's own result tells.
		select {
		case <-answered:
			return
		case <-time.After(pause):
		}
	}
}

// Verify changes nothing. Its result carries the diff that the patch would make.
func (c *Client) Verify(r Request) (Result, error) { return c.send(EndpointVerify, r) }

// Exec applies the patch in a command line that calls apply_patch. For any
// other command it fails with ENOEXEC. Nothing is ever executed.
func (c *Client) Exec(r Request) (Result, error) { return c.send(EndpointExec, r) }

// NextTurn ends the turn and starts one with that label, which may be empty.
func (c *Client) NextTurn(label string) (Result, error) {
	// A line break would end the command and start another.
	return c.control("next " + strings.Join(strings.Fields(label), " "))
}

// Undo takes back the latest turn that changed something, unless the owner made it.
func (c *Client) Undo() (Result, error) { return c.control("undo") }

// Redo reverses Undo.
func (c *Client) Redo() (Result, error) { return c.control("redo") }

// Diff returns the net diff of the current turn.
func (c *Client) Diff() ([]byte, error) { return c.read("diff") }

// TurnDiff returns the net diff of any turn that is still kept.
func (c *Client) TurnDiff(turn int) ([]byte, error) {
	return c.read("turns", strconv.Itoa(turn), "diff")
}

// Uncommitted returns the net diff of everything uncommitted.
func (c *Client) Uncommitted() ([]byte, error) { return c.read("uncommitted") }

// Status returns one line per uncommitted path.
func (c *Client) Status() ([]byte, error) { return c.read("status") }

// Deltas returns the sequence numbers of the patch requests on record.
func (c *Client) Deltas() (Span, error) {
	entries, err := os.ReadDir(filepath.Join(c.dir, "deltas"))
	span := Span{First: 1}
	for i, entry := range entries {
		seq := leadingNumber(entry.Name())
		if i == 0 {
			span.First = seq
		}
		span = Span{First: min(span.First, seq), Last: max(span.Last, seq)}
	}
	return span, err
}

// Delta returns the record of one patch request.
func (c *Client) Delta(seq int) (delta.Record, error) {
	var record delta.Record
	data, err := c.read("deltas", deltaName(seq, "json"))
	if err == nil {
		err = json.Unmarshal(data, &record)
	}
	return record, err
}

// DeltaDiff returns what one patch request changed.
func (c *Client) DeltaDiff(seq int) ([]byte, error) {
	return c.read("deltas", deltaName(seq, "diff"))
}

func (c *Client) read(names ...string) ([]byte, error) {
	return os.ReadFile(filepath.Join(c.dir, filepath.Join(names...)))
}

func (c *Client) control(command string) (Result, error) {
	return c.exchange(EndpointControl, []byte(command+"\n"))
}

func (c *Client) send(endpoint Endpoint, r Request) (Result, error) {
	if !utf8.ValidString(r.Patch) {
		r.Patch, r.PatchBase64 = "", []byte(r.Patch)
	}
	if !utf8.ValidString(r.ID + r.Script + strings.Join(r.Argv, " ")) {
		return Result{}, errors.New("an id or a command line must be UTF-8; send other bytes as a patch")
	}
	var message bytes.Buffer
	encoder := json.NewEncoder(&message)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(r); err != nil {
		return Result{}, err
	}
	return c.exchange(endpoint, message.Bytes())
}

func (c *Client) exchange(endpoint Endpoint, message []byte) (Result, error) {
	path := filepath.Join(c.dir, string(endpoint))
	reply, err := turndir.Exchange(path, message)
	if err != nil {
		return Result{}, err
	}
	var result Result
	if err := json.Unmarshal(reply, &result); err != nil {
		return Result{}, fmt.Errorf("read the result from %s: %w", path, err)
	}
	return result, result.Err()
}
