package main

// A suite is one table of the report: every row is run on every side.
//
// In each round every side gets a fresh session (a new mount, state directory and shell) that runs the
// rows in order. Sides take turns, and the one that goes first changes with the round.
type suite struct {
	name, title string
	note        string     // how the table was measured, where the rows do not say
	needs       []*fixture // besides those of the sides
	sides       []side
	rows        []row
	mean        []target // if set, the table ends with the geometric mean of its rows
	commits     bool     // patchfs writes to the workspace too, so it needs resetting
}

// A side is a contender on a fixture.
type side struct {
	contender
	label   string // tells apart two sides of one contender
	fixture *fixture
	setup   string // shell, run once in the mount before the rows
}

// A contender is a way to work on a workspace.
type contender struct {
	name     string
	launcher []string // what the session's shell is started under
	mount    string   // shell that mounts $WS at $MNT; without it, work happens in $WS
}

// A row is one measurement. Its scripts run in the side's shell, with the functions of session.sh.
type row struct {
	name string
	step
	peer    step // replaces step on every side but patchfs's, if set
	unit    unit
	repeat  int      // samples a round, numbered in $I; 0 means 1
	once    bool     // too slow for more than one round
	follows bool     // needs the row above to have run
	only    []string // the sides that run it; nil means all
	want    []target
}

// A step is the three scripts of a row. Only run is timed; its standard output goes to the file $OUT.
// In the first round check must succeed, and print the same on all sides that share a fixture.
type step struct{ before, run, check string }

func (s step) after(before string) step {
	s.before = before
	return s
}

// A unit says what a row measures. Other than wall and daemonCPU, it is the number that run prints.
type unit string

const (
	wall      unit = ""
	daemonCPU unit = "ms of CPU"
	mebibytes unit = "MiB"
	bytesEach unit = "bytes"
	lines     unit = "lines"
	times     unit = "times"
)

// A target bounds one side's median: by a factor of a peer's, or, without a peer, by a fixed amount.
type target struct {
	side, peer string
	atMost     float64
	asSpeedup  bool // word it as "N times faster"
}

func faster(side, peer string, factor float64) target {
	return target{side: side, peer: peer, atMost: 1 / factor, asSpeedup: true}
}

func within(side, peer string, factor float64) target {
	return target{side: side, peer: peer, atMost: factor}
}

func under(side string, amount float64) target { return target{side: side, atMost: amount} }

// same is the target for a cost that must not grow. The factor allows for noise between sessions.
func same(side, peer string) target { return within(side, peer, 1.25) }

func (s side) title() string {
	if s.label == "" {
		return s.name
	}
	return s.name + ", " + s.label
}

const (
	ours        = "patchfs"
	plainDir    = "plain"
	fuseOverlay = "fuse-overlayfs"
)

var (
	plain         = contender{name: plainDir}
	patchfs       = contender{name: ours, mount: `patchfs mount "$WS" "$MNT" --name bench`}
	fuseOverlayfs = contender{name: fuseOverlay, mount: `mount_fuse_overlayfs "$MNT"`}
	// A user may mount the kernel's overlayfs only in a user namespace. The second namespace gives
	// the shell its own ids back and drops the capabilities.
	kernelOverlayfs = contender{name: "overlayfs", mount: ":", launcher: []string{
		"unshare", "-Urm", "sh", "-ec", `mkdir "$S/upper" "$S/work"
			mount -t overlay -o "userxattr,lowerdir=$WS,upperdir=$S/upper,workdir=$S/work" overlay "$MNT"
			exec unshare --map-user="$OWN_UID" --map-group="$OWN_GID" "$@"`, "sh",
	}}
)

// sidesOn puts each contender on one fixture.
func sidesOn(f *fixture, contenders ...contender) []side {
	var sides []side
	for _, c := range contenders {
		sides = append(sides, side{contender: c, fixture: f})
	}
	return sides
}
