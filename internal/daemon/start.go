package daemon

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"patchfs/internal/state"
	"patchfs/overlay"
)

// Subcommand is the hidden command under which the binary must call Serve.
const Subcommand = "daemon"

// inheritedGate is the descriptor on which a new daemon finds the gate.
const inheritedGate = 3

// Mounts says where a daemon serves its overlay.
type Mounts struct {
	Mountpoint, TurnDir string
	// HomeMount is the private layer over the home directory, if a run has one.
	HomeMount string
	// Turn is the open turn.
	Turn int
	PID  int
}

// MountOptions are the choices that are not stored with the overlay.
type MountOptions struct{ AllowOther bool }

// config is what a daemon is started with.
type config struct {
	Entry *state.Entry
	MountOptions
	// ForRuns mounts in the runtime directory, for as long as a run needs it.
	ForRuns bool
	// FirstRun lets the home layer be mounted together with the rest.
	FirstRun Run
}

// started is a new daemon's answer.
type started struct {
	Mounts  Mounts
	Notes   []string
	Failure string
	Busy    bool
}

// Mount stores entry, starts its daemon in the background, and returns once the
// mount answers.
func Mount(ctx context.Context, entry *state.Entry, opts MountOptions, stream Stream) (Mounts, error) {
	return reach(ctx, entry, entry.Claim, refuseMount{}, stream, func(gate state.Gate) (mounts Mounts, err error) {
		cfg := config{Entry: entry, MountOptions: opts}
		err = cfg.launch(func() (err error) {
			var letGo func()
			if mounts, letGo, err = spawn(cfg, gate, stream); err == nil {
				letGo()
			}
			return err
		})
		return mounts, err
	})
}

// MountHere is Mount with this process as the daemon. It calls ready once the
// mount answers, and returns when it has ended. The log is copied to echo.
func MountHere(ctx context.Context, entry *state.Entry, opts MountOptions, stream Stream, echo io.Writer, ready func(Mounts) error) error {
	var d *daemon
	_, err := reach(ctx, entry, entry.Claim, refuseMount{}, stream, func(state.Gate) (Mounts, error) {
		cfg := config{Entry: entry, MountOptions: opts}
		return Mounts{}, cfg.launch(func() (err error) {
			d, err = newDaemon(cfg, stream, echo)
			return err
		})
	})
	if err != nil {
		return err
	}
	if err = ready(d.mounts()); err != nil {
		d.stop(err)
	}
	return errors.Join(err, d.wait())
}

// launch readies the disk for a daemon and calls start. If that fails, it takes
// back what it made. The caller holds the gate.
func (cfg config) launch(start func() error) (err error) {
	entry := cfg.Entry
	if inside, _ := os.ReadDir(entry.Dir); len(inside) == 1 { // only the gate
		defer func() {
			if err != nil {
				err = errors.Join(err, entry.Remove())
			}
		}()
	}
	previous, err := entry.Store.Get(entry.Name)
	if errors.Is(err, state.ErrNotFound) {
		previous = entry
	} else if err != nil {
		return err
	}
	if err := errors.Join(previous.CheckWorkspace(entry.Workspace), clearLeftovers(previous)); err != nil {
		return err
	}
	if cfg.ForRuns {
		entry.ChooseRuntime(false)
		return start()
	}
	created, err := claimMountpoint(entry.Mountpoint)
	if err != nil {
		return err
	}
	entry.ChooseRuntime(cfg.AllowOther)
	if err = start(); err != nil && created {
		_ = os.Remove(entry.Mountpoint) // the first error matters more
	}
	return err
}

// spawn starts a daemon and waits until it serves. One that is only for runs
// stays at least until letGo is called or this process ends.
func spawn(cfg config, gate state.Gate, stream Stream) (mounts Mounts, letGo func(), err error) {
	self, err := os.Executable()
	if err != nil {
		return Mounts{}, nil, err
	}
	// A descriptor that the shell left open, say to a pipe that someone reads to
	// its end, must not live on in the daemon. Kernels before 5.11 cannot do this.
	_ = unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC)
	child := exec.Command(self, Subcommand, cfg.Entry.Name)
	child.Dir = "/"
	// With its own hold on the gate, it starts in peace even if this process is killed.
	child.ExtraFiles = []*os.File{gate.File()}
	child.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	stdin, inErr := child.StdinPipe()
	stdout, outErr := child.StdoutPipe()
	stderr, errErr := child.StderrPipe()
	if err := errors.Join(inErr, outErr, errErr, child.Start()); err != nil {
		return Mounts{}, nil, fmt.Errorf("cannot start the daemon: %w", err)
	}
	var answer started
	if err = gob.NewEncoder(stdin).Encode(cfg); err == nil {
		err = gob.NewDecoder(stdout).Decode(&answer)
	}
	for _, note := range answer.Notes {
		stream.note(note)
	}
	if err == nil && answer.Failure == "" {
		go func() { _ = child.Wait() }() // reaps a daemon that ends before a long run does
		return answer.Mounts, func() { _ = stdin.Close() }, nil
	}
	// fusermount3 and the Go runtime explain themselves only here.
	said, _ := io.ReadAll(stderr)
	if ended := child.Wait(); answer.Failure == "" {
		answer.Failure = fmt.Sprintf("the daemon ended as it started: %v", ended)
	}
	if answer.Busy {
		return Mounts{}, nil, fmt.Errorf("%s: %w", cfg.Entry.Name, overlay.ErrBusy)
	}
	return Mounts{}, nil, errors.New(strings.TrimSpace(answer.Failure + "\n" + string(said)))
}

// Serve is the life of a daemon that spawn started.
func Serve() error {
	var cfg config
	if err := gob.NewDecoder(os.Stdin).Decode(&cfg); err != nil {
		return fmt.Errorf("this command is for patchfs's own use; run `patchfs mount --foreground` (%w)", err)
	}
	unix.CloseOnExec(inheritedGate)
	var answer started
	d, err := newDaemon(cfg, Stream{Note: func(text string) { answer.Notes = append(answer.Notes, text) }})
	_ = unix.Close(inheritedGate) // nothing was written to it
	if err != nil {
		answer.Failure, answer.Busy = err.Error(), errors.Is(err, overlay.ErrBusy)
		return gob.NewEncoder(os.Stdout).Encode(answer)
	}
	answer.Mounts = d.mounts()
	// The starter may be gone. On descriptor 1, that would end this process.
	toStarter, err := unix.FcntlInt(os.Stdout.Fd(), unix.F_DUPFD_CLOEXEC, 3)
	if err = errors.Join(err, redirectOutput(cfg.Entry.LogPath())); err != nil {
		d.log.Warn("a crash will not reach the log", "error", err)
	}
	pipe := os.NewFile(uintptr(toStarter), "starter")
	if err := errors.Join(gob.NewEncoder(pipe).Encode(answer), pipe.Close()); err != nil {
		d.log.Warn("the command that started this daemon has gone", "error", err)
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // any end of it counts
		d.starterLeft()
	}()
	return d.wait()
}

// redirectOutput sends what the Go runtime prints, such as a panic, to the log.
func redirectOutput(path string) error {
	log, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	fd := int(log.Fd())
	return errors.Join(unix.Dup3(fd, unix.Stdout, 0), unix.Dup3(fd, unix.Stderr, 0), log.Close())
}
