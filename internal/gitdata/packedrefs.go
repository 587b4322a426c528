package gitdata

import (
	"maps"
	"slices"
	"strings"
)

// PackedRefs is a packed-refs file, by the refs' full names.
type PackedRefs map[string]PackedRef

// PackedRef is an object id, and for an annotated tag that of what it points to.
type PackedRef struct{ Value, Peeled string }

// ParsePackedRefs reads a packed-refs file. It never returns nil.
func ParsePackedRefs(data []byte) PackedRefs {
	refs, last := PackedRefs{}, ""
	for line := range strings.Lines(string(data)) {
		line = strings.TrimSuffix(line, "\n")
		if peeled, ok := strings.CutPrefix(line, "^"); ok && last != "" {
			refs[last] = PackedRef{refs[last].Value, peeled}
		} else if value, name, ok := strings.Cut(line, " "); ok && value != "#" {
			refs[name], last = PackedRef{Value: value}, name
		}
	}
	return refs
}

// Encode returns the file. It does not claim that every tag is peeled, so git checks for itself.
func (refs PackedRefs) Encode() []byte {
	data := []byte("# pack-refs with: sorted \n")
	for _, name := range slices.Sorted(maps.Keys(refs)) {
		data = append(data, refs[name].Value+" "+name+"\n"...)
		if peeled := refs[name].Peeled; peeled != "" {
			data = append(data, "^"+peeled+"\n"...)
		}
	}
	return data
}
