// Command bench times the patchfs binary beside its peers and prints Markdown tables.
//
//	go run ./tests/bench -patchfs bin/patchfs
//	go run ./tests/bench -patchfs bin/patchfs -suites files -contenders plain,patchfs -rows 'rg|untar'
//
// It exits with 1 if a workload failed or gave a wrong result. A target that falls short is reported
// in its table and does not change the exit status. Started by root, it runs as nobody.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

var suites = []suite{
	filesSuite, coldSuite, patchesSuite, historySuite, longDiffSuite, manyTurnsSuite, commitSuite, ownerSuite, runSuite,
	agentSuite, toolsSuite, buildSuite, idleSuite, millionSuite, parallelSuite, wideSuite,
}

type options struct {
	binary, cache      string
	suites, contenders []string
	rows               *regexp.Regexp
	rounds             int
	small              bool
}

func main() {
	status, err := asUser(parseFlags())
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		status = 1
	}
	os.Exit(status)
}

func parseFlags() options {
	var suiteNames, contenderNames []string
	for _, s := range suites {
		suiteNames = append(suiteNames, s.name)
		for _, side := range s.sides {
			if !slices.Contains(contenderNames, side.name) {
				contenderNames = append(contenderNames, side.name)
			}
		}
	}
	opts := options{rows: regexp.MustCompile("")}
	flag.StringVar(&opts.binary, "patchfs", "bin/patchfs", "the `binary` to measure")
	flag.StringVar(&opts.cache, "cache", "", "the `directory` for fixtures and mounts, about 15 GB (default /var/tmp/patchfs-bench-UID)")
	flag.IntVar(&opts.rounds, "rounds", 3, "fresh mounts for each contender")
	flag.BoolVar(&opts.small, "small", false, "shrink the large inputs, to try the benchmark itself")
	choiceFlag(&opts.suites, "suites", suiteNames)
	choiceFlag(&opts.contenders, "contenders", contenderNames)
	flag.Func("rows", "run only the rows that match this `regexp`", func(pattern string) (err error) {
		opts.rows, err = regexp.Compile(pattern)
		return err
	})
	flag.Parse()
	return opts
}

// choiceFlag defines a flag that picks some of names, by default all.
func choiceFlag(chosen *[]string, flagName string, names []string) {
	*chosen = names
	flag.Func(flagName, "a `list` out of "+strings.Join(names, ",")+" (default all)", func(list string) error {
		*chosen = strings.Split(list, ",")
		for _, name := range *chosen {
			if !slices.Contains(names, name) {
				return fmt.Errorf("%q is not one of them", name)
			}
		}
		return nil
	})
}

func run(opts options) error {
	b, err := newBench(opts)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, unix.SIGTERM)
	defer stop()
	fmt.Println(b.heading())
	var failures []error
	targets, short := 0, 0
	for _, s := range suites {
		if !slices.Contains(opts.suites, s.name) {
			continue
		}
		t := b.measure(ctx, s)
		if ctx.Err() != nil {
			return errors.New("interrupted")
		}
		failures = append(failures, t.failures...)
		if len(t.cells) > 0 {
			text, judged, missed := t.markdown()
			fmt.Println(text)
			targets, short = targets+judged, short+missed
		}
	}
	fmt.Printf("%d of %d targets met.\n", targets-short, targets)
	return errors.Join(failures...)
}

func progress(format string, args ...any) { fmt.Fprintf(os.Stderr, "bench: "+format+"\n", args...) }
