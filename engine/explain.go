package engine

import (
	"fmt"
	"strings"
)

// maxWarnings keeps a result readable when a thousand chunks match loosely.
const maxWarnings = 50

type warnings struct {
	shown   []string
	omitted int
}

// admit reports whether one more warning is shown, and counts it if not.
func (w *warnings) admit() bool {
	if len(w.shown) == maxWarnings {
		w.omitted++
	}
	return len(w.shown) < maxWarnings
}

func (w *warnings) add(format string, args ...any) {
	if w.admit() {
		w.shown = append(w.shown, fmt.Sprintf(format, args...))
	}
}

func (w *warnings) list() []string {
	if w.omitted > 0 {
		return append(w.shown, fmt.Sprintf("and %d more warnings", w.omitted))
	}
	return w.shown
}

func (t target) unreadable(cause string) *Error {
	return newError(ErrMismatch, "Failed to read file to update %s: %s", t.absolute, cause)
}

func (t target) utf16Error(content string) *Error {
	cause := utf8Fault(content)
	if cause == "" {
		cause = "the file is UTF-16"
	}
	return t.unreadable(cause).withHelp("%s is encoded as UTF-16, which a patch cannot edit. Convert it to UTF-8 with iconv first.", t.name)
}

// blameEncoding gives a mismatch in a file that is not UTF-8 the message that Codex has for any such file.
func (t target) blameEncoding(content string, mismatch *Error) *Error {
	cause := utf8Fault(content)
	if cause == "" {
		return mismatch
	}
	return t.unreadable(cause).withHelp("%s is not UTF-8, so its lines are matched as bytes: use ASCII lines as context.\n%s", t.name, mismatch.Help)
}

func (t target) linesNotFound(sought pattern) *Error {
	var lines strings.Builder
	for n := 0; n < sought.length && lines.Len() <= maxEchoed; n++ {
		line, _ := sought.lines.nextOld()
		lines.WriteString("\n" + clip(line, maxEchoed))
	}
	return newError(ErrMismatch, "Failed to find expected lines in %s:%s", t.absolute, clip(lines.String(), maxEchoed))
}

// describeClosest tells where a missing pattern comes nearest to matching, and
// how it differs there. If it does match there, misplaced says why that is no use.
func (f *finder) describeClosest(sought pattern, from int, level leniency, misplaced string) string {
	if f.text.lines == 0 {
		return "the file is empty."
	}
	at := f.closest(sought, from)
	common := f.commonLines(sought, at, level)
	if common == sought.length {
		return fmt.Sprintf("its lines are at line %d, %s", at+1, misplaced)
	}
	var want string
	for range common + 1 {
		want, _ = sought.lines.nextOld()
	}
	have := "(the end of the file)"
	if rest := f.text.from(at + common); rest != "" {
		line, _ := f.text.cut(rest)
		want, line = fromDifference(want, line)
		have = quote(line)
	}
	return fmt.Sprintf("the closest place is line %d. The first difference is at line %d:\n  patch: %s\n  file:  %s",
		at+1, at+common+1, quote(want), have)
}

// fromDifference drops the start of two long lines, so that a quotation reaches where they differ.
func fromDifference(a, b string) (string, string) {
	if skip := commonPrefix(a, b) - maxQuoted/2; skip > 0 && max(len(a), len(b)) > maxQuoted {
		return "..." + clip(a[skip:], maxQuoted), "..." + clip(b[skip:], maxQuoted)
	}
	return a, b
}

// closest returns the start at which most of a pattern's text lines up with
// the file. Each line of the file votes for the start that it implies.
func (f *finder) closest(sought pattern, from int) int {
	// A few lines from the top suffice, and bound the work for each line of the file.
	const maxVoters, maxRepeats = 256, 8
	length := min(sought.length, maxVoters)
	offsets := make(map[uint64][]int, length)
	longest, longestOffset := "", 0
	for offset := range length {
		line, _ := sought.lines.nextOld()
		if h := f.hash(line, withPlainPunctuation); len(offsets[h]) < maxRepeats {
			offsets[h] = append(offsets[h], offset)
		}
		if line = strings.TrimSpace(line); len(line) > len(longest) {
			longest, longestOffset = line, offset
		}
	}
	// votes[start%length] counts for the starts that can still get votes.
	votes := make([]int, length)
	best, bestVotes := 0, 0
	vote := func(start, weight int) {
		if start < 0 || weight == 0 {
			return
		}
		votes[start%length] += weight
		if total := votes[start%length]; total > bestVotes || total == bestVotes && best < from {
			best, bestVotes = start, total
		}
	}
	for n, rest := 0, f.text.data; rest != ""; n++ {
		var line string
		line, rest = f.text.cut(rest)
		line = strings.TrimSpace(line)
		votes[n%length] = 0
		equals := offsets[f.hash(line, withPlainPunctuation)]
		for _, offset := range equals {
			vote(n-offset, len(line)+1)
		}
		if equals == nil {
			vote(n-longestOffset, similarity(line, longest))
		}
	}
	return best
}

// similarity counts the bytes that two lines share at their two ends.
func similarity(a, b string) int {
	shared := commonPrefix(a, b)
	for i, j := len(a)-1, len(b)-1; shared < min(len(a), len(b)) && a[i] == b[j]; i, j = i-1, j-1 {
		shared++
	}
	return shared
}

func commonPrefix(a, b string) int {
	n := 0
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}
