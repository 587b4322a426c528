package patchctl

import (
	"errors"
	"fmt"
	iofs "io/fs"
	"log/slog"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"patchfs/internal/fuseloop"
	"patchfs/internal/fusermount"
)

// Options configures Mount.
type Options struct {
	// Name is the mount's source in the mount table. Its type is fuse.patchctl.
	Name string
	// AllowOther lets every user who can reach the directory use it.
	AllowOther bool
	// Log may be nil.
	Log *slog.Logger
}

// Server is a mounted control directory.
type Server struct {
	dir  string
	done <-chan struct{}
}

// Mount serves backend at dir, the absolute path of a directory, and returns once it answers.
func Mount(backend Backend, dir string, opts Options) (*Server, error) {
	log := opts.Log
	if log == nil {
		log = slog.New(slog.DiscardHandler)
	}
	tree := &tree{
		backend: backend,
		log:     log,
		owner:   fuse.Owner{Uid: uint32(os.Getuid()), Gid: uint32(os.Getgid())},
	}
	protocol := fuse.NewProtocolServer(fs.NewNodeFS(tree.root(), &fs.Options{}), &fuse.MountOptions{
		MaxWrite: fuseloop.MaxWrite,
		Logger:   slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		// These save a GETXATTR per write and a SETATTR per shell redirection.
		DisableXAttrs:     true,
		ExtraCapabilities: fuse.CAP_ATOMIC_O_TRUNC,
		// Listing a directory must not make a node for each of its entries.
		DisableReadDirPlus: true,
	})
	fd, err := fusermount.Mount(dir, fusermount.Options{
		Type: "patchctl", Source: opts.Name, AllowOther: opts.AllowOther, Extra: []string{fmt.Sprint("max_read=", fuseloop.MaxWrite)},
	})
	if err != nil {
		return nil, err
	}
	loop, err := fuseloop.Start(fd, protocol, nil)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("serve the control files at %s: %w", dir, err), syscall.Close(fd), fusermount.Unmount(dir, true))
	}
	go func() {
		<-loop.Done()
		loop.Stop()
	}()
	return &Server{dir: dir, done: loop.Done()}, nil
}

// Done is closed when the kernel ends the connection.
func (s *Server) Done() <-chan struct{} { return s.done }

// Close detaches the directory. Descriptors that are still open, such as that
// of a `tail -f`, are served until they close or the process ends.
func (s *Server) Close() error {
	select {
	case <-s.done:
		return nil
	default:
	}
	if syscall.Unmount(s.dir, syscall.MNT_DETACH) == nil {
		return nil
	}
	return fusermount.Unmount(s.dir, true)
}

// forever is the timeout of names and attributes that never change.
const forever = 365 * 24 * time.Hour

// tree is what all nodes of one mount share.
type tree struct {
	backend Backend
	log     *slog.Logger
	owner   fuse.Owner
	// generation tells apart the nodes that one name has had.
	generation atomic.Uint64
}

func (t *tree) describe(attr *fuse.Attr, mode uint32, size int64) {
	now := time.Now()
	attr.SetTimes(&now, &now, &now)
	attr.Mode, attr.Size, attr.Nlink, attr.Owner = mode, uint64(size), 1, t.owner
}

func (t *tree) errno(err error) syscall.Errno {
	var errno syscall.Errno
	switch {
	case err == nil:
		return 0
	case errors.As(err, &errno):
		return errno
	case errors.Is(err, iofs.ErrNotExist):
		return syscall.ENOENT
	}
	t.log.Error("a control file failed", "error", err)
	return syscall.EIO
}
