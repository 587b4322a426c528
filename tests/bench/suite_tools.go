package main

// agentTurn defines `turn`, given `apply` and `show_diff`. The tree is built as the standard library of
// a GOROOT made around it, with a warm build cache. Each patch adds a constant that no build has seen.
const agentTurn = `
	packages='container/heap container/list container/ring encoding/ascii85 encoding/base32 encoding/hex
		encoding/pem hash/adler32 text/scanner text/tabwriter'
	build() {
		GOROOT="${PWD%/src}" go build $packages && GOROOT="${PWD%/src}" go test -count=1 container/list encoding/hex
	}
	turn() {
		rg -n 'func NewReader' . | sort &&
		head -n 50 "$FIXTURE/sed-files" | while read -r file; do cat "$file" || exit; done &&
		for package in $packages; do
			appending "const Edit$nonce = 1" "$package/${package#*/}.go" | apply || return
		done &&
		build >&2 && git status --porcelain && show_diff >"$S/diff"
	}
	for root in "$FIXTURE" "$S"; do
		for part in VERSION bin go.env lib pkg; do ln -sfn "${GO_SOURCES%/src}/$part" "$root/$part"; done
	done && go telemetry off && (cd "$WS" && build)`

var oneTurn = step{
	before: `nonce=$(date +%s%N)`,
	run:    `turn`,
	check:  `cksum <"$OUT" && git apply --numstat <"$S/diff"`,
}

var agentSuite = suite{
	name: "agent", title: "A whole agent turn",
	note: "Search, read 50 files, 10 patches through `apply_patch`, incremental build and tests, `git status`, diff. " +
		"The plain directory uses Codex's command and `git diff`.",
	needs: []*fixture{codex},
	sides: []side{
		{contender: plain, fixture: tree, setup: `apply() { "$CACHE/codex/apply_patch"; }; show_diff() { git diff; }` + agentTurn},
		{contender: patchfs, fixture: tree, setup: `apply() { apply_patch; }; show_diff() { cat .turn/diff; }` + agentTurn},
	},
	rows: []row{
		{name: "on a fresh mount", step: oneTurn, want: []target{within(ours, plainDir, 1.25)}},
		{name: "again", step: oneTurn, follows: true, want: []target{within(ours, plainDir, 1.25)}},
	},
}

// npmProject has a lock file and an installed node_modules, and leaves its packages in npm's cache.
var npmProject = &fixture{name: "npm", script: `
	echo '{"name": "app", "private": true}' >package.json &&
	npm install --ignore-scripts --save-exact eslint@9.30.0 lodash@4.17.21 rxjs@7.8.2`}

// branched is a clone of tree, with a branch on which 2,000 files differ.
var branched = &fixture{name: "branched", needs: []*fixture{tree}, script: `
	git clone -q "file://$CACHE/tree/src" . && git checkout -qb other &&
	head -n "$(scaled 2000)" "$CACHE/tree/sources" | xargs sed -i '1i // other' && git commit -qam other && git gc -q && restore`}

var halfAgainAsFast = []target{faster(ours, fuseOverlay, 1.5)}

var toolsSuite = suite{
	name: "tools", title: "npm and git",
	needs: []*fixture{npmProject},
	sides: sidesOn(branched, plain, kernelOverlayfs, fuseOverlayfs, patchfs),
	rows: []row{
		{name: "`git checkout` across 2,000 files", want: halfAgainAsFast, step: step{
			before: `git status`, run: `git checkout -q other`,
			check: `git status --porcelain && git diff --name-only main | xargs cat | cksum`,
		}},
		{name: "`git clone`", want: halfAgainAsFast, step: step{run: `git clone -q "file://$CACHE/tree/src" clone`, check: `digest clone`}},
		{name: "`npm ci` from a warm cache", want: halfAgainAsFast, step: step{
			before: `mkdir app && cp "$CACHE"/npm/src/package*.json app`,
			run:    `npm ci --prefix app --offline`,
			check:  `digest app`,
		}},
	},
}

// cProject has 100 source files that each include 40 of its headers.
var cProject = &fixture{name: "c", script: `
	for n in $(seq 40); do echo "static inline int f$n(int x) { return x * $n + (x >> 3); }" >"h$n.h"; done &&
	for n in $(seq "$(scaled 100)"); do
		{ seq -f '#include "h%g.h"' 40 && echo "int unit$n(int x) {" && seq -f 'x = f%g(x);' 40 && echo 'return x; }'; } >"unit$n.c"
	done &&
	printf 'CFLAGS = -O2 -MD -fPIC\nlib.so: $(patsubst %%.c,%%.o,$(sort $(wildcard *.c)))\n\t$(CC) -shared -o $@ $^\n' >Makefile && seal`}

// onOneCore confines a contender, daemon included, to the first processor that this process may use.
func onOneCore(c contender) side {
	c.launcher = []string{"sh", "-c", `exec taskset -c "$(awk -F '[^0-9]+' '/^Cpus_allowed_list/ { print $2 }' /proc/self/status)" "$@"`, "sh"}
	return side{contender: c, label: "one core", fixture: cProject}
}

var buildSuite = suite{
	name: "build", title: "A build that uses every core",
	note:  "fuse-overlayfs never polls for requests, so it shows whether patchfs's polling costs a busy machine anything.",
	sides: append(sidesOn(cProject, plain, fuseOverlayfs, patchfs), onOneCore(plain), onOneCore(fuseOverlayfs), onOneCore(patchfs)),
	rows: []row{{
		name: "`make -j` of 100 C files",
		step: step{run: `make -j "$(($(nproc) * 2))"`, check: `cksum lib.so`},
		want: []target{noSlower, faster(ours+", one core", fuseOverlay+", one core", 1)},
	}},
}
