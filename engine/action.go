package engine

import "io/fs"

// Files is the tree that a patch is verified against. Paths are clean,
// slash-separated and relative to the root, which is ".". Verify resolves links
// itself, and asks only about names in directories that it has seen to exist.
type Files interface {
	// Lstat describes path without following a link. It returns nil if there is no such name.
	Lstat(path string) (*Info, error)
	// ReadFile returns a regular file's bytes. Neither side may change them afterwards.
	ReadFile(path string) ([]byte, error)
	// CountNames returns how many names a directory holds. It may stop counting at limit.
	CountNames(path string, limit int) (int, error)
}

// Info describes one file.
type Info struct {
	// Mode holds the type, the permissions and the sticky bit.
	Mode fs.FileMode
	Size int64
	// Target is a symbolic link's text.
	Target   string
	UID, GID uint32
	// Inode tells which names are hard links to one file. It is zero for a file with one name.
	Inode uint64
}

// Caller is the user whose permissions a patch must respect. The zero value is
// root, who may read and write anything.
type Caller struct {
	UID uint32
	// Groups holds the primary group and the supplementary ones.
	Groups []uint32
}

// LineEndings says which endings an Update in the Codex language writes.
type LineEndings string

// The line-ending modes. The zero value preserves.
const (
	// PreserveEndings leaves context lines alone and ends new lines as the file does.
	PreserveEndings LineEndings = "preserve"
	// LFEndings replaces each matched run, context too, with the patch's text and LF.
	LFEndings LineEndings = "lf"
)

// Options says where, and for whom, a patch is verified.
type Options struct {
	// Roots are the absolute paths at which the tree appears. Absolute paths and
	// link targets must lie under one of them. Messages use the first.
	Roots []string
	// Cwd is the base of relative paths: absolute, or relative to the root.
	Cwd string
	// Environment is the only Environment ID that a patch may name. If it is empty, the id is ignored.
	Environment string
	// AllowRepeats lets several operations act on one file, in order.
	AllowRepeats bool
	LineEndings  LineEndings
	Caller       Caller
	// Writable is the [Policy]'s. A directory outside it stays when a unified diff empties it.
	Writable func(path string) bool
}

// Action is a verified patch. Its paths are relative to the root, with every link resolved.
type Action struct {
	// Changes describes the patch, operation by operation. Each sees the result
	// of those before it. Updates of a file just written join that entry.
	Changes []Change
	// Steps carries it out. Apply them in order, all or nothing.
	Steps []Step
	// Warnings tell of loose or ambiguous matches and of files replaced.
	Warnings []string
	// Summary is what Codex prints on success, final newline included.
	Summary string

	// protected lists where the directories that Judge guards really are.
	protected []string
}

// Change is the effect of one operation.
type Change struct {
	Op   Op
	Path string
	// To is a move's destination.
	To string
	// Old is what was at Path. It is nil for an Add, unless that replaces a file.
	Old *Version
	// New is what is at Path, or at To, afterwards. It is nil for a Delete.
	New *Version
	// Replaced is what a move overwrites at To, if anything.
	Replaced *Version
}

// Version is one state of a file or a link.
type Version struct {
	// Mode holds the type and the permissions; for a new file, before the umask.
	Mode fs.FileMode
	// Data holds the file's bytes or the link's text, unless Unread is set.
	Data []byte
	// Unread is set if the patch did not need the bytes. They are then those
	// that [Files] holds at this path.
	Unread string
}

// StepKind is what a [Step] does.
type StepKind int

// The kinds of step. Those that create a name create its missing parents too.
const (
	// StepWrite puts Data in the file at Path, in place. A new file gets Perm less the umask.
	StepWrite StepKind = iota
	// StepRemove unlinks Path, which is not a directory.
	StepRemove
	// StepRename moves Path to To, which does not exist.
	StepRename
	// StepChmod sets the permissions of Path to Perm.
	StepChmod
	// StepSymlink creates Path, which does not exist, as a link with the text Data.
	StepSymlink
	// StepRemoveDir removes Path, an empty directory.
	StepRemoveDir
)

// Step is one write to the tree.
type Step struct {
	Kind     StepKind
	Path, To string
	Data     []byte
	Perm     fs.FileMode
}
