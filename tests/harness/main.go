// Package harness runs tests against the real patchfs binary and real mounts.
//
// Call [Main] from TestMain and [New] in each test. Started as root, the tests
// run as the user named by $PATCHFS_TEST_USER, by default nobody, because root
// hides permission and mount faults.
package harness

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"testing"
)

const (
	userVar     = "PATCHFS_TEST_USER"
	binVar      = "PATCHFS_TEST_BIN" // a directory with a ready binary and its links
	isolatedVar = "PATCHFS_TEST_ISOLATED"
)

// Main builds the binary, runs the tests and exits.
func Main(m *testing.M) {
	code, err := buildAndRun(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, "harness:", err)
		code = 1
	}
	os.Exit(code)
}

func buildAndRun(m *testing.M) (int, error) {
	flag.Parse()
	// Without this log `go test` caches no result. It cannot see the binary's sources change.
	if err := flag.Set("test.testlogfile", ""); err != nil {
		return 0, err
	}
	if BinDir() == "" {
		dir, err := os.MkdirTemp("", "patchfs-bin")
		if err != nil {
			return 0, err
		}
		defer os.RemoveAll(dir)
		if err := errors.Join(build(dir), os.Setenv(binVar, dir)); err != nil {
			return 0, err
		}
	}
	if os.Geteuid() == 0 && !Isolated() {
		return Reexec(cmp.Or(os.Getenv(userVar), "nobody"))
	}
	return m.Run(), nil
}

func build(dir string) error {
	cmd := exec.Command("go", "build", fmt.Sprintf("-race=%t", Race), "-o", dir, "patchfs/cmd/patchfs")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("building patchfs: %w\n%s", err, out)
	}
	return errors.Join(
		os.Chmod(dir, 0o755),
		os.Chmod(filepath.Join(dir, "patchfs"), 0o755),
		os.Symlink("patchfs", filepath.Join(dir, "apply_patch")),
		os.Symlink("patchfs", filepath.Join(dir, "applypatch")),
	)
}

// BinDir returns the directory that holds patchfs, apply_patch and applypatch.
func BinDir() string { return os.Getenv(binVar) }

// Isolated reports whether this process was started by [Reexec].
func Isolated() bool { return os.Getenv(isolatedVar) != "" }

// Reexec runs the current program again as user, with env added, in private
// mount and process namespaces where anyone may open /dev/fuse. It needs root
// and a current directory in the checkout; the program starts in a copy of it.
func Reexec(user string, env ...string) (exitCode int, err error) {
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return 0, fmt.Errorf("finding the checkout: %w", err)
	}
	script := filepath.Join(filepath.Dir(strings.TrimSpace(string(goMod))), "tests/harness/as-user.sh")
	cmd := exec.Command("sh", append([]string{script, user, self}, os.Args[1:]...)...)
	cmd.Env = append(os.Environ(), env...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr

	// Ctrl-C reaches the child too. Outlive it, so that the caller can clean up.
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt)
	defer signal.Stop(interrupts)
	return exitCodeOf(cmd.Run())
}

// exitCodeOf tells a command's failure from a failure to run it.
func exitCodeOf(err error) (int, error) {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode(), nil
	}
	return 0, err
}
