package state

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"patchfs/delta"
	"patchfs/engine"
)

// Policy is what the owner allows in one overlay.
type Policy struct {
	Approval engine.Approval `json:"approval"`
	// Writable lists directories from the workspace's root. Empty means all.
	Writable []delta.Path `json:"writable,omitempty"`
	// Hide lists globs, read as in .gitignore: one with no inner slash matches at any depth.
	Hide        []delta.Path       `json:"hide,omitempty"`
	LineEndings engine.LineEndings `json:"line_endings"`
	PreHook     delta.Path         `json:"pre_hook,omitempty"`
	PostHook    delta.Path         `json:"post_hook,omitempty"`
}

func defaultPolicy() Policy {
	return Policy{Approval: engine.ApprovalNever, LineEndings: engine.PreserveEndings}
}

// Equal reports whether two policies say the same.
func (p Policy) Equal(q Policy) bool {
	return p.Approval == q.Approval && p.LineEndings == q.LineEndings && p.PreHook == q.PreHook &&
		p.PostHook == q.PostHook && slices.Equal(p.Writable, q.Writable) && slices.Equal(p.Hide, q.Hide)
}

// Validate reports the first value that makes no sense.
func (p Policy) Validate() error {
	if !slices.Contains([]engine.Approval{engine.ApprovalNever, engine.ApprovalOnRequest, engine.ApprovalUntrusted}, p.Approval) {
		return fmt.Errorf("--approval takes never, on-request or untrusted, not %q", p.Approval)
	}
	if p.LineEndings != engine.PreserveEndings && p.LineEndings != engine.LFEndings {
		return fmt.Errorf("--line-endings takes preserve or lf, not %q", p.LineEndings)
	}
	for _, glob := range p.Hide {
		clean := filepath.Clean(strings.TrimLeft(string(glob), "/"))
		switch {
		case !doublestar.ValidatePattern(string(glob)):
			return fmt.Errorf("--hide %s is not a valid glob; close each [ and {, or put a backslash before it", glob)
		case clean == "." || !filepath.IsLocal(clean):
			return fmt.Errorf("--hide %s names nothing inside the workspace; give a glob such as .env or secrets/*.pem", glob)
		case strings.HasPrefix(string(glob), "!"):
			return fmt.Errorf("--hide %s: a glob cannot be negated; put a backslash before ! to match that character", glob)
		}
	}
	return nil
}

// WritableFunc returns the test for a path in a writable directory, or nil if
// all are.
func (p Policy) WritableFunc() func(path string) bool {
	if len(p.Writable) == 0 || slices.Contains(p.Writable, ".") {
		return nil
	}
	return func(path string) bool {
		return slices.ContainsFunc(p.Writable, func(dir delta.Path) bool { return delta.AtOrBelow(string(dir), path) })
	}
}

// AboveWritable reports whether a writable directory lies at or below dir.
func (p Policy) AboveWritable(dir string) bool {
	return slices.ContainsFunc(p.Writable, func(writable delta.Path) bool { return delta.AtOrBelow(dir, string(writable)) })
}

// HiddenFunc returns the test for a path that a glob matches, or that lies below one.
func (p Policy) HiddenFunc() func(path string) bool {
	patterns := make([]string, len(p.Hide))
	for i, glob := range p.Hide {
		pattern := strings.TrimRight(string(glob), "/")
		if !strings.Contains(pattern, "/") && pattern != "**" {
			pattern = "**/" + pattern
		}
		patterns[i] = filepath.Join(strings.TrimSuffix(strings.TrimLeft(pattern, "/"), "/**"), "**")
	}
	return func(path string) bool {
		return path != "." && slices.ContainsFunc(patterns, func(pattern string) bool { return doublestar.MatchUnvalidated(pattern, path) })
	}
}

// LiteralGlob returns the glob that matches only path.
func LiteralGlob(path string) string {
	return strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "]", `\]`, "{", `\{`, "}", `\}`).Replace(path)
}
