#!/usr/bin/env bash
# The main job on a scratch copy of Go's own sources, with patchfs from PATH.
set -euo pipefail

scratch=$(mktemp -d)
export PATCHFS_STATE_DIR=$scratch/state PAGER=cat

clean_up() {
	if mountpoint -q "$scratch/mnt"; then patchfs -C "$scratch/mnt" unmount; fi
	rm -rf "$scratch"
}
trap clean_up EXIT

show() {
	printf '\n$ %s\n' "$1"
	eval "$1"
}

echo "Making a git checkout of Go's src/ in $scratch/ws"
cp -RL --no-preserve=mode "$(go env GOROOT)/src" "$scratch/ws"
cd "$scratch"
git -C ws init -q -b main
git -C ws -c core.compression=0 add -A
git -C ws -c user.name=demo -c user.email=demo@example.com -c commit.gpgsign=false -c gc.auto=0 -c maintenance.auto=false \
	commit -q --no-verify -m "Import Go's sources"

cat >fix.patch <<'PATCH'
*** Begin Patch
*** Add File: errors/NOTES.md
+Errors are values.
*** Update File: errors/errors.go
@@
-func New(text string) error {
-	return &errorString{text}
+func New(message string) error {
+	return &errorString{message}
*** Update File: errors/wrap.go
*** Move to: errors/unwrap.go
@@
-package errors
+package errors // import "errors"
*** Delete File: all.rc
*** End Patch
PATCH

show 'patchfs mount ws mnt'
show 'cat fix.patch > mnt/.turn/apply'
show "sed -i 's/^package cmp\$/& \/\/ import \"cmp\"/' mnt/cmp/cmp.go"
show 'mv mnt/container/ring mnt/container/circle; rm mnt/clean.rc'
show 'cat mnt/.turn/status'
show 'cat mnt/.turn/diff'
show 'cat mnt/.turn/deltas/000001.json'
show 'git -C ws apply --check < mnt/.turn/diff && echo git accepts it || false'
show 'test -z "$(git -C ws status --short)" && echo the workspace is untouched || false'
show 'patchfs -C mnt commit'
show 'git -C ws status --short'
show 'patchfs -C mnt unmount'
