package delta

import "bytes"

const (
	// maxTextWindow is the most bytes of one side that a line diff loads. A file
	// whose changes span more is shown as binary, as git shows very large files.
	maxTextWindow = 128 << 20
	// headingReach is how far above the first change a hunk's heading is sought.
	headingReach = 16 << 10
)

// window is the part of two files that holds all their differences, in whole
// lines and with context. Only it is split into lines, or even loaded.
type window struct {
	old, new []byte
	// skipped counts the lines before it.
	skipped int
}

// differingWindow takes what commonPrefix found. It returns nil if the
// differences span too much to load.
func differingWindow(a, b Content, prefix int64, newlines int) (*window, error) {
	suffix, err := commonSuffix(a, b, min(a.Size(), b.Size())-prefix)
	if err != nil {
		return nil, err
	}
	for margin := int64(headingReach); ; margin *= 8 {
		start, unread := max(prefix-margin, 0), max(suffix-margin, 0)
		if max(a.Size(), b.Size())-unread-start > maxTextWindow {
			return nil, nil
		}
		var w window
		if w.old, err = readRange(a, start, a.Size()-unread, nil); err != nil {
			return nil, err
		}
		lead, trail := w.old[:prefix-start], w.old[int64(len(w.old))-(suffix-unread):]
		leadLines := countNewlines(lead)
		if start > 0 && leadLines <= contextLines || unread > 0 && countNewlines(trail) <= contextLines {
			continue
		}
		if w.new, err = readRange(b, start, b.Size()-unread, nil); err != nil {
			return nil, err
		}
		var head, tail int
		if start > 0 {
			head, w.skipped = bytes.IndexByte(lead, '\n')+1, newlines-leadLines+1
		}
		if unread > 0 {
			tail = len(trail) - bytes.LastIndexByte(trail, '\n') - 1
		}
		w.old, w.new = w.old[head:len(w.old)-tail], w.new[head:len(w.new)-tail]
		return &w, nil
	}
}

// commonPrefix returns the length of the files' common start, which is at least
// known, and the number of newlines in the rest of it.
func commonPrefix(a, b Content, known int64) (length int64, newlines int, err error) {
	length = known
	var x, y []byte
	for limit := min(a.Size(), b.Size()); length < limit; {
		end := min(length+blockSize, limit)
		if x, err = readRange(a, length, end, x); err != nil {
			return 0, 0, err
		}
		if y, err = readRange(b, length, end, y); err != nil {
			return 0, 0, err
		}
		n := CommonStart(x, y)
		length, newlines = length+int64(n), newlines+countNewlines(x[:n])
		if n < len(x) {
			break
		}
	}
	return length, newlines, nil
}

// stride is how many bytes are compared at once before the search goes by bytes.
const stride = 256

// CommonStart returns the length of the common start of x and y.
func CommonStart(x, y []byte) (n int) {
	limit := min(len(x), len(y))
	for n+stride <= limit && bytes.Equal(x[n:n+stride], y[n:n+stride]) {
		n += stride
	}
	for n < limit && x[n] == y[n] {
		n++
	}
	return n
}

func commonSuffix(a, b Content, limit int64) (length int64, err error) {
	var x, y []byte
	for length < limit {
		far := min(length+blockSize, limit)
		if x, err = readRange(a, a.Size()-far, a.Size()-length, x); err != nil {
			return 0, err
		}
		if y, err = readRange(b, b.Size()-far, b.Size()-length, y); err != nil {
			return 0, err
		}
		n := len(x)
		for n >= stride && bytes.Equal(x[n-stride:n], y[n-stride:n]) {
			n -= stride
		}
		for n > 0 && x[n-1] == y[n-1] {
			n--
		}
		if length = far - int64(n); n > 0 {
			break
		}
	}
	return length, nil
}
