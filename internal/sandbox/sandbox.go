// Package sandbox runs a command under bubblewrap, with an overlay in the
// workspace's place and nothing else real to write to.
//
// Three processes stand between the owner and the command. This one relays the
// terminal and signals; bwrap builds the namespaces; and the same binary, as
// process 1 inside (see [Stage]), starts the command and reports on it.
package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"patchfs/delta"
	"patchfs/internal/state"
)

// Options say what a sandbox protects and what it lets through.
type Options struct {
	// Workspace is the real directory. Like State, it holds no symlink.
	Workspace string
	// State lists patchfs's own directories, which Allow cannot expose.
	State []string
	// Allow lists real paths to make writable.
	Allow []string
	// NoNet leaves only a private loopback interface.
	NoNet bool
}

// Layers are the daemon's mounts that a sandbox is built from.
type Layers struct {
	Workspace string
	Turn      string
	Home      string // empty if [Sandbox.Home] is
}

// Sandbox is a checked set of options.
type Sandbox struct {
	// Home is the directory that needs a private layer. It is empty if the user
	// has none, or if the workspace holds it.
	Home string
	// Repository is the workspace's git data, if that lies outside the workspace.
	Repository string

	workspace string
	state     []string
	allowed   []string
	secrets   []string // hidden
	shown     []string // secrets that were allowed
	noNet     bool
	bwrap     string
}

// New checks the options. It starts and changes nothing.
func New(opts Options) (*Sandbox, error) {
	bwrap, err := findBwrap()
	if err != nil {
		return nil, err
	}
	if isSystemRoot(opts.Workspace) {
		return nil, fmt.Errorf("%s cannot be a sandbox's workspace; change to a project's directory or name one with -C", opts.Workspace)
	}
	s := &Sandbox{
		Repository: outerRepository(opts.Workspace),
		workspace:  opts.Workspace,
		state:      opts.State,
		noNet:      opts.NoNet,
		bwrap:      bwrap,
	}
	if home := directoryIn("HOME"); home != "" {
		s.secrets = secretsIn(home)
		if !isSystemRoot(home) && !state.Contains(s.workspace, home) {
			s.Home = home
		}
	}
	for _, path := range opts.Allow {
		if err := s.allow(path); err != nil {
			return nil, fmt.Errorf("cannot allow %s: %w", path, err)
		}
	}
	return s, nil
}

// HomeHidden lists the directories whose contents the home layer must not show.
// Covering them with mounts is not enough: a command could rename a parent in
// the layer and find them uncovered in its next run. The layer refuses that.
func (s *Sandbox) HomeHidden() []string {
	return slices.Concat(s.guarded(), s.secrets, s.shown)
}

// Tighten returns policy with the secrets that lie in the workspace hidden, less
// those that were allowed. No mount could hide them from a patch.
func (s *Sandbox) Tighten(policy state.Policy) state.Policy {
	policy.Hide = slices.Clone(policy.Hide)
	for _, secret := range slices.Concat(s.secrets, s.shown) {
		rel, ok := state.Within(s.workspace, secret)
		if !ok || rel == "." {
			continue
		}
		glob := delta.Path("/" + state.LiteralGlob(rel))
		if slices.Contains(s.shown, secret) {
			policy.Hide = slices.DeleteFunc(policy.Hide, func(hidden delta.Path) bool { return hidden == glob })
		} else if !slices.Contains(policy.Hide, glob) {
			policy.Hide = append(policy.Hide, glob)
		}
	}
	return policy
}

// guarded lists what no option can expose.
func (s *Sandbox) guarded() []string { return append([]string{s.workspace}, s.state...) }

func (s *Sandbox) allow(path string) error {
	path, err := state.RealPath(path)
	if err != nil {
		return err
	}
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s does not exist; create it first", path)
	} else if err != nil {
		return err
	}
	if i := slices.Index(s.secrets, path); i >= 0 {
		s.secrets, s.shown = slices.Delete(s.secrets, i, i+1), append(s.shown, path)
	}
	switch {
	case isSystemRoot(path):
		return errors.New("that would leave no sandbox; name the directories that the command needs")
	case slices.ContainsFunc(s.state, func(dir string) bool { return state.Contains(dir, path) }):
		return errors.New("patchfs keeps its own state there; name another path")
	case !state.Contains(s.workspace, path):
		s.allowed = append(s.allowed, path)
	case !slices.Contains(s.shown, path):
		return fmt.Errorf("only commit writes to the workspace %s; it is writable in the overlay without --allow", s.workspace)
	}
	return nil
}

func secretsIn(home string) []string {
	var secrets []string
	for _, name := range []string{".ssh", ".gnupg", ".aws"} {
		if path, err := state.RealPath(filepath.Join(home, name)); err == nil && !state.Contains(path, home) {
			secrets = append(secrets, path)
		}
	}
	return secrets
}

// directoryIn returns the real path of the directory that a variable names, if there is one.
func directoryIn(variable string) string {
	value := os.Getenv(variable)
	if !filepath.IsAbs(value) {
		return ""
	}
	dir, err := filepath.EvalSymlinks(value)
	if err != nil || !state.IsDir(dir) {
		return ""
	}
	return dir
}

// isSystemRoot reports whether replacing path would undo the sandbox itself.
func isSystemRoot(path string) bool { return path == "/" || state.Contains("/proc", path) }
