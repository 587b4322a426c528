package overlay

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"os"

	"patchfs/internal/durable"
	"patchfs/internal/journal"
)

// section is a part of a turn's file. Each is a length, a CRC-32C and a payload,
// so that a reader pays only for the one that it wants.
type section int

const (
	sectionTurn section = iota
	sectionChanges
	// sectionUndo holds the rows that the turn replaced.
	sectionUndo
	sectionCount
)

const sectionHeaderSize = 12

func writeSections(path string, sync bool, sections ...encoder) error {
	var parts []io.Reader
	for _, s := range sections {
		header := binary.LittleEndian.AppendUint64(nil, uint64(len(s.buf)))
		parts = append(parts, bytes.NewReader(binary.LittleEndian.AppendUint32(header, journal.Checksum(s.buf))), bytes.NewReader(s.buf))
	}
	return durable.Replace(path, io.MultiReader(parts...), sync)
}

// readSections returns the sections of a file from first up to, not including, end.
func readSections(path string, first, end section) ([]*decoder, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	damaged := fmt.Errorf("%s: %w: it fails its checksum", path, ErrDamaged)
	reader := bufio.NewReader(file)
	var sections []*decoder
	for part := range end {
		var header [sectionHeaderSize]byte
		_, err := io.ReadFull(reader, header[:])
		length := binary.LittleEndian.Uint64(header[:])
		if err != nil || length > uint64(info.Size()) {
			return nil, damaged
		}
		if part < first {
			_, _ = reader.Discard(int(length))
			continue
		}
		payload := make([]byte, length)
		if _, err := io.ReadFull(reader, payload); err != nil || journal.Checksum(payload) != binary.LittleEndian.Uint32(header[8:]) {
			return nil, damaged
		}
		sections = append(sections, &decoder{buf: payload})
	}
	return sections, nil
}
