package state

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"patchfs/delta"
	"patchfs/internal/durable"
)

const settingsFormat = 1

// settings is an Entry on disk. delta.Path keeps bytes that are not UTF-8.
type settings struct {
	Format     int        `json:"format"`
	Workspace  delta.Path `json:"workspace"`
	Mountpoint delta.Path `json:"mountpoint,omitempty"`
	Home       delta.Path `json:"home,omitempty"`
	Runtime    delta.Path `json:"runtime"`
	Policy     Policy     `json:"policy"`
}

func (e *Entry) settingsPath() string { return filepath.Join(e.Dir, "settings.json") }

// Exists reports whether the overlay has been stored.
func (e *Entry) Exists() bool {
	_, err := os.Lstat(e.settingsPath())
	return !errors.Is(err, fs.ErrNotExist)
}

func (e *Entry) load() error {
	path := e.settingsPath()
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return e.notFound()
	} else if err != nil {
		return fmt.Errorf("cannot read the overlay %s: %w", e.Name, err)
	}
	var stored settings
	err = json.Unmarshal(data, &stored)
	if stored.Format > settingsFormat {
		return fmt.Errorf("%s has format %d, and this patchfs knows only %d; use a newer patchfs", path, stored.Format, settingsFormat)
	}
	if err == nil && !filepath.IsAbs(string(stored.Workspace)) {
		err = errors.New("it names no workspace")
	}
	if err == nil {
		err = stored.Policy.Validate()
	}
	if err != nil {
		return fmt.Errorf("%s is damaged: %w; repair it, or delete the overlay with `patchfs rm --force %s`", path, err, e.Name)
	}
	e.Workspace, e.Mountpoint = string(stored.Workspace), string(stored.Mountpoint)
	e.Home, e.Runtime, e.Policy = string(stored.Home), string(stored.Runtime), stored.Policy
	return nil
}

// Save stores the entry, if it differs from what is stored. A new entry is
// durable only after Sync, so that a first mount does not wait for the disk.
func (e *Entry) Save() error {
	data, err := json.MarshalIndent(settings{
		Format:     settingsFormat,
		Workspace:  delta.Path(e.Workspace),
		Mountpoint: delta.Path(e.Mountpoint),
		Home:       delta.Path(e.Home),
		Runtime:    delta.Path(e.Runtime),
		Policy:     e.Policy,
	}, "", "  ")
	if err != nil {
		return err
	}
	data = append(data, '\n')
	path := e.settingsPath()
	old, err := os.ReadFile(path)
	if bytes.Equal(old, data) {
		return nil
	}
	replacing := err == nil
	return durable.Replace(path, bytes.NewReader(data), replacing)
}

// Sync makes the stored entry outlive a power cut.
func (e *Entry) Sync() error {
	return durable.Sync(e.settingsPath(), e.Dir, filepath.Dir(e.Dir))
}
