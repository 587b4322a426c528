package tracker

import (
	"bytes"
	"errors"
	"io"
	"sync"

	"patchfs/delta"
	"patchfs/overlay"
)

// fileWriter renders the files of one diff.
type fileWriter struct {
	*Tracker
	out      io.Writer
	opts     delta.Options
	renderer *delta.Renderer
	// movedTo maps the origins of borrowed files to where the diff leaves them.
	movedTo func() map[string]string
}

// newFileWriter asks for no more about each file than the diff will use.
func (t *Tracker) newFileWriter(out io.Writer, changes []overlay.Change, diff DiffOptions) fileWriter {
	var opts delta.Options
	switch {
	case diff.Format == Patch:
		opts.Binary = diff.Binary
	case diff.ListFiles:
		out = io.Discard
	case diff.Format == Stat:
		opts.Detail = delta.Counts
	default:
		opts.Detail = delta.Names
	}
	return fileWriter{t, out, opts, delta.NewRenderer(out, opts), sync.OnceValue(func() map[string]string {
		movedTo := map[string]string{}
		for _, c := range changes {
			if c.New != nil && c.New.Borrowed {
				movedTo[c.New.Origin] = c.Path
			}
		}
		return movedTo
	})}
}

// followCommit lets v find borrowed bytes after a commit has moved them in the
// workspace too. The node's stamp still vouches for what is found there.
func (w fileWriter) followCommit(v *delta.Version, n *overlay.Node) {
	if n == nil || !n.Borrowed {
		return
	}
	open := v.Open
	v.Open = func() (delta.Content, error) {
		content, err := open()
		if errors.Is(err, overlay.ErrGone) && w.movedTo()[n.Origin] != "" {
			moved := *n
			moved.Origin = w.movedTo()[n.Origin]
			if content, err := w.overlay.Content(&moved); err == nil {
				return content, nil
			}
		}
		return content, err
	}
}

// write renders one file. A large one is read once, not again each time that
// something else in the turn changes.
func (w fileWriter) write(p pair) (summary delta.FileSummary, differs bool, err error) {
	file := w.file(p)
	w.followCommit(file.Old, p.old)
	w.followCommit(file.New, p.new)
	if w.opts.Binary || !isLarge(p.old) && !isLarge(p.new) {
		return w.renderer.File(file)
	}
	key := fileKey{oldPath: p.oldPath, newPath: p.newPath, old: keyOf(p.old), new: keyOf(p.new), detail: w.opts.Detail}
	if p.old != nil {
		key.oldMode = p.old.Mode
	}
	if p.new != nil {
		key.newMode = p.new.Mode
	}
	rendered, ok := w.caches.files.Get(key)
	// Once borrowed bytes are gone, the diff says so whether or not it was cached.
	if !ok || !w.readable(p) {
		var text bytes.Buffer
		if summary, differs, err = delta.NewRenderer(&text, w.opts).File(file); err != nil {
			return summary, false, err
		}
		rendered = renderedFile{text.Bytes(), summary, differs}
		w.rememberID(key.old, file.Old)
		w.rememberID(key.new, file.New)
		if !summary.Inexact && text.Len() <= maxCachedFile {
			w.caches.files.Add(key, rendered)
		}
	}
	_, err = w.out.Write(rendered.text)
	return rendered.summary, rendered.differs, err
}

func isLarge(n *overlay.Node) bool { return n != nil && n.Size >= largeFile }

func (t *Tracker) rememberID(key contentKey, v *delta.Version) {
	if v != nil && v.Known != "" {
		t.caches.blobIDs.Add(key, v.Known)
	}
}
