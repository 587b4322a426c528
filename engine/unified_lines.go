package engine

import (
	"io"
	"strings"
	"time"
)

const maxTimeLength = len("2006-01-02 15:04:05.999999999 -0700")

// lineReader hands gitdiff a diff line by line, with the headers in the one form
// that it reads. Of a hunk's lines gitdiff needs only the signs, so it does no
// harm if one is taken for a header.
type lineReader struct {
	io.Reader
	rest string
	// names is the rest of the "diff --git" line, until that file's first hunk.
	names string
	// padded is set once a line of this header has had spaces that belong to no name.
	padded bool
	// noPrefix is set if this header's names lack their a/ and b/.
	noPrefix bool
}

func (r *lineReader) ReadString(delimiter byte) (string, error) {
	end := strings.IndexByte(r.rest, delimiter) + 1
	if end == 0 {
		return "", io.EOF
	}
	line := r.rest[:end]
	r.rest = r.rest[end:]
	if tidied := r.tidy(line[:end-1]); tidied != line[:end-1] {
		return tidied + "\n", nil
	}
	return line, nil
}

func (r *lineReader) tidy(line string) string {
	if names, ok := strings.CutPrefix(line, gitHeader); ok {
		r.names, r.padded = names, false
		name, same := repeatedName(names)
		if r.noPrefix = same; same {
			return gitHeader + withPrefix("a/", name) + " " + withPrefix("b/", name)
		}
		return gitHeader + trimNames(names)
	}
	if isHunkHeader(line) {
		r.names, r.noPrefix = "", false
	}
	if !isHeaderLine(strings.TrimRight(line, " ")) {
		return line
	}
	if startsWithAny(line, []string{"rename ", "copy "}) {
		return r.tidyMove(line)
	}
	// Where a name in a "---" or "+++" line ends with a space, a tab or a quote follows it.
	if line = r.trim(line); !startsWithAny(line, []string{"--- ", "+++ "}) {
		return line
	}
	mark, name := line[:len("--- ")], withTab(line[len("--- "):])
	if r.noPrefix && headerName(line) != devNull {
		name = withPrefix("a/", name)
	}
	return mark + name
}

// isHeaderLine recognises the lines between "diff --git" and a file's content.
func isHeaderLine(line string) bool {
	return startsWithAny(line, []string{"--- ", "+++ ", "index ", "old mode ", "new mode ", "deleted file mode ", "new file mode ",
		"copy from ", "copy to ", "rename from ", "rename to ", "rename old ", "rename new ", "similarity index ", "dissimilarity index "})
}

// tidyMove takes a line such as "rename from NAME". Only the "diff --git" line
// can tell whether spaces at its end belong to the name.
func (r *lineReader) tidyMove(line string) string {
	_, rest, _ := strings.Cut(line, " ")
	side, name, _ := strings.Cut(rest, " ")
	if side == "from" {
		r.noPrefix = strings.HasPrefix(r.names, name+" ")
	}
	if !r.padded && (side == "from" && strings.Contains(r.names, name+" ") || side == "to" && strings.HasSuffix(r.names, name)) {
		return line
	}
	return r.trim(line)
}

func (r *lineReader) trim(line string) string {
	trimmed := strings.TrimRight(line, " ")
	r.padded = r.padded || trimmed != line
	return trimmed
}

// withTab restores the tab before a header's time, which a copy from a terminal turns into spaces.
func withTab(line string) string {
	words := strings.Fields(line[max(0, len(line)-maxTimeLength):])
	stamp := strings.Join(words[max(0, len(words)-3):], " ")
	name, ok := strings.CutSuffix(line, " "+stamp)
	if _, err := time.Parse("2006-01-02 15:04:05 -0700", stamp); !ok || err != nil || strings.Contains(name, "\t") {
		return line
	}
	return strings.TrimRight(name, " ") + "\t" + stamp
}

// trimNames drops the spaces after the names of a "diff --git" line, unless the first may end with one too.
func trimNames(names string) string {
	if trimmed := strings.TrimRight(names, " "); !strings.Contains(trimmed, "  ") {
		return trimmed
	}
	return names
}

// repeatedName recognises the names that git diff --no-prefix writes after "diff --git".
func repeatedName(names string) (name string, ok bool) {
	names = trimNames(names)
	half := len(names) / 2
	return names[:half], half > 0 && names[half] == ' ' && names[:half] == names[half+1:]
}

func withPrefix(prefix, name string) string {
	if quoted, ok := strings.CutPrefix(name, `"`); ok {
		return `"` + prefix + quoted
	}
	return prefix + name
}
