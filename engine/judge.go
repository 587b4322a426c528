package engine

import (
	"fmt"
	"slices"

	"patchfs/delta"
)

// Approval says when the owner is asked about a patch.
type Approval string

// The approval policies. The zero value never asks.
const (
	// ApprovalNever rejects what it cannot approve.
	ApprovalNever Approval = "never"
	// ApprovalOnRequest asks about what it cannot approve.
	ApprovalOnRequest Approval = "on-request"
	// ApprovalUntrusted asks about every patch.
	ApprovalUntrusted Approval = "untrusted"
)

// Policy is what the owner allows. Its functions take paths relative to the root.
type Policy struct {
	Approval Approval
	// Writable reports whether a path lies in a writable directory. If nil, all do.
	Writable func(path string) bool
	// Hidden reports whether a name is hidden. It is asked about parents too. If nil, none is.
	Hidden func(path string) bool
}

// Decision is the outcome of [Judge].
type Decision string

// The decisions.
const (
	Approve Decision = "approve"
	Ask     Decision = "ask"
	Reject  Decision = "reject"
)

// Verdict is a decision and, unless it approves, the reason.
type Verdict struct {
	Decision Decision
	Reason   string
}

func protectedNames() []string { return []string{".git", ".codex", ".agents"} }

// Judge decides whether an action may be applied. It is a pure function.
// Paths outside the tree never get this far, because [Verify] refuses them.
func Judge(action *Action, policy Policy) Verdict {
	if len(action.Changes) == 0 {
		return Verdict{Reject, "empty patch"}
	}
	protected := append(protectedNames(), action.protected...)
	objection := ""
	for _, change := range action.Changes {
		for _, path := range [...]string{change.Path, change.To} {
			switch {
			case path == "":
			case policy.hides(path):
				return Verdict{Reject, fmt.Sprintf("%q is hidden by the owner and cannot be written; use another path", path)}
			case objection == "":
				objection = policy.objection(path, protected)
			}
		}
	}
	switch {
	case objection == "" && policy.Approval == ApprovalUntrusted:
		return Verdict{Ask, "the approval policy is untrusted, so every patch needs approval"}
	case objection == "":
		return Verdict{Decision: Approve}
	case policy.Approval == ApprovalOnRequest || policy.Approval == ApprovalUntrusted:
		return Verdict{Ask, objection}
	}
	return Verdict{Reject, "writing outside of the project; rejected by user approval settings: " +
		objection + "; leave it out, or ask the owner to change it"}
}

func (p Policy) objection(path string, protected []string) string {
	if i := slices.IndexFunc(protected, func(dir string) bool { return delta.AtOrBelow(dir, path) }); i >= 0 {
		return fmt.Sprintf("%q is protected, like all of %q", path, protected[i])
	}
	if p.Writable != nil && !p.Writable(path) {
		return fmt.Sprintf("%q is outside the writable directories", path)
	}
	return ""
}

func (p Policy) hides(path string) bool {
	if p.Hidden == nil {
		return false
	}
	for i := range len(path) {
		if path[i] == '/' && p.Hidden(path[:i]) {
			return true
		}
	}
	return p.Hidden(path)
}
