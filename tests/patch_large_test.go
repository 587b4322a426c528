package tests

import (
	"fmt"
	"testing"

	"patchfs/tests/harness"
)

// A patch to a large file refers to the bytes of the version before it, so
// nothing that ends that version may take them away. The test does each edit to
// the plain file "want" as well.
func TestPatchedLargeFileOutlivesItsHistory(t *testing.T) {
	e := harness.New(t)
	e.Sh(e.Root, `seq 200000 > ws/f; truncate -s +1M ws/f; { echo; seq 200001 300000; } >> ws/f; cp ws/f want`)
	e.Mount("--name", "first")
	patch := func(line int) {
		t.Helper()
		e.Must(e.Mountpoint, "apply_patch", fmt.Sprintf("*** Begin Patch\n*** Update File: f\n-%d\n+was %[1]d\n*** End Patch", line))
		e.Sh(e.Root, fmt.Sprintf(`sed -i 's/^%d$/was &/' want; cmp want mnt/f; patchfs -C mnt turn`, line))
	}
	// A new mount has nothing cached, so it shows what is stored.
	remount := func(name string) {
		t.Helper()
		e.Unmount()
		e.Mount("--name", name)
		e.Sh(e.Root, `cmp want mnt/f`)
	}
	patch(10)
	patch(250000)
	e.Sh(e.Root, `for f in want mnt/f; do fallocate -p -o 600000 -l 70000 $f; printf over | dd of=$f bs=1 seek=1500000 conv=notrunc; done`)
	patch(50000)
	e.Sh(e.Root, `cp want earlier`)
	patch(299999)
	e.Sh(e.Root, `patchfs -C mnt undo; cmp earlier mnt/f; patchfs -C mnt redo`)
	remount("first")
	e.Sh(e.Root, `patchfs -C mnt fork second`)
	remount("second")
	patch(150000)
	e.Sh(e.Root, `patchfs rm --force first; patchfs -C mnt gc --keep 0`)
	remount("second")
	e.Sh(e.Root, `patchfs -C mnt commit; cmp want ws/f`)
	patch(20)
	e.Sh(e.Root, `patchfs -C mnt gc --keep 0`)
	remount("second")
}
