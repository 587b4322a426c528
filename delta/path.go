package delta

import "strings"

// AtOrBelow reports whether path is dir or lies below it. Both are clean and
// start at one root, which "." stands for.
func AtOrBelow(dir, path string) bool {
	rest, ok := strings.CutPrefix(path, dir)
	return dir == "." || ok && (rest == "" || rest[0] == '/')
}

// Dir is path.Dir for a clean relative path. It saves the cleaning, which shows in
// a tree of 100,000 files.
func Dir(path string) string {
	if slash := strings.LastIndexByte(path, '/'); slash >= 0 {
		return path[:slash]
	}
	return "."
}
