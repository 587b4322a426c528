package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"patchfs/engine"
	"patchfs/internal/doctor"
	"patchfs/internal/fusermount"
	"patchfs/internal/request"
	"patchfs/internal/state"
	"patchfs/overlay/fusefs"
	"patchfs/patchctl"
)

// daemon is a session that is mounted.
type daemon struct {
	*session
	config     config
	mountpoint string
	// listed is the overlay's line in the mount table.
	listed state.Mount
	// unsynced says that the settings are new, and not yet sure to be on disk.
	unsynced bool
	requests *request.Pipeline
	listener *net.UnixListener
	files    *fusefs.Server
	control  *patchctl.Server
	runs     runs

	// ctx ends when the daemon is to stop; its cause says why.
	ctx  context.Context
	stop context.CancelCauseFunc
	// commands counts the listener and the connections being served.
	commands sync.WaitGroup
	// teardown holds, in the order they were set up, the things to close.
	teardown []func() error

	waitersMu sync.Mutex
	// waiters are the clients that are to learn when the daemon has stopped.
	waiters []*wire
}

// newDaemon opens and mounts an overlay. Its starter holds the gate.
func newDaemon(cfg config, stream Stream, echoes ...io.Writer) (*daemon, error) {
	log, err := openLog(cfg.Entry, echoes...)
	if err != nil {
		return nil, err
	}
	d := &daemon{config: cfg, mountpoint: cfg.Entry.Mountpoint}
	if cfg.ForRuns {
		d.mountpoint = cfg.Entry.PrivateMountpoint()
	}
	stopOn := []os.Signal{unix.SIGTERM, unix.SIGINT}
	if !signal.Ignored(unix.SIGHUP) { // as nohup has it
		stopOn = append(stopOn, unix.SIGHUP)
	}
	signalled, _ := signal.NotifyContext(context.Background(), stopOn...)
	d.ctx, d.stop = context.WithCancelCause(signalled)
	if err := d.setUp(log, stream); err != nil {
		d.stop(err)
		return nil, errors.Join(err, d.tearDown())
	}
	d.commands.Go(d.acceptCommands)
	log.Info("mounted", "workspace", d.entry.Workspace, "mountpoint", d.mountpoint, "pid", os.Getpid())
	return d, nil
}

func (d *daemon) setUp(log *slog.Logger, stream Stream) (err error) {
	entry := d.config.Entry
	// A daemon with its directory on its own mount would hang when it starts a hook.
	if err := os.Chdir("/"); err != nil {
		return err
	}
	if log.Enabled(d.ctx, slog.LevelDebug) {
		stop, err := profileCPU(entry)
		if err != nil {
			return err
		}
		d.onTearDown(stop)
	}
	if d.session, err = openSession(d.ctx, entry, log, stream); err != nil {
		return err
	}
	d.onTearDown(d.session.close)
	if err := d.checkNewlyHidden(); err != nil {
		return err
	}
	d.requests = d.newPipeline()
	if err := d.mount(); err != nil {
		return err
	}
	d.listed, _ = entry.MountAt(d.mountpoint, *d.table.current()) // if it is gone already, watch notices
	if err := d.table.watch(func() { d.checkMounted() }); err != nil {
		return err
	}
	if d.listener, err = listen(entry); err != nil {
		return err
	}
	d.unsynced = !entry.Exists()
	return entry.Save()
}

func (d *daemon) onTearDown(undo func() error) { d.teardown = append(d.teardown, undo) }

func (d *daemon) tearDown() error {
	var err error
	for _, undo := range slices.Backward(d.teardown) {
		err = errors.Join(err, undo())
	}
	return err
}

func (d *daemon) newPipeline() *request.Pipeline {
	policy := d.entry.Policy
	return request.New(request.Config{
		Name:        d.entry.Name,
		Workspace:   d.entry.Workspace,
		Mountpoint:  d.mountpoint,
		Overlay:     d.overlay,
		Tracker:     d.tracker,
		History:     &d.history,
		Policy:      engine.Policy{Approval: policy.Approval, Writable: policy.WritableFunc(), Hidden: d.target.Hidden},
		LineEndings: policy.LineEndings,
		PreHook:     string(policy.PreHook),
		PostHook:    string(policy.PostHook),
		Log:         d.log,
	})
}

// together runs the steps at once, and returns their errors in the same order.
func together(steps ...func() error) []error {
	errs := make([]error, len(steps))
	var running sync.WaitGroup
	for i, step := range steps {
		running.Go(func() { errs[i] = step() })
	}
	running.Wait()
	return errs
}

// mount makes all mounts at once: each has to wait for fusermount3.
func (d *daemon) mount() error {
	name, turnDir := d.entry.Name, d.entry.TurnDir()
	d.onTearDown(func() error { removeRuntimeDir(d.entry); return nil })
	if err := d.entry.MakeRuntimeDir(); err != nil {
		return err
	}
	if err := errors.Join(os.MkdirAll(turnDir, 0o700), os.MkdirAll(d.mountpoint, 0o700)); err != nil {
		return err
	}
	d.onTearDown(d.unmount)
	err := cmp.Or(together(
		func() (err error) {
			d.files, err = fusefs.Mount(d.overlay, d.mountpoint, fusefs.Options{Name: name, AllowOther: d.config.AllowOther, TurnTarget: turnDir, Log: d.log})
			return err
		},
		func() (err error) {
			d.control, err = patchctl.Mount(d.requests, turnDir, patchctl.Options{Name: name, AllowOther: d.config.AllowOther, Log: d.log})
			return err
		},
		func() error { return d.mountHome(d.config.FirstRun) },
	)...)
	if err == nil {
		return nil
	}
	if cause := doctor.FUSE(d.config.AllowOther); cause != nil {
		return fmt.Errorf("cannot mount %s: %w", d.mountpoint, cause)
	}
	return fmt.Errorf("%w; `patchfs doctor` checks this machine", err)
}

func (d *daemon) unmount() error {
	d.requests.Close()
	d.runs.mu.Lock()
	defer d.runs.mu.Unlock()
	steps := []func() error{d.unmountHome}
	if d.control != nil {
		steps = append(steps, d.control.Close)
	}
	if d.files != nil {
		steps = append(steps, d.unmountFiles)
	}
	return errors.Join(together(steps...)...)
}

func (d *daemon) unmountFiles() error {
	// The server knows only the path that it was mounted at.
	if point, ok := d.table.find(d.listed); ok && point != d.mountpoint {
		return errors.Join(fusermount.Unmount(point, true), d.files.Close())
	}
	return d.files.Close()
}

var errUnmounted = errors.New("unmounted")

// checkMounted stops the daemon if its mount has left the mount table. The
// kernel would not end the connection while some sandbox holds a copy of it.
func (d *daemon) checkMounted() bool {
	_, mounted := d.table.find(d.listed)
	if !mounted {
		d.stop(errUnmounted)
	}
	return mounted
}

func (d *daemon) mounts() Mounts {
	return Mounts{Mountpoint: d.mountpoint, TurnDir: d.entry.TurnDir(), Turn: d.overlay.Current().Number, PID: os.Getpid()}
}

// wait serves until there is a reason to stop, then takes everything down.
func (d *daemon) wait() error {
	if d.unsynced {
		if err := d.entry.Sync(); err != nil {
			d.log.Warn("the overlay's settings may not outlive a power cut", "error", err)
		}
	}
	select {
	case <-d.ctx.Done():
	case <-d.files.Done():
		d.stop(errUnmounted)
	case <-d.control.Done():
		d.stop(errors.New("the .turn directory was unmounted"))
	}
	// With the gate, a command that finds no daemon also finds the overlay closed.
	gate, gateErr := d.entry.Lock()
	err := d.listener.Close()
	d.requests.Close() // an approve may be waiting for a hook
	d.commands.Wait()
	if err = errors.Join(err, d.tearDown()); err != nil {
		d.log.Error("stopped uncleanly", "error", err)
	}
	if gateErr == nil {
		d.log.Info("stopped", "reason", context.Cause(d.ctx))
		gate.Release()
	}
	for _, w := range d.waiters {
		w.close()
	}
	return err
}

func (d *daemon) hangUpWhenStopped(w *wire) {
	d.waitersMu.Lock()
	defer d.waitersMu.Unlock()
	d.waiters = append(d.waiters, w)
}

// refuseMount is what a second mount of one overlay sends to the first.
type refuseMount struct{}

func (refuseMount) run(_ context.Context, c *call) (Mounts, error) {
	d := c.daemon
	switch {
	case !d.checkMounted():
		return Mounts{}, errAgain
	case d.config.ForRuns:
		return Mounts{}, fmt.Errorf("the overlay %s is in use by `patchfs run` or `patchfs mcp`; wait for that to end, or see its files at %s", d.entry.Name, d.mountpoint)
	}
	return Mounts{}, fmt.Errorf("the overlay %s is already mounted at %s (daemon %d); use that mount, or run `patchfs -n %[1]s unmount` first", d.entry.Name, d.mountpoint, os.Getpid())
}
