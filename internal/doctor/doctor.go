// Package doctor checks that a machine can run patchfs, and names the fix for
// whatever is missing.
package doctor

import (
	"fmt"

	"patchfs/internal/state"
)

// Level says how much a finding matters.
type Level string

// A warning means that patchfs works, though not as well as it could.
const (
	OK      Level = "ok"
	Warning Level = "warning"
	Failure Level = "failure"
)

// Finding is the outcome of one check.
type Finding struct {
	Check  string `json:"check"`
	Level  Level  `json:"level"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

func (f Finding) ok(format string, args ...any) Finding {
	f.Level, f.Detail = OK, fmt.Sprintf(format, args...)
	return f
}

func (f Finding) bad(level Level, fix, format string, args ...any) Finding {
	f.Level, f.Fix, f.Detail = level, fix, fmt.Sprintf(format, args...)
	return f
}

// Examine runs every check. trySandbox starts an empty sandbox.
func Examine(store state.Store, trySandbox func() error) []Finding {
	return []Finding{
		fuseDevice(),
		fusermount(),
		userNamespaces("/proc/sys"),
		bubblewrap(trySandbox),
		inotifyLimits("/proc/sys"),
		freeSpace(store.Dir),
		staleMounts(),
	}
}

// FUSE says what keeps this user from mounting, if it can tell.
func FUSE(allowOther bool) error {
	findings := []Finding{fuseDevice(), fusermount()}
	if allowOther {
		findings = append(findings, otherUsers())
	}
	for _, finding := range findings {
		if finding.Level == Failure {
			return fmt.Errorf("%s; %s", finding.Detail, finding.Fix)
		}
	}
	return nil
}
