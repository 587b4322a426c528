package main

const (
	sortedOutput = `sort "$OUT" | cksum`
	// No contender should pay for reading the disk on behalf of the next.
	warmWorkspace = `rg -c 'func main' "$WS"`
	warmIndex     = `git -C "$WS" --no-optional-locks status`
	// warmRepeats is enough samples to tell 1.1x from 1.2x.
	warmRepeats = 15
)

var (
	find   = step{run: `find . -printf '%p %y %m\n'`, check: sortedOutput}
	search = step{run: `rg -c 'func main' .`, check: sortedOutput}
	status = step{run: `git status --porcelain`, check: `cat "$OUT"`}
	untar  = step{before: `cat "$FIXTURE/cmd.tar" >/dev/null && mkdir new`, run: `tar -xf "$FIXTURE/cmd.tar" -C new`, check: `digest new`}

	noSlower    = faster(ours, fuseOverlay, 1)
	twiceAsFast = faster(ours, fuseOverlay, 2)
	nearPlain   = within(ours, plainDir, 1.1)
)

var filesSuite = suite{
	name: "files", title: "Twelve workloads",
	note:  "On a git checkout of Go's `src` directory, in this order on one mount. The kernel's overlayfs is mounted in a user namespace.",
	sides: sidesOn(tree, plain, kernelOverlayfs, fuseOverlayfs, patchfs),
	mean:  []target{twiceAsFast},
	rows: []row{
		{name: "first `find`", step: find.after(warmWorkspace), want: []target{twiceAsFast}},
		{name: "`find` again", step: find, follows: true, repeat: warmRepeats, want: []target{noSlower}},
		{name: "first `rg`", step: search.after(warmWorkspace), want: []target{noSlower}},
		{name: "`rg` again", step: search, follows: true, repeat: warmRepeats, want: []target{noSlower, nearPlain}},
		{name: "first `git status`", step: status.after(warmIndex), want: []target{twiceAsFast}},
		{name: "`git status` again", step: status, follows: true, repeat: warmRepeats, want: []target{noSlower, nearPlain}},
		{name: "untar Go's `cmd` directory", step: untar, want: []target{twiceAsFast}},
		{name: "`rm -rf` it", step: step{run: `rm -rf new`, check: `test ! -e new`}, follows: true, want: []target{twiceAsFast}},
		{name: "`sed -i` 1,277 files", want: []target{twiceAsFast}, step: step{
			run:   `xargs sed -i s/Copyright/COPYRIGHT/ <"$FIXTURE/sed-files"`,
			check: `xargs cat <"$FIXTURE/sed-files" | cksum`,
		}},
		{name: "read 512 MiB", want: []target{noSlower}, step: step{
			before: `cat "$WS/large.bin" >/dev/null`,
			run:    `dd if=large.bin of=/dev/null bs=1M`,
			check:  `cksum large.bin`,
		}},
		{name: "write 256 MiB", want: []target{noSlower}, step: step{
			run:   `dd if="$WS/large.bin" of=written bs=1M count=256`,
			check: `cksum written`,
		}},
		{name: "10,000 writes of 4 KiB", want: []target{noSlower}, step: step{
			run:   `dd if="$WS/large.bin" of=blocks bs=4k count=10000`,
			check: `cksum blocks`,
		}},
	},
}

var coldSuite = suite{
	name: "cold", title: "As a mount's first command",
	note:  "No listing has gone before, so git has each name looked up alone.",
	sides: filesSuite.sides,
	rows:  []row{{name: "`git status`", step: status.after(warmIndex), want: []target{twiceAsFast}}},
}
