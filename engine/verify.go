package engine

import (
	"errors"
	"path"
	"strings"

	"patchfs/delta"
)

// Verify matches a patch against files and works out everything that it
// changes. An error that is not an [*Error] came from files.
func Verify(patch *Patch, files Files, opts Options) (*Action, error) {
	if id := patch.EnvironmentID; id != "" && opts.Environment != "" && id != opts.Environment {
		return nil, newError(ErrRefused, "patch rejected: it is for the environment %s, but this overlay is %q", quote(id), opts.Environment).
			withHelp("Apply it in that overlay, or remove its Environment ID line.")
	}
	if len(patch.operations)+len(patch.diffs) == 0 {
		return nil, newError(ErrRefused, "No files were modified.").withHelp("patch rejected: empty patch. It must add, update or delete a file.")
	}
	t, err := newTree(files, opts)
	if err != nil {
		return nil, err
	}
	v := verifier{tree: t, patch: patch, claimed: map[string]bool{}, written: map[*node]lastWrite{}}
	protected := t.protectedDirs()
	for i := range patch.operations {
		if err := v.operation(&patch.operations[i]); err != nil {
			return nil, err
		}
	}
	if err := v.unifiedDiff(); err != nil {
		return nil, err
	}
	return &Action{Changes: v.changes, Steps: t.steps, Warnings: v.warnings.list(), Summary: v.summary.String(), protected: protected}, nil
}

type verifier struct {
	*tree
	patch    *Patch
	changes  []Change
	warnings warnings
	summary  summary
	// claimed holds the paths that operations have acted on.
	claimed map[string]bool
	written map[*node]lastWrite
	// commitNumber counts the commits of a series. Each may act on a file once.
	commitNumber int
}

// lastWrite indexes the change and the step that gave a file its content.
type lastWrite struct{ change, step, commit int }

// writtenBefore reports whether this patch, or this commit of it, has written the file.
func (v *verifier) writtenBefore(n *node) bool {
	last, ok := v.written[n]
	return ok && last.commit == v.commitNumber
}

// claim refuses a second operation on one file, unless repeats are allowed.
// The entry is the name in the patch, and file is what a link there leads to.
func (v *verifier) claim(spelled string, entry, file place) error {
	if v.opts.AllowRepeats {
		return nil
	}
	if v.claimed[entry.path] || v.claimed[file.path] || v.writtenBefore(file.node) && file.node.Inode != 0 {
		return v.repeated(spelled)
	}
	v.claimed[entry.path], v.claimed[file.path] = true, true
	return nil
}

func (v *verifier) repeated(spelled string) error {
	return newError(ErrMalformed, "multiple operations target %s", v.absolute(spelled)).
		withHelp("Put all changes to that file in one operation, or send two patches.")
}

func (v *verifier) target(spelled string) target {
	return target{name: spelled, absolute: v.absolute(spelled), warnings: &v.warnings}
}

// Codex's words for what failed. Only a failed read names its cause.
const (
	failedRead   = "Failed to read file to update"
	failedWrite  = "Failed to write file"
	failedDelete = "Failed to delete file"
	failedUnlink = "Failed to remove original"
)

// failure turns a fault into an [Error] about a path of the patch. Other errors, and nil, pass through.
func (v *verifier) failure(what, spelled string, err error) error {
	f, ok := errors.AsType[*fault](err)
	if !ok {
		return err
	}
	message := what + " " + clip(v.absolute(spelled), maxEchoed)
	if what == failedRead {
		message += ": " + f.cause
	}
	return &Error{Kind: f.kind, Message: message, Help: f.help}
}

// protectedDirs finds where the protected directories are when they are links,
// or when .git is a file that points elsewhere. One that cannot be resolved is
// out of a patch's reach, and stays protected by its name.
func (t *tree) protectedDirs() []string {
	var dirs []string
	for _, name := range protectedNames() {
		at, err := t.resolve(name, true)
		if err != nil {
			continue
		}
		dirs = append(dirs, at.path)
		if name == ".git" && at.node != nil && at.node.Mode.IsRegular() && at.node.Size <= maxPathLength {
			if dir, ok := t.gitDir(at); ok {
				dirs = append(dirs, dir)
			}
		}
	}
	return dirs
}

func (t *tree) gitDir(gitFile place) (string, bool) {
	data, err := t.read(gitFile)
	dir, ok := strings.CutPrefix(strings.TrimSpace(string(data)), "gitdir: ")
	if dir = path.Clean(dir); ok && path.IsAbs(dir) {
		dir, ok = t.belowRoot(dir)
	}
	if err != nil || !ok || delta.AtOrBelow("..", dir) {
		return "", false
	}
	at, err := t.resolve(dir, true)
	return at.path, err == nil
}

// summary collects the lines of Codex's report.
type summary struct{ added, modified, deleted strings.Builder }

func (s *summary) note(op Op, spelled, to string) {
	group, letter := &s.modified, "M "
	switch op {
	case OpAdd:
		group, letter = &s.added, "A "
	case OpDelete:
		group, letter = &s.deleted, "D "
	case OpMove:
		spelled = to
	case OpUpdate:
	}
	group.WriteString(letter + spelled + "\n")
}

func (s *summary) String() string {
	return "Success. Updated the following files:\n" + s.added.String() + s.modified.String() + s.deleted.String()
}
