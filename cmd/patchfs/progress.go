package main

import (
	"fmt"
	"os"
	"sync"
	"time"

	"patchfs/overlay/commit"
)

const (
	// progressInterval is also how long a commit must take to get a line at all.
	progressInterval = 100 * time.Millisecond
	eraseLine        = "\r\x1b[K"
)

// progressLine keeps one line of a terminal up to date, and is silent elsewhere.
type progressLine struct {
	terminal *os.File

	mu    sync.Mutex // guards due and drawn
	due   time.Time
	drawn bool
}

func newProgressLine(file *os.File) *progressLine {
	if !isTerminal(file) || os.Getenv("TERM") == "dumb" {
		return &progressLine{}
	}
	return &progressLine{terminal: file, due: time.Now().Add(progressInterval)}
}

func (p *progressLine) show(progress commit.Progress) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.terminal == nil || time.Now().Before(p.due) {
		return
	}
	p.due, p.drawn = time.Now().Add(progressInterval), true
	fmt.Fprintf(p.terminal, "%sWriting: %d of %d files, %s of %s", eraseLine,
		progress.Files, progress.TotalFiles, byteSize(progress.Bytes), byteSize(progress.TotalBytes))
}

func (p *progressLine) clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.drawn {
		fmt.Fprint(p.terminal, eraseLine)
	}
}
