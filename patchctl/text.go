package patchctl

import (
	"fmt"
	"strings"

	"patchfs/delta"
)

// Text describes the result as .turn/result does, less any diff. It is safe to
// show on a terminal.
func (r *Result) Text() string {
	var text strings.Builder
	switch {
	case r.Seq > 0:
		fmt.Fprintf(&text, "%s: delta %d, turn %d\n", r.Status, r.Seq, r.Turn)
	case r.Error != "":
		fmt.Fprintf(&text, "%s\n", r.Status)
	default:
		text.WriteString(string(r.Summary))
	}
	if r.Error != "" {
		fmt.Fprintln(&text, r.Error)
	}
	for _, change := range r.Changes {
		fmt.Fprintln(&text, change.Op.Letter(), change.Name())
	}
	for _, warning := range r.Warnings {
		fmt.Fprintln(&text, "warning:", warning)
	}
	return delta.Escape(text.String())
}
