package overlay

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"

	"patchfs/internal/beneath"
)

// watchID is an inotify watch descriptor. Zero is none.
type watchID int32

const (
	nameEvents = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVED_FROM | unix.IN_MOVED_TO
	// A store to a mapping raises no event until the file is closed.
	editEvents = unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_CLOSE_WRITE
	selfEvents = unix.IN_DELETE_SELF | unix.IN_MOVE_SELF
)

// watcher follows the workspace with inotify. A nil watcher gives no watches,
// which is slower and as right. It is guarded by the overlay's mu.
type watcher struct {
	file     *os.File
	fd       int
	watching map[watchID][]*inode
	// budget leaves half of the user's watches to other programs.
	budget int
	// local says for each device whether inotify sees all changes on it.
	local map[uint64]bool
	buf   []byte
}

func startWatcher(o *Overlay) *watcher {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		o.options.Log.Warn("cannot watch the workspace, so the mount caches only briefly", "error", err)
		return nil
	}
	limit, _ := os.ReadFile("/proc/sys/fs/inotify/max_user_watches")
	most, _ := strconv.Atoi(string(bytes.TrimSpace(limit)))
	w := &watcher{
		file: os.NewFile(uintptr(fd), "inotify"), fd: fd, budget: max(most, 8192) / 2,
		watching: map[watchID][]*inode{}, local: map[uint64]bool{}, buf: make([]byte, 32<<10),
	}
	conn, _ := w.file.SyscallConn()
	go func() {
		// The callback runs whenever there are events, until the file is closed.
		_ = conn.Read(func(uintptr) bool {
			o.enter()
			o.leave()
			return false
		})
	}()
	return w
}

func (w *watcher) stop() {
	if w != nil {
		// Closing waits for the reader, which may be waiting for the caller's lock.
		go func() { _ = w.file.Close() }()
	}
}

func (w *watcher) add(in *inode, f *folder, name string) {
	fd, err := f.open()
	if err != nil || len(w.watching) >= w.budget {
		return
	}
	path := beneath.ProcPath(fd, name)
	if !w.isLocal(path, fd, name) {
		return
	}
	id, err := unix.InotifyAddWatch(w.fd, path, nameEvents|editEvents|selfEvents|unix.IN_DONT_FOLLOW|unix.IN_EXCL_UNLINK)
	if err == nil {
		in.extra.watch = watchID(id)
		w.watching[watchID(id)] = append(w.watching[watchID(id)], in)
	}
}

// isLocal reports whether only this kernel can change the file.
func (w *watcher) isLocal(path string, dirfd int, name string) bool {
	var st unix.Stat_t
	if unix.Fstatat(dirfd, name, &st, unix.AT_SYMLINK_NOFOLLOW) != nil {
		return false
	}
	local, known := w.local[st.Dev]
	if !known {
		var fs unix.Statfs_t
		if unix.Statfs(path, &fs) != nil {
			return false
		}
		local = !slices.Contains([]uint32{
			unix.NFS_SUPER_MAGIC, unix.SMB_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.FUSE_SUPER_MAGIC,
			unix.V9FS_MAGIC, unix.CEPH_SUPER_MAGIC, unix.AFS_SUPER_MAGIC, unix.AFS_FS_MAGIC, unix.OCFS2_SUPER_MAGIC,
		}, uint32(fs.Type))
		w.local[st.Dev] = local
	}
	return local
}

func (w *watcher) remove(in *inode) {
	id := in.extra.watch
	others := slices.DeleteFunc(w.watching[id], func(other *inode) bool { return other == in })
	if w.watching[id] = others; len(others) == 0 {
		delete(w.watching, id)
		_, _ = unix.InotifyRmWatch(w.fd, uint32(id))
	}
}

// event is one inotify event. name is empty if it is about the watched file itself.
type event struct {
	watch watchID
	mask  uint32
	name  string
}

// pending returns some of the queued events, and none if there are none.
func (w *watcher) pending() (events []event) {
	n, err := unix.Read(w.fd, w.buf)
	for errors.Is(err, unix.EINTR) {
		n, err = unix.Read(w.fd, w.buf)
	}
	for rest := w.buf[:max(n, 0)]; len(rest) > 0; {
		raw := (*unix.InotifyEvent)(unsafe.Pointer(&rest[0]))
		name := rest[unix.SizeofInotifyEvent:][:raw.Len]
		events = append(events, event{watchID(raw.Wd), raw.Mask, string(bytes.TrimRight(name, "\x00"))})
		rest = rest[unix.SizeofInotifyEvent+raw.Len:]
	}
	return events
}
