package tracker

import "path"

// Selector returns a test for being one of the paths, which are relative to the
// root, or lying below one. With no paths it selects everything.
func Selector(paths []string) func(string) bool {
	named := make(map[string]bool, len(paths))
	for _, name := range paths {
		named[path.Clean(name)] = true
	}
	if len(paths) == 0 || named["."] {
		return func(string) bool { return true }
	}
	return func(name string) bool {
		for ; name != "." && name != "/"; name = path.Dir(name) {
			if named[name] {
				return true
			}
		}
		return false
	}
}
