package main

const residentMiB = `divide "$(memory VmRSS)" 1024`

var idleSuite = suite{
	name: "idle", title: "The idle daemon",
	sides: sidesOn(tree, fuseOverlayfs, patchfs),
	rows: []row{
		{name: "memory, just mounted", unit: mebibytes, once: true, step: step{run: residentMiB}, want: []target{under(ours, 30)}},
		{name: "CPU in 3 s, after `git status` and an edit", unit: daemonCPU, once: true, want: []target{under(ours, 1)}, step: step{
			before: `git status && ` + editTwenty + ` && sleep 2`, run: `sleep 3`,
		}},
		{name: "memory then", unit: mebibytes, once: true, follows: true, step: step{run: residentMiB}, want: []target{under(ours, 30)}},
	},
}

var million = &fixture{name: "million", script: `
	for dir in $(seq -f '%04g' "$(scaled 10000)"); do
		mkdir -p "${dir%??}/$dir" && (cd "${dir%??}/$dir" && seq -f 'source_file_%g.go' 100 | xargs touch) || exit
	done`}

const (
	oursMillion  = ours + ", 1,000,000 files"
	addedPerFile = `divide "($(memory VmRSS) - $idle) * 1024" "$(scaled 1000000)"`
)

// inUserNamespace is a contender whose mount the benchmark may remount, which makes the kernel forget
// its names without touching any other cache of the machine.
func inUserNamespace(c contender) contender {
	c.launcher = []string{"unshare", "-Urm"}
	return c
}

var millionSuite = suite{
	name: "million", title: "A workspace of 1,000,000 files",
	note: "Both are mounted in a user namespace, where a remount makes the kernel forget the files.",
	sides: []side{
		{contender: inUserNamespace(patchfs), fixture: tree},
		{contender: inUserNamespace(patchfs), label: "1,000,000 files", fixture: million},
	},
	rows: []row{
		{name: "first `find`", once: true, only: []string{oursMillion}, step: step{
			before: `find "$WS" -size +0 -type f`,
			run:    `idle=$(memory VmRSS) && find . -type f -size 0 | wc -l`,
			check:  `test "$(cat "$OUT")" = "$(scaled 1000000)"`,
		}},
		{
			name: "memory for each visited file", unit: bytesEach, once: true, follows: true, only: []string{oursMillion},
			step: step{run: addedPerFile}, want: []target{under(oursMillion, 400)},
		},
		{
			name: "still held 10 s after the kernel forgot them", unit: bytesEach, once: true, follows: true, only: []string{oursMillion},
			step: step{before: `mount -i -o remount "$MNT" && sleep 10`, run: addedPerFile}, want: []target{under(oursMillion, 40)},
		},
		{name: "`mount`", repeat: 5, step: mountNew, want: []target{same(oursMillion, ours)}},
	},
}

// busyOverlays makes a side with 32 mounts, each made by the shell command mount from the path in $dir.
func busyOverlays(name, mount string) side {
	return side{contender: contender{name: name, mount: ":"}, fixture: tree, setup: `
		mounts=$(seq -f "$S/src/%g" "$(scaled 32)") && for dir in $mounts; do ` + mount + ` || exit; done`}
}

var parallelSuite = suite{
	name: "parallel", title: "32 busy overlays on one workspace",
	sides: []side{
		busyOverlays(fuseOverlay, `mount_fuse_overlayfs "$dir"`),
		busyOverlays(ours, `patchfs mount "$WS" "$dir"`),
	},
	rows: []row{{name: "each runs `git status`, `rg`, `sed -i`, `cp -R` and `rm -rf`", want: []target{noSlower}, step: step{
		run: `echo "$mounts" | xargs -d '\n' -n 1 -P 0 sh -ec 'cd "$0"; {
			git status --porcelain; rg -c Copyright net os; sed -i s/Copyright/COPYRIGHT/ os/*.go
			cp -R net/http copy; cat copy/*.go; rm -rf copy; cat os/*.go
		} | sort | cksum'`,
		check: `cat "$OUT"`,
	}}},
}
