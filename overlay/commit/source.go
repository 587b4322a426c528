package commit

import (
	"bytes"
	"errors"
	"io"
	"os"

	"patchfs/overlay"
)

// content is the bytes of one version of a file.
type content interface {
	io.ReaderAt
	io.Closer
	Size() int64
	CopyTo(dst *os.File) error
}

// A source holds the bytes of the nodes in a plan: the overlay for a commit,
// and what that commit saved for an uncommit.
type source interface {
	// open fails with overlay.ErrGone if the bytes were not kept.
	open(n *overlay.Node) (content, error)
	sameContent(a, b *overlay.Node) (bool, error)
	// recognise tells whether the workspace file seen at name, which has n's
	// size, has n's bytes.
	recognise(n *overlay.Node, work *tree, name string, seen *sighting) (bool, error)
}

type overlaySource struct{ overlay *overlay.Overlay }

func (o overlaySource) open(n *overlay.Node) (content, error) {
	c, err := o.overlay.Content(n)
	if err != nil {
		return nil, err
	}
	return c, nil
}

func (o overlaySource) sameContent(a, b *overlay.Node) (bool, error) {
	same, err := o.overlay.SameContent(a, b)
	if errors.Is(err, overlay.ErrGone) {
		return false, nil
	}
	return same, err
}

func (o overlaySource) recognise(n *overlay.Node, work *tree, name string, seen *sighting) (bool, error) {
	stamp := n.Stamp
	if stamp == (overlay.Stamp{}) {
		stamp = overlay.Stamp{Ino: n.Ino, Mtime: n.Mtime}
	}
	if n.Borrowed && stamp.Ino == seen.number && stamp.Mtime == seen.Mtime {
		return true, nil
	}
	return compareWithFile(o, n, work, name)
}

func compareWithFile(src source, n *overlay.Node, work *tree, name string) (bool, error) {
	kept, err := src.open(n)
	if errors.Is(err, overlay.ErrGone) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer kept.Close()
	file, err := work.open(name)
	if err != nil {
		return false, asRace(name, err)
	}
	defer file.Close()
	chunk := min(kept.Size(), 256<<10)
	want, got := make([]byte, chunk), make([]byte, chunk)
	for offset := int64(0); offset < kept.Size(); offset += chunk {
		length := min(chunk, kept.Size()-offset)
		if n, err := kept.ReadAt(want[:length], offset); int64(n) < length {
			return false, err
		}
		read, err := file.ReadAt(got[:length], offset)
		if err != nil && !errors.Is(err, io.EOF) {
			return false, work.fail("read", name, err)
		}
		if !bytes.Equal(want[:length], got[:read]) {
			return false, nil
		}
	}
	return true, nil
}

func readContent(c content, data []byte) error {
	_, err := io.ReadFull(io.NewSectionReader(c, 0, c.Size()), data)
	return err
}

func readNode(src source, n *overlay.Node) ([]byte, error) {
	c, err := src.open(n)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	data := make([]byte, c.Size())
	return data, readContent(c, data)
}
