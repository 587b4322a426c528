package commit

import (
	"context"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	reportInterval = 50 * time.Millisecond
	// The growth of a file this large is followed while it is copied.
	watchedSize = 32 << 20
)

// Stage is what a commit or an uncommit is busy with.
type Stage int

// The stages come in this order, and start again if the commit has to plan anew.
const (
	// Checking compares the changes with the workspace.
	Checking Stage = iota
	// Writing stages the new files.
	Writing
	// Saving keeps what uncommit needs.
	Saving
	// Finishing syncs, renames and clears away.
	Finishing
	// Stopping follows a cancellation. Work that is already renaming still completes.
	Stopping
)

// Progress counts the files and bytes that a stage has done. Only Writing and Saving count.
type Progress struct {
	Stage             Stage
	Files, TotalFiles int
	Bytes, TotalBytes int64
}

// A meter passes progress on, at a rate that a terminal can show.
type meter struct {
	report func(Progress)

	mu       sync.Mutex
	progress Progress
	reported time.Time
}

// begin starts a stage. Nothing follows Stopping.
func (m *meter) begin(stage Progress) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.report != nil && m.progress.Stage != Stopping {
		m.progress, m.reported = stage, time.Now()
		m.report(stage)
	}
}

// follow reports the cancellation of ctx. Nothing is reported once stop has returned.
func (m *meter) follow(ctx context.Context) (stop func()) {
	unfollow := context.AfterFunc(ctx, func() { m.begin(Progress{Stage: Stopping}) })
	return func() {
		unfollow()
		m.mu.Lock()
		defer m.mu.Unlock()
		m.report = nil
	}
}

func (m *meter) finish(size int64) { m.advance(1, size, true) }

func (m *meter) advance(files int, bytes int64, show bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.report == nil || m.progress.Stage == Stopping {
		return
	}
	m.progress.Files += files
	m.progress.Bytes += bytes
	if show && (m.progress.Files == m.progress.TotalFiles || time.Since(m.reported) >= reportInterval) {
		m.reported = time.Now()
		m.report(m.progress)
	}
}

// watch counts the bytes of out as the kernel copies them, until stop is called.
func (m *meter) watch(out *os.File, size int64) (stop func()) {
	if m.report == nil || size < watchedSize {
		return func() {}
	}
	done := make(chan struct{})
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for counted := int64(0); ; {
			select {
			case <-done:
				m.advance(0, -counted, false) // finish counts the whole file.
				return
			case <-time.After(reportInterval):
			}
			var st unix.Stat_t
			if unix.Fstat(int(out.Fd()), &st) == nil {
				written := min(st.Blocks*512, size)
				m.advance(0, written-counted, true)
				counted = written
			}
		}
	})
	return func() {
		close(done)
		watcher.Wait()
	}
}
