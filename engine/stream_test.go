package engine_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"patchfs/engine"
	"patchfs/tests/harness"
	"patchfs/tests/patchcase"
)

// stream feeds text in pieces of one size, and returns the patch and what follows it.
func stream(text string, size int) (patch *engine.Patch, rest string, err error) {
	var p engine.Parser
	for text != "" && !p.Done() {
		n, err := p.Feed([]byte(text[:min(size, len(text))]))
		if err != nil {
			return nil, text, err
		}
		text = text[n:]
	}
	patch, err = p.Finish()
	return patch, text, err
}

func TestStreamCompletesWithoutNewline(t *testing.T) {
	var p engine.Parser
	text := strings.TrimSuffix(update(editA), "\n")
	if n, err := p.Feed([]byte(text)); n != len(text) || err != nil || !p.Done() {
		t.Errorf("Feed = %d, %v; done = %v", n, err, p.Done())
	}
}

func TestStreamStopsAtTheEnd(t *testing.T) {
	if _, rest, err := stream(update(editA)+"more", 1000); rest != "more" || err != nil {
		t.Errorf("rest = %q, error = %v", rest, err)
	}
}

func TestStreamFailsOnTheWriteWithTheError(t *testing.T) {
	const open = "*** Begin Patch\n*** Update File: f\n-a\n"
	for _, c := range [][3]string{
		{"\n", "prose\n", "first line"},
		{"", "prose", "first line"},
		{"", "\xff\xfe*\x00*\x00", "UTF-16"},
		{"", "*** Begin Patch\r*** End Patch\r", "CR alone"},
		{"", `*** Begin Patch\n*** End Patch`, "backslash"},
		{open, "*** End Patch.", "line 4"},
		{open, "stray\n", "line 4"},
		{open, "stray", "line 4"},
		{open + "*** End", " Pach", "line 4"},
		{open + "@@\n", "*** End Patch", "does not contain any lines"},
	} {
		var p engine.Parser
		_, err := p.Feed([]byte(c[0]))
		harness.Check(t, err)
		_, err = p.Feed([]byte(c[1]))
		wantError(t, err, engine.ErrMalformed, c[2])
	}
}

func TestStreamUnfinished(t *testing.T) {
	for _, text := range []string{"\n", "*** Begin", "*** Begin Patch\n*** Add File: f\n+a\n"} {
		_, _, err := stream(text, 3)
		wantError(t, err, engine.ErrUnfinished)
	}
}

func TestStreamSizeLimit(t *testing.T) {
	_, err := new(engine.Parser).Feed(make([]byte, engine.MaxPatchSize+1))
	wantError(t, err, engine.ErrTooBig, "256 MiB")
}

func TestTrailer(t *testing.T) {
	for text, want := range (names{
		"\n \r\nEOF\n*** End Patch\n":  "",
		"EOF":                          "",
		"  *** End Patch":              "",
		"\nEOF\n*** Begin Patch\n+x\n": "*** Begin Patch\n+x\n",
		"EOFx\n":                       "EOFx\n",
		"\n*** E":                      "*** E",
	}) {
		for _, size := range []int{1, 2, 100} {
			var trailer engine.Trailer
			var got []byte
			for piece := range slices.Chunk([]byte(text), size) {
				if got != nil {
					got = append(got, piece...)
				} else {
					got = trailer.Skip(piece)
				}
			}
			if got = append(got, trailer.Rest()...); string(got) != want {
				t.Errorf("%q in pieces of %d: %q starts a request, want %q", text, size, got, want)
			}
		}
	}
}

func TestPreview(t *testing.T) {
	var p engine.Parser
	_, err := p.Feed([]byte("*** Begin Patch\n*** Delete File: d\n*** Update File: u\n*** Move to: v\n" +
		" c\n-o\n+n\n@@ h\n+z\n*** End of File\n*** Add File: a\n+one\n+tw"))
	harness.Check(t, err)
	want := []engine.Preview{
		{Op: engine.OpDelete, Path: "d"},
		{Op: engine.OpMove, Path: "u", To: "v", Text: "@@\n-c\n-o\n+c\n+n\n@@ h\n+z\n*** End of File\n"},
		{Op: engine.OpAdd, Path: "a", Text: "one\n"},
	}
	if diff := cmp.Diff(want, p.Preview(1000)); diff != "" {
		t.Error(diff)
	}
	want[1].Text, want[1].Truncated, want[2].Text, want[2].Truncated = "@@\n-c\n", true, "", true
	if diff := cmp.Diff(want, p.Preview(8)); diff != "" {
		t.Error(diff)
	}
}

// FuzzParse checks that no text crashes the engine, and that a stream, however
// it is cut, reads a valid Codex patch as the whole text is read.
func FuzzParse(f *testing.F) {
	for _, c := range patchcase.Load(f, casesFile) {
		f.Add(strings.ReplaceAll(c.Patch, "f.txt", "f"), c.Before.Files["f.txt"], uint8(0))
	}
	f.Add("<<EOF\n"+strings.Replace(update(editA), "*** End", " *** End", 1)+"EOF", "a\n", uint8(200))
	f.Add(update(" *** End Patch\n\n"+editA), "*** End Patch\n\na\n", uint8(2))
	f.Add("--- a/f\n+++ b/f\n@@ -1,2 +1,2 @@\n a\n-b\n\\ No newline at end of file\n+c\n", "a\nb", uint8(9))
	f.Add("diff --git a/f b/g\nold mode 100644\nnew mode 100755\nrename from f\nrename to g\n", "", uint8(9))
	f.Add("diff --git a/l b/l\nnew file mode 120000\n--- /dev/null\n+++ b/l\n@@ -0,0 +1 @@\n+f\n\\ No newline at end of file\n", "", uint8(9))
	f.Add("From 1234567\ndiff --git f d/g \nrename from f\nrename to d/g\nFrom 1234568\ndiff --git a/d/g b/d\nrename from d/g \nrename to d\n", "", uint8(9))
	f.Fuzz(func(t *testing.T, text, file string, size uint8) {
		outcome := func(patch *engine.Patch) string {
			action, err := engine.Verify(patch, oneFile(file), engine.Options{AllowRepeats: size%2 == 0})
			if failure, ok := errors.AsType[*engine.Error](err); ok {
				return failure.Error()
			}
			harness.Check(t, err)
			result := action.Summary
			for _, step := range action.Steps {
				result += step.Path + "\x00" + string(step.Data)
			}
			return result
		}
		if patch, err := engine.Parse(text); err == nil {
			outcome(patch)
		}
		streamed, _, streamErr := stream(text, int(size)+1)
		whole, err := engine.ParseCodex(text)
		// Codex takes any last line that ends in EOF. A stream cannot know that a line is the last.
		last := strings.TrimSpace(text)
		if err != nil || strings.HasSuffix(last, "EOF") && !strings.HasSuffix(last, "\nEOF") {
			return
		}
		harness.Check(t, streamErr)
		if got, want := outcome(streamed), outcome(whole); got != want {
			t.Errorf("streamed: %q\nwhole: %q", got, want)
		}
	})
}
