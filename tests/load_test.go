package tests

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/bluekeyes/go-gitdiff/gitdiff"

	"patchfs/tests/harness"
)

var loadDuration = flag.Duration("load", 4*time.Second, "how long TestLoad runs; the long form is 10m")

const (
	loadWorkers   = 16
	loadWorkerVar = "PATCHFS_LOAD_WORKER" // makes TestLoad be the worker of that number
)

// TestLoad runs processes that write, rename, patch, mark turns and read diffs at once. Each counts up
// in files of its own, and announces every acknowledged count outside the mount, so that the others
// can tell a stale read.
func TestLoad(t *testing.T) {
	if id, err := strconv.Atoi(os.Getenv(loadWorkerVar)); err == nil {
		runLoadWorker(t, id)
		return
	}
	e := harness.New(t)
	e.SetTimeout(*loadDuration + 3*time.Minute)
	var shared strings.Builder
	for id := range loadWorkers {
		for _, name := range []string{"saved", "patched", "overwritten"} {
			e.Write(e.Root, map[string]string{fmt.Sprint("ws/", name, id): loadCount(0), fmt.Sprint("announced/", name, id): loadCount(0)})
		}
		e.Write(e.Workspace, map[string]string{fmt.Sprintf("dir%d-0/log", id): ""})
		fmt.Fprintf(&shared, "worker %d: %s", id, loadCount(0))
	}
	e.Write(e.Workspace, map[string]string{"shared": shared.String()})
	e.Mount()

	self, err := os.Executable()
	harness.Check(t, err)
	var workers sync.WaitGroup
	for id := range loadWorkers {
		worker := e.Command(e.Root, self, "-test.run=^TestLoad$", "-test.timeout=0", "-load="+loadDuration.String())
		worker.Env = slices.Concat(os.Environ(), worker.Env, []string{fmt.Sprint(loadWorkerVar, "=", id)})
		workers.Go(func() {
			if output, err := worker.CombinedOutput(); err != nil {
				t.Errorf("worker %d: %v\n%s", id, err, output)
			}
		})
	}
	workers.Wait()

	want := harness.ReadTree(t, e.Mountpoint)
	e.Unmount()
	e.Mount()
	harness.SameTree(t, want, harness.ReadTree(t, e.Mountpoint))
	e.Patchfs("commit")
	harness.SameTree(t, want, harness.ReadTree(t, e.Workspace))
}

// loadCount has a fixed width, so that counts compare as text.
func loadCount(n int) string { return fmt.Sprintf("%09d\n", n) }

type loadWorker struct {
	*testing.T
	id                       int
	random                   *rand.Rand
	writes, patches, renames int
}

func runLoadWorker(t *testing.T, id int) {
	w := &loadWorker{T: t, id: id, random: rand.New(rand.NewPCG(uint64(id), 1))}
	actions := []func(){w.save, w.overwrite, w.patch, w.renameDirectory, w.readOthers, w.readOthers, w.readDiff, w.markTurn}
	for end := time.Now().Add(*loadDuration); time.Now().Before(end); {
		for _, i := range w.random.Perm(len(actions)) {
			actions[i]()
		}
	}
}

func (w *loadWorker) read(path string) string {
	w.Helper()
	data, err := os.ReadFile(path)
	harness.Check(w, err)
	return string(data)
}

func (w *loadWorker) write(path string, flags int, text string) {
	w.Helper()
	file, err := os.OpenFile(path, os.O_WRONLY|flags, 0o644)
	harness.Check(w, err)
	_, err = file.WriteString(text)
	harness.Check(w, err)
	harness.Check(w, file.Close())
}

func (w *loadWorker) replace(path, text string) {
	w.write(path+".tmp", os.O_CREATE|os.O_EXCL, text)
	harness.Check(w, os.Rename(path+".tmp", path))
}

// announce checks this worker's own file, and lets the others expect that count.
func (w *loadWorker) announce(kind string, count int) {
	name := fmt.Sprint(kind, w.id)
	if got := w.read("mnt/" + name); got != loadCount(count) {
		w.Fatalf("%s holds %q after count %d was written", name, got, count)
	}
	w.replace("announced/"+name, loadCount(count))
}

func (w *loadWorker) save() {
	w.writes++
	w.replace(fmt.Sprint("mnt/saved", w.id), loadCount(w.writes))
	w.announce("saved", w.writes)
}

func (w *loadWorker) overwrite() {
	w.writes++
	w.write(fmt.Sprint("mnt/overwritten", w.id), 0, loadCount(w.writes))
	w.announce("overwritten", w.writes)
}

// patch sends its request in pieces. A lost update to the shared file makes the next one fail to match.
func (w *loadWorker) patch() {
	own, before, after := fmt.Sprint("patched", w.id), loadCount(w.patches), loadCount(w.patches+1)
	w.patches++
	text := fmt.Sprintf("*** Begin Patch\n*** Update File: %s\n-%s+%s*** Update File: shared\n-worker %d: %[2]s+worker %[4]d: %[3]s*** End Patch\n",
		own, before, after, w.id)
	request, err := os.OpenFile("mnt/.turn/apply", os.O_RDWR, 0)
	harness.Check(w, err)
	defer request.Close()
	for piece := range slices.Chunk([]byte(text), 20+w.random.IntN(100)) {
		_, err := request.Write(piece)
		harness.Check(w, err)
	}
	var result struct {
		Status  string
		Changes []struct{ Path string }
	}
	harness.Check(w, json.NewDecoder(request).Decode(&result))
	if got, want := fmt.Sprint(result), fmt.Sprintf("{applied [{%s} {shared}]}", own); got != want {
		w.Fatalf("the result is %s, want %s", got, want)
	}
	w.announce("patched", w.patches)
}

func (w *loadWorker) renameDirectory() {
	from, to := fmt.Sprintf("mnt/dir%d-%d", w.id, w.renames), fmt.Sprintf("mnt/dir%d-%d", w.id, w.renames+1)
	w.renames++
	w.write(from+"/log", os.O_APPEND, ".")
	harness.Check(w, os.Rename(from, to))
	if got := w.read(to + "/log"); got != strings.Repeat(".", w.renames) {
		w.Fatalf("%s/log holds %q after %d appends", to, got, w.renames)
	}
}

func (w *loadWorker) readOthers() {
	for _, kind := range []string{"saved", "patched", "overwritten"} {
		name := fmt.Sprint(kind, w.random.IntN(loadWorkers))
		announced := w.read("announced/" + name)
		// A read during a write in place may be torn, as on a disk. One that is stale stays so.
		if w.read("mnt/"+name) < announced {
			if got := w.read("mnt/" + name); kind != "overwritten" || got < announced {
				w.Fatalf("stale read of %s after %q was acknowledged; now it holds %q", name, announced, got)
			}
		}
	}
}

func (w *loadWorker) readDiff() {
	for _, name := range []string{"diff", "uncommitted"} {
		text := w.read("mnt/.turn/" + name)
		if _, _, err := gitdiff.Parse(strings.NewReader(text)); err != nil {
			w.Fatalf(".turn/%s: %v\n%s", name, err, text)
		}
		if line := fmt.Sprintf("+worker %d: %s", w.id, loadCount(w.patches)); name == "uncommitted" && w.patches > 0 && !strings.Contains(text, line) {
			w.Fatalf(".turn/uncommitted lacks %q:\n%s", line, text)
		}
	}
}

func (w *loadWorker) markTurn() { w.write("mnt/.turn/ctl", 0, "next\n") }
