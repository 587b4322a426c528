// Package fusefs serves an overlay as a FUSE filesystem.
//
// Its speed comes from round trips that never happen. Names, attributes and
// bytes are cached in the kernel until the overlay says otherwise, and OPEN,
// OPENDIR and FLUSH are switched off, so reading a warm file does not reach the
// daemon at all.
package fusefs

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"patchfs/internal/fuseloop"
	"patchfs/internal/fusermount"
	"patchfs/overlay"
)

// Options configure a mount.
type Options struct {
	// Name is the mount's source in the mount table. Its type is fuse.patchfs.
	Name string
	// AllowOther lets other users in, subject to file permissions.
	AllowOther bool
	// TurnTarget is where the unlisted link .turn points. Empty leaves it out.
	TurnTarget string
	// Log receives unexpected errors. Nil discards them.
	Log *slog.Logger
}

// Server is a mounted overlay.
type Server struct {
	mountpoint string
	device     uint64
	tree       *overlay.Tree
	loop       *fuseloop.Loop
	notifier   *notifier
	prefetcher *prefetcher
	close      func() error
}

// Mount mounts an overlay at an absolute path and returns once the mount answers.
// The calling process must not open files on the mount: it would wait for itself.
func Mount(o *overlay.Overlay, mountpoint string, options Options) (*Server, error) {
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	fd, err := fusermount.Mount(mountpoint, fusermount.Options{
		Type: "patchfs", Source: options.Name, AllowOther: options.AllowOther,
		Extra: []string{"default_permissions", fmt.Sprint("max_read=", fuseloop.MaxWrite)},
	})
	if err != nil {
		return nil, err
	}
	s := &Server{mountpoint: mountpoint, tree: o.Tree()}
	if err := s.start(fd, options); err != nil {
		return nil, errors.Join(fmt.Errorf("mount %s: %w", mountpoint, err), unix.Close(fd), fusermount.Unmount(mountpoint, true))
	}
	s.close = sync.OnceValue(s.stop)
	return s, nil
}

func (s *Server) start(fd int, options Options) (err error) {
	if s.device, err = deviceOf(unix.AT_FDCWD, s.mountpoint); err != nil {
		return err
	}
	waker := newWaker(s.mountpoint, s.device)
	if s.notifier, err = newNotifier(fd, waker); err != nil {
		return err
	}
	s.prefetcher = newPrefetcher(s.tree, s.notifier)
	fs := &filesystem{
		RawFileSystem: fuse.NewDefaultRawFileSystem(), tree: s.tree, log: options.Log,
		turnTarget: options.TurnTarget, device: fd, notifier: s.notifier, prefetcher: s.prefetcher, wakeTime: waker.time,
	}
	protocol := fuse.NewProtocolServer(fs, &fuse.MountOptions{
		MaxWrite:                 fuseloop.MaxWrite,
		MaxBackground:            64,
		ExplicitDataCacheControl: true,
		EnableSymlinkCaching:     true,
		// Without it, each write(2) first asks for security.capability.
		ExtraCapabilities:    fuse.CAP_HANDLE_KILLPRIV_V2 | fuse.CAP_DIRECT_IO_ALLOW_MMAP,
		DisabledCapabilities: fuse.CAP_PASSTHROUGH | fuse.CAP_ALLOW_IDMAP,
		Logger:               slog.NewLogLogger(options.Log.Handler(), slog.LevelWarn),
	})
	if err = s.tree.Attach(s.notifier); err == nil {
		if s.loop, err = fuseloop.Start(fd, protocol, fs.intercept); err != nil {
			s.tree.Detach()
		}
	}
	if err != nil {
		s.notifier.stop()
	}
	return err
}

// Done is closed when the kernel ends the connection, or after Close.
func (s *Server) Done() <-chan struct{} { return s.loop.Done() }

// Close takes the mount away, even if it is in use, and stops serving it.
func (s *Server) Close() error { return s.close() }

func (s *Server) stop() (err error) {
	// A notification may be waiting for a request to be answered, so it ends first.
	s.prefetcher.stop()
	s.notifier.stop()
	select {
	case <-s.loop.Done():
	default:
		if device, statErr := deviceOf(unix.AT_FDCWD, s.mountpoint); statErr == nil && device == s.device {
			err = fusermount.Unmount(s.mountpoint, true)
		}
	}
	s.loop.Stop()
	s.tree.Detach()
	return err
}

// deviceOf identifies the filesystem at a path without sending it a request.
func deviceOf(dirfd int, path string) (uint64, error) {
	var st unix.Statx_t
	err := unix.Statx(dirfd, path, unix.AT_STATX_DONT_SYNC|unix.AT_EMPTY_PATH, 0, &st)
	return unix.Mkdev(st.Dev_major, st.Dev_minor), err
}
