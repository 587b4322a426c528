// Package durable replaces and syncs patchfs's own files.
package durable

import (
	"errors"
	"io"
	"os"
	"path/filepath"
)

// Replace puts content at path in one step, so that a reader finds the old file
// or the whole new one. With sync, the new one is on disk when it returns.
func Replace(path string, content io.Reader, sync bool) error {
	draft, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if _, err = io.Copy(draft, content); err == nil && sync {
		err = draft.Sync()
	}
	if err = errors.Join(err, draft.Close()); err == nil {
		err = os.Rename(draft.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(draft.Name()))
	}
	if sync {
		return Sync(filepath.Dir(path))
	}
	return nil
}

// Sync waits until the files or directories at paths are on disk.
func Sync(paths ...string) error {
	for _, path := range paths {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		if err := errors.Join(file.Sync(), file.Close()); err != nil {
			return err
		}
	}
	return nil
}
