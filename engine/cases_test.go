package engine_test

import (
	"testing"

	"patchfs/tests/patchcase"
)

const casesFile = "testdata/patch-cases.json"

func TestRecordedCases(t *testing.T) {
	const usageError = 2 // the command's business, before there is a patch
	ran := 0
	for _, c := range patchcase.Load(t, casesFile) {
		if c.Exit == usageError {
			continue
		}
		ran++
		t.Run(c.Name, func(t *testing.T) {
			d := newDisk(t, c.Before)
			c.Check(t, string(d), d.command(t, c.Text(string(d))))
		})
	}
	if ran != 98 {
		t.Errorf("ran %d cases, want 98", ran)
	}
}
