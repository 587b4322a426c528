package overlay

import (
	"errors"
	"testing"

	"golang.org/x/sys/unix"
)

func TestWritableAloneRefusesADirectory(t *testing.T) {
	o, err := Open(Options{Dir: t.TempDir(), Workspace: t.TempDir(), Writable: func(string) bool { return false }})
	must(t, err)
	defer func() { must(t, o.Close()) }()
	if _, err := o.Tree().Create(RootHandle, "dir", Spec{Mode: unix.S_IFDIR | 0o755}); !errors.Is(err, unix.EACCES) {
		t.Fatalf("mkdir gives %v, want EACCES", err)
	}
}
