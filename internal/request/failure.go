package request

import (
	"errors"
	"fmt"
	"syscall"

	"patchfs/delta"
	"patchfs/engine"
)

// failure is why a request did not succeed, in the terms of its record.
type failure struct {
	status  delta.Status
	cause   delta.Cause
	message string
}

func (f *failure) Error() string { return f.message }

var (
	errWriterKilled   = &failure{delta.Aborted, "", "the writer was killed, so nothing was applied"}
	errCancelled      = &failure{delta.Aborted, "", "the request was cancelled, so nothing was applied"}
	errStopping       = &failure{delta.Aborted, "", "patchfs is stopping, so nothing was applied; send the patch again once the overlay is mounted"}
	errUnfinishedJSON = &failure{delta.Aborted, delta.CauseMalformed, "the input ended inside the JSON request, so nothing was applied"}
	errTooLarge       = &failure{delta.Failed, delta.CauseTooLarge, "the request is over the limit of 256 MiB; split it up"}
	errChanged        = &failure{delta.Failed, delta.CauseMismatch, "the files changed while the patch waited, so it is no longer the change that was shown; send it again"}
)

func rejectedf(format string, args ...any) error {
	return &failure{delta.Rejected, delta.CauseRefused, "patch rejected: " + fmt.Sprintf(format, args...)}
}

func classify(err error) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	f := &failure{delta.Failed, delta.CauseIO, err.Error()}
	switch {
	case errors.Is(err, engine.ErrUnfinished):
		f.status, f.cause = delta.Aborted, delta.CauseMalformed
	case errors.Is(err, engine.ErrMalformed), errors.Is(err, engine.ErrImplicit):
		f.cause = delta.CauseMalformed
	case errors.Is(err, engine.ErrMismatch):
		f.cause = delta.CauseMismatch
	case errors.Is(err, engine.ErrRefused), errors.Is(err, syscall.EACCES), errors.Is(err, syscall.EPERM):
		f.status, f.cause = delta.Rejected, delta.CauseRefused
	case errors.Is(err, engine.ErrNotPatch):
		f.cause = delta.CauseNotAPatch
	case errors.Is(err, engine.ErrTooBig):
		f.cause = delta.CauseTooLarge
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		f.cause = delta.CauseNoSpace
	}
	return f
}

// recordOf returns the record of a request that ended with err.
func recordOf(err error) delta.Record {
	f := classify(err)
	return delta.Record{Status: f.status, Cause: f.cause, Error: f.message, Exact: true}
}
