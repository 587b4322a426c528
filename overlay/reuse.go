package overlay

import (
	"bytes"

	"patchfs/delta"
)

const (
	// probeSize is how many bytes must agree for two versions to count as back in step.
	probeSize = 256
	// shortestRun is the shortest common run that is worth an extent.
	shortestRun = 4 << 10
)

// putEdited stores a new version of a file. Where it is large and mostly agrees
// with before, whose bytes are in memory, it refers to those that are stored
// already. So the time and the disk that a patch takes follow what it changed.
func (s *store) putEdited(before *Node, data []byte) ([]extent, error) {
	if len(data) <= packedLimit || covered(before.extents) != int64(len(before.memory)) {
		return s.put(data)
	}
	var shared []extent
	for _, run := range commonRuns(before.memory, data) {
		shared = appendMoved(shared, before.extents, run.old, run.new, run.length)
	}
	size := int64(len(data))
	if 2*len(shared) >= maxExtents || covered(shared) < size/2 {
		return s.put(data)
	}

	// The last extent is empty, and only ends the last gap.
	shared = append(shared, extent{offset: size})
	rest, done := make([]byte, 0, size-covered(shared)), int64(0)
	for _, e := range shared {
		rest, done = append(rest, data[done:e.offset]...), e.end()
	}
	stored, err := s.put(rest)
	if err != nil {
		return nil, err
	}
	var extents []extent
	var used, end int64
	for _, e := range shared {
		extents = appendExtent(appendMoved(extents, stored, used, end, e.offset-end), e)
		used, end = used+e.offset-end, e.end()
	}
	return extents, nil
}

// appendMoved adds the length bytes that source has at from, placed at to.
func appendMoved(extents, source []extent, from, to, length int64) []extent {
	for _, e := range source {
		e = e.clip(from, from+length)
		e.offset += to - from
		extents = appendExtent(extents, e)
	}
	return extents
}

// commonRun is a run of bytes that two versions have, at these offsets.
type commonRun struct{ old, new, length int64 }

// commonRuns finds long common runs, in order. It may miss some: its work is linear.
func commonRuns(old, data []byte) (runs []commonRun) {
	i, j := 0, 0
	for range maxExtents {
		length := delta.CommonStart(old[i:], data[j:])
		if length >= shortestRun {
			runs = append(runs, commonRun{int64(i), int64(j), int64(length)})
		}
		i, j = i+length, j+length
		skipOld, skipNew, found := backInStep(old[i:], data[j:])
		if !found {
			break
		}
		i, j = i+skipOld, j+skipNew
	}
	return runs
}

// backInStep looks ever further past an edit for bytes that both versions have.
func backInStep(old, data []byte) (skipOld, skipNew int, found bool) {
	for skipNew = probeSize; skipNew+probeSize <= len(data); skipNew *= 2 {
		if skipOld = bytes.Index(old[:min(len(old), 16*skipNew)], data[skipNew:][:probeSize]); skipOld >= 0 {
			return skipOld, skipNew, true
		}
	}
	return 0, 0, false
}
