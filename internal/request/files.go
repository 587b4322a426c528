package request

import (
	"fmt"
	"io/fs"
	"syscall"

	"patchfs/delta"
	"patchfs/engine"
	"patchfs/overlay"
)

// txFiles shows the engine the tree inside a transaction.
type txFiles struct{ *overlay.Tx }

func (f txFiles) Lstat(path string) (*engine.Info, error) {
	node, err := f.Lookup(path)
	if node == nil {
		return nil, err
	}
	info := &engine.Info{Mode: fileMode(node.Mode), Size: node.Size, Target: node.Target, UID: node.UID, GID: node.GID}
	if node.Nlink > 1 && !node.IsDir() {
		info.Inode = node.Ino
	}
	return info, nil
}

func fileMode(mode overlay.Mode) fs.FileMode {
	converted := fs.FileMode(mode) & fs.ModePerm
	if mode&syscall.S_ISVTX != 0 {
		converted |= fs.ModeSticky
	}
	switch {
	case mode.IsDir():
		converted |= fs.ModeDir
	case mode.IsSymlink():
		converted |= fs.ModeSymlink
	case !mode.IsRegular():
		converted |= fs.ModeIrregular
	}
	return converted
}

func takeSteps(tx *overlay.Tx, steps []engine.Step) error {
	for _, step := range steps {
		var err error
		switch perm := overlay.Mode(step.Perm.Perm()); step.Kind {
		case engine.StepWrite:
			err = tx.WriteFile(step.Path, step.Data, perm)
		case engine.StepRemove:
			err = tx.Remove(step.Path)
		case engine.StepRemoveDir:
			err = tx.RemoveDir(step.Path)
		case engine.StepRename:
			err = tx.Rename(step.Path, step.To)
		case engine.StepChmod:
			err = tx.Chmod(step.Path, perm)
		case engine.StepSymlink:
			err = tx.Symlink(step.Path, string(step.Data))
		}
		if err != nil {
			return fmt.Errorf("cannot change %s, so nothing was applied: %w", delta.Quote(step.Path), err)
		}
	}
	return nil
}
