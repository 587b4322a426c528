package main

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"patchfs/tests/harness"
)

func TestWrongResultsFailAndMissedTargetsShow(t *testing.T) {
	b, err := newBench(options{cache: t.TempDir(), rounds: 2, rows: regexp.MustCompile(""), contenders: []string{"two", "six"}})
	harness.Check(t, err)
	empty := &fixture{name: "empty", script: `touch f && seal`}
	table := b.measure(t.Context(), suite{
		sides: []side{
			{contender: contender{name: "two"}, fixture: empty, setup: `n=2`},
			{contender: contender{name: "six"}, fixture: empty, setup: `n=6`},
		},
		rows: []row{
			{name: "sound", unit: lines, want: []target{faster("two", "six", 2), within("six", "two", 2)}, step: step{
				run: `test ! -e left-over && touch left-over && echo $n`, check: `ls`,
			}},
			{name: "differs", unit: lines, step: step{run: `echo 1`, check: `echo $n`}, want: []target{under("six", 1)}},
			{name: "fails", unit: lines, step: step{run: `echo 1; test $n = 6`}},
		},
	})
	text, targets, short := table.markdown()
	for _, want := range []string{
		"| sound | 2.00 lines | 6.00 lines | two: 3.00x as fast as six (at least 2x): met<br>six: 3.00x of two (at most 2x): **short** |",
		"| differs | 1.00 lines | **failed** |  |",
		"| fails | **failed** | 1.00 lines |  |",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("no line %q in\n%s", want, text)
		}
	}
	if targets != 2 || short != 1 {
		t.Errorf("%d of %d targets are short, want 1 of 2", short, targets)
	}
	if failures := fmt.Sprint(errors.Join(table.failures...)); !strings.Contains(failures, `prints "6", but on two "2"`) {
		t.Errorf("the failures do not name the difference:\n%s", failures)
	}
}
