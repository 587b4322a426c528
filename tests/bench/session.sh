# Functions for the scripts of fixtures and rows. These variables are set:
#   WS       the workspace               FIXTURE  the directory that holds it, and its inputs
#   MNT      the mount point             S        scratch space, emptied for each session
#   OUT      the timed script's output   DAEMON   the process id of the filesystem's daemon
#   CACHE    holds every fixture         I        the number of the sample

# scaled N prints N, or its share of N under -small.
scaled() { echo $((($1 + DIVISOR - 1) / DIVISOR)); }

# seal makes the current directory a git repository that restore can return to.
seal() {
	git init -q -b main && git add -A -f && git commit -qm base && git tag base && git gc -q && settle
}

restore() { git checkout -qf -B main base && git clean -qffdx -e /large.bin && git worktree prune && settle; }

# settle backdates files, because git rehashes every file that is not older than its index.
settle() {
	find . -path ./.git -prune -o -type f -newermt 2001-01-02 -exec touch -d 2001-01-01 {} + &&
		git update-index -q --refresh
}

# digest DIR prints one checksum of the names, modes and bytes below DIR.
digest() (
	cd "$1" && find . -name .git -prune -o -printf '%p %y %m %l\n' | sort | cksum &&
		find . -name .git -prune -o -type f -print0 | sort -z | xargs -0r cat | cksum
)

mount_fuse_overlayfs() {
	mkdir -p "$1" "$1.upper" "$1.work" && fuse-overlayfs -o "lowerdir=$WS,upperdir=$1.upper,workdir=$1.work" "$1"
}

leave() { cd / && patchfs -n bench unmount; }
enter() { patchfs mount "$WS" "$MNT" --name bench "$@" && cd "$MNT"; }

# memory FIELD prints the daemon's VmRSS or VmHWM (its peak) in KiB.
memory() { awk -v field="$1:" '$1 == field { print $2 }' "/proc/$DAEMON/status"; }

divide() { awk "BEGIN { print ($1) / ($2) }"; }

# appending LINE FILE prints a patch that adds LINE to the end of FILE.
appending() { printf '*** Begin Patch\n*** Update File: %s\n@@\n+%s\n*** End Patch\n' "$2" "$1"; }
