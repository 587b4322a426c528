package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"patchfs/tests/harness"
)

// binVar names the directory that holds the binary under test and its apply_patch link.
const binVar = "PATCHFS_BENCH_BIN"

// smallDivisor is by how much -small shrinks the large inputs.
const smallDivisor = 20

// installBinary copies the binary to a new directory that every user can reach.
func installBinary(binary string) (dir string, err error) {
	program, err := os.ReadFile(binary)
	if err != nil {
		return "", fmt.Errorf("%w; run `make build`, or pass -patchfs", err)
	}
	if dir, err = os.MkdirTemp("", "patchfs-bench"); err != nil {
		return "", err
	}
	return dir, errors.Join(
		os.WriteFile(dir+"/patchfs", program, 0o700), os.Chmod(dir+"/patchfs", 0o755), os.Chmod(dir, 0o755),
		os.Symlink("patchfs", dir+"/apply_patch"), os.Setenv(binVar, dir),
	)
}

// asUser runs the benchmark, in a second process as nobody if this one is root's, and returns its exit status.
func asUser(opts options) (int, error) {
	if !harness.Isolated() {
		dir, err := installBinary(opts.binary)
		defer os.RemoveAll(dir)
		if err != nil {
			return 1, err
		}
		if os.Geteuid() == 0 {
			return harness.Reexec("nobody")
		}
	}
	return 0, run(opts)
}

func newBench(opts options) (*bench, error) {
	goroot, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		return nil, fmt.Errorf("finding Go's sources: %w", err)
	}
	divisor, size := 1, "full"
	if opts.small {
		divisor, size = smallDivisor, "small"
	}
	if opts.cache == "" {
		opts.cache = fmt.Sprint("/var/tmp/patchfs-bench-", os.Getuid())
	}
	if opts.cache, err = filepath.Abs(filepath.Join(opts.cache, size)); err != nil {
		return nil, err
	}
	home := filepath.Join(opts.cache, "home")
	unix.Umask(0o022)
	if err := errors.Join(os.MkdirAll(home, 0o755), lock(opts.cache), adoptDaemons()); err != nil {
		return nil, err
	}
	inherited := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "GO") || strings.HasPrefix(variable, "XDG_")
	})
	return &bench{options: opts, env: append(inherited,
		"PATH="+os.Getenv(binVar)+":"+os.Getenv("PATH"), "HOME="+home, "LC_ALL=C",
		"CACHE="+opts.cache, "DIVISOR="+strconv.Itoa(divisor), "GO_SOURCES="+strings.TrimSpace(string(goroot))+"/src",
		"OWN_UID="+strconv.Itoa(os.Getuid()), "OWN_GID="+strconv.Itoa(os.Getgid()),
		"npm_config_audit=false", "npm_config_fund=false", "npm_config_update_notifier=false",
		"GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_COUNT=3",
		"GIT_CONFIG_KEY_0=gc.auto", "GIT_CONFIG_VALUE_0=0", // it would run in the background
		"GIT_CONFIG_KEY_1=user.name", "GIT_CONFIG_VALUE_1=bench",
		"GIT_CONFIG_KEY_2=user.email", "GIT_CONFIG_VALUE_2=bench@example.com",
	)}, nil
}

// lock keeps other benchmarks out of dir until this process ends.
func lock(dir string) error {
	fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		err = unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB)
	}
	if err != nil {
		return fmt.Errorf("locking %s, which another benchmark may be using: %w", dir, err)
	}
	return nil
}

func (b *bench) heading() string {
	versions := exec.Command("sh", "-c", `
		sed -n 's/^model name.*: //p' /proc/cpuinfo | head -n 1; uname -sr; findmnt -no FSTYPE -T "$CACHE"
		patchfs version | head -n 1; fuse-overlayfs --version | grep ^fuse-overlayfs; git version; go env GOVERSION`)
	versions.Env = b.env
	found, _ := versions.Output() // a missing program fails the rows that need it
	text := fmt.Sprintf("# Benchmarks\n\n%d cores; %s.\n\n"+
		"Medians of %d interleaved rounds on fresh mounts, as user %d, in milliseconds unless a unit is given. "+
		"In brackets: the ratio to the plain directory, and the daemon's CPU time.\n",
		runtime.NumCPU(), strings.ReplaceAll(strings.TrimSpace(string(found)), "\n", "; "), b.rounds, os.Getuid())
	if b.small {
		text += fmt.Sprintf("\n**-small: large inputs are 1/%d of the size that the tables state.**\n", smallDivisor)
	}
	return text
}
