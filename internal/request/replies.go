package request

import (
	"bytes"
	"encoding/json"

	"patchfs/delta"
	"patchfs/patchctl"
)

// replies is the reading side of a session.
type replies struct {
	pipeline *Pipeline
	unread   *patchctl.Result
	form     replyForm
}

// replyForm is how a result is read back.
type replyForm string

const (
	replyJSON replyForm = ""
	// replyText is the exit code of Codex's command, as one digit, and then its output.
	replyText replyForm = "text"
	// replyTerminal is replyText with control characters escaped.
	replyTerminal replyForm = "terminal"
)

func (form replyForm) encode(result *patchctl.Result) []byte {
	if form != replyText && form != replyTerminal {
		return encodeLine(result)
	}
	text := "0" + string(result.Summary)
	if result.Err() != nil {
		text = "1" + result.Error + "\n"
	}
	if form == replyTerminal {
		text = delta.Escape(text)
	}
	return []byte(text)
}

// reply publishes a result, and returns the error for the writer.
func (r *replies) reply(result patchctl.Result) error {
	result.Record = result.Record.WithLists()
	r.unread = &result
	r.pipeline.latest.Store(&result)
	return result.Err()
}

// TakeResult does the encoding, which a writer that never reads is thus spared.
func (r *replies) TakeResult() []byte {
	r.pipeline.open.RLock() // Closing the pipeline may reply.
	defer r.pipeline.open.RUnlock()
	if r.unread == nil {
		return nil
	}
	reply := r.form.encode(r.unread)
	r.unread = nil
	return reply
}

func encodeLine[T delta.Record | *patchctl.Result | []delta.Change | []preview](value T) []byte {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // Every value of these types can be encoded.
	return line.Bytes()
}
