package patchctl

import (
	"syscall"

	"patchfs/delta"
)

// Request is the JSON wrapper around a patch. Set one of Patch, PatchBase64,
// Argv and Script.
type Request struct {
	// ID comes back in the result, the delta and the events. A repeated ID gets
	// the first result, and nothing is applied twice.
	ID string `json:"id,omitempty"`
	// Cwd is the base of relative paths. The default is the mount's root.
	Cwd delta.Path `json:"cwd,omitempty"`

	// Patch is in the Codex language or a unified diff. JSON strings hold only
	// UTF-8, so the Client sends any other text as PatchBase64.
	Patch       string `json:"patch,omitempty"`
	PatchBase64 []byte `json:"patch_base64,omitempty"`
	// Argv and Script are the two forms of a command line, for exec.
	Argv   []string `json:"argv,omitempty"`
	Script string   `json:"script,omitempty"`

	// Roots are the sender's names for the mount, with which absolute paths may
	// start. Messages use the first.
	Roots []delta.Path `json:"roots,omitempty"`
	// Umask applies to new files. The default is that of the writing process.
	Umask *uint32 `json:"umask,omitempty"`
	// Codex asks for the rules of Codex's command: only its own language, a
	// repeated path taken in order, and any Environment ID ignored.
	Codex bool `json:"codex,omitempty"`
}

// Result is the reply to a request. That to a ctl command has no Seq.
type Result struct {
	delta.Record
	// Summary is what Codex prints for an applied patch, or what a ctl command did.
	Summary delta.Text `json:"summary,omitempty"`
}

// Error is a request that was answered, and did not succeed. It matches the
// errno that the write failed with.
type Error struct{ Record delta.Record }

func (e *Error) Error() string { return e.Record.Error }

// Unwrap returns the errno.
func (e *Error) Unwrap() error {
	if e.Record.Status == delta.Aborted && e.Record.Cause == "" {
		return syscall.ECONNABORTED
	}
	switch e.Record.Cause {
	case delta.CauseMalformed:
		return syscall.EINVAL
	case delta.CauseMismatch:
		return syscall.ECANCELED
	case delta.CauseRefused:
		return syscall.EPERM
	case delta.CauseNotAPatch:
		return syscall.ENOEXEC
	case delta.CauseTooLarge:
		return syscall.EFBIG
	case delta.CauseNoSpace:
		return syscall.ENOSPC
	default:
		return syscall.EIO
	}
}

// Err returns nil for a request that was applied or verified, else an *Error.
func (r *Result) Err() error {
	if r.Status == delta.Applied || r.Status == delta.Verified {
		return nil
	}
	return &Error{r.Record}
}
