package delta

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Text is a string of any bytes that survives JSON. Valid UTF-8 is written as
// it is. Anything else, and text that starts with a double quote, is written in
// the form that [Quote] gives.
type Text string

// Path is a slash-separated path relative to the workspace's root.
type Path = Text

// MarshalText implements [encoding.TextMarshaler].
func (t Text) MarshalText() ([]byte, error) {
	if s := string(t); !utf8.ValidString(s) || strings.HasPrefix(s, `"`) {
		return []byte(Quote(s)), nil
	}
	return []byte(t), nil
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (t *Text) UnmarshalText(data []byte) error {
	s := string(data)
	if strings.HasPrefix(s, `"`) {
		var err error
		if s, err = strconv.Unquote(s); err != nil {
			return fmt.Errorf("%q starts with a quote but is not a quoted string: %w", data, err)
		}
	}
	*t = Text(s)
	return nil
}

// Quote returns a path as git prints it: unchanged if it is plain ASCII,
// otherwise in double quotes with C escapes.
func Quote(path string) string {
	if !strings.ContainsFunc(path, func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' }) {
		return path
	}
	const special, letters = "\a\b\t\n\v\f\r\"\\", `abtnvfr"\`
	quoted := append(make([]byte, 0, len(path)+16), '"')
	for _, c := range []byte(path) {
		switch i := strings.IndexByte(special, c); {
		case i >= 0:
			quoted = append(quoted, '\\', letters[i])
		case c < ' ' || c > '~':
			quoted = append(quoted, '\\', '0'+c>>6, '0'+c>>3&7, '0'+c&7)
		default:
			quoted = append(quoted, c)
		}
	}
	return string(append(quoted, '"'))
}
