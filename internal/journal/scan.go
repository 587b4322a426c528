package journal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
)

// scan replays the frames in data and returns where they end.
func scan(data []byte, version uint32, replay Replay) (int64, error) {
	if len(data) < versionOffset+4 || string(data[:len(magic)]) != magic {
		return 0, fmt.Errorf("%w: the journal has no header", ErrDamaged)
	}
	found := binary.LittleEndian.Uint32(data[versionOffset:])
	if found > version {
		return 0, fmt.Errorf("%w (format %d, this build reads %d)", ErrNewerFormat, found, version)
	}
	end, rebooted := int64(headerSize), len(data) > headerSize && !writtenThisBoot(data)
	for {
		payload, ok := frameAt(data, end)
		if !ok {
			break
		}
		standing := Cached
		if end < int64(binary.LittleEndian.Uint64(data[syncedOffset:])) {
			standing = Synced
		} else if rebooted && end > headerSize {
			standing = Doubtful
		}
		if err := replay(payload, standing); errors.Is(err, ErrTorn) {
			break
		} else if err != nil {
			return 0, fmt.Errorf("%w: the record at byte %d: %w", ErrDamaged, end, err)
		}
		end += frameHeaderSize + int64(len(payload))
	}
	if end == headerSize || !tornAt(data, end) {
		return 0, fmt.Errorf("%w: the record at byte %d fails its checksum", ErrDamaged, end)
	}
	return end, nil
}

func frameAt(data []byte, offset int64) ([]byte, bool) {
	if offset+frameHeaderSize > int64(len(data)) {
		return nil, false
	}
	frame := data[offset:]
	length := binary.LittleEndian.Uint32(frame)
	if length == 0 || int64(length) > int64(len(frame)-frameHeaderSize) ||
		binary.LittleEndian.Uint32(frame[4:]) != lengthChecksum(length, offset) {
		return nil, false
	}
	payload := frame[frameHeaderSize:][:length]
	return payload, binary.LittleEndian.Uint32(frame[8:]) == Checksum(payload)
}

// tornAt reports whether a crash explains that no frame starts at offset. A
// killed process tears only its last frame. A power cut can lose any page that
// was not synced, so whole frames may then follow the gap.
func tornAt(data []byte, offset int64) bool {
	if offset < int64(binary.LittleEndian.Uint64(data[syncedOffset:])) {
		return false
	}
	if !writtenThisBoot(data) {
		return true
	}
	written := int64(len(bytes.TrimRight(data, "\x00")))
	for later := offset + 1; later < written; later++ {
		if _, ok := frameAt(data, later); ok {
			return false
		}
	}
	return true
}

func writtenThisBoot(data []byte) bool { return bytes.HasPrefix(data[bootOffset:], bootID()) }

// bootID is empty where /proc is masked. Every gap then counts as damage.
func bootID() []byte {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return bytes.TrimSpace(id)
}
