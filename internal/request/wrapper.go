package request

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"patchfs/delta"
	"patchfs/engine"
	"patchfs/internal/turndir"
	"patchfs/patchctl"
)

const (
	maxIDLength = 256
	maxRoots    = 8
)

// jsonScanner finds where a JSON object or array ends, in whatever pieces it
// comes. encoding/json can only pull its input, and judges the syntax afterwards.
type jsonScanner struct {
	depth             int
	inString, escaped bool
}

func (s *jsonScanner) complete() bool { return s.depth == 0 }

func (s *jsonScanner) scan(data []byte) (n int, complete bool) {
	for i, c := range data {
		switch {
		case s.escaped:
			s.escaped = false
		case s.inString:
			s.escaped, s.inString = c == '\\', c != '"'
		case c == '"':
			s.inString = true
		case c == '{' || c == '[':
			s.depth++
		case c == '}' || c == ']':
			if s.depth--; s.complete() {
				return i + 1, true
			}
		}
	}
	return len(data), false
}

// wrapper is a JSON request.
type wrapper struct {
	patchctl.Request
	Reply replyForm `json:"reply"`
}

// The clients' limit must be the engine's.
var _ [engine.MaxPatchSize]struct{} = [turndir.MaxPatchSize]struct{}{}

// decodeWrapper reads a JSON request. Even with an error, it returns the id if it can.
func decodeWrapper(text []byte, endpoint patchctl.Endpoint) (wrapper, error) {
	var r wrapper
	var err error
	if bytes.HasPrefix(bytes.TrimSpace(text), []byte("[")) {
		err = json.Unmarshal(text, &r.Argv)
	} else if err = json.Unmarshal(text, &r); err == nil {
		err = checkFieldNames(text)
	}
	if len(r.ID) > maxIDLength {
		return wrapper{}, malformedf("the id is longer than %d bytes", maxIDLength)
	}
	if err != nil {
		return r, malformedf(`%v; the form is {"id": "...", "cwd": "...", "patch": "..."}`, err)
	}
	return r, checkWrapper(&r, text, endpoint)
}

// skipped is a JSON value that is read without being kept, and written as null.
type skipped struct{}

func (*skipped) UnmarshalJSON([]byte) error { return nil }

func (skipped) MarshalJSON() ([]byte, error) { return []byte("null"), nil }

// checkFieldNames keeps an option that is not understood, say "dry_run", from
// being ignored. Only a json.Decoder can tell, and it copies its input several
// times over, so it gets the names alone.
func checkFieldNames(text []byte) error {
	var fields map[string]skipped
	if err := json.Unmarshal(text, &fields); err != nil {
		return err
	}
	names, err := json.Marshal(fields)
	if err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(names))
	decoder.DisallowUnknownFields()
	return decoder.Decode(&wrapper{})
}

func checkWrapper(r *wrapper, text []byte, endpoint patchctl.Endpoint) error {
	bodies := 0
	for _, length := range []int{len(r.Patch), len(r.PatchBase64), len(r.Argv), len(r.Script)} {
		bodies += min(length, 1)
	}
	switch {
	case bodies > 1:
		return malformedf(`give only one of "patch", "patch_base64", "argv" and "script"`)
	case bodies == 0 && endpoint != patchctl.EndpointExec && !r.Codex:
		return malformedf(`"patch" is missing or empty`)
	case endpoint != patchctl.EndpointExec && (r.Argv != nil || r.Script != ""):
		return malformedf(`"argv" and "script" are for .turn/exec; %s takes "patch"`, endpoint)
	case r.Umask != nil && *r.Umask > 0o777:
		return malformedf(`"umask" is %d, which is more than 511 (octal 777)`, *r.Umask)
	case r.Reply != replyJSON && r.Reply != replyText && r.Reply != replyTerminal:
		return malformedf(`"reply" may be %q or %q`, replyText, replyTerminal)
	case len(r.Roots) > maxRoots || slices.ContainsFunc(r.Roots, func(root delta.Path) bool { return !path.IsAbs(string(root)) }):
		return malformedf(`"roots" takes up to %d absolute paths`, maxRoots)
	case lostBytes(r, text):
		return malformedf(`it holds text that is not UTF-8; send such a patch as "patch_base64"`)
	}
	if len(r.PatchBase64) > 0 {
		r.Patch, r.PatchBase64 = string(r.PatchBase64), nil
	}
	if len(r.Patch)+len(r.Script) > engine.MaxPatchSize {
		return errTooLarge
	}
	return nil
}

// lostBytes reports whether decoding put U+FFFD in place of invalid UTF-8 or of
// half a surrogate pair, as encoding/json does without a word.
func lostBytes(r *wrapper, text []byte) bool {
	const replacement = string(utf8.RuneError)
	decoded := 0
	for _, s := range append([]string{r.Patch, r.Script, r.ID, string(r.Cwd)}, r.Argv...) {
		decoded += strings.Count(s, replacement)
	}
	if decoded == 0 {
		return false
	}
	return !utf8.Valid(text) || decoded > bytes.Count(text, []byte(replacement))+bytes.Count(bytes.ToLower(text), []byte(`\ufffd`))
}

func malformedf(format string, args ...any) error {
	return &failure{delta.Failed, delta.CauseMalformed, "invalid JSON request: " + fmt.Sprintf(format, args...)}
}
