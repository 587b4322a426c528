package commit

import (
	"errors"
	"os"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"patchfs/internal/beneath"
)

const (
	// Up to this many files are synced one by one, which does not wait for other
	// programs' dirty data. Beyond it one sync of the filesystem is cheaper.
	fsyncLimit = 256
	// Syncs that wait together share one journal commit.
	concurrentSyncs = 32
)

// unsynced collects what must reach the disk before the next stage may begin.
type unsynced struct {
	mu    sync.Mutex
	files []string
	dirs  map[string]bool
}

// addFile notes a regular file. Its directory must be noted too.
func (u *unsynced) addFile(name string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.files = append(u.files, name)
}

func (u *unsynced) addDir(name string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.dirs == nil {
		u.dirs = map[string]bool{}
	}
	u.dirs[name] = true
}

// flush makes everything in u durable and empties u. Paths that have gone are skipped.
func (t *tree) flush(u *unsynced) error {
	files, dirs := u.files, u.dirs
	u.files, u.dirs = nil, nil
	if len(files)+len(dirs) > fsyncLimit {
		return t.syncFilesystems(dirs)
	}
	var group errgroup.Group
	group.SetLimit(concurrentSyncs)
	for _, name := range files {
		group.Go(func() error { return t.syncFile(name) })
	}
	for name := range dirs {
		group.Go(func() error { return t.syncDir(name, t.disk.sync) })
	}
	err := group.Wait()
	if errors.Is(err, os.ErrPermission) {
		return t.syncFilesystems(dirs) // What cannot be read cannot be opened to sync it.
	}
	return err
}

func (t *tree) syncFile(name string) error {
	file, err := t.open(name)
	if beneath.IsAbsent(err) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	return t.fail("sync", name, t.disk.sync(int(file.Fd())))
}

func (t *tree) syncDir(name string, how func(fd int) error) error {
	fd, err := beneath.Open(t.root, name, unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if beneath.IsAbsent(err) {
		return nil
	} else if err != nil {
		return t.fail("sync", name, err)
	}
	defer beneath.Close(fd)
	return t.fail("sync", name, how(fd))
}

// syncFilesystems syncs the root's filesystem and any other that holds one of dirs.
func (t *tree) syncFilesystems(dirs map[string]bool) error {
	synced := map[uint64]bool{}
	once := func(fd int) error {
		var st unix.Stat_t
		if err := unix.Fstat(fd, &st); err != nil || synced[st.Dev] {
			return err
		}
		synced[st.Dev] = true
		return t.disk.syncFilesystem(fd)
	}
	if err := t.syncDir(".", once); err != nil {
		return err
	}
	for name := range dirs {
		if err := t.syncDir(name, once); err != nil && !errors.Is(err, os.ErrPermission) {
			return err
		}
	}
	return nil
}
