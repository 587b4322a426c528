package tests

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"patchfs/delta"
	"patchfs/engine"
	"patchfs/patchctl"
	"patchfs/tests/harness"
)

// turnEnv is a mounted overlay and the ways into its .turn directory.
type turnEnv struct {
	*harness.Env
	t      *testing.T
	client *patchctl.Client
}

func mountTurn(t *testing.T, flags ...string) turnEnv {
	t.Parallel()
	e := harness.New(t)
	e.Write(e.Workspace, map[string]string{"a.txt": "one\ntwo\n", "src/keep": "", "docs/keep": ""})
	e.Mount(flags...)
	client, err := patchctl.Find(filepath.Join(e.Mountpoint, "src"))
	harness.Check(t, err)
	return turnEnv{e, t, client}
}

func turnAdd(path, line string) string {
	return "*** Begin Patch\n*** Add File: " + path + "\n+" + line + "\n*** End Patch\n"
}

const turnEdit = "*** Begin Patch\n*** Update File: a.txt\n-two\n+TWO\n*** End Patch\n"

func (e turnEnv) openApply() *os.File {
	e.t.Helper()
	file, err := os.OpenFile(filepath.Join(e.Mountpoint, ".turn", "apply"), os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o666)
	harness.Check(e.t, err)
	e.t.Cleanup(func() { _ = file.Close() })
	return file
}

func (e turnEnv) write(file *os.File, text string, want error) {
	e.t.Helper()
	if _, err := file.WriteString(text); !errors.Is(err, want) {
		e.t.Fatalf("writing %.60q gave %v, want %v\n%s", text, err, want, e.Read(e.Mountpoint, ".turn/result"))
	}
}

func (e turnEnv) result(file *os.File) patchctl.Result {
	e.t.Helper()
	data, err := io.ReadAll(file)
	harness.Check(e.t, err)
	var result patchctl.Result
	harness.Check(e.t, json.Unmarshal(data, &result))
	return result
}

type turnEvent struct {
	Type, ID string
	Status   delta.Status
}

func (e turnEnv) events() []turnEvent {
	e.t.Helper()
	var events []turnEvent
	for line := range strings.Lines(e.Read(e.Mountpoint, ".turn/events")) {
		var event turnEvent
		harness.Check(e.t, json.Unmarshal([]byte(line), &event))
		events = append(events, event)
	}
	return events
}

// expectDeltas checks every request's outcome, and that each began and ended once.
func (e turnEnv) expectDeltas(want ...delta.Status) {
	e.t.Helper()
	span, err := e.client.Deltas()
	harness.Check(e.t, err)
	counts := map[turnEvent]int{}
	for _, event := range e.events() {
		counts[turnEvent{Type: event.Type, ID: event.ID}]++
	}
	var got []delta.Status
	for seq := span.First; seq <= span.Last; seq++ {
		record, err := e.client.Delta(seq)
		harness.Check(e.t, err)
		got = append(got, record.Status)
		if begins, ends := counts[turnEvent{Type: "begin", ID: record.ID}], counts[turnEvent{Type: "end", ID: record.ID}]; begins != 1 || ends != 1 {
			e.t.Errorf("request %q has %d begin and %d end events", record.ID, begins, ends)
		}
	}
	if !slices.Equal(got, want) {
		e.t.Fatalf("deltas are %v, want %v", got, want)
	}
}

func (e turnEnv) expectFile(path, want string) {
	e.t.Helper()
	got, err := os.ReadFile(filepath.Join(e.Mountpoint, path))
	if want == "" && errors.Is(err, os.ErrNotExist) {
		return
	}
	if err != nil || string(got) != want {
		e.t.Fatalf("%s holds %.80q (%v), want %.80q", path, got, err, want)
	}
}

func TestTurnAnyWriteSize(t *testing.T) {
	e := mountTurn(t)
	for _, size := range []int{1, 2, 7, 1 << 20} {
		name := fmt.Sprint(size)
		wrapped, err := json.Marshal(patchctl.Request{Patch: turnAdd(name+".json", `é"}\`)})
		harness.Check(t, err)
		stream := "\n" + turnAdd(name+".first", "é") + "\nEOF\n*** End Patch\n" + string(wrapped) + "\n" +
			strings.TrimSuffix(turnAdd(name+".last", "é"), "\n")
		file := e.openApply()
		for piece := range slices.Chunk([]byte(stream), size) {
			e.write(file, string(piece), nil)
		}
		e.expectFile(name+".first", "é\n")
		e.expectFile(name+".json", "é\"}\\\n")
		e.expectFile(name+".last", "é\n")
		harness.Check(t, file.Close())
	}
	e.expectDeltas(slices.Repeat([]delta.Status{delta.Applied}, 12)...)
}

func TestTurnDescriptorsDoNotMix(t *testing.T) {
	e := mountTurn(t)
	first, second, dropped := e.openApply(), e.openApply(), e.openApply()
	e.write(first, "*** Begin Patch\n*** Add File: first\n", nil)
	e.write(second, "*** Begin Patch\n*** Add File: second\n", nil)
	e.write(dropped, "*** Begin Patch\n*** Add File: dropped\n+0\n", nil)
	if err := dropped.Close(); !errors.Is(err, syscall.EINVAL) {
		t.Fatalf("closing an unfinished request gave %v", err)
	}
	e.Must(e.Root, "true") // A child closes its copies of the descriptors.
	e.write(second, "+2\n*** End Patch\n", nil)
	e.write(first, "+1\n*** End Patch\n", nil)
	if got := e.result(second).Changes; len(got) != 1 || got[0].Path != "second" || got[0].New != delta.BlobID([]byte("2\n")) {
		t.Errorf("the second descriptor read %+v", got)
	}
	e.expectFile("first", "1\n")
	e.expectFile("dropped", "")
	e.expectDeltas(delta.Aborted, delta.Applied, delta.Applied)
}

func TestTurnWriterMayStartChildren(t *testing.T) {
	e := mountTurn(t)
	file := e.openApply()
	e.write(file, "*** Begin Patch\n*** Add File: big\n", nil)
	// Each child closes its copy of the descriptor, some in the middle of a write.
	var children sync.WaitGroup
	defer children.Wait()
	children.Go(func() {
		for range 40 {
			e.Run(e.Root, "true")
		}
	})
	for range 40 {
		e.write(file, "+"+strings.Repeat("x", 1<<20)+"\n", nil)
	}
	e.write(file, "*** Delete File: absent\n*** End Patch\n", syscall.ECANCELED)
}

func TestTurnFailureIsOneRequest(t *testing.T) {
	e := mountTurn(t)
	file := e.openApply()
	// The kernel splits this write, so the error first shows as a short one.
	long := "*** Begin Patch\n*** Add File: big\n" + strings.Repeat("+line\n", 200_000) + "*** Delete File: absent\n*** End Patch\n"
	e.write(file, long, syscall.ECANCELED)
	e.write(file, "*** Begin Patch\n", nil)
	e.write(file, "wrong\n", syscall.EINVAL)
	e.write(file, "*** Add File: rest\n", syscall.EINVAL)
	e.write(file, "*** End Patch\n", syscall.EINVAL)

	// A buffered writer's retry is not a new request, but one after a change is.
	const remove = "*** Begin Patch\n*** Delete File: later\n*** End Patch\n"
	e.write(file, remove, syscall.ECANCELED)
	e.write(file, remove, syscall.ECANCELED)
	e.Write(e.Mountpoint, map[string]string{"later": "x"})
	e.write(file, remove, nil)
	harness.Check(t, file.Close())
	e.expectDeltas(delta.Failed, delta.Failed, delta.Failed, delta.Applied)
}

func TestTurnSizeLimit(t *testing.T) {
	e := mountTurn(t)
	file := e.openApply()
	e.write(file, "*** Begin Patch\n*** Add File: big\n", nil)
	line := "+" + strings.Repeat("x", 1<<20-2) + "\n"
	for range engine.MaxPatchSize>>20 - 1 {
		e.write(file, line, nil)
	}
	e.write(file, line, syscall.EFBIG)
	e.expectDeltas(delta.Failed)
}

func TestTurnKilledWriterOfDiff(t *testing.T) {
	e := mountTurn(t)
	// What has come so far is a valid diff, and the writer's death closes the descriptor.
	e.Run(e.Mountpoint, "bash", "-c", `{ printf -- '--- a/a.txt\n+++ b/a.txt\n@@ -1,2 +1,2 @@\n-one\n+1\n two\n'; kill -9 $$; } > .turn/apply`)
	e.expectFile("a.txt", "one\ntwo\n")
	e.expectDeltas(delta.Aborted)
}

func TestTurnEventsFollowAStream(t *testing.T) {
	e := mountTurn(t)
	tail := e.Command(e.Mountpoint, "tail", "-s", "0.02", "-n", "+1", "-f", ".turn/events")
	out, err := tail.StdoutPipe()
	harness.Check(t, err)
	harness.Check(t, tail.Start())
	lines := bufio.NewScanner(out)
	expect := func(kind, text string) {
		t.Helper()
		var event turnEvent
		if !lines.Scan() || json.Unmarshal(lines.Bytes(), &event) != nil || event.Type != kind || event.ID == "" || !strings.Contains(lines.Text(), text) {
			t.Fatalf("want a %s event with %q, got %q", kind, text, lines.Text())
		}
	}
	file := e.openApply()
	e.write(file, "*** Begin Patch\n", nil)
	expect("begin", "")
	e.write(file, "*** Add File: new.txt\n+early\n", nil)
	expect("preview", "early")
	e.expectFile("new.txt", "")
	e.write(file, "+late\n*** End Patch\n", nil)
	expect("preview", "late")
	expect("end", "applied")
	expect("turn_diff", "")
	harness.Check(t, tail.Process.Kill())
	_ = tail.Wait()
}

func TestTurnReaderKeepsOneVersion(t *testing.T) {
	e := mountTurn(t)
	e.Write(e.Mountpoint, map[string]string{"a.txt": "changed\n"})
	want := e.Read(e.Mountpoint, ".turn/diff")
	file, err := os.Open(filepath.Join(e.Mountpoint, ".turn/diff"))
	harness.Check(t, err)
	defer file.Close()
	e.Write(e.Mountpoint, map[string]string{"a.txt": "changed again\n"})
	if e.Read(e.Mountpoint, ".turn/diff") == want {
		t.Fatal("a new reader got the old diff")
	}
	info, err := file.Stat()
	harness.Check(t, err)
	if got, err := io.ReadAll(file); err != nil || string(got) != want || info.Size() != int64(len(want)) {
		t.Fatalf("read %q (%v) with size %d, want %q", got, err, info.Size(), want)
	}
}

func TestTurnRepeatedIDAtOnce(t *testing.T) {
	// With a hook the writers do not queue in the kernel, and so really overlap.
	e := mountTurn(t, "--pre-hook", "sleep 0.1")
	request := patchctl.Request{ID: "once", Patch: "*** Begin Patch\n*** Update File: a.txt\n@@\n+more\n*** End Patch"}
	var writers sync.WaitGroup
	for range 8 {
		writers.Go(func() {
			if result, err := e.client.Apply(request); err != nil || result.Seq != 1 {
				t.Errorf("got delta %d, %v", result.Seq, err)
			}
		})
	}
	writers.Wait()
	e.Unmount()
	e.Mount()
	_, err := e.client.Apply(request)
	harness.Check(t, err)
	e.expectFile("a.txt", "one\ntwo\nmore\n")
	e.expectDeltas(delta.Applied)
}

func TestTurnClient(t *testing.T) {
	e := mountTurn(t)
	if _, err := patchctl.Find(e.Workspace); !errors.Is(err, patchctl.ErrNoMount) {
		t.Errorf("finding a mount at the workspace gave %v", err)
	}
	// Bytes that JSON cannot hold, in a name and in content.
	e.Write(e.Mountpoint, map[string]string{"d\xe9/old": ""})
	latin1 := patchctl.Request{ID: "same", Cwd: "d\xe9", Patch: turnAdd("caf\xe9", "na\xefve")}
	verified, err := e.client.Verify(latin1)
	harness.Check(t, err)
	applied, err := e.client.Apply(latin1)
	harness.Check(t, err)
	e.expectFile("d\xe9/caf\xe9", "na\xefve\n")
	diff, err := e.client.DeltaDiff(applied.Seq)
	if err != nil || string(diff) != string(verified.Diff) || applied.Changes[0].Path != "d\xe9/caf\xe9" {
		t.Errorf("verified %+v\napplied %+v\n%s%v", verified, applied, diff, err)
	}

	if _, err := e.client.Exec(patchctl.Request{Argv: []string{"ls"}}); !errors.Is(err, syscall.ENOEXEC) {
		t.Errorf("exec of ls gave %v", err)
	}
	if next, err := e.client.NextTurn("one\nundo"); err != nil || next.Turn != 2 {
		t.Errorf("NextTurn gave turn %d, %v", next.Turn, err)
	}
	e.expectFile("d\xe9/caf\xe9", "na\xefve\n")
}

func TestTurnRequestsAsWindowsSavesThem(t *testing.T) {
	e := mountTurn(t)
	for endpoint, request := range map[string]string{
		"apply": fmt.Sprintf(`{"patch": %q}`, turnAdd("wrapped", "x")),
		"exec":  fmt.Sprintf(`["apply_patch", %q]`, turnAdd("called", "x")),
		"ctl":   "next caf\xe9",
	} {
		harness.Check(t, os.WriteFile(filepath.Join(e.Mountpoint, ".turn", endpoint), []byte("\ufeff"+request+"\r\n"), 0))
	}
	e.expectFile("wrapped", "x\n")
	e.expectFile("called", "x\n")
	const label = `"\"caf\\351\""`
	cliWant(t, e.Patchfs("log", "--json"), label)
	cliWant(t, e.Read(e.Mountpoint, ".turn/events"), label)
}

func TestTurnOtherUserAsRoot(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("only root can act as two users; make test runs this as root too")
	}
	e := mountTurn(t, "--allow-other")
	e.Sh(e.Root, `chmod o+x .. .; chmod 777 mnt/src`)
	as := func(patch string) harness.Result {
		return e.Run(e.Mountpoint, "setpriv", "--reuid=1234", "--regid=5678", "--clear-groups", "apply_patch", patch)
	}
	if result := as(turnAdd("src/dir/theirs", "x")); result.Code != 0 {
		t.Fatal(result)
	}
	if got := e.Must(e.Mountpoint, "stat", "-c", "%u:%g", "src/dir", "src/dir/theirs"); got != "1234:5678\n1234:5678\n" {
		t.Errorf("owners are %q", got)
	}
	if result := as(turnEdit); result.Code != 1 {
		t.Errorf("a patch changed a file that its writer cannot: %v", result)
	}
}

func TestTurnAbsolutePathInRun(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Write(e.Workspace, map[string]string{"src/keep": ""})
	e.Must(e.Workspace, "patchfs", "run", "--", "bash", "-ec",
		`printf %s "$1" > /.turn/apply; cd src; apply_patch "$2"; cd /tmp; ! apply_patch "$3"`, "bash",
		turnAdd(e.Workspace+"/raw", "x"), turnAdd(e.Workspace+"/dropin", "x"), turnAdd("outside", "x"))
	if got := e.Patchfs("diff", "--name-status"); got != "A\tdropin\nA\traw\n" {
		t.Errorf("changes are %q", got)
	}
}

func TestDropInRunsBeforeLibrariesStart(t *testing.T) {
	e := mountTurn(t)
	e.Vars = append(e.Vars, "GODEBUG=inittrace=1")
	const odd = "d\xe9 \"é\x7f\\"
	e.Write(e.Mountpoint, map[string]string{odd + "/keep": ""})
	result := e.Run(filepath.Join(e.Mountpoint, odd), "apply_patch", turnAdd("new", "x"))
	if result.Stdout != "Success. Updated the following files:\nA new\n" || !strings.Contains(result.Stderr, "init os ") {
		t.Fatal(result)
	}
	e.expectFile(odd+"/new", "x\n")
	if strings.Contains(result.Stderr, "init github.com/") || strings.Contains(result.Stderr, "init encoding/gob") {
		t.Errorf("libraries were initialised first; internal/dropin imports too much:\n%s", result.Stderr)
	}
	if outside := e.Run(e.Workspace, "apply_patch", turnAdd("new", "x")); outside.Code != 1 || !strings.Contains(outside.Stderr, "not inside a patchfs mount") {
		t.Errorf("outside a mount: %v", outside)
	}
}
