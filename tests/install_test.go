package tests

import (
	"path/filepath"
	"testing"

	"patchfs/tests/harness"
)

func TestInstallAndRemove(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	checkout, err := filepath.Abs("..")
	harness.Check(t, err)
	e.Vars = append(e.Vars, "CHECKOUT="+checkout, "BIN="+harness.BinDir(), "PREFIX="+e.Path("my prefix"))
	e.Write(e.Root, map[string]string{"my prefix/bin/applypatch": "Codex's\n"})
	left := e.Sh(e.Root, `
		ln -s "$CHECKOUT"/{README.md,docs} .; ln -s "$BIN" bin
		for _ in first again; do sh "$CHECKOUT/internal/scripts/install.sh" "$PREFIX" >&2; done
		test "$PREFIX/bin/apply_patch" -ef "$PREFIX/bin/patchfs" -a -s "$PREFIX/share/man/man1/patchfs.1"
		cd ws
		"$PREFIX/bin/patchfs" run -- apply_patch $'*** Begin Patch\n*** Add File: new\n+text\n*** End Patch' >&2
		"$PREFIX/bin/patchfs" commit >&2
		sh "$CHECKOUT/internal/scripts/install.sh" --remove "$PREFIX"
		cat new; find "$PREFIX" ! -type d -printf '%P\n'; cat "$PREFIX/bin/applypatch"`)
	if left != "text\nbin/applypatch\nCodex's\n" {
		t.Fatalf("left behind: %q", left)
	}
}
