package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"
)

// A bench runs suites.
type bench struct {
	options
	env []string // of every session
}

// A cell holds the samples of one row on one side.
type cell struct {
	values, cpu []float64
	failed      bool
}

type place struct{ row, side string }

// A table is a suite, narrowed to the chosen rows and sides, and what was measured for it.
type table struct {
	suite
	cells    map[place]cell
	answers  map[answerKey]answer
	failures []error
}

// Sides that share a fixture must give the same answer to a row's check.
type answerKey struct {
	row     string
	fixture *fixture
}

type answer struct{ side, text string }

// measure runs s. A row that fails is noted in the table, and the others go on.
func (b *bench) measure(ctx context.Context, s suite) *table {
	t := &table{suite: b.narrow(s), cells: map[place]cell{}, answers: map[answerKey]answer{}}
	for round := range b.rounds {
		for turn := range t.sides {
			side := t.sides[(turn+round)%len(t.sides)]
			rows := slices.DeleteFunc(slices.Clone(t.rows), func(r row) bool {
				return r.once && round > 0 || r.only != nil && !slices.Contains(r.only, side.title())
			})
			if len(rows) == 0 || ctx.Err() != nil {
				continue
			}
			progress("%s, round %d: %s", s.name, round+1, side.title())
			if err := b.runRows(ctx, t, side, rows, round == 0); err != nil {
				t.failures = append(t.failures, fmt.Errorf("%s on %s: %w", s.name, side.title(), err))
			}
		}
	}
	return t
}

func (b *bench) narrow(s suite) suite {
	s.sides = slices.DeleteFunc(slices.Clone(s.sides), func(side side) bool {
		return !slices.Contains(b.contenders, side.name)
	})
	var rows []row
	needed := false
	for _, r := range slices.Backward(s.rows) {
		if needed = needed || b.rows.MatchString(r.name); needed {
			rows = slices.Insert(rows, 0, r)
			needed = r.follows
		}
	}
	if len(rows) < len(s.rows) {
		s.mean = nil // its target is for the whole set
	}
	s.rows = rows
	return s
}

func (b *bench) runRows(ctx context.Context, t *table, side side, rows []row, check bool) error {
	if err := b.prepare(append(t.needs, side.fixture)...); err != nil {
		return err
	}
	if side.mount == "" && side.name != ours || t.commits {
		if err := os.WriteFile(b.dirtyMark(side.fixture), nil, 0o644); err != nil {
			return err
		}
	}
	return b.session(side, func(sh *shell) error {
		defer context.AfterFunc(ctx, sh.kill)()
		var failures error
		for _, r := range rows {
			if r.peer.run != "" && side.name != ours {
				r.step = r.peer
			}
			at := place{r.name, side.title()}
			c := t.cells[at]
			err := c.sample(sh, r)
			if err == nil && check {
				err = t.check(sh, r, side)
			}
			if err != nil {
				c.failed = true
				failures = errors.Join(failures, fmt.Errorf("%s: %w", r.name, err))
			}
			t.cells[at] = c
		}
		return failures
	})
}

// session calls work with a shell in a fresh mount, and leaves nothing running or mounted.
func (b *bench) session(side side, work func(*shell) error) (err error) {
	scratch, fixture := filepath.Join(b.cache, "s"), filepath.Join(b.cache, side.fixture.name)
	cleanUp := func() error {
		err := stopDaemons(scratch)
		_ = os.Chmod(scratch+"/work/work", 0o700) // The kernel's overlayfs leaves it with mode 0.
		return errors.Join(err, os.RemoveAll(scratch))
	}
	if err := errors.Join(cleanUp(), os.MkdirAll(scratch+"/src", 0o755), os.Mkdir(scratch+"/run", 0o700)); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cleanUp()) }()
	sh, err := startShell(side.launcher, slices.Concat(b.env, []string{
		"S=" + scratch, "MNT=" + scratch + "/src", "OUT=" + scratch + "/out", "FIXTURE=" + fixture, "WS=" + fixture + "/src",
		"PATCHFS_STATE_DIR=" + scratch + "/state", "XDG_RUNTIME_DIR=" + scratch + "/run",
	}), scratch)
	if err != nil {
		return err
	}
	defer sh.close()
	enter := `cd "$WS"`
	if side.mount != "" {
		enter = side.mount + ` && cd "$MNT"`
	}
	// The sync keeps one side's unwritten data from slowing the next.
	for _, script := range []string{enter, side.setup, `sync -f "$S"`} {
		if _, err := sh.output(script); err != nil {
			return err
		}
	}
	return work(sh)
}

func (c *cell) sample(sh *shell, r row) error {
	for i := range max(r.repeat, 1) {
		if _, err := sh.output(fmt.Sprintf("I=%d\n%s", i, r.before)); err != nil {
			return err
		}
		cpuBefore, pid := sh.daemons()
		elapsed, err := sh.time(fmt.Sprintf("DAEMON=%d\n%s", pid, r.run), "out")
		if err != nil {
			return err
		}
		cpuAfter, _ := sh.daemons()
		value, cpu := milliseconds(elapsed), milliseconds(cpuAfter-cpuBefore)
		switch r.unit {
		case wall:
			if cpuAfter > 0 {
				c.cpu = append(c.cpu, cpu)
			}
		case daemonCPU:
			value = cpu
		default:
			printed, err := sh.output(`cat "$OUT"`)
			if err != nil {
				return err
			}
			if value, err = strconv.ParseFloat(printed, 64); err != nil {
				return err
			}
		}
		c.values = append(c.values, value)
	}
	return nil
}

func (t *table) check(sh *shell, r row, side side) error {
	text, err := sh.output(r.check)
	if err != nil {
		return err
	}
	key := answerKey{r.name, side.fixture}
	first, seen := t.answers[key]
	if !seen {
		t.answers[key] = answer{side.title(), text}
	} else if first.text != text {
		return fmt.Errorf("%s\nprints %.500q, but on %s %.500q", r.check, text, first.side, first.text)
	}
	return nil
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
