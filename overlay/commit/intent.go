package commit

import (
	"bufio"
	"crypto/rand"
	"encoding/gob"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path"
	"strconv"
	"strings"

	"patchfs/internal/beneath"
	"patchfs/overlay"
)

const (
	scratchPrefix = ".patchfs-"
	idLength      = 16

	recordName = "record"
	// draftName is the record's name while its commit does not stand.
	draftName = "draft"
)

// IsScratch reports whether the last element of a path is one of the names
// under which a running commit keeps files in the workspace. A mount should
// hide them.
func IsScratch(name string) bool {
	rest, ok := strings.CutPrefix(name[strings.LastIndexByte(name, '/')+1:], scratchPrefix)
	return ok && len(rest) > idLength+1 && rest[idLength] == '-' && strings.Trim(rest[:idLength], "0123456789abcdef") == ""
}

func newID() string {
	var id [idLength / 2]byte
	_, _ = rand.Read(id[:]) // It never fails.
	return hex.EncodeToString(id[:])
}

// scratchNames hands out the scratch names of one transaction.
type scratchNames struct {
	id   string
	used int
}

func (n *scratchNames) next() string {
	n.used++
	return scratchPrefix + n.id + "-" + strconv.Itoa(n.used)
}

// An intent is on disk before the workspace is touched.
type intent struct {
	Overlay string
	// Commit is the id of the commit that is being made or reversed.
	Commit   string
	Reverses bool
	// Attempt is the id in the scratch names, and Scratch is where files get staged.
	Attempt string
	Scratch []string
}

func (in *intent) savedDir() string { return savedDirOf(in.Overlay) + "/" + in.Commit }

// commitPoint returns the rename that decides the transaction.
func (in *intent) commitPoint() (from, to string) {
	draft, record := path.Join(in.savedDir(), draftName), path.Join(in.savedDir(), recordName)
	if in.Reverses {
		return record, draft
	}
	return draft, record
}

// decided reports whether the transaction has passed its commit point. The
// answer holds for good, long after the intent is gone.
func (s *session) decided(in *intent) (bool, error) {
	record, err := s.state.stat(path.Join(in.savedDir(), recordName))
	return (record != nil) != in.Reverses, err
}

func encodeTo[T any](state *tree, name string, value *T) error {
	return state.create(name, func(file *os.File) error {
		out := bufio.NewWriterSize(file, 64<<10)
		encoder := gob.NewEncoder(out)
		return errors.Join(encoder.Encode(overlay.FormatVersion), encoder.Encode(value), out.Flush())
	})
}

// storeAt writes a file that after a crash is either whole or absent. It syncs dirty too.
func storeAt[T any](state *tree, name string, value *T, dirty *unsynced) error {
	partial := name + ".new"
	if err := encodeTo(state, partial, value); err != nil {
		return err
	}
	dirty.addFile(partial)
	if err := state.flush(dirty); err != nil {
		return err
	}
	if err := state.move(partial, name); err != nil {
		return err
	}
	return state.syncDir(path.Dir(name), state.disk.sync)
}

// loadFrom returns nil if there is no such file.
func loadFrom[T any](state *tree, name string) (*T, error) {
	file, err := state.open(name)
	if beneath.IsAbsent(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	decoder := gob.NewDecoder(file)
	var format int
	if err := decoder.Decode(&format); err != nil {
		return nil, state.fail("decode", name, err)
	}
	if format > overlay.FormatVersion {
		return nil, state.fail("decode", name, fmt.Errorf("it has format %d, which needs a newer patchfs", format))
	}
	value := new(T)
	return value, state.fail("decode", name, decoder.Decode(value))
}
