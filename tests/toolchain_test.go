package tests

import (
	"os"
	"testing"
	"time"

	"patchfs/tests/harness"
)

// A toolchainJob is real work that must give the same tree in a mount, once committed, as on a plain copy.
type toolchainJob struct {
	project, work string   // Bash
	skip          []string // names of files that differ from run to run on any disk
}

func (job toolchainJob) run(t *testing.T, e *harness.Env) {
	e.SetTimeout(10 * time.Minute)
	e.Sh(e.Workspace, job.project)
	// Tools record absolute paths, so the plain copy stands where the mount will.
	e.Must(e.Root, "cp", "-a", e.Workspace, e.Mountpoint)
	e.Sh(e.Mountpoint, bashAssertions+job.work)
	want := harness.ReadTree(t, e.Mountpoint, job.skip...)
	harness.Check(t, os.RemoveAll(e.Mountpoint))

	e.Mount()
	e.Sh(e.Mountpoint, bashAssertions+job.work)
	e.Patchfs("commit")
	harness.SameTree(t, want, harness.ReadTree(t, e.Workspace, job.skip...))
}

func TestToolchainGo(t *testing.T) {
	toolchainJob{
		// The module is three of Go's own packages, with their tests. Only the standard library is built ahead.
		project: `for package in container/list encoding/csv text/scanner; do cp -R "$(go env GOROOT)/src/$package" .; done
			chmod -R u+w .; rm */example_test.go; go mod init example.com/real
			echo 'package main; import "example.com/real/list"; func main() { print(list.New().PushBack(1).Value.(int)) }' >main.go
			go telemetry off; CGO_ENABLED=0 GOCACHE=~/std go build testing/internal/testdeps`,
		work: `mkdir tmp; cp -R ~/std tmp/cache; export CGO_ENABLED=0 GOCACHE=$PWD/tmp/cache GOTMPDIR=$PWD/tmp
			go build -o program .; is "$(./program 2>&1)" 1
			sed -i 's/PushBack(1)/PushBack(2)/' main.go; go build -o program .; is "$(./program 2>&1)" 2
			is "$(go test -vet=off ./... | grep -c ^ok)" 3; rm -r tmp`,
	}.run(t, harness.New(t))
}

func TestToolchainMake(t *testing.T) {
	toolchainJob{
		project: `echo '#define STEP 1' >step.h
			for n in $(seq 12); do printf '#include "step.h"\nint f%d(void) { return STEP; }\n' $n >f$n.c; done
			{ seq -f 'int f%g(void);' 12; echo 'int main(void) { return 0'; seq -f '+ f%g()' 12; echo '; }'; } >main.c
			printf '%s\n' 'CFLAGS = -MD' 'main: main.o lib.a' '-include *.d' \
				'lib.a: $(patsubst %.c,%.o,$(wildcard f*.c)); $(AR) rcsD $@ $(sort $^)' >Makefile`,
		work: `make -j 8; is "$(./main || echo $?)" 12; make -q
			sleep 0.05; sed -i s/1/2/ step.h; make -j 8; is "$(./main || echo $?)" 24; make -q`,
	}.run(t, harness.New(t))
}
