package tests

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestSandboxSockets(t *testing.T) {
	s := newSandboxTest(t)
	out := s.outside()
	agent := s.listen("unix", filepath.Join(out, "agent"))
	s.setenv("SOCKETS", strings.Join([]string{
		agent,
		s.listen("unix", filepath.Join(s.Runtime, "bus")),
		s.listen("unix", filepath.Join(s.Home, "socket")),
		s.listen("unix", filepath.Join(s.Workspace, "socket")),
		s.listen("unix", s.Path("socket")),
	}, " "))
	s.setenv("ABSTRACT", s.listen("unix", "@"+s.Root))
	s.setenv("TCP", s.listen("tcp", "127.0.0.1:0"))

	s.Sh(s.Root, sandboxPrelude+`for socket in $SOCKETS $ABSTRACT; do dial_unix $socket; done`)
	s.run(`for socket in $SOCKETS; do fails dial_unix $socket; done; dial_tcp $TCP`)
	s.run(`fails dial_tcp $TCP; fails dial_unix $ABSTRACT`, "--no-net")
	s.run(`dial_unix $OUT/agent`, "--allow", agent)
	s.run(`if has_landlock 6; then fails dial_unix $ABSTRACT; fi`)
}

// No mount covers a socket that comes after the run has begun.
func TestSandboxWithoutNetworkBarsLaterSockets(t *testing.T) {
	s := newSandboxTest(t)
	out := s.outside()
	s.Write(out, map[string]string{"allowed/": ""})
	early := s.listen("unix", out+"/early")
	_, finish := s.start("", `
		if has_landlock 9; then fails dial_unix $OUT/late; fi
		dial_unix $OUT/allowed/late; dial_unix $OUT/early
		perl -MIO::Socket::UNIX -e '$own = IO::Socket::UNIX->new(Local => "/tmp/own", Listen => 1); exit !IO::Socket::UNIX->new(Peer => "/tmp/own")'
		for dir in . ~ /tmp $OUT/allowed; do mkdir $dir/{a,b}; touch $dir/a/file; ln $dir/{a,b}/file; done`,
		"--no-net", "--allow", out+"/allowed", "--allow", early)
	s.listen("unix", out+"/late")
	s.listen("unix", out+"/allowed/late")
	if code := finish(); code != 0 {
		t.Fatalf("exit status %d", code)
	}
}

func TestSandboxCoversSocketsBehindBindMountsAsRoot(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can make the bind mount")
	}
	s := newSandboxTest(t)
	s.listen("unix", filepath.Join(s.Runtime, "bus"))
	s.Sh(s.outside(), sandboxPrelude+"mkdir alias; mount --bind $XDG_RUNTIME_DIR alias; dial_unix alias/bus")
	s.run(`fails dial_unix $OUT/alias/bus`)
}

func TestSandboxCannotCommandAnotherStateDirectory(t *testing.T) {
	s := newSandboxTest(t)
	out := s.outside()
	s.Write(out, map[string]string{"other/": ""})
	const other = "export PATCHFS_STATE_DIR=$OUT/state; "
	s.Sh(out, other+"patchfs mount other mnt --name other; touch mnt/file")
	s.run(`
		reply=$(perl -MIO::Socket::UNIX -e '$s = IO::Socket::UNIX->new(Peer => shift); $s->shutdown(1); print <$s>' $OUT/state/overlays/other/socket | tr -d '\0')
		[[ $reply = *"no commands from inside a sandbox"* ]]`)
	s.contains(s.Sh(out, other+"setpriv --no-new-privs patchfs -n other status; patchfs -n other unmount"), "A file")
}
