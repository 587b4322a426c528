package request

import (
	"bytes"
	"encoding/json"
	"time"

	"patchfs/engine"
	"patchfs/patchctl"
)

// format is how a request is written, which decides where it ends.
type format int

const (
	// undecided is a request of which only white space has come.
	undecided format = iota
	formatPatch
	formatJSON
	formatScript
)

const (
	previewInterval = 500 * time.Millisecond
	// previewBytes bounds the text in one preview, so that a long stream costs linear time.
	previewBytes = 64 << 10
	// maxWrapperSize leaves room for the escapes in a patch of the largest size.
	maxWrapperSize = 2 * engine.MaxPatchSize
)

// leadingBlanks may come before a request. Some editors save a byte order mark.
const leadingBlanks = " \t\r\n\ufeff"

// incoming is one request while its bytes arrive.
type incoming struct {
	job
	format format
	// text holds every format but a raw patch, which goes to the parser.
	text    []byte
	parser  engine.Parser
	scanner jsonScanner
	// replyForm is how the writer wants to read the result.
	replyForm replyForm

	previewed time.Time
	// withheld says that lines have come since the last preview.
	withheld bool
}

// feed takes the next bytes, and returns how many belong to the request.
func (in *incoming) feed(data []byte) (n int, complete bool, err error) {
	defer func() { in.size += n }()
	if in.format == undecided {
		if in.format = in.detect(data); in.format == formatPatch {
			in.begin()
			// Only white space is held, which cannot be an error.
			_, _ = in.parser.Feed(in.text)
		}
	}
	switch in.format {
	case formatPatch:
		n, err = in.parser.Feed(data)
		in.withheld = in.withheld || bytes.IndexByte(data[:n], '\n') >= 0
		if in.parser.Done() || time.Since(in.previewed) >= previewInterval {
			in.preview()
		}
		return n, in.parser.Done(), err
	case formatJSON:
		return in.feedJSON(data)
	default:
		return len(data), false, in.hold(data, engine.MaxPatchSize)
	}
}

func (in *incoming) detect(data []byte) format {
	text := bytes.TrimLeft(data, leadingBlanks)
	isExec := in.endpoint == patchctl.EndpointExec
	switch {
	case len(text) == 0:
		return undecided
	case text[0] == '{', text[0] == '[' && isExec:
		return formatJSON
	case isExec:
		in.begin()
		return formatScript
	default:
		return formatPatch
	}
}

func (in *incoming) hold(data []byte, limit int) error {
	if len(in.text)+len(data) > limit {
		return errTooLarge
	}
	in.text = append(in.text, data...)
	return nil
}

func (in *incoming) feedJSON(data []byte) (n int, complete bool, err error) {
	n, complete = in.scanner.scan(data)
	if err := in.hold(data[:n], maxWrapperSize); err != nil {
		return n, false, err
	}
	in.text = bytes.TrimLeft(in.text, leadingBlanks)
	if complete && in.endpoint == patchctl.EndpointExec && in.isShellGroup() {
		in.begin()
		in.format = formatScript
		return n, false, nil
	}
	return n, complete, nil
}

// isShellGroup tells `{ a; b; }` and `[ -f x ]` from JSON, broken JSON included.
func (in *incoming) isShellGroup() bool {
	text := bytes.TrimSpace(in.text)
	return len(text) > 1 && text[1] == ' ' && !json.Valid(text)
}

func (in *incoming) preview() {
	if !in.withheld {
		return
	}
	if operations := in.parser.Preview(previewBytes); len(operations) > 0 {
		in.emitPreview(operations)
		in.previewed, in.withheld = time.Now(), false
	}
}

func (in *incoming) endsAtClose() bool {
	return in.format == formatScript || in.format == formatPatch && in.parser.Unified()
}

// carryOut takes the bytes so far as the whole request.
func (in *incoming) carryOut(caller *patchctl.Caller) patchctl.Result {
	in.caller = caller
	switch {
	case in.format == formatScript:
		return in.runCall(engine.RecognizeScript(string(in.text)))
	case in.format != formatJSON:
		in.preview()
		patch, err := in.parser.Finish()
		in.parser = engine.Parser{}
		return in.runPatch(patch, err)
	case !in.scanner.complete():
		return in.fail(errUnfinishedJSON)
	}
	in.collect()
	wrapped, err := decodeWrapper(in.text, in.endpoint)
	in.text, in.replyForm = nil, wrapped.Reply
	return in.runWrapped(wrapped.Request, err)
}
