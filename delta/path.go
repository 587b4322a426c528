package delta

import "strings"

// AtOrBelow reports whether path is dir or lies below it. Both are clean and
// start at one root, which "." stands for.
func AtOrBelow(dir, path string) bool {
	rest, ok := strings.CutPrefix(path, dir)
	return dir == "." || ok && (rest == "" || rest[0] == '/')
}
