package engine

import "strings"

// Parse reads a whole patch, in the Codex language or as a unified diff.
func Parse(text string) (*Patch, error) {
	if len(text) > MaxPatchSize {
		return nil, patchTooBig()
	}
	start := trimLeft(strings.TrimPrefix(text, byteOrderMark))
	first, _, _ := strings.Cut(start, "\n")
	// After prose or a code fence, a Codex patch gets Codex's error.
	if !startsUnifiedDiff(first) && (start == "" || hasLoneCR(first) || beginsBeforeDiff(start)) {
		return ParseCodex(text)
	}
	return parseUnified(text)
}

// beginsBeforeDiff reports whether text has a begin marker that is not just a line of a git diff.
func beginsBeforeDiff(text string) bool {
	before, _, found := strings.Cut(text, beginMarker)
	return found && !strings.Contains(before, "\n"+gitHeader)
}

// ParseCodex reads a whole patch in the Codex language. Of several faults it
// reports the one that Codex does: the first line, the last, then the rest.
func ParseCodex(text string) (*Patch, error) {
	if len(text) > MaxPatchSize {
		return nil, patchTooBig()
	}
	text, err := betweenMarkers(text)
	if err != nil {
		return nil, err
	}
	var g grammar
	var at span
	for line := range strings.Lines(text) {
		at = span{at.end, at.end + int32(len(line))}
		if !g.ended {
			err = g.read(line[:len(line)-1], at)
		} else if strings.TrimSpace(line) != "" {
			err = badLastLine()
		}
		if err != nil {
			return nil, err
		}
	}
	if !g.ended {
		if err := g.end(); err != nil {
			return nil, err
		}
	}
	return g.patch(text), nil
}

// betweenMarkers returns the whole lines between the first and the last marker.
func betweenMarkers(whole string) (string, error) {
	text := strings.TrimSpace(strings.TrimPrefix(whole, byteOrderMark))
	if text == "" {
		return "", badLastLine()
	}
	first, middle, last := splitEnds(text)
	if isWrapperStart(first) && strings.HasSuffix(last, wrapperEnd) && strings.Count(middle, "\n") >= 2 {
		first, middle, last = splitEnds(strings.TrimSuffix(middle, "\n"))
	}
	switch {
	case strings.TrimSpace(first) != beginMarker:
		return "", badFirstLine(whole)
	case strings.TrimSpace(last) != endMarker:
		return "", badLastLine()
	}
	return middle, nil
}

// splitEnds separates the first and the last line, which may be one, from those between.
func splitEnds(text string) (first, middle, last string) {
	first, rest, several := strings.Cut(text, "\n")
	if !several {
		return first, "", first
	}
	cut := strings.LastIndexByte(rest, '\n') + 1
	return first, rest[:cut], rest[cut:]
}
