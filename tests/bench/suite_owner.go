package main

// newFiles holds inputs to copy into a workspace: 5,000 of Go's source files, and a log of 2 GiB.
var newFiles = &fixture{name: "new-files", needs: []*fixture{tree}, script: `
	mkdir sources && (cd "$CACHE/tree/src" && git ls-files | head -n "$(scaled 5000)" | xargs -d '\n' cp --parents -t "$WS/sources") &&
	yes 'another line in a very long log' | head -c "$(scaled 2048)M" >huge.log`}

// manyFiles defines `fill DIR COUNT`, which writes COUNT one-line files, a hundred to a directory.
const manyFiles = `fill() (
		mkdir -p "$1" && cd "$1" && for dir in $(seq "$(scaled $(($2 / 100)))"); do
			mkdir "$dir" && seq 100 | split -l 1 - "$dir/" || exit
		done
	)
`

var commitSuite = suite{
	name: "commit", title: "Commit and discard", commits: true,
	note:  "The plain directory runs the commands in brackets.",
	needs: []*fixture{newFiles},
	sides: append(sidesOn(tree, plain, patchfs), onTenfold),
	rows: []row{
		{name: "commit 20 files", repeat: 7, only: []string{ours, oursTenfold}, want: []target{doesNotGrow}, step: step{
			before: editTwenty, run: `patchfs commit`,
			check: `test "$(cd "$WS" && xargs grep -lx "// edit $edits" <"$CACHE/tree/twenty" | wc -l)" = 20`,
		}},
		{
			name: "commit 5,000 new files (`cp -a; sync -f`)", only: []string{plainDir, ours}, want: []target{faster(ours, plainDir, 1)},
			step: step{before: `cp -a "$CACHE/new-files/src/sources" new && sync -f "$WS"`, run: `patchfs commit`, check: `digest "$WS/new"`},
			peer: step{
				before: `digest "$CACHE/new-files/src/sources" && sync -f .`,
				run:    `cp -a "$CACHE/new-files/src/sources" new && sync -f .`, check: `digest new`,
			},
		},
		{
			name: "peak memory of the daemon or the command, to commit 2 GiB", unit: mebibytes, once: true, only: []string{ours},
			want: []target{under(ours, 64)},
			step: step{
				before: `leave && enter && cp "$CACHE/new-files/src/huge.log" .`,
				run: `/usr/bin/time -f %M -o "$S/peak" patchfs commit >&2 &&
					divide "$(memory VmHWM | sort -n - "$S/peak" | tail -n 1)" 1024`,
				check: `cmp "$CACHE/new-files/src/huge.log" "$WS/huge.log"`,
			},
		},
		{
			name: "discard 100,000 files (`rm -rf`)", once: true, only: []string{plainDir, ours}, want: []target{faster(ours, plainDir, 10)},
			step: step{before: manyFiles + `fill many 100000`, run: `patchfs discard`, check: `test ! -e many`},
			peer: step{before: manyFiles + `fill many 100000`, run: `rm -rf many`, check: `test ! -e many`},
		},
	},
}

const nothingMounted = `! grep -F " $S/" /proc/self/mountinfo`

var runSuite = suite{
	name: "run", title: "`patchfs run`",
	note:  "From nothing mounted. The plain directory runs the command in brackets.",
	sides: sidesOn(tree, plain, contender{name: ours}),
	rows: []row{
		{
			name: "`patchfs run -- true` (`git worktree add`)", repeat: 3, want: []target{faster(ours, plainDir, 10)},
			step: step{before: nothingMounted, run: `patchfs run --name "run$I" -- true`, check: `patchfs run --name "run$I" -- test -e .turn/help -a -e go.mod`},
			peer: addWorktree,
		},
		{name: "500 runs in a row, leaving no mount", once: true, only: []string{ours}, step: step{
			run:   `seq "$(scaled 500)" | xargs -I {} timeout 10 patchfs run --name series -- true`,
			check: nothingMounted,
		}},
	},
}

const pastWatchLimit = ours + ", past the inotify watch limit"

var promptly = []target{under(ours, 100), under(pastWatchLimit, 100)}

var ownerSuite = suite{
	name: "owner", title: "Until the owner's edit shows in the mount", commits: true,
	sides: []side{
		{contender: patchfs, fixture: tree},
		{label: "past the inotify watch limit", fixture: tree, contender: inUserNamespace(contender{
			name: ours, mount: `echo 1 >/proc/sys/user/max_inotify_watches && ` + patchfs.mount,
		})},
	},
	rows: []row{
		{name: "an edit", repeat: 9, want: promptly, step: step{
			before: `cat os/file.go`,
			run:    `echo "$I" >"$WS/os/file.go" && until read -r line <os/file.go && test "$line" = "$I"; do :; done`,
		}},
		{name: "a new file", repeat: 9, want: promptly, step: step{
			before: `test ! -e "os/new$I"`,
			run:    `: >"$WS/os/new$I" && until test -e "os/new$I"; do :; done`,
		}},
		{name: "a deletion", repeat: 9, follows: true, want: promptly, step: step{
			before: `test -e "os/new$I"`,
			run:    `rm "$WS/os/new$I" && while test -e "os/new$I"; do :; done`,
		}},
	},
}
