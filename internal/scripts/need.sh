#!/bin/sh
# Usage: need.sh PACKAGE...
# Installs those of the named Debian packages whose program this machine lacks.
set -eu

present() {
	case $1 in
	attr) command -v setfattr ;;
	bubblewrap) command -v bwrap ;;
	fuse3) command -v fusermount3 ;;
	inotify-tools) command -v inotifywait ;;
	libc6-dev) test -f "$(gcc -print-file-name=libc.a)" ;;
	ripgrep) command -v rg ;;
	time) env time true ;;
	*) command -v "$1" ;;
	esac >/dev/null 2>&1
}

missing=
for package; do
	present "$package" || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

sudo=
[ "$(id -u)" = 0 ] || sudo=sudo
if ! present apt-get || ! present "${sudo:-apt-get}"; then
	echo "Missing system packages (Debian's names):$missing" >&2
	echo "Install them with your package manager, then try again." >&2
	exit 1
fi

echo "Installing missing system packages:$missing" >&2
$sudo apt-get update -q >&2
# shellcheck disable=SC2086 # a list of words
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -q -y --no-install-recommends $missing >&2
