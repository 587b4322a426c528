package tests

import (
	"fmt"
	"testing"

	"patchfs/tests/harness"
)

func TestWatchersWake(t *testing.T) {
	const (
		patch  = `patch() { printf '*** Begin Patch\n%b\n*** End Patch\n' "$1" >.turn/apply; }; `
		update = `patch '*** Update File: dir/f\n-one\n+two'`
		add    = `patch '*** Add File: dir/new\n+new'`
		remove = `patch '*** Delete File: dir/f'`
	)
	for _, c := range []struct{ name, before, action, watched, event string }{
		{"patch, watching the file", "", update, "dir/f", "dir/f"},
		{"patch, watching its directory", "", update, "dir", "dir/f"},
		{"patch adds", "", add, "dir", "dir/"},
		{"patch deletes", "", remove, "dir", "dir/"},
		{"undo, watching the file", update, "patchfs undo", "dir/f", "dir/f"},
		{"undo, watching its directory", "echo two >dir/f", "echo undo >.turn/ctl", "dir", "dir/f"},
		{"undo of a save by rename", "sed -i s/one/two/ dir/f", "patchfs undo", "dir", "dir/"},
		{"undo deletes", add, "patchfs undo", "dir", "dir/"},
		{"undo brings back", remove, "patchfs undo", "dir", "dir/"},
		{"redo", update + "; patchfs undo", "patchfs redo", "dir/f", "dir/f"},
		{"discard, watching the file", update, "patchfs discard", "dir/f", "dir/f"},
		{"discard, watching its directory", update, "patchfs discard", "dir", "dir/f"},
		{"discard deletes", add, "patchfs discard", "dir", "dir/"},
		{"discard brings back", remove, "patchfs discard dir/f", "dir", "dir/"},
	} {
		t.Run(c.name, func(t *testing.T) {
			e := harness.New(t)
			e.Write(e.Workspace, map[string]string{"dir/f": "one\n"})
			e.Mount()
			e.Sh(e.Mountpoint, patch+c.before)
			// Afterwards no earlier event is on its way, and the kernel knows only what is watched.
			e.Unmount()
			e.Mount()
			e.Sh(e.Mountpoint, bashAssertions+patch+fmt.Sprintf(`
				coproc inotifywait -m -e modify,attrib,close_write,create,delete,delete_self,move --format %%w%%f %s 2>&1
				trap "kill $!" EXIT
				await() { while read -rt 30 line <&"${COPROC[0]}"; do [[ $line != "$1"* ]] || return 0; done; false; }
				await "Watches established"
				%s
				await %s`, c.watched, c.action, c.event))
		})
	}
}
