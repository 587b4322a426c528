//go:build toolchains

// These tests need npm with a registry, node, python3 with venv, and cargo, all within the test
// user's reach: go test -tags toolchains -run Toolchain ./tests
// HOME is empty in them, so a cargo from rustup needs RUSTUP_HOME set.

package tests

import (
	"os"
	"testing"

	"patchfs/tests/harness"
)

// toolchainEnv keeps the caller's settings, such as proxies and certificates.
func toolchainEnv(t *testing.T) *harness.Env {
	e := harness.New(t)
	e.Vars = append(os.Environ(), e.Vars...)
	return e
}

const typescriptProject = `echo '{"name": "app", "private": true, "scripts": {"build": "tsc --outDir out --skipLibCheck --lib es2020,dom main.ts"},
		"dependencies": {"rxjs": "7.8.2", "typescript": "5.8.3"}}' >package.json
	echo 'import { of, map } from "rxjs"; of(21).pipe(map(n => n * 2)).subscribe(console.log)' >main.ts
	`

func TestToolchainNpm(t *testing.T) {
	toolchainJob{
		project: typescriptProject + `npm install --package-lock-only`,
		work:    `npm ci; npm run build; is "$(node out/main.js)" 42`,
	}.run(t, toolchainEnv(t))
}

func TestToolchainPnpm(t *testing.T) {
	toolchainJob{
		project: typescriptProject + `npm install --prefix ~ pnpm@10.34.9`,
		work:    `PATH=~/node_modules/.bin:$PATH; pnpm install --store-dir ~/store; pnpm run build; is "$(node out/main.js)" 42`,
		skip:    []string{".modules.yaml", ".pnpm-workspace-state-v1.json"},
	}.run(t, toolchainEnv(t))
}

func TestToolchainPython(t *testing.T) {
	toolchainJob{
		project: `echo 'ANSWER = 42' >answer.py`,
		work: `python3 -m venv venv; venv/bin/pip check
			is "$(venv/bin/python -c 'import answer, sys; print(answer.ANSWER, sys.prefix)')" "42 $PWD/venv"`,
		skip: []string{"__pycache__"},
	}.run(t, toolchainEnv(t))
}

func TestToolchainCargo(t *testing.T) {
	toolchainJob{
		project: `cargo init --vcs none --name app; cargo new --vcs none --lib part; echo 'part = { path = "part" }' >>Cargo.toml
			echo 'fn main() { println!("{}", part::add(40, 2)); }' >src/main.rs; echo 'fn main() {}' >part/build.rs`,
		// An incremental build names its objects at random.
		work: `export CARGO_INCREMENTAL=0; cargo build --offline; is "$(target/debug/app)" 42
			again=$(cargo build --offline -v 2>&1); is "$(grep -c Fresh <<<"$again")" 2; [[ $again != *Compiling* ]]`,
		skip: []string{".fingerprint", ".rustc_info.json"},
	}.run(t, toolchainEnv(t))
}

func TestToolchainNodeWatch(t *testing.T) {
	e := toolchainEnv(t)
	e.Write(e.Workspace, map[string]string{"main.js": "console.log(require('./word.js'))\n", "word.js": "module.exports = 'first'\n"})
	e.Mount()
	e.Sh(e.Mountpoint, `node --watch main.js >~/log 2>&1 &
		trap "kill $!" EXIT
		printed() { timeout 30 sh -c "until [ \$(grep -c $1 ~/log) -ge $2 ]; do sleep 0.05; done"; sleep 1; }
		printed first 1
		apply_patch $'*** Begin Patch\n*** Update File: word.js\n+module.exports = "patched"\n*** End Patch'
		printed patched 1
		patchfs undo
		printed first 2
		echo 'module.exports = "edited"' >>word.js
		printed edited 1
		patchfs discard
		printed first 3`)
}
