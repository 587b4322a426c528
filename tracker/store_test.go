package tracker

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	"patchfs/delta"
	"patchfs/overlay"
)

func (f *fixture) record(id string, status delta.Status) delta.Record {
	f.t.Helper()
	rec, err := f.Record(delta.Record{ID: id, Status: status}, []byte("diff of "+id))
	must(f.t, err)
	return rec
}

func (f *fixture) readEvents() (events []Event) {
	f.t.Helper()
	data := make([]byte, f.EventsSize())
	_, err := f.ReadEvents(data, 0)
	must(f.t, err)
	for line := range bytes.Lines(data) {
		var event Event
		must(f.t, json.Unmarshal(line, &event))
		events = append(events, event)
	}
	return events
}

func TestRepeatedIDFindsTheFirstRealResult(t *testing.T) {
	f := newFixture(t, "")
	for _, id := range []string{"before the table is built", "after"} {
		f.record(id, delta.Verified)
		f.record(id, delta.Aborted)
		if _, found, err := f.DeltaByID(id); found || err != nil {
			t.Errorf("%s: found %v, %v", id, found, err)
		}
		first := f.record(id, delta.Failed)
		f.record(id, delta.Applied)
		if rec, _, err := f.DeltaByID(id); rec.Seq != first.Seq || err != nil {
			t.Errorf("%s: got %+v, %v", id, rec, err)
		}
	}
	f.reopen()
	if rec, _, err := f.DeltaByID("after"); rec.Seq != 7 || err != nil {
		t.Errorf("after reopening: %+v, %v", rec, err)
	}
	if _, err := f.Delta(9); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("delta 9: %v", err)
	}
}

func TestTornTailsAreDropped(t *testing.T) {
	for _, name := range []string{"deltas.index", "deltas.000001"} {
		for _, zeroed := range []bool{false, true} {
			for _, lost := range []int64{20, 40} {
				f := newFixture(t, "")
				f.record("whole", delta.Applied)
				f.record("torn", delta.Applied)
				f.close()
				path := f.path("history/" + name)
				info, err := os.Stat(path)
				must(t, err)
				must(t, os.Truncate(path, info.Size()-lost))
				if zeroed {
					must(t, os.Truncate(path, info.Size()+100))
				}
				f.open()
				if rec := f.record("next", delta.Applied); rec.Seq != 2 || f.text(f.DeltaDiff(1))+f.text(f.DeltaDiff(2)) != "diff of wholediff of next" {
					t.Errorf("%s less %d bytes: the next delta is %d", name, lost, rec.Seq)
				}
			}
		}
	}
}

func TestDamagedDeltaIsReported(t *testing.T) {
	f := newFixture(t, "")
	f.record("one", delta.Applied)
	f.record("two", delta.Applied)
	f.close()
	f.owner("sed -i 's/diff of one/diff of ONE/' ../history/deltas.000001")
	f.open()
	if _, err := f.DeltaDiff(1); !errors.Is(err, overlay.ErrDamaged) || f.text(f.DeltaDiff(2)) != "diff of two" {
		t.Errorf("got %v", err)
	}
}

func TestEveryBeginGetsOneEnd(t *testing.T) {
	f := newFixture(t, "")
	long := json.RawMessage(`"` + strings.Repeat("x", 20_000) + `"`)
	for _, event := range []Event{
		{Type: EventBegin, ID: "old"}, {Type: EventEnd, ID: "old"},
		{Type: EventBegin, ID: "lost"}, {Type: EventBegin, ID: "done"}, {Type: EventPreview, ID: "lost", Changes: long},
		{Type: EventEnd, ID: "done"}, {Type: EventBegin, ID: "recorded"},
	} {
		must(t, f.Emit(event))
	}
	f.record("recorded", delta.Applied)
	f.close()
	f.owner(`printf '{"type":"end","id":"lo' >> ../history/events`)
	f.open()
	f.reopen()

	var ends []string
	for _, event := range f.readEvents()[7:] {
		rec, err := f.Delta(event.Seq)
		must(t, err)
		ends = append(ends, string(event.Type)+" "+event.ID+" "+string(rec.Status))
	}
	if want := []string{"end lost aborted", "end recorded applied"}; !slices.Equal(ends, want) {
		t.Errorf("got %q, want %q", ends, want)
	}
}

func TestPatchAppliedJustBeforeACrashGetsItsDelta(t *testing.T) {
	for _, compacted := range []bool{false, true} {
		f := newFixture(t, "echo old > a")
		must(t, f.Emit(Event{Type: EventBegin, ID: "waiting"}))
		must(t, f.Emit(Event{Type: EventBegin, ID: "applied"}))
		f.edit(write("a", "new\n"), func(tx *overlay.Tx) error {
			tx.SetRequest("applied", []string{"a warning"})
			return nil
		})
		f.edit(write("a", "later\n"))
		if compacted {
			must(t, f.overlay.GC(0))
		}
		f.reopen()
		f.reopen()

		rec, found, err := f.DeltaByID("applied")
		must(t, err)
		if !found || rec.Status != delta.Applied || !rec.Exact || len(rec.Changes) != 1 || !slices.Equal(rec.Warnings, []string{"a warning"}) {
			t.Fatalf("got %+v", rec)
		}
		if diff := f.text(f.DeltaDiff(rec.Seq)); !strings.HasSuffix(diff, "-old\n+new\n") {
			t.Errorf("its diff is\n%s", diff)
		}
		if other, err := f.Delta(1); err != nil || other.ID != "waiting" || other.Status != delta.Aborted {
			t.Errorf("the request that changed nothing: %+v, %v", other, err)
		}
		if _, last := f.Deltas(); last != 2 {
			t.Errorf("there are %d deltas", last)
		}
	}
}
