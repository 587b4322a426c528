package engine

import (
	"fmt"
	"strings"
)

// Kind is the class of an [Error]. Test for one with errors.Is.
type Kind string //nolint:errname // only its constants are used as errors

// The kinds of failure.
const (
	// ErrMalformed is a syntax error.
	ErrMalformed Kind = "malformed patch"
	// ErrUnfinished is a stream that ended inside a patch.
	ErrUnfinished Kind = "unfinished patch"
	// ErrMismatch is a patch that does not fit the files.
	ErrMismatch Kind = "patch does not match the files"
	// ErrRefused is a patch that is empty, or that reaches where it may not.
	ErrRefused Kind = "patch refused"
	// ErrNotPatch is a command line that is not a call to apply_patch.
	ErrNotPatch Kind = "not an apply_patch call"
	// ErrImplicit is a bare patch given where a command line belongs.
	ErrImplicit Kind = "patch without a call to apply_patch"
	// ErrTooBig is a patch over [MaxPatchSize] or a file over [MaxFileSize].
	ErrTooBig Kind = "over the size limit"
)

func (k Kind) Error() string { return string(k) }

// Error says why a patch failed. Its text quotes the patch and is not escaped
// for a terminal.
type Error struct {
	Kind Kind
	// Message is what Codex prints for the same failure, if it has one.
	Message string
	// Help says how to do better on the next try.
	Help string
}

// Error returns the message and, on further lines, the help.
func (e *Error) Error() string {
	if e.Help == "" {
		return e.Message
	}
	return e.Message + "\n" + e.Help
}

// Unwrap returns the error's kind.
func (e *Error) Unwrap() error { return e.Kind }

func newError(kind Kind, format string, args ...any) *Error {
	return &Error{Kind: kind, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) withHelp(format string, args ...any) *Error {
	e.Help = fmt.Sprintf(format, args...)
	return e
}

// Errors are stored and shown to models, so they repeat only so much input.
const (
	maxEchoed = 8 << 10
	maxQuoted = 200
)

func clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "..."
}

// quote shows a line so that its whitespace and stray bytes can be seen.
func quote(line string) string {
	// A letter with a combining accent looks just like the composed one, which does not match it.
	if strings.ContainsFunc(line, func(r rune) bool { return '\u0300' <= r && r <= '\u036f' }) {
		return fmt.Sprintf("%+q", clip(line, maxQuoted))
	}
	return fmt.Sprintf("%q", clip(line, maxQuoted))
}
