package main

import "slices"

// wideSide makes a git workspace whose directory `input` is filled by script. In the mount, the agent
// first runs bulk, and then keeps adding lines to the file edited.
func wideSide(label, name, script, bulk, edited string) side {
	f := &fixture{name: "wide-" + name, needs: []*fixture{npmProject}, script: `
		echo note >note.txt && mkdir input && (cd input && ` + script + `) && seal`}
	return side{contender: patchfs, label: label, fixture: f, setup: wideFunctions + `edited=` + edited + ` && ` + bulk}
}

// hugeLog is too large for git, and for a patch, which goes to note.txt instead.
var hugeLog = side{contender: patchfs, label: "2 GiB log", setup: wideFunctions + `edited=large.bin patched=note.txt`, fixture: &fixture{
	name:   "wide-log",
	script: `echo note >note.txt && seal && yes 'another line in a very long log' | head -c "$(scaled 2048)M" >large.bin`,
	reset:  `truncate -s "$(scaled 2048)M" large.bin`,
}}

const wideFunctions = `
	change() { echo "edit $((edits += 1))" >>"$edited"; }
	prepare() { change && appending "patch $edits" "${patched:-$edited}" >"$S/patch"; }
	edit_is_there() { test "$(tail -n 1 "${1:-.}/$edited")" = "edit $edits"; }
	patch_is_there() { test "$(tail -n 1 "${patched:-$edited}")" = "patch $edits"; }
	says() { grep -qF -- "$1" "$OUT"; }
	json_patch() { printf '{"patch": "%s"}' "$(sed 's/$/\\n/' "$S/patch" | tr -d '\n')"; }
	start_mcp() {
		mkfifo "$S/to-mcp" "$S/from-mcp" && { patchfs mcp <"$S/to-mcp" >"$S/from-mcp" & } &&
		exec 5>"$S/to-mcp" 6<"$S/from-mcp" &&
		rpc initialize '{"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}' &&
		echo '{"jsonrpc": "2.0", "method": "notifications/initialized"}' >&5
	}
	rpc() { printf '{"jsonrpc": "2.0", "id": %d, "method": "%s", "params": %s}\n' "$((calls += 1))" "$1" "$2" >&5 && head -n 1 <&6; }
	await_approval() {
		prepare && { cat "$S/patch" >.turn/apply & } && writer=$! && for try in $(seq 500); do
			id=$(patchfs approvals --json | sed -n 's/.*"id": *"\{0,1\}\([^",]*\).*/\1/p' | head -n 1)
			test -n "$id" && return || sleep 0.01
		done && false
	}
	`

const (
	copyInput    = `cp -R input copy`
	namesTheFile = `says "$edited"`
)

// wide is a row that runs once a side, after before.
func wide(name, before, run, check string) row {
	return row{name: name, once: true, step: step{before: before, run: run, check: check}}
}

// command is a wide row that is named by its script.
func command(before, run, check string) row { return wide("`"+run+"`", before, run, check) }

func tool(name, before, arguments, check string) row {
	return wide("MCP `"+name+"`",
		`{ test -p "$S/to-mcp" || start_mcp; } && `+before+` && call="{\"name\": \"`+name+`\", \"arguments\": `+arguments+`}"`,
		`rpc tools/call "$call"`,
		`says '"result"' && ! says '"isError":true' && `+check)
}

// inOrder makes each row need the one before it.
func inOrder(rows ...row) []row {
	for i := 1; i < len(rows); i++ {
		rows[i].follows = true
	}
	return rows
}

var wideSuite = suite{
	name: "wide", title: "Every command, control file and MCP tool", commits: true,
	note: "One run each. The agent has first copied the whole input inside the mount (the log it only appends to), " +
		"and adds a line to one of its files before most rows.",
	sides: []side{
		wideSide("20 files", "small", `seq 2000 | split -l 100`, copyInput, "input/xaa"),
		wideSide("`node_modules`", "npm", `cp -R "$CACHE/npm/src/node_modules" .`,
			`echo node_modules >.gitignore && `+copyInput, "input/node_modules/lodash/lodash.js"),
		wideSide("100,000 entries", "flat", `seq "$(scaled 100000)" | split -l 1 -a 4`, copyInput, "input/xaaaa"),
		wideSide("500 levels", "deep", `for level in $(seq 500); do echo "$level" >file && mkdir d && cd d; done`,
			copyInput, `input/$(printf 'd/%.0s' $(seq 499))file`),
		wideSide("one-line files of 5 MB", "minified", `for n in 1 2 3 4; do seq -s "+f$n(a);" "$(scaled 400000)" >"$n.min.js"; done`,
			copyInput+` && sed -i 's/;7+/;8+/' input/*.js`, "input/1.min.js"),
		hugeLog,
	},
	rows: slices.Concat(
		[]row{
			wide("add a line, for the first time", ``, `change`, `edit_is_there`),
			command(`change`, `cat .turn/diff`, namesTheFile),
			command(`change`, `cat .turn/status`, namesTheFile),
			command(`change`, `cat .turn/uncommitted`, namesTheFile),
			command(`change`, `patchfs status`, namesTheFile),
			command(`change`, `patchfs status --json`, namesTheFile),
			command(`change`, `patchfs diff`, namesTheFile),
			command(`change`, `patchfs diff --all`, namesTheFile),
			command(`change`, `patchfs diff --stat`, `says changed`),
			command(`change`, `patchfs diff --name-status`, namesTheFile),
			wide("`patchfs diff PATH`", `change`, `patchfs diff "$edited"`, namesTheFile),
		},
		inOrder(
			command(`change`, `patchfs turn labelled`, `test -z "$(cat .turn/diff)"`),
			command(``, `cat .turn/turns/1/diff`, namesTheFile),
			wide("add a line in the next turn", ``, `change`, `edit_is_there`),
			wide("`cat .turn/diff` of that line", ``, `cat .turn/diff`, namesTheFile),
			command(``, `patchfs log`, `says labelled`),
			wide("`next` to `.turn/ctl`", ``, nextTurn, `test -z "$(cat .turn/diff)"`),
			wide("`undo` to `.turn/ctl`", `change`, `echo undo >.turn/ctl`, `! edit_is_there`),
			wide("`redo` to `.turn/ctl`", ``, `echo redo >.turn/ctl`, `edit_is_there`),
		),
		inOrder(
			wide("a patch to `.turn/verify`", `prepare`, `cat "$S/patch" >.turn/verify`, `edit_is_there`),
			wide("a patch to `.turn/apply`", `prepare`, `cat "$S/patch" >.turn/apply`, `patch_is_there`),
			command(``, `cat .turn/result`, `test -s "$OUT"`),
			command(``, `cat .turn/deltas/000002.json`, `says applied`),
			command(``, `cat .turn/deltas/000002.diff`, `says +patch`),
			command(``, `cat .turn/events`, `says turn_diff`),
		),
		[]row{
			wide("a script to `.turn/exec`", `prepare && { echo "apply_patch <<'EOF'" && cat "$S/patch" && echo EOF; } >"$S/script"`,
				`cat "$S/script" >.turn/exec`, `patch_is_there`),
			command(``, `cat .turn/help`, `says apply`),
			wide("`patchfs apply`", `prepare`, `patchfs apply "$S/patch"`, `patch_is_there`),
			wide("`apply_patch`", `prepare`, `apply_patch <"$S/patch"`, `patch_is_there`),
			tool("verify_patch", `prepare`, `$(json_patch)`, `edit_is_there`),
			tool("apply_patch", `prepare`, `$(json_patch)`, `patch_is_there`),
			tool("diff", `change`, `{}`, `says 'diff --git'`),
			tool("status", `change`, `{}`, `grep -q '[AM] [cil]' "$OUT"`),
			tool("deltas", `prepare && apply_patch <"$S/patch"`, `{}`, `says applied`),
			tool("next_turn", `change`, `{}`, `test -z "$(cat .turn/diff)"`),
			tool("undo", nextTurn+` && change`, `{}`, `! edit_is_there`),
			tool("redo", nextTurn+` && change && echo undo >.turn/ctl`, `{}`, `edit_is_there`),
		},
		inOrder(
			command(nextTurn+` && change`, `patchfs undo`, `! edit_is_there`),
			command(``, `patchfs redo`, `edit_is_there`),
			command(``, `patchfs discard`, `test -z "$(cat .turn/status)"`),
			wide("`patchfs undo` of that", ``, `patchfs undo`, `edit_is_there`),
		),
		inOrder(
			command(`change`, `patchfs fork forked`, `patchfs -n forked status | grep -qF "$edited"`),
			command(``, `patchfs list`, `says forked`),
			command(``, `patchfs rm --force forked`, `! patchfs -n forked status`),
		),
		inOrder(
			wide("`patchfs unmount`", `exec 5>&- 6<&-; wait; change`, `leave`, nothingMounted),
			wide("`patchfs status`, unmounted", ``, `patchfs -n bench status`, namesTheFile),
			wide("`patchfs run -- true`", ``, `patchfs -C "$WS" run --name bench -- true`, nothingMounted),
			wide("`patchfs mount`", ``, `enter --approval untrusted`, `edit_is_there`),
			command(`await_approval`, `patchfs approvals`, `says +patch`),
			wide("`patchfs approve`", ``, `patchfs approve "$id" && wait "$writer"`, `patch_is_there`),
			wide("`patchfs deny`", `await_approval`, `patchfs deny "$id" && ! wait "$writer"`, `edit_is_there`),
		),
		inOrder(
			command(`change && echo owner >"$WS/owner.txt"`, `patchfs sync`, `edit_is_there && test -e owner.txt`),
			command(``, `patchfs commit --dry-run`, `! edit_is_there "$WS"`),
			command(``, `patchfs commit`, `edit_is_there "$WS"`),
			command(``, `patchfs uncommit`, `edit_is_there && ! edit_is_there "$WS"`),
			command(``, `patchfs gc`, `edit_is_there`),
		),
		[]row{
			wide("`patchfs doctor`", ``, `patchfs doctor`, `says fuse`),
			command(``, `patchfs version`, `says format`),
			command(``, `patchfs completion bash`, `says patchfs`),
		},
	),
}
