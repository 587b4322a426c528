#!/bin/sh
# Usage, as root, anywhere in the checkout: as-user.sh USER PROGRAM [ARG...]
#
# Runs PROGRAM as USER with a /dev/fuse that anyone may open. Mounts and
# processes live in private namespaces, so they end with PROGRAM and the machine
# stays as it was. Root's directories are closed to USER, so PROGRAM and the
# checkout are copied. Also fits `go test -exec`.
set -eu

if [ "$$" != 1 ]; then
	scratch=$(mktemp -d /tmp/pfs.XXXX)
	trap 'chmod -R u+rwX "$scratch"; rm -rf "$scratch"' EXIT
	trap 'exit 130' INT TERM
	unshare --mount --pid --fork --kill-child --mount-proc sh "$0" "$scratch" "$@"
	exit
fi

scratch=$1 user=$2 program=$scratch/$(basename "$3")
cp "$3" "$program"
shift 3

# The log that `go test` caches results by is in a directory that only root may write.
for arg; do
	shift
	case $arg in -test.testlogfile=*) ;; *) set -- "$@" "$arg" ;; esac
done

checkout=$(dirname "$(go env GOMOD)")
mkdir "$scratch/src" "$scratch/home" "$scratch/dev"
find "$checkout" -mindepth 1 -maxdepth 1 ! -name .git ! -name bin ! -name dist -exec cp -R -t "$scratch/src" {} +
cd "$scratch/src/$(realpath --relative-to="$checkout" .)"
chown -R "$user:" "$scratch"
chmod 755 "$scratch"

# As under systemd. The peer groups are new, so nothing propagates outside.
mount --make-rshared /
mount -t tmpfs tmpfs "$scratch/dev"
mknod -m 666 "$scratch/dev/fuse" c 10 229
mount --bind "$scratch/dev/fuse" /dev/fuse

# No exec: this shell is process 1 and reaps the daemons.
env -u XDG_RUNTIME_DIR -u XDG_STATE_HOME -u XDG_CACHE_HOME -u XDG_CONFIG_HOME \
	PATCHFS_TEST_ISOLATED=1 HOME="$scratch/home" TMPDIR="$scratch" USER="$user" LOGNAME="$user" \
	setpriv --reuid="$user" --regid="$(id -g "$user")" --clear-groups "$program" "$@"
exit
