package tests

import (
	"testing"

	"patchfs/tests/harness"
)

func TestUncommitMergesLargeText(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Sh(e.Workspace, "seq 400000 >large")
	e.Mount()
	e.Sh(e.Root, `
		sed -i 2s/.*/agent/ mnt/large; patchfs -C mnt commit
		sed -i 399999s/.*/owner/ ws/large; patchfs -C mnt uncommit
		seq 400000 | sed 399999s/.*/owner/ | cmp - ws/large
		patchfs -C mnt commit
		seq 400000 | sed '2s/.*/agent/; 399999s/.*/owner/' | cmp - ws/large`)
}

func TestUncommitTellsAnEditFromATouch(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Mount()
	// The edit keeps the file's inode, size and time.
	e.Sh(e.Root, bashAssertions+`
		mkdir -p mnt/new/deep; for n in {1..100}; do echo agent >mnt/new/deep/$n; done
		patchfs -C mnt commit
		touch ws/new/deep/1
		cp -p ws/new/deep/2 copy; echo owner 1<>ws/new/deep/2; touch -r copy ws/new/deep/2
		patchfs -C mnt uncommit 2>error || is $? 3
		is "$(grep -o 'new/deep/[0-9]*' error)" new/deep/2
		cp copy ws/new/deep/2; patchfs -C mnt uncommit
		is "$(ls -A ws)" ""; is "$(cat mnt/new/deep/* | grep -c agent)" 100`)
}

func TestUncommitRestoresOnlyTheOwnersSetuidBit(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Sh(e.Workspace, "seq 9 | tee deleted edited lowered >merged; chmod 4755 *")
	e.Mount()
	e.Sh(e.Root, bashAssertions+`
		(cd mnt; rm deleted; echo agent | tee -a edited >>merged; chmod 4755 edited merged; chmod u-s lowered)
		patchfs -C mnt commit
		is "$(stat -c %a ws/* | xargs)" "755 755 755"
		sed -i 1s/1/later/ ws/merged
		patchfs -C mnt uncommit | grep '"merged" lands without'
		is "$(stat -c %a ws/* | xargs)" "4755 4755 4755 755"
		seq 9 | cmp - ws/edited`)
}
