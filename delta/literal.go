package delta

import (
	"bufio"
	"compress/zlib"
	"encoding/ascii85"
	"fmt"
	"io"
)

const (
	// literalLine is the most compressed bytes on one line of a binary patch.
	literalLine = 52
	// lengthLetters gives the first character of a line for its length less one.
	lengthLetters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	// base85Digits is git's alphabet, in the order of ascii85's '!' to 'u'.
	base85Digits = "0123456789" + lengthLetters + "!#$%&()*+-;<=>?@^_`{|}~"
)

// writeLiterals streams the body of a binary patch: each content deflated and
// in base 85, the new one first.
func writeLiterals(w io.Writer, contents ...Content) error {
	text := &literalWriter{w: bufio.NewWriter(w)}
	deflate, err := zlib.NewWriterLevel(text, zlib.BestSpeed)
	if err != nil {
		return err
	}
	for _, content := range contents {
		fmt.Fprintf(text.w, "literal %d\n", content.Size())
		deflate.Reset(text)
		if err := copyContent(deflate, content); err != nil {
			return err
		}
		if err := deflate.Close(); err != nil {
			return err
		}
		if err := text.endLine(); err != nil {
			return err
		}
		fmt.Fprintln(text.w)
	}
	return text.w.Flush()
}

type literalWriter struct {
	w    *bufio.Writer
	line [literalLine]byte
	used int
}

func (l *literalWriter) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		n := copy(l.line[l.used:], rest)
		if l.used, rest = l.used+n, rest[n:]; l.used == literalLine {
			if err := l.endLine(); err != nil {
				return 0, err
			}
		}
	}
	return len(p), nil
}

func (l *literalWriter) endLine() error {
	if l.used == 0 {
		return nil
	}
	clear(l.line[l.used:])
	var digits [literalLine / 4 * 5]byte
	n := ascii85.Encode(digits[:], l.line[:(l.used+3)&^3])
	out := append(l.w.AvailableBuffer(), lengthLetters[l.used-1])
	for _, digit := range digits[:n] {
		if digit == 'z' { // Ascii85 abbreviates four zero bytes; git does not.
			out = append(out, "00000"...)
		} else {
			out = append(out, base85Digits[digit-'!'])
		}
	}
	l.used = 0
	_, err := l.w.Write(append(out, '\n'))
	return err
}
