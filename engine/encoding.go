package engine

import (
	"encoding/binary"
	"fmt"
	"strings"
	"unicode/utf8"
)

// isUTF16 recognises text, UTF-32 included, that ASCII lines cannot be mixed into.
func isUTF16(text string) bool {
	if strings.HasPrefix(text, "\xff\xfe") || strings.HasPrefix(text, "\xfe\xff") || strings.HasPrefix(text, "\x00\x00\xfe\xff") {
		return true
	}
	// Without a mark, every second byte of Latin text is zero.
	var zeros [2]int
	sample := text[:min(len(text), 256)]
	for i := range len(sample) {
		if sample[i] == 0 {
			zeros[i%2]++
		}
	}
	most := max(zeros[0], zeros[1])
	return most >= 2 && most*3 > len(sample) && min(zeros[0], zeros[1])*8 < most
}

func isASCII(text string) bool {
	var all uint64
	for ; len(text) >= 8; text = text[8:] {
		all |= binary.LittleEndian.Uint64([]byte(text[:8]))
	}
	for i := range len(text) {
		all |= uint64(text[i])
	}
	return all&0x8080808080808080 == 0
}

// utf8Fault describes the first invalid sequence in Codex's words, or returns "".
func utf8Fault(text string) string {
	for i := 0; i < len(text); {
		r, size := utf8.DecodeRuneInString(text[i:])
		if r != utf8.RuneError || size > 1 {
			i += size
			continue
		}
		if !utf8.FullRuneInString(text[i:]) {
			return fmt.Sprintf("incomplete utf-8 byte sequence from index %d", i)
		}
		for i+size < len(text) && !utf8.FullRuneInString(text[i:i+size+1]) {
			size++
		}
		return fmt.Sprintf("invalid utf-8 sequence of %d bytes from index %d", size, i)
	}
	return ""
}

// encodingClash explains why the edits would leave a file in two encodings, or returns "".
func encodingClash(file string, edits []edit) string {
	addsUTF8, addsLegacy := false, false
	for _, e := range edits {
		for range e.add {
			if line, _ := e.lines.nextNew(); !isASCII(line) {
				valid := utf8.ValidString(line)
				addsUTF8, addsLegacy = addsUTF8 || valid, addsLegacy || !valid
			}
		}
	}
	switch {
	case addsUTF8 && !addsLegacy && !utf8.ValidString(file):
		return "the file is not UTF-8 and the patch adds UTF-8 text, which mixes two encodings"
	case addsLegacy && !isASCII(file) && utf8.ValidString(file):
		return "the file is UTF-8 and the patch adds text that is not, which mixes two encodings"
	}
	return ""
}
