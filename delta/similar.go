package delta

import (
	"bytes"
	"cmp"
	"hash/maphash"
	"slices"
)

// Pair holds an index into each of two lists.
type Pair struct{ Old, New int }

// PairSimilar pairs texts that have at least half of their bytes in common
// lines, the most alike first and each at most once. Empty texts stay unpaired.
// Its time is that of reading each text once for every text on the other side.
func PairSimilar(before, after [][]byte) []Pair {
	type candidate struct {
		Pair
		percent int
	}
	seed := maphash.MakeSeed()
	newPrints := make([][]linePrint, len(after))
	for j, text := range after {
		newPrints[j] = fingerprint(seed, text)
	}
	var candidates []candidate
	for i, text := range before {
		oldPrint := fingerprint(seed, text)
		for j, other := range after {
			larger := max(len(text), len(other))
			if larger == 0 || 2*min(len(text), len(other)) < larger {
				continue
			}
			if percent := 100 * commonBytes(oldPrint, newPrints[j]) / larger; percent >= 50 {
				candidates = append(candidates, candidate{Pair{i, j}, percent})
			}
		}
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int { return b.percent - a.percent })
	var pairs []Pair
	oldUsed, newUsed := make([]bool, len(before)), make([]bool, len(after))
	for _, c := range candidates {
		if !oldUsed[c.Old] && !newUsed[c.New] {
			oldUsed[c.Old], newUsed[c.New] = true, true
			pairs = append(pairs, c.Pair)
		}
	}
	return pairs
}

type linePrint struct {
	hash   uint64
	length int
}

func fingerprint(seed maphash.Seed, text []byte) []linePrint {
	var prints []linePrint
	for line := range bytes.Lines(text) {
		prints = append(prints, linePrint{maphash.Bytes(seed, line), len(line)})
	}
	slices.SortFunc(prints, func(a, b linePrint) int { return cmp.Compare(a.hash, b.hash) })
	return prints
}

func commonBytes(a, b []linePrint) (total int) {
	for len(a) > 0 && len(b) > 0 {
		switch cmp.Compare(a[0].hash, b[0].hash) {
		case -1:
			a = a[1:]
		case 1:
			b = b[1:]
		default:
			total, a, b = total+a[0].length, a[1:], b[1:]
		}
	}
	return total
}
