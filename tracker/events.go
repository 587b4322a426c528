package tracker

import (
	"bytes"
	"encoding/json"
	"errors"
	"iter"
	"slices"
	"sync"
	"time"

	"patchfs/delta"
	"patchfs/overlay"
)

// EventType says what an event reports.
type EventType string

// The types of event. Every begin has exactly one end with the same id.
const (
	EventBegin    EventType = "begin"
	EventPreview  EventType = "preview"
	EventEnd      EventType = "end"
	EventTurnDiff EventType = "turn_diff"
	// EventTurn reports a new entry in the log.
	EventTurn EventType = "turn"
)

// Event is one line of the event log.
type Event struct {
	Type EventType `json:"type"`
	// ID is the request's.
	ID   string    `json:"id,omitempty"`
	Time time.Time `json:"time"`
	Turn int       `json:"turn"`
	// Seq, Status and Error are the request's outcome.
	Seq    int          `json:"seq,omitempty"`
	Status delta.Status `json:"status,omitempty"`
	Error  string       `json:"error,omitempty"`
	// Changes is a preview's operations so far, or the files that a request
	// changed. It never covers the whole turn.
	Changes json.RawMessage `json:"changes,omitempty"`
	// Kind and Label describe a new turn.
	Kind  overlay.Kind `json:"kind,omitempty"`
	Label delta.Text   `json:"label,omitempty"`
	// Open counts the requests that have begun and not ended. Emit sets it, so
	// that recovery reads back only to the last event without one.
	Open int `json:"open,omitempty"`
}

// Emit appends an event to the log. A zero Turn or Time is set to the present.
func (t *Tracker) Emit(event Event) error {
	if event.Turn == 0 {
		event.Turn = t.overlay.Current().Number
	}
	if event.Time.IsZero() {
		event.Time = time.Now().UTC()
	}
	return t.events.add(event)
}

// Announce emits the event for a new entry in the log. The tracker's own
// commands do so themselves. The entry stands even if the event cannot be
// written, so no error is reported.
func (t *Tracker) Announce(entry overlay.Turn) {
	_ = t.Emit(Event{Type: EventTurn, Turn: entry.Number, Kind: entry.Kind, Label: delta.Text(entry.Label)})
}

// EventsSize returns the length of the event log. It only grows, except in GC.
func (t *Tracker) EventsSize() int64 {
	t.events.mu.Lock()
	defer t.events.mu.Unlock()
	return t.events.file.size
}

// ReadEvents reads the event log as [io.ReaderAt] does.
func (t *Tracker) ReadEvents(p []byte, offset int64) (int, error) {
	t.events.mu.Lock()
	defer t.events.mu.Unlock()
	return t.events.file.ReadAt(p, offset)
}

type eventLog struct {
	mu   sync.Mutex
	file *appendFile
	open int
}

func openEventLog(path string) (*eventLog, error) {
	file, err := openAppendFile(path)
	if err != nil {
		return nil, err
	}
	log, end := &eventLog{file: file}, int64(0)
	for line, err := range log.backwards() {
		if err != nil {
			return nil, errors.Join(err, file.Close())
		}
		end = line.end
		break
	}
	if err := file.cut(end); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return log, nil
}

func (l *eventLog) add(event Event) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if event.Type == EventBegin {
		l.open++
	} else if event.Type == EventEnd && l.open > 0 {
		l.open--
	}
	event.Open = l.open
	line, err := json.Marshal(event)
	if err != nil {
		return err
	}
	return l.file.add(append(line, '\n'))
}

// storedEvent is an event with the offset just after its line.
type storedEvent struct {
	Event
	end int64
}

// backwards yields the log's events from the last to the first, leaving out
// what is not a whole line of JSON.
func (l *eventLog) backwards() iter.Seq2[storedEvent, error] {
	return func(yield func(storedEvent, error) bool) {
		// unread holds the file's bytes from start up to the last line yielded.
		var unread []byte
		for start := l.file.size; start > 0 || len(unread) > 0; {
			lineStart := bytes.LastIndexByte(unread[:max(len(unread)-1, 0)], '\n') + 1
			if lineStart == 0 && start > 0 {
				length := min(start, int64(max(len(unread), 4096)))
				earlier, err := l.file.read(start-length, length)
				if err != nil {
					yield(storedEvent{}, err)
					return
				}
				unread, start = append(earlier, unread...), start-length
				continue
			}
			line, event := unread[lineStart:], storedEvent{end: start + int64(len(unread))}
			if bytes.HasSuffix(line, []byte("\n")) && json.Unmarshal(line, &event.Event) == nil && !yield(event, nil) {
				return
			}
			unread = unread[:lineStart]
		}
	}
}

// unfinished returns the begin events that have no end, oldest first.
func (l *eventLog) unfinished() ([]Event, error) {
	var begun []Event
	ended := map[string]int{}
	for event, err := range l.backwards() {
		if err != nil {
			return nil, err
		}
		if event.Open == 0 {
			break
		}
		switch {
		case event.Type == EventEnd:
			ended[event.ID]++
		case event.Type != EventBegin:
		case ended[event.ID] > 0:
			ended[event.ID]--
		default:
			begun = append(begun, event.Event)
		}
	}
	slices.Reverse(begun)
	return begun, nil
}

// dropBefore removes the events up to the last one of an earlier turn at which
// no request was open.
func (l *eventLog) dropBefore(turn int) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for event, err := range l.backwards() {
		if err != nil {
			return err
		}
		if event.Turn >= turn || event.Open > 0 {
			continue
		}
		old := l.file
		file, err := replace(old.Name(), old.from(event.end))
		if err != nil {
			return err
		}
		l.file = file
		return old.Close()
	}
	return nil
}

// endUnfinished gives each request that a dead daemon left open its end, and a
// delta unless it got as far as recording one.
func (t *Tracker) endUnfinished() error {
	begun, err := t.events.unfinished()
	if err != nil {
		return err
	}
	t.events.open = len(begun)
	for _, begin := range begun {
		rec, found := t.recordedSince(begin)
		if !found {
			if rec, err = t.Record(t.outcomeOf(begin)); err != nil {
				return err
			}
		}
		if err := t.Emit(Event{Type: EventEnd, ID: rec.ID, Turn: rec.Turn, Seq: rec.Seq, Status: rec.Status, Error: rec.Error}); err != nil {
			return err
		}
	}
	if request := t.overlay.LastRequest(); request != nil {
		t.overlay.ForgetRequest(request.ID)
	}
	return nil
}

// outcomeOf works out the delta of a request that has none.
func (t *Tracker) outcomeOf(begin Event) (rec delta.Record, diff []byte) {
	request := t.overlay.LastRequest()
	if request == nil || request.ID != begin.ID {
		return delta.Record{
			ID: begin.ID, Turn: begin.Turn, Status: delta.Aborted,
			Error: "patchfs stopped before it applied the patch; send it again",
		}, nil
	}
	rec = delta.Record{ID: request.ID, Turn: request.Turn, Status: delta.Applied, Warnings: request.Warnings}
	rec.Changes, diff, rec.Exact = delta.Describe(t.Files(request.Changes))
	return rec, diff
}

func (t *Tracker) recordedSince(begin Event) (delta.Record, bool) {
	for _, seq := t.Deltas(); ; seq-- {
		rec, err := t.Delta(seq)
		if err != nil || rec.Time.Before(begin.Time) {
			return delta.Record{}, false
		}
		if rec.ID == begin.ID {
			return rec, true
		}
	}
}
