package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/dustin/go-humanize/english"
	"golang.org/x/term"

	"patchfs/delta"
	"patchfs/internal/daemon"
)

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

func wantsColour() bool { return os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb" }

// text returns a writer to file that escapes control characters if file is a
// terminal. Each write must hold whole characters.
func (a *app) text(file *os.File) io.Writer {
	if isTerminal(file) {
		return escaper{file}
	}
	return file
}

type escaper struct{ to io.Writer }

func (e escaper) Write(data []byte) (int, error) {
	if _, err := io.WriteString(e.to, delta.Escape(string(data))); err != nil {
		return 0, err
	}
	return len(data), nil
}

// notef tells the user something that is not the command's result.
func (a *app) notef(format string, args ...any) {
	fmt.Fprintf(a.text(a.stderr), "patchfs: "+format+"\n", args...)
}

// report prints a command's result: value for --json, otherwise what write writes.
func (a *app) report(value any, write func(w io.Writer)) error {
	if a.json {
		return a.printJSON(value)
	}
	var text bytes.Buffer
	write(&text)
	_, err := a.text(a.stdout).Write(text.Bytes())
	return err
}

func (a *app) printJSON(value any) error { return writeJSON(a.stdout, value) }

func writeJSON(to *os.File, value any) error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		return err
	}
	if !isTerminal(to) {
		_, err := to.Write(text.Bytes())
		return err
	}
	// JSON leaves some characters raw that a terminal acts on. They can only be
	// in strings, where \u says the same.
	out := bufio.NewWriter(to)
	for _, r := range text.String() {
		if r == '\n' || strconv.IsPrint(r) {
			_, _ = out.WriteRune(r) // Flush reports the error
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(out, `\u%04x`, unit)
		}
	}
	return out.Flush()
}

// orEmpty keeps a list with nothing in it from becoming JSON's null.
func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}

func plural(n int, noun string) string { return english.Plural(n, noun, "") }

// stream shows an operation's notes.
func (a *app) stream() daemon.Stream {
	return daemon.Stream{Note: func(text string) { a.notef("%s", text) }}
}

// oneLine quotes text that would break a line or a column.
func oneLine(text string) string {
	if strings.ContainsFunc(text, unicode.IsControl) {
		return delta.Quote(text)
	}
	return text
}
