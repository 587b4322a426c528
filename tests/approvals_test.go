package tests

import (
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"patchfs/delta"
	"patchfs/patchctl"
	"patchfs/tests/harness"
)

// approvals waits until count patches wait, and returns their ids.
func (e turnEnv) approvals(count int) []string {
	e.t.Helper()
	var list []struct{ ID string }
	harness.Eventually(e.t, fmt.Sprint(count, " waiting patches"), func() bool {
		harness.Check(e.t, json.Unmarshal([]byte(e.Patchfs("approvals", "--json")), &list))
		return list != nil && len(list) == count
	})
	var ids []string
	for _, approval := range list {
		ids = append(ids, approval.ID)
	}
	return ids
}

func (e turnEnv) applyLater(patch string) <-chan error {
	done := make(chan error, 1)
	go func() {
		_, err := e.client.Apply(patchctl.Request{Patch: patch})
		done <- err
	}()
	return done
}

const (
	approvalShell  = `printf %s "$1" > .turn/apply`
	approvalDropIn = `exec apply_patch "$1"`
)

func (e turnEnv) startWriter(script, patch string) *exec.Cmd {
	cmd := e.Command(e.Mountpoint, "bash", "-c", script, "bash", patch)
	harness.Check(e.t, cmd.Start())
	return cmd
}

func TestApprovalPolicy(t *testing.T) {
	const applied, asked, rejected = "applied", "asked", "rejected"
	for policy, outcomes := range map[string]struct{ inside, outside string }{
		"never":      {applied, rejected},
		"on-request": {applied, asked},
		"untrusted":  {asked, asked},
	} {
		t.Run(policy, func(t *testing.T) {
			e := mountTurn(t, "--approval", policy, "--writable", "src", "--hide", "*.key")
			e.Sh(e.Mountpoint, "ln -s ../docs src/link; echo x > src/moved")
			for patch, want := range map[string]string{
				turnAdd("src/new", "x"):          outcomes.inside,
				turnAdd("docs/new", "x"):         outcomes.outside,
				turnAdd("src/link/far", "x"):     outcomes.outside,
				turnAdd(".git/config", "x"):      outcomes.outside,
				turnAdd("../escape", "x"):        rejected,
				turnAdd("src/new.key", "x"):      rejected,
				"*** Begin Patch\n*** End Patch": rejected,
				"*** Begin Patch\n*** Update File: src/moved\n*** Move to: docs/moved\n*** End Patch": outcomes.outside,
			} {
				done := e.applyLater(patch)
				if want == asked {
					e.Patchfs("approve", e.approvals(1)[0])
				}
				if err := <-done; want == rejected && !errors.Is(err, syscall.EPERM) || want != rejected && err != nil {
					t.Errorf("%q should be %s, got %v", patch, want, err)
				}
			}
		})
	}
}

func TestApprovalBlocksOnlyItsWriter(t *testing.T) {
	e := mountTurn(t, "--approval", "on-request")
	waiting := e.startWriter(approvalShell, turnAdd(".codex/first", "wanted"))
	first := e.approvals(1)[0]
	denied := e.applyLater(turnAdd(".codex/second", "unwanted"))
	second := e.approvals(2)[1]

	harness.Check(t, e.startWriter(approvalShell, turnEdit).Wait())
	e.Sh(e.Mountpoint, "echo x > plain; echo next > .turn/ctl; cat .turn/uncommitted")
	if shown := e.Patchfs("approvals"); !strings.Contains(shown, first) || !strings.Contains(shown, "+wanted\n") {
		t.Errorf("approvals shows:\n%s", shown)
	}

	e.Patchfs("deny", second, "not in this release")
	if err := <-denied; !errors.Is(err, syscall.EPERM) || !strings.Contains(err.Error(), "not in this release") {
		t.Errorf("the denied writer got %v", err)
	}
	e.expectFile(".codex/first", "")
	e.Patchfs("approve", first)
	e.expectFile(".codex/first", "wanted\n")
	harness.Check(t, waiting.Wait())
	if again := e.Run(e.Mountpoint, "patchfs", "approve", first); again.Code != 1 {
		t.Errorf("a second approval gave %v", again)
	}
	e.expectDeltas(delta.Applied, delta.Rejected, delta.Applied)
}

func TestApprovalAppliesOnlyWhatWasShown(t *testing.T) {
	e := mountTurn(t, "--approval", "untrusted")
	for i, patch := range []string{turnEdit, "*** Begin Patch\n*** Delete File: a.txt\n*** End Patch"} {
		done := e.applyLater(patch)
		id := e.approvals(1)[0]
		meanwhile := fmt.Sprint("on", i, "\ntwo\n") // The patch still matches.
		e.Write(e.Mountpoint, map[string]string{"a.txt": meanwhile})
		if result := e.Run(e.Mountpoint, "patchfs", "approve", id); result.Code != 1 || !strings.Contains(result.Stderr, "changed") {
			t.Errorf("approve gave %v", result)
		}
		if err := <-done; !errors.Is(err, syscall.ECANCELED) {
			t.Errorf("the writer got %v", err)
		}
		e.expectFile("a.txt", meanwhile)
	}
}

func TestApprovalAbortsWithItsWriter(t *testing.T) {
	e := mountTurn(t, "--approval", "untrusted")
	var want []delta.Status
	for _, script := range []string{approvalShell, approvalDropIn} {
		for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
			writer := e.startWriter(script, turnEdit)
			id := e.approvals(1)[0]
			// The kernel reports this signal, which ends nothing, and not the next.
			harness.Check(t, writer.Process.Signal(syscall.SIGURG))
			if e.approvals(1)[0] != id {
				t.Fatal("a harmless signal ended the request")
			}
			harness.Check(t, writer.Process.Signal(signal))
			if writer.Wait() == nil {
				t.Error("a killed writer succeeded")
			}
			want = append(want, delta.Aborted)
		}
	}
	e.approvals(0)
	e.expectFile("a.txt", "one\ntwo\n")
	e.expectDeltas(want...)
}

func TestApprovalAbortsWithTheDaemon(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			e := mountTurn(t, "--approval", "untrusted")
			e.write(e.openApply(), "*** Begin Patch\n", nil)
			done := e.applyLater(turnEdit)
			e.approvals(1)
			e.KillDaemon(signal)
			if <-done == nil {
				t.Error("the writer was told of success")
			}
			e.Mount()
			e.expectFile("a.txt", "one\ntwo\n")
			e.expectDeltas(delta.Aborted, delta.Aborted)
		})
	}
}
