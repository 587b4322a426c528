package commit

import (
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

// A meter passes progress on, at a rate that a terminal can show.
type meter struct {
	report func(Progress)

	mu       sync.Mutex
	progress Progress
	reported time.Time
}

// expect is called for every file before any work starts.
func (m *meter) expect(size int64) {
	m.progress.TotalFiles++
	m.progress.TotalBytes += size
}

func (m *meter) finish(size int64) { m.advance(1, size, true) }

func (m *meter) advance(files int, bytes int64, show bool) {
	if m.report == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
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
