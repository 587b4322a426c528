package request

import (
	"bytes"

	"patchfs/engine"
	"patchfs/patchctl"
)

// session cuts what is written to one descriptor of apply, verify or exec into requests.
type session struct {
	replies
	endpoint patchctl.Endpoint

	// current is the request that is arriving, if any.
	current *incoming
	// trailer is set once a request has ended.
	trailer *engine.Trailer
	// failed is set while writes may still belong to a request that has failed.
	failed *failedWrite
}

func (s *session) Write(caller *patchctl.Caller, data []byte) error {
	return s.pipeline.whileOpen(func() error {
		revision := s.pipeline.Overlay.Revision
		if s.failed != nil && s.failed.owns(data, revision) {
			return s.failed.err
		}
		s.failed = nil
		cutShort, err := s.consume(caller, data)
		if err != nil {
			s.failed = &failedWrite{err: err, data: bytes.Clone(data), revision: revision()}
			s.failed.draining = cutShort && !hasEndMarker(data)
		}
		return err
	})
}

// consume stops at the first request that fails, and tells whether that was before its end.
func (s *session) consume(caller *patchctl.Caller, data []byte) (cutShort bool, err error) {
	for len(data) > 0 {
		if s.current == nil {
			if s.trailer != nil {
				if data = s.trailer.Skip(data); len(data) == 0 {
					break
				}
			}
			s.start()
		}
		n, complete, err := s.current.feed(data)
		switch {
		case err != nil:
			return true, s.finish(s.current.fail(err))
		case complete:
			if err := s.finish(s.current.carryOut(caller)); err != nil {
				return false, err
			}
		}
		data = data[n:]
	}
	return false, nil
}

func (s *session) start() {
	s.current = &incoming{job: job{pipeline: s.pipeline, endpoint: s.endpoint, wanted: s.pipeline.stopping}}
	s.pipeline.arriving.Store(s, nil)
}

func (s *session) finish(result patchctl.Result) error {
	s.pipeline.arriving.Delete(s)
	s.current.collect()
	s.form = s.current.replyForm
	s.current, s.trailer = nil, &engine.Trailer{}
	return s.reply(result)
}

// heldBack returns text after a request that has not yet shown whether it starts another.
func (s *session) heldBack() []byte {
	if s.trailer == nil {
		return nil
	}
	peek := *s.trailer
	return peek.Rest()
}

func (s *session) Progress() patchctl.Progress {
	progress := patchctl.Idle
	_ = s.pipeline.whileOpen(func() error { // Closing the pipeline ends every request.
		if s.current != nil && s.current.endsAtClose() {
			progress = patchctl.EndsAtClose
		} else if s.current != nil || len(s.heldBack()) > 0 {
			progress = patchctl.Unfinished
		}
		return nil
	})
	return progress
}

func (s *session) End(caller *patchctl.Caller) error {
	return s.end(func(in *incoming) patchctl.Result { return in.carryOut(caller) })
}

func (s *session) Abort() error {
	return s.end(func(in *incoming) patchctl.Result { return in.fail(errWriterKilled) })
}

func (s *session) end(conclude func(*incoming) patchctl.Result) error {
	return s.pipeline.whileOpen(func() error {
		if s.current == nil {
			rest := s.heldBack()
			s.start()
			if _, _, err := s.current.feed(rest); err != nil {
				return s.finish(s.current.fail(err))
			}
		}
		unfinished := !s.current.endsAtClose()
		err := s.finish(conclude(s.current))
		if err != nil && unfinished {
			s.failed = &failedWrite{err: err, draining: true}
		}
		return err
	})
}

func (s *session) TakeResult() []byte {
	s.failed = nil // A writer that reads the result knows where it stands.
	return s.replies.TakeResult()
}

// failedWrite keeps the rest of a failed request from being taken for a new one.
// Such bytes come in two ways. The kernel splits a large write and, if a later
// part fails, reports a short one, so the writer sends that part again; buffered
// writers retry at close, too. And a shell's printf writes line by line, on past
// any error.
type failedWrite struct {
	err error
	// data is the write that failed, at that revision of the overlay.
	data     []byte
	revision uint64
	// draining says that the request's end marker is still to come.
	draining bool
}

func (f *failedWrite) owns(data []byte, revision func() uint64) bool {
	if len(f.data) > 0 && bytes.HasPrefix(data, f.data) {
		// A whole request sent again is a new try if the files have changed since.
		return !opensRequest(data) || revision() == f.revision
	}
	if !f.draining || opensRequest(data) {
		return false
	}
	f.draining = !hasEndMarker(data)
	return true
}

func hasEndMarker(data []byte) bool {
	const marker = "*** End Patch"
	return bytes.HasPrefix(data, []byte(marker)) || bytes.Contains(data, []byte("\n"+marker))
}

// opensRequest reports whether a write is plainly the start of a request. A
// begin marker alone may be just the next line of a broken one.
func opensRequest(data []byte) bool {
	first, rest, _ := bytes.Cut(data, []byte("\n"))
	return bytes.HasPrefix(first, []byte(`{"`)) || bytes.HasPrefix(first, []byte(`["`)) ||
		len(rest) > 0 && bytes.HasPrefix(first, []byte("*** Begin Patch"))
}
