package delta

import (
	"fmt"
	"strings"
	"time"
)

// Status is the outcome of a patch request.
type Status string

// The outcomes of a request. Only Applied changes files.
const (
	Applied  Status = "applied"
	Verified Status = "verified"
	Failed   Status = "failed"
	Rejected Status = "rejected"
	Aborted  Status = "aborted"
)

// Cause says why a request did not succeed, for programs to act on.
type Cause string

// The causes of failure.
const (
	CauseMalformed Cause = "malformed"
	CauseMismatch  Cause = "mismatch"
	CauseRefused   Cause = "refused"
	CauseNotAPatch Cause = "not-a-patch"
	CauseTooLarge  Cause = "too-large"
	CauseNoSpace   Cause = "no-space"
	CauseIO        Cause = "io"
)

// Op is what happened to one file.
type Op string

// The operations on a file. A move may also change the content.
const (
	Add    Op = "add"
	Update Op = "update"
	Delete Op = "delete"
	Move   Op = "move"
)

// Letter returns the letter that status and name-status listings use.
func (op Op) Letter() string {
	switch op {
	case Add:
		return "A"
	case Delete:
		return "D"
	case Move:
		return "R"
	default:
		return "M"
	}
}

// Change is one file's part in a record or a diff.
type Change struct {
	Op   Op   `json:"op"`
	Path Path `json:"path"`
	// To is the destination of a move.
	To Path `json:"to,omitempty"`
	// Old and New are empty where the file is absent or its bytes are unknown.
	Old ID `json:"old,omitempty"`
	New ID `json:"new,omitempty"`
	// Inexact says that one of the two versions can no longer be read.
	Inexact bool `json:"inexact,omitempty"`
}

// Record is the outcome of one patch request and exactly what it changed.
type Record struct {
	Seq      int       `json:"seq"`
	ID       string    `json:"id"`
	Turn     int       `json:"turn"`
	Time     time.Time `json:"time,omitzero"`
	Status   Status    `json:"status"`
	Cause    Cause     `json:"cause,omitempty"`
	Exact    bool      `json:"exact"`
	Error    string    `json:"error"`
	Warnings []string  `json:"warnings"`
	Changes  []Change  `json:"changes"`
	// Diff is set in the reply to a request that was only verified.
	Diff Text `json:"diff,omitempty"`
}

// WithLists returns the record with lists that are arrays in JSON, never null.
func (r Record) WithLists() Record {
	if r.Warnings == nil {
		r.Warnings = []string{}
	}
	if r.Changes == nil {
		r.Changes = []Change{}
	}
	return r
}

// Gist is one line for a list of records: the start of the error, or the first changes.
func (r Record) Gist() string {
	const named = 3
	if r.Error != "" {
		first, _, _ := strings.Cut(r.Error, "\n")
		return Escape(fmt.Sprintf("%.200s", first))
	}
	var names []string
	for _, change := range r.Changes[:min(len(r.Changes), named)] {
		names = append(names, change.Op.Letter()+" "+change.Name())
	}
	if more := len(r.Changes) - len(names); more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(names, ", ")
}
