package daemon

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"strings"
	"sync"

	"patchfs/internal/state"
	"patchfs/overlay"
	"patchfs/overlay/commit"
	"patchfs/tracker"
)

// session is an open overlay, in a daemon or in a single command.
type session struct {
	entry   *state.Entry
	log     *slog.Logger
	table   *mountTable
	overlay *overlay.Overlay
	tracker *tracker.Tracker
	target  commit.Target

	// history is held by whatever ends a turn or rewrites the uncommitted changes.
	// It comes before every lock of the tracker and the overlay.
	history sync.Mutex
}

func workspaceOf(entry *state.Entry) commit.Workspace {
	return commit.Workspace{Root: entry.Workspace, StateDir: entry.Store.CommitsDir()}
}

func openSession(ctx context.Context, entry *state.Entry, log *slog.Logger, stream Stream) (*session, error) {
	table, err := openMountTable()
	if err != nil {
		return nil, err
	}
	s := &session{entry: entry, log: log, table: table}
	// Recovery comes first, so that the overlay never sees half a commit.
	if err := Recover(ctx, entry, stream); err != nil {
		return nil, err
	}
	hidden := hidingInWorkspace(entry, table)
	s.overlay, err = overlay.Open(overlay.Options{
		Dir: entry.Dir, Workspace: entry.Workspace, Log: log, Committing: workspaceOf(entry).Committing,
		Hidden: hidden.hides, ShowsAllBelow: hidden.showsAllBelow,
		Writable: entry.Policy.WritableFunc(), AboveWritable: entry.Policy.AboveWritable,
	})
	if errors.Is(err, fs.ErrNotExist) && !state.IsDir(entry.Workspace) {
		return nil, fmt.Errorf("cannot open the overlay %s: %w; move the workspace back, or delete the overlay with `patchfs rm --force %[1]s`", entry.Name, err)
	} else if err != nil {
		return nil, fmt.Errorf("cannot open the overlay %s: %w", entry.Name, err)
	}
	s.target = commit.Target{Workspace: workspaceOf(entry), Overlay: s.overlay, Name: entry.Name, Hidden: hidden.hides}
	recovery, err := s.target.Settle(ctx)
	if err == nil {
		stream.recovered(recovery)
		s.tracker, err = tracker.Open(s.overlay, tracker.Options{Dir: entry.HistoryDir(), Workspace: entry.Workspace})
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot open the overlay %s: %w", entry.Name, err), s.overlay.Close())
	}
	return s, nil
}

func (s *session) close() error { return errors.Join(s.tracker.Close(), s.overlay.Close()) }

// withSession opens an overlay that has no daemon. The caller holds the gate.
func withSession(ctx context.Context, entry *state.Entry, stream Stream, use func(*session) error) error {
	// While this command waited for the gate, the overlay may have been replaced.
	stored, err := entry.Store.Get(entry.Name)
	if err != nil {
		return err
	}
	if err := errors.Join(stored.CheckWorkspace(entry.Workspace), ctx.Err()); err != nil {
		return err
	}
	log, err := openLog(stored)
	if err != nil {
		return err
	}
	s, err := openSession(ctx, stored, log, stream)
	if err != nil {
		return err
	}
	return errors.Join(use(s), s.close())
}

// Recover finishes or rolls back a commit to entry's workspace that a crash cut
// short, whichever overlay made it. Every operation begins with it.
func Recover(ctx context.Context, entry *state.Entry, stream Stream) error {
	recovery, err := workspaceOf(entry).Recover(ctx)
	stream.recovered(recovery)
	return err
}

func (s Stream) recovered(recovery commit.Recovery) {
	if recovery.Overlay == "" {
		return
	}
	outcome := "rolled back"
	if recovery.Finished {
		outcome = "finished"
	}
	lines := []string{fmt.Sprintf("an interrupted commit or uncommit of %s was %s", recovery.Overlay, outcome)}
	for _, note := range recovery.Notes {
		lines = append(lines, note.String())
	}
	s.note(strings.Join(lines, "\n  "))
}

// changeHistory runs change while nothing else changes history.
func changeHistory[R any](c *call, change func() (R, error)) (R, error) {
	c.history.Lock()
	defer c.history.Unlock()
	return change()
}
