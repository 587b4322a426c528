package main

import (
	"fmt"
	"os"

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
		progressbar.OptionClearOnFinish(),
	)}
}

// show gives each stage a share of the bar. It is never full, or it would not show again.
func (b progressBar) show(p commit.Progress) {
	const fileCost = 64 << 10 // bytes that take about as long as making a file
	done, total := p.Bytes+int64(p.Files)*fileCost, max(1, p.TotalBytes+int64(p.TotalFiles)*fileCost)
	label, percent := "Checking the workspace", int64(0)
	switch p.Stage {
	case commit.Writing:
		label, percent = fmt.Sprintf("Writing %d of %d files", p.Files, p.TotalFiles), 70*done/total
	case commit.Saving:
		label, percent = "Saving what uncommit needs", 70+20*done/total
	case commit.Finishing:
		label, percent = "Finishing", 90
	case commit.Stopping:
		label, percent = "Stopping safely", b.State().CurrentNum
	}
	b.Describe(label)
	_ = b.Set64(percent) // a terminal that has gone stops no commit
}
