package tracker

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"hash/fnv"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"patchfs/delta"
	"patchfs/overlay"
)

// Deltas are kept in two files, with all numbers little-endian.
//
//	deltas.index   the first delta's seq (8 bytes), then one slot for each delta
//	deltas.<seq>   each delta's JSON followed by its diff, named after that seq
//
// A delta exists once its slot is written, so the data goes first. Slots have a
// fixed size: opening the store and finding a delta read only what they need.
const (
	indexFile   = "deltas.index"
	dataPrefix  = "deltas."
	indexHeader = 8
	slotSize    = 48
)

// slot locates one delta in the data file.
type slot struct {
	Offset, RecordSize, DiffSize int64
	Turn                         int64
	// IDHash is zero unless the delta answers later requests with the same id.
	IDHash uint64
	// The sums are CRC-32s of the JSON and of the diff.
	RecordSum, DiffSum uint32
}

func (s slot) end() int64 { return s.Offset + s.RecordSize + s.DiffSize }

type deltaStore struct {
	dir string

	mu          sync.Mutex
	index, data *appendFile
	first       int
	// byID is built by the first request that has an id.
	byID map[uint64][]int
}

func openDeltaStore(dir string) (*deltaStore, error) {
	index, err := openAppendFile(filepath.Join(dir, indexFile))
	if err != nil {
		return nil, err
	}
	s := &deltaStore{dir: dir, index: index, first: 1}
	if err := s.recover(); err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

// recover opens the data file and drops a delta that was not written whole.
func (s *deltaStore) recover() error {
	header, err := s.index.read(0, indexHeader)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		s.index.size, header = 0, encodeHeader(1)
		err = s.index.add(header)
	}
	if err != nil {
		return err
	}
	s.first = max(int(binary.LittleEndian.Uint64(header)), 1)
	if s.data, err = openAppendFile(s.dataPath(s.first)); err != nil {
		return err
	}
	last, end := s.last(), int64(0)
	for ; last >= s.first; last-- {
		place, err := s.slot(last)
		if err == nil {
			_, err = s.record(last)
		}
		if err == nil && place.end() <= s.data.size {
			end = place.end()
			break
		} else if err != nil && !errors.Is(err, overlay.ErrDamaged) {
			return err
		}
	}
	return errors.Join(s.index.cut(s.slotOffset(last+1)), s.data.cut(end))
}

func encodeHeader(first int) []byte { return binary.LittleEndian.AppendUint64(nil, uint64(first)) }

func (s *deltaStore) dataPath(first int) string {
	return filepath.Join(s.dir, fmt.Sprintf("%s%06d", dataPrefix, first))
}

func (s *deltaStore) last() int                { return s.first + int((s.index.size-indexHeader)/slotSize) - 1 }
func (s *deltaStore) slotOffset(seq int) int64 { return indexHeader + int64(seq-s.first)*slotSize }

func (s *deltaStore) close() error {
	if s.data == nil {
		return s.index.Close()
	}
	return errors.Join(s.index.Close(), s.data.Close())
}

func (s *deltaStore) add(rec delta.Record, diff []byte) (seq int, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	rec.Seq, rec.Diff = s.last()+1, ""
	encoded, err := json.Marshal(rec)
	if err != nil {
		return 0, err
	}
	place := slot{
		Offset: s.data.size, RecordSize: int64(len(encoded)), DiffSize: int64(len(diff)), Turn: int64(rec.Turn),
		RecordSum: crc32.ChecksumIEEE(encoded), DiffSum: crc32.ChecksumIEEE(diff),
	}
	// A dry run or a request that never finished must not stop the real one.
	if rec.ID != "" && rec.Status != delta.Verified && rec.Status != delta.Aborted {
		place.IDHash = hashID(rec.ID)
	}
	if err := s.data.add(encoded, diff); err != nil {
		return 0, err
	}
	if err := s.index.add(encodeSlots([]slot{place})); err != nil {
		return 0, errors.Join(err, s.data.cut(place.Offset))
	}
	s.remember(rec.Seq, place)
	return rec.Seq, nil
}

func hashID(id string) uint64 {
	hash := fnv.New64a()
	hash.Write([]byte(id))
	return hash.Sum64() | 1
}

func (s *deltaStore) remember(seq int, place slot) {
	if s.byID != nil && place.IDHash != 0 {
		s.byID[place.IDHash] = append(s.byID[place.IDHash], seq)
	}
}

func encodeSlots(slots []slot) []byte {
	encoded, _ := binary.Append(nil, binary.LittleEndian, slots) // A slot has a fixed size.
	return encoded
}

func (s *deltaStore) slots(from, count int) ([]slot, error) {
	encoded, err := s.index.read(s.slotOffset(from), int64(count)*slotSize)
	if err != nil {
		return nil, err
	}
	slots := make([]slot, count)
	return slots, binary.Read(bytes.NewReader(encoded), binary.LittleEndian, slots)
}

func (s *deltaStore) allSlots() ([]slot, error) { return s.slots(s.first, s.last()+1-s.first) }

func (s *deltaStore) slot(seq int) (slot, error) {
	if seq < s.first || seq > s.last() {
		return slot{}, fmt.Errorf("delta %d: %w", seq, fs.ErrNotExist)
	}
	slots, err := s.slots(seq, 1)
	if err != nil {
		return slot{}, err
	}
	return slots[0], nil
}

func (s *deltaStore) checked(seq int, offset, size int64, sum uint32) ([]byte, error) {
	data, err := s.data.read(offset, size)
	if errors.Is(err, io.ErrUnexpectedEOF) || err == nil && crc32.ChecksumIEEE(data) != sum {
		return nil, damagedDelta(seq, s.dir)
	}
	return data, err
}

func damagedDelta(seq int, dir string) error {
	return fmt.Errorf("delta %d in %s: %w; the files are unaffected, and `patchfs gc` drops old deltas", seq, dir, overlay.ErrDamaged)
}

func (s *deltaStore) record(seq int) (rec delta.Record, err error) {
	place, err := s.slot(seq)
	if err != nil {
		return rec, err
	}
	encoded, err := s.checked(seq, place.Offset, place.RecordSize, place.RecordSum)
	if err == nil && (json.Unmarshal(encoded, &rec) != nil || rec.Seq != seq) {
		err = damagedDelta(seq, s.dir)
	}
	return rec, err
}

func (s *deltaStore) diff(seq int) ([]byte, error) {
	place, err := s.slot(seq)
	if err != nil {
		return nil, err
	}
	return s.checked(seq, place.Offset+place.RecordSize, place.DiffSize, place.DiffSum)
}

func (s *deltaStore) find(id string) (delta.Record, bool, error) {
	if s.byID == nil {
		slots, err := s.allSlots()
		if err != nil {
			return delta.Record{}, false, err
		}
		s.byID = make(map[uint64][]int, len(slots))
		for i, place := range slots {
			s.remember(s.first+i, place)
		}
	}
	for _, seq := range s.byID[hashID(id)] {
		if rec, err := s.record(seq); err != nil || rec.ID == id {
			return rec, err == nil, err
		}
	}
	return delta.Record{}, false, nil
}

// dropBefore removes the deltas that precede the first one of turn or later.
func (s *deltaStore) dropBefore(turn int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	kept, err := s.allSlots()
	if err != nil {
		return err
	}
	first, start := s.first, int64(0)
	for len(kept) > 0 && kept[0].Turn < int64(turn) {
		first, start, kept = first+1, kept[0].end(), kept[1:]
	}
	if first == s.first {
		return s.removeStrays()
	}
	for i := range kept {
		kept[i].Offset -= start
	}
	data, err := replace(s.dataPath(first), s.data.from(start))
	if err != nil {
		return err
	}
	index, err := replace(filepath.Join(s.dir, indexFile), bytes.NewReader(append(encodeHeader(first), encodeSlots(kept)...)))
	if err != nil {
		return errors.Join(err, data.Close())
	}
	err = s.close()
	s.index, s.data, s.first, s.byID = index, data, first, nil
	return errors.Join(err, s.removeStrays())
}

// removeStrays deletes the data files that the index does not use.
func (s *deltaStore) removeStrays() error {
	entries, err := os.ReadDir(s.dir)
	for _, entry := range entries {
		path := filepath.Join(s.dir, entry.Name())
		if strings.HasPrefix(entry.Name(), dataPrefix) && entry.Name() != indexFile && path != s.dataPath(s.first) {
			err = errors.Join(err, os.Remove(path))
		}
	}
	return err
}
