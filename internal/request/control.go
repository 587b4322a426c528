package request

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"patchfs/delta"
	"patchfs/overlay"
	"patchfs/patchctl"
	"patchfs/tracker"
)

const maxCommandLength = 4096

// controlSession takes the commands written to one descriptor of ctl, one a line.
type controlSession struct {
	replies
	// line is the start of a command whose newline has not come.
	line []byte
}

func (s *controlSession) Write(_ *patchctl.Caller, data []byte) error {
	for piece := range bytes.Lines(data) {
		s.line = append(s.line, piece...)
		if !bytes.HasSuffix(piece, []byte("\n")) && mayGrow(string(s.line)) {
			break
		}
		if err := s.End(nil); err != nil {
			return err
		}
	}
	return nil
}

// mayGrow reports whether more of a line could still matter. If not, it is
// answered at once, since a shell would ignore an error from close.
func mayGrow(line string) bool {
	line = strings.TrimLeft(line, leadingBlanks)
	isStartOf := func(command string) bool { return len(line) < len(command) && strings.HasPrefix(command, line) }
	return len(line) <= maxCommandLength && (strings.HasPrefix(line, "next") || strings.HasPrefix(line, "cancel") ||
		isStartOf("next") || isStartOf("cancel") || isStartOf("undo") || isStartOf("redo"))
}

func (s *controlSession) Progress() patchctl.Progress {
	if len(s.line) == 0 {
		return patchctl.Idle
	}
	return patchctl.EndsAtClose
}

func (s *controlSession) End(*patchctl.Caller) error {
	line := strings.TrimSpace(strings.TrimLeft(string(s.line), leadingBlanks))
	s.line = nil
	if line == "" {
		return nil
	}
	return s.pipeline.whileOpen(func() error {
		summary, err := s.pipeline.command(line)
		result := patchctl.Result{Record: delta.Record{Status: delta.Applied, Exact: true}, Summary: delta.Text(summary)}
		if err != nil {
			result = patchctl.Result{Record: recordOf(err)}
		}
		result.Turn = s.pipeline.Overlay.Current().Number
		return s.reply(result)
	})
}

func (s *controlSession) Abort() error {
	s.line = nil
	return nil
}

// command carries out one line of ctl, and says what it did.
func (p *Pipeline) command(line string) (string, error) {
	verb := strings.Fields(line)[0]
	label := strings.TrimSpace(line[len(verb):])
	if verb == "cancel" {
		return p.cancel(label)
	}
	p.History.Lock()
	defer p.History.Unlock()
	switch {
	case len(line) > maxCommandLength:
		return "", &failure{delta.Failed, delta.CauseMalformed, fmt.Sprintf("a command may have at most %d bytes", maxCommandLength)}
	case verb == "next":
		turn, err := p.Tracker.Next(label)
		return fmt.Sprintf("started turn %d\n", turn.Number), err
	case line == "undo":
		return restored(p.Tracker.Undo(tracker.Agent))
	case line == "redo":
		return restored(p.Tracker.Redo(tracker.Agent))
	}
	return "", &failure{delta.Failed, delta.CauseMalformed, fmt.Sprintf("%.40q is not a command; ctl takes `next [LABEL]`, `undo`, `redo` and `cancel ID`", line)}
}

// cancel ends a request's wait for the pre-hook or the owner. Its id is bare or a JSON string.
func (p *Pipeline) cancel(id string) (string, error) {
	_ = json.Unmarshal([]byte(id), &id) // A bare id stays as it is.
	held, found := p.running.Load(id)
	if !found {
		return "", &failure{delta.Failed, delta.CauseMismatch, fmt.Sprintf("no request with the id %.40q is under way", id)}
	}
	held.(*claim).cancel(errCancelled)
	return "asked the request to stop; its own result says whether it did\n", nil
}

func restored(entry overlay.Turn, err error) (string, error) {
	switch {
	case errors.Is(err, tracker.ErrOwnersAction), errors.Is(err, overlay.ErrCommitted):
		return "", &failure{delta.Rejected, delta.CauseRefused, err.Error()}
	case errors.Is(err, tracker.ErrNothingToUndo), errors.Is(err, tracker.ErrNothingToRedo):
		return "", &failure{delta.Failed, delta.CauseMismatch, err.Error()}
	}
	return fmt.Sprintf("%s: the files are as at the end of turn %d\n", entry.Kind, entry.Restores), err
}
