package main

import (
	"fmt"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"

	"patchfs/overlay/commit"
)

// progressBar shows a commit's course on a terminal, and is silent elsewhere.
type progressBar struct{ *progressbar.ProgressBar }

func newProgressBar(file *os.File) progressBar {
	return progressBar{progressbar.NewOptions(100,
		progressbar.OptionSetWriter(file),
		progressbar.OptionSetVisibility(isTerminal(file) && os.Getenv("TERM") != "dumb"),
		progressbar.OptionSetWidth(20),
		progressbar.OptionSetPredictTime(false),
		progressbar.OptionSetElapsedTime(false),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionClearOnFinish(),
	)}
}

func (b progressBar) show(p commit.Progress) {
	const fileCost = 64 << 10 // bytes that take about as long as making a file
	done, total := p.Bytes+int64(p.Files)*fileCost, p.TotalBytes+int64(p.TotalFiles)*fileCost
	b.Describe(fmt.Sprintf("Writing %d of %d files", p.Files, p.TotalFiles))
	// A full bar would never show again, and the last stages are still to come.
	_ = b.Set64(min(99, 100*done/max(total, 1))) // a terminal that has gone stops no commit
}
