package engine_test

import (
	"strings"
	"testing"

	"patchfs/engine"
	"patchfs/tests/harness"
)

type editCase struct {
	name, file, patch, want string
	warning                 string
}

func checkEdits(t *testing.T, opts engine.Options, cases []editCase) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			action, err := oneFile(c.file).verify(c.patch, opts)
			harness.Check(t, err)
			if got := string(action.Changes[0].New.Data); got != c.want {
				t.Errorf("content = %q, want %q", got, c.want)
			}
			warnings := strings.Join(action.Warnings, "\n")
			if wantText(t, warnings, c.warning); c.warning == "" && warnings != "" {
				t.Errorf("unexpected warnings: %s", warnings)
			}
		})
	}
}

func TestChunks(t *testing.T) {
	checkEdits(t, engine.Options{}, []editCase{
		{"loose", "a\n  b\n", update("-b\n+c\n"), "a\nc\n", "chunk 1 matched loosely at line 2, ignoring indentation"},
		{"ambiguous", "x\ny\nx\n", update("-x\n+z\n"), "z\ny\nx\n", "applied at line 1 but also matches at line 3"},
		{"a unique header settles it", "h\nx\nx\n", update("@@ h\n-x\n+z\n"), "h\nz\nx\n", ""},
		{"insertion under a repeated header", "h\nh\n", update("@@ h\n+z\n"), "h\nz\nh\n", "ambiguous"},
		{"insertion under a header at the end", "h\nx\n", update("@@ h\n+z\n*** End of File\n"), "h\nx\nz\n", ""},
		{"insertion under an open last line", "a\nh", update("@@ h\n+z\n"), "a\nh\nz\n", ""},
		{"insertion before the next chunk", "h\nx\n", update("@@ h\n+z\n@@\n-x\n+y\n"), "h\nz\ny\n", ""},
		{"overlapping occurrences", "a\na\na\nb\n", update(" a\n-a\n b\n"), "a\na\nb\n", ""},
		{"stacked bare headers", "a\nb\n", update("@@\n@@ a\n-b\n+c\n"), "a\nc\n", ""},
		{"out of order under headers", "p\n1\nq\n2\n", update("@@ q\n-2\n+4\n@@ p\n-1\n+3\n"), "p\n3\nq\n4\n", "not in file order"},
		{"open last line as context", "a\nb", update("-a\n+c\n b\n"), "c\nb", ""},
		{"open last line replaced", "a\nb", update("-b\n+c\n"), "a\nc\n", ""},
		{"open last line removed, then an append", "a\nb", update("-b\n@@\n+c\n"), "a\nc\n", ""},
		{"insertion above a BOM's line", "\ufeffa\n", update("+z\n a\n"), "\ufeffz\na\n", ""},
		{"BOM spelled as context", "\ufeffa\nb\n", update(" \ufeffa\n-b\n+c\n"), "\ufeffa\nc\n", ""},
		{"BOM is not doubled", "\ufeffa\n", update("-a\n+\ufeffb\n"), "\ufeffb\n", ""},
		{"legacy bytes on both sides", "caf\xe9\n", update("-caf\xe9\n+th\xe9\n"), "th\xe9\n", ""},
		{"stray CR before CRLF", "a\rb\r\nc\r\n", update("-c\n+d\n"), "a\rb\r\nd\r\n", ""},
	})
}

func TestLFEndings(t *testing.T) {
	checkEdits(t, engine.Options{LineEndings: engine.LFEndings}, []editCase{
		{"CRLF", "a\r\nb\r\nc\r\n", update(" a\n-b\n+x\n"), "a\nx\nc\r\n", "trailing whitespace"},
		{"loose context is rewritten", "  a\nb\n", update(" a\n-b\n+x\n"), "a\nx\n", "indentation"},
		{"open last line as context", "a\nb", update("-a\n+x\n b\n"), "x\nb", ""},
		{"append after an open last line", "a", update(" a\n+b\n"), "a\nb\n", ""},
	})
}

func TestMismatchHelp(t *testing.T) {
	const source = "package p\n\nfunc a() {\n\treturn 1\n}\n\nfunc b() {\n\tx := 2\n\treturn x\n}\n"
	for _, c := range []struct {
		name, file, patch string
		want              []string
	}{
		{"stale line", source, update("@@\n-\treturn 1\n+\treturn 3\n@@\n func b() {\n-\tx := 5\n \treturn x\n"),
			[]string{"f: chunk 2 of 2", "closest place is line 7", "difference is at line 8", `patch: "\tx := 5"`, `file:  "\tx := 2"`}},
		{"typo in the only line", source, update("-func b( {\n"), []string{"closest place is line 7"}},
		{"part of a header", source, update("@@ func b\n-}\n"), []string{"context 'func b'", "line 7", "one whole line"}},
		{"ambiguous out of order", "x\nx\nb\n", update("-b\n@@\n-x\n"), []string{"chunk 2 of 2", "search starts at line 4"}},
		{"overlap out of order", "a\nb\nc\n", update(" b\n-c\n@@\n-a\n b\n"), []string{"cannot share lines"}},
		{"not at the end", "a\nb\n", update("-a\n*** End of File\n"), []string{"at line 1", "last lines of the file"}},
		{"runs past the end", "a\nb\n", update(" b\n-c\n"), []string{"closest place is line 2", "the end of the file"}},
		{"empty file", "", update("-a\n"), []string{"the file is empty"}},
		{"long lines", strings.Repeat("x", 999) + "old\n", update("-" + strings.Repeat("x", 999) + "new\n"), []string{`xold"`, `xnew"`}},
		{"UTF-16", "\xff\xfea\x00\n\x00", update("+b\n"), []string{"invalid utf-8 sequence of 1 bytes from index 0", "UTF-16"}},
		{"UTF-16 without a mark", "\x00a\x00b\x00\n", update("+b\n"), []string{"UTF-16"}},
		{"UTF-8 context in a legacy file", "caf\xe9\n", update("-café\n"), []string{"of 1 bytes from index 3", "not UTF-8"}},
		{"a stray last byte", "\xa0", update("-a\n"), []string{"of 1 bytes from index 0"}},
		{"a cut last character", "a\xe2\x82", update("-a\n"), []string{"incomplete utf-8 byte sequence from index 1"}},
		{"UTF-8 added to a legacy file", "\xe2\x82\n", update("+é\n"), []string{"of 2 bytes from index 0", "two encodings"}},
		{"legacy text added to a UTF-8 file", "é\n", update("+\xe9\n"), []string{"two encodings"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			_, err := oneFile(c.file).verify(c.patch, engine.Options{})
			wantError(t, err, engine.ErrMismatch, c.want...)
		})
	}
}
