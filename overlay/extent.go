package overlay

// extent says that length bytes of a file, from offset, are in a blob from at.
type extent struct {
	offset, length int64
	blob           blobID
	at             int64
}

func (e extent) end() int64 { return e.offset + e.length }

// clip returns the part of e within [from, to). Its length may be negative.
func (e extent) clip(from, to int64) extent {
	from, to = max(from, e.offset), min(to, e.end())
	return extent{offset: from, length: to - from, blob: e.blob, at: e.at + from - e.offset}
}

// splice returns a new list in which [from, to) is a hole, or is covered by
// the replacement if one is given.
func splice(extents []extent, from, to int64, replacement ...extent) []extent {
	result := make([]extent, 0, len(extents)+1)
	for _, e := range extents {
		result = appendExtent(result, e.clip(0, from))
	}
	for _, e := range replacement {
		result = appendExtent(result, e)
	}
	for _, e := range extents {
		result = appendExtent(result, e.clip(to, e.end()))
	}
	return result
}

func appendExtent(extents []extent, e extent) []extent {
	if e.length <= 0 {
		return extents
	}
	if n := len(extents); n > 0 {
		if last := &extents[n-1]; last.blob == e.blob && last.end() == e.offset && last.at+last.length == e.at {
			last.length += e.length
			return extents
		}
	}
	return append(extents, e)
}

func covered(extents []extent) (total int64) {
	for _, e := range extents {
		total += e.length
	}
	return total
}

// setExtents replaces the node's extents and keeps Blocks in step. Blocks moves
// by the difference, because an extent may span holes in a sparse blob.
func (n *Node) setExtents(extents []extent) {
	blocks := func(extents []extent) int64 { return (covered(extents) + 4095) / 4096 * 8 }
	most := blocks(extents)
	n.Blocks = min(max(n.Blocks+most-blocks(n.extents), 8), most)
	n.extents = extents
}
