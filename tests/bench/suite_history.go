package main

// tenfold is tree with nine more copies of itself in subdirectories.
var tenfold = &fixture{name: "tenfold", needs: []*fixture{tree}, script: `
	for copy in . $(seq "$(scaled 9)"); do
		mkdir -p "$copy" && cp -R "$GO_SOURCES/." "$copy" && chmod -R u+w "$copy" || exit
	done && seal`}

const (
	tenfoldLabel = "10x tree"
	oursTenfold  = ours + ", " + tenfoldLabel
	plainTenfold = plainDir + ", " + tenfoldLabel

	nextTurn    = `echo next >.turn/ctl`
	editTwenty  = `xargs sed -i "2s/.*/\/\/ edit $((edits += 1))/" <"$CACHE/tree/twenty"`
	diffSummary = `git apply --numstat <"$OUT"`
)

var (
	onTenfold   = side{contender: patchfs, label: tenfoldLabel, fixture: tenfold}
	doesNotGrow = same(oursTenfold, ours)
	// Adding a worktree of the larger tree takes ten times as long, so ours there is held to the smaller one's.
	worktreeSides = []string{plainDir, ours, oursTenfold}
	addWorktree   = step{before: `rm -rf "$S/worktree" && git worktree prune`, run: `git worktree add -q --detach "$S/worktree"`}
	firstDiff     = step{before: nextTurn + ` && ` + editTwenty, run: `cat .turn/diff`, check: diffSummary}
)

var historySuite = suite{
	name: "history", title: "Mounting, turns and forks",
	note:  "With 20 files changed. The plain directory runs the git command in brackets.",
	sides: append(sidesOn(tree, plain, patchfs), side{contender: plain, label: tenfoldLabel, fixture: tenfold}, onTenfold),
	rows: []row{
		{
			name: "first `cat .turn/diff` (`git diff`)", repeat: 5, want: []target{faster(ours, plainDir, 3), doesNotGrow},
			step: firstDiff,
			peer: step{before: editTwenty, run: `git diff`, check: diffSummary},
		},
		{
			name: "`cat .turn/diff` again (`git diff`)", repeat: 5, follows: true, want: []target{faster(ours, plainDir, 10), doesNotGrow},
			step: step{run: `cat .turn/diff`, check: diffSummary},
			peer: step{run: `git diff`, check: diffSummary},
		},
		{
			name: "turn mark (`git add -A; git write-tree` on a second index)", repeat: 5, want: []target{faster(ours, plainDir, 40), doesNotGrow},
			step: step{before: editTwenty, run: nextTurn, check: `test -z "$(cat .turn/diff)"`},
			peer: step{
				before: `cp -pn .git/index "$S/index"; ` + editTwenty,
				run:    `GIT_INDEX_FILE="$S/index" git add -A && GIT_INDEX_FILE="$S/index" git write-tree`,
			},
		},
		{
			name: "`fork` (`git worktree add`)", repeat: 3, only: worktreeSides, want: []target{faster(ours, plainDir, 20), doesNotGrow},
			step: step{before: editTwenty, run: `patchfs fork "fork$I"`, check: `test "$(patchfs -n "fork$I" diff --name-status | wc -l)" = 20`},
			peer: addWorktree,
		},
		{
			name: "`mount` (`git worktree add`)", repeat: 3, only: worktreeSides, want: []target{faster(ours, plainDir, 20), doesNotGrow},
			step: mountNew,
			peer: addWorktree,
		},
	},
}

var mountNew = step{run: `patchfs mount "$WS" "$S/new$I"`, check: `test "$(ls "$WS")" = "$(ls "$S/new$I")"`}

const (
	early = ours + ", turn 1"
	late  = ours + ", after 1,000 turns"
)

var manyTurnsSuite = suite{
	name: "turns", title: "After 1,000 turns",
	note: "Each of the turns added a line to one of 20 files.",
	sides: []side{
		{contender: patchfs, label: "turn 1", fixture: tree},
		{contender: patchfs, label: "after 1,000 turns", fixture: tree, setup: `
			for turn in $(seq "$(scaled 50)"); do
				while read -r file; do echo "// $turn" >>"$file" && ` + nextTurn + ` || exit; done <"$FIXTURE/twenty"
			done`},
	},
	rows: []row{
		{name: "first `cat .turn/diff`", repeat: 9, step: firstDiff, want: []target{same(late, early)}},
		{name: "edit 20 files", repeat: 9, step: step{before: nextTurn, run: editTwenty}, want: []target{same(late, early)}},
		{name: "`mount`", repeat: 3, want: []target{under(late, 1000)}, step: step{
			before: `leave`, run: `enter`, check: `patchfs diff --name-status`,
		}},
		{name: "untar Go's `cmd` directory", step: untar, want: []target{same(late, early)}},
	},
}
