package overlay

import (
	"errors"
	"fmt"
	"time"
)

// Kind says what made a turn's changes.
type Kind string

// Turns of any kind but KindEdit hold one command's effect and nothing else.
const (
	KindEdit     Kind = "edit"
	KindDiscard  Kind = "discard"
	KindUndo     Kind = "undo"
	KindRedo     Kind = "redo"
	KindSync     Kind = "sync"
	KindCommit   Kind = "commit"
	KindUncommit Kind = "uncommit"
)

// Turn is one entry of the history, which is a single numbered line: taking a
// turn back adds an entry and removes none.
type Turn struct {
	Number int
	Kind   Kind
	Label  string
	// Ended is zero while the turn is open.
	Ended time.Time
	// ByOwner says that the owner, not the agent, gave the command.
	ByOwner bool
	// Restores is the turn to whose end an undo or redo went.
	Restores int
	// Commit is the id of the workspace transaction of a commit or uncommit.
	Commit string

	// standing is the latest commit that was not reversed when the turn began.
	// Tables make sense only over the workspace as that commit left it.
	standing int
}

// Mark closes the open turn and returns the new one, which gets the label.
func (o *Overlay) Mark(label string) (Turn, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if err := o.refuseWrites(); err != nil {
		return Turn{}, err
	}
	err := o.closeTurn(label)
	return o.open, err
}

// Relabel names the open turn.
func (o *Overlay) Relabel(label string) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if err := o.refuseWrites(); err != nil {
		return err
	}
	return o.write(record{op: opLabel, mark: &mark{opened: Turn{Label: label}}})
}

func (o *Overlay) closeTurn(label string) error {
	defer o.history.sealSoon(o.options.Log)
	return o.write(o.markAfter(o.open, Turn{Kind: KindEdit, Label: label, standing: o.open.standing}))
}

// markAfter returns the record that closes one turn and opens the next.
func (o *Overlay) markAfter(closed, opened Turn) record {
	o.tree.freeze()
	closed.Ended, opened.Number = time.Now(), closed.Number+1
	return record{op: opMark, mark: &mark{closed: closed, opened: opened, lastID: o.lastID, lastBlob: o.store.seal()}}
}

// enact closes the open turn and makes rows the next one, in one frame.
func (o *Overlay) enact(entry Turn, rows []record) (Turn, error) {
	entry.standing = o.open.standing
	first := o.markAfter(o.open, entry)
	return o.finish(append([]record{first}, rows...), first.mark.opened, entry.standing)
}

// finish writes records, which complete the turn entry, and opens the next turn.
func (o *Overlay) finish(records []record, entry Turn, standing int) (Turn, error) {
	last := o.markAfter(entry, Turn{Kind: KindEdit, standing: standing})
	before := o.tables.copy()
	if err := o.write(append(records, last)...); err != nil {
		return Turn{}, err
	}
	o.tree.reconcile(before, scopeOf(records, before, o.tables))
	o.history.sealSoon(o.options.Log)
	return last.mark.closed, nil
}

func (o *Overlay) refuseWrites() error {
	switch {
	case o.closed:
		return errors.New("the overlay is closed")
	case o.pending != nil:
		return fmt.Errorf("an interrupted %s must be finished first; run any patchfs command", o.pending.entry.Kind)
	}
	return nil
}

// Current returns the open turn.
func (o *Overlay) Current() Turn {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.open
}

// Oldest returns the number of the first turn that gc has kept.
func (o *Overlay) Oldest() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.oldest
}

// Turn returns the turn with that number.
func (o *Overlay) Turn(number int) (Turn, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.turn(number)
}

func (o *Overlay) turn(number int) (Turn, error) {
	switch {
	case number == o.open.Number:
		return o.open, nil
	case number < 1 || number > o.open.Number:
		return Turn{}, fmt.Errorf("turn %d: %w; the current one is %d", number, ErrNoTurn, o.open.Number)
	case number < o.oldest:
		return Turn{}, fmt.Errorf("turn %d: %w", number, ErrCollected)
	}
	return o.history.turn(number)
}

// Restore makes the overlay as it was at the end of turn entry.Restores, and
// logs that as entry, which it returns numbered.
func (o *Overlay) Restore(entry Turn) (Turn, error) {
	o.enter()
	defer o.leave()
	if err := o.refuseWrites(); err != nil {
		return Turn{}, err
	}
	if entry.Restores == o.open.Number {
		return o.enact(entry, nil)
	}
	following, err := o.turn(entry.Restores + 1)
	if err != nil {
		return Turn{}, err
	}
	if following.standing != o.open.standing {
		return Turn{}, fmt.Errorf("turn %d: %w", entry.Restores, ErrCommitted)
	}
	rows := o.span().rowsOf(o.start)
	for number := o.open.Number - 1; number > entry.Restores; number-- {
		undo, err := o.history.undo(number)
		if err != nil {
			return Turn{}, err
		}
		if len(undo) > 0 && undo[0].op == opClear {
			rows = nil
		}
		rows = append(rows, undo...)
	}
	return o.enact(entry, rows)
}

// Discard drops the selected uncommitted changes, or all if selected is nil.
func (o *Overlay) Discard(entry Turn, selected func(path string) bool) (Turn, error) {
	if selected == nil {
		o.enter()
		defer o.leave()
		if err := o.refuseWrites(); err != nil {
			return Turn{}, err
		}
		return o.enact(entry, newTables().rows())
	}
	return o.Rewrite(entry, func(changes []Change) ([]Change, error) {
		rest := setOf(changes)
		for _, c := range closeOver(changes, selected, func(c Change) (from, to *Node) { return c.New, c.Old }) {
			delete(rest, c.Path)
		}
		return rest.sorted(), nil
	})
}

// Rewrite replaces the uncommitted changes by the list that edit returns, in
// which each Old is the path's new base. Writers wait meanwhile, so edit may
// read and store content but must not call the overlay's other methods.
func (o *Overlay) Rewrite(entry Turn, edit func(uncommitted []Change) ([]Change, error)) (Turn, error) {
	o.enter()
	defer o.leave()
	changes, err := o.uncommitted()
	if err != nil {
		return Turn{}, err
	}
	dropped := setOf(changes)
	if changes, err = edit(changes); err != nil {
		return Turn{}, err
	}
	for _, c := range changes {
		delete(dropped, c.Path)
	}
	rows, err := o.build(dissolveSplitMoves(sortChanges(changes), dropped))
	if err != nil {
		return Turn{}, err
	}
	return o.enact(entry, rows)
}

// uncommitted lists the changes for a caller that is about to replace them.
func (o *Overlay) uncommitted() ([]Change, error) {
	if err := o.refuseWrites(); err != nil {
		return nil, err
	}
	return compare(o.workspace, newTables(), o.tables, o.tables.entries)
}
