package delta

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestTextSurvivesJSON(t *testing.T) {
	for text, want := range map[Text]string{
		"café\n":     `"café\n"`,
		"caf\xe9\a":  `"\"caf\\351\\a\""`,
		`"caf\351"`:  `"\"\\\"caf\\\\351\\\"\""`,
		"":           `""`,
		`back\slash`: `"back\\slash"`,
	} {
		encoded, err := json.Marshal(text)
		must(t, err)
		var decoded Text
		must(t, json.Unmarshal(encoded, &decoded))
		if string(encoded) != want || decoded != text {
			t.Errorf("%q became %s, then %q", text, encoded, decoded)
		}
	}
}

func TestEscape(t *testing.T) {
	got := Escape("é\t\x1b[2J\r\x7f\xff\u009b\u202e\U000e0041\ufffd\n")
	if want := "é\t" + `\x1b[2J\r\x7f\xff\u009b\u202e\U000e0041` + "\ufffd\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTerminalWriterTakesAnySplit(t *testing.T) {
	const diff = "--- a/é\n@@ -1 +1 @@\n--- x\n+\x1b\n same\nend"
	for colour, want := range map[bool]string{
		false: strings.Replace(diff, "\x1b", `\x1b`, 1),
		true:  "\x1b[1m--- a/é\x1b[22m\n\x1b[36m@@ -1 +1 @@\x1b[0m\n\x1b[31m--- x\x1b[0m\n\x1b[32m+\\x1b\x1b[0m\n same\n\x1b[1mend\x1b[22m",
	} {
		var got strings.Builder
		w := NewTerminalWriter(&got, colour)
		for _, c := range []byte(diff) {
			_, err := w.Write([]byte{c})
			must(t, err)
		}
		must(t, w.Close())
		if got.String() != want {
			t.Errorf("got %q, want %q", got.String(), want)
		}
	}
}
