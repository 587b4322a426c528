package overlay

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"sync"

	"patchfs/internal/durable"
)

// history keeps closed turns, one file each. A mark only hands over two copies
// of the tables. The file is written afterwards, and again from the journal if
// a crash came between, so the journal is compacted only once the files are on disk.
type history struct {
	dir       string
	workspace *workspace

	// sealing serialises the writing of files, and guards unsynced and stopped.
	sealing  sync.Mutex
	unsynced []int
	stopped  bool

	mu       sync.Mutex
	unsealed map[int]*closedTurn
}

type closedTurn struct {
	Turn
	span    span
	changes func() ([]Change, error)
}

func newHistory(dir string, w *workspace) *history {
	return &history{dir: dir, workspace: w, unsealed: map[int]*closedTurn{}}
}

func (h *history) path(number int) string { return filepath.Join(h.dir, strconv.Itoa(number)) }

func (h *history) add(turn Turn, s span) {
	closed := &closedTurn{Turn: turn, span: s, changes: sync.OnceValues(func() ([]Change, error) {
		if turn.Kind == KindCommit || turn.Kind == KindUncommit {
			// These move changes between the overlay and the workspace; the mount shows the same.
			return nil, nil
		}
		return s.changes(h.workspace)
	})}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.unsealed[turn.Number] = closed
}

// adopt forgets the replayed turns whose files are whole. The others keep their
// tables: the workspace may have changed since, so a file is the better record.
func (h *history) adopt() {
	for number, closed := range h.unsealed {
		sections, err := readSections(h.path(number), sectionTurn, sectionCount)
		if err == nil && sections[sectionTurn].turn().Ended.Equal(closed.Ended) {
			delete(h.unsealed, number)
			h.unsynced = append(h.unsynced, number)
		}
	}
}

func (h *history) inMemory(number int) *closedTurn {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.unsealed[number]
}

func (h *history) sealSoon(log *slog.Logger) {
	go func() {
		if err := h.seal(); err != nil {
			log.Warn("cannot write a turn's file; it stays in the journal", "error", err)
		}
	}()
}

// seal writes the file of every closed turn that has none.
func (h *history) seal() error {
	h.sealing.Lock()
	defer h.sealing.Unlock()
	if h.stopped {
		return nil
	}
	h.mu.Lock()
	numbers := slices.Sorted(maps.Keys(h.unsealed))
	h.mu.Unlock()
	for _, number := range numbers {
		closed := h.inMemory(number)
		changes, err := closed.changes()
		if err != nil {
			return err
		}
		var sections [sectionCount]encoder
		sections[sectionTurn].turn(closed.Turn)
		sections[sectionChanges].changes(changes)
		sections[sectionUndo].records(closed.span.rowsOf(closed.span.start))
		if err := writeSections(h.path(number), false, sections[:]...); err != nil {
			return err
		}
		h.unsynced = append(h.unsynced, number)
		h.mu.Lock()
		delete(h.unsealed, number)
		h.mu.Unlock()
	}
	return nil
}

// sync seals every closed turn and waits until the files are on disk.
func (h *history) sync() error {
	if err := h.seal(); err != nil {
		return err
	}
	h.sealing.Lock()
	defer h.sealing.Unlock()
	if len(h.unsynced) == 0 {
		return nil
	}
	for _, number := range h.unsynced {
		if err := durable.Sync(h.path(number)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	h.unsynced = nil
	return durable.Sync(h.dir)
}

func (h *history) stop() {
	h.sealing.Lock()
	defer h.sealing.Unlock()
	h.stopped = true
}

// readPart decodes one section of a closed turn's file.
func readPart[T any](h *history, number int, part section, decode func(*decoder) T) (value T, err error) {
	sections, err := readSections(h.path(number), part, part+1)
	if err != nil {
		return value, fmt.Errorf("turn %d: %w", number, err)
	}
	return decode(sections[0]), sections[0].err
}

func (h *history) turn(number int) (Turn, error) {
	if closed := h.inMemory(number); closed != nil {
		return closed.Turn, nil
	}
	return readPart(h, number, sectionTurn, (*decoder).turn)
}

func (h *history) changes(number int) ([]Change, error) {
	if closed := h.inMemory(number); closed != nil {
		changes, err := closed.changes()
		return slices.Clone(changes), err
	}
	return readPart(h, number, sectionChanges, (*decoder).changes)
}

func (h *history) undo(number int) ([]record, error) {
	if closed := h.inMemory(number); closed != nil {
		return closed.span.rowsOf(closed.span.start), nil
	}
	return readPart(h, number, sectionUndo, (*decoder).records)
}
