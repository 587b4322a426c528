package tests

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"patchfs/delta"
	"patchfs/tests/harness"
)

type mcpArgs map[string]any

type mcpClient struct {
	*mcp.ClientSession
	t *testing.T
}

func (e turnEnv) connectMCP(dir string, before ...string) mcpClient {
	transport := &mcp.CommandTransport{Command: e.Command(dir, "patchfs", append(before, "mcp")...)}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(e.t.Context(), transport, nil)
	harness.Check(e.t, err)
	e.t.Cleanup(func() { _ = session.Close() })
	return mcpClient{session, e.t}
}

func (c mcpClient) call(tool string, args mcpArgs, wantError bool, want string) string {
	c.t.Helper()
	result, err := c.CallTool(c.t.Context(), &mcp.CallToolParams{Name: tool, Arguments: args})
	harness.Check(c.t, err)
	text := result.Content[0].(*mcp.TextContent).Text
	if result.IsError != wantError || !strings.Contains(text, want) {
		c.t.Fatalf("%s gave (error: %t) %.2000s\nwant (error: %t) %q", tool, result.IsError, text, wantError, want)
	}
	return text
}

func TestMCPTools(t *testing.T) {
	e := mountTurn(t)
	c := e.connectMCP(e.Mountpoint)
	var names []string
	for tool, err := range c.Tools(t.Context(), nil) {
		harness.Check(t, err)
		names = append(names, tool.Name)
	}
	if want := []string{"apply_patch", "deltas", "diff", "next_turn", "redo", "status", "undo", "verify_patch"}; !slices.Equal(names, want) {
		t.Errorf("the tools are %v", names)
	}

	c.call("verify_patch", mcpArgs{"patch": turnEdit}, false, "+TWO")
	c.call("diff", mcpArgs{}, false, "No changes")
	c.call("apply_patch", mcpArgs{"patch": turnEdit}, false, "M a.txt")
	e.expectFile("a.txt", "one\nTWO\n")
	c.call("apply_patch", mcpArgs{"patch": turnEdit}, true, "Failed to find expected lines")
	c.call("status", mcpArgs{}, false, "M a.txt")
	c.call("deltas", mcpArgs{}, false, "2 (turn 1) applied: M a.txt\n3 (turn 1) failed")
	c.call("deltas", mcpArgs{"seq": 2}, false, "+TWO")
	c.call("deltas", mcpArgs{"seq": 9}, true, "no delta 9")
	c.call("next_turn", mcpArgs{"label": "second"}, false, "turn 2")
	c.call("diff", mcpArgs{"turn": 1}, false, "+TWO")
	c.call("diff", mcpArgs{"uncommitted": true}, false, "+TWO")
	c.call("undo", mcpArgs{}, false, "undo")
	e.expectFile("a.txt", "one\ntwo\n")
	c.call("redo", mcpArgs{}, false, "redo")
	e.Patchfs("commit")
	c.call("undo", mcpArgs{}, true, "commit")
}

func TestMCPCutsLongDiffs(t *testing.T) {
	e := mountTurn(t)
	e.Write(e.Mountpoint, map[string]string{
		"big": strings.Repeat("a line\n", 10_000), "minified": strings.Repeat("é", 40_000), "z dir/né.txt": "last\n",
	})
	c := e.connectMCP(e.Mountpoint)
	c.call("diff", mcpArgs{}, false, `minified, "z dir/n\303\251.txt"]`)
	if text := c.call("diff", mcpArgs{"paths": []string{"z dir/"}}, false, "+last"); strings.Contains(text, "a line") {
		t.Errorf("other files are shown too: %.200s", text)
	}

	note := regexp.MustCompile(`\n\[Cut at .* offset (\d+).*\]\n$`)
	var whole strings.Builder
	for offset := 0; ; {
		text := c.call("diff", mcpArgs{"offset": offset}, false, "")
		whole.WriteString(note.ReplaceAllString(text, ""))
		match := note.FindStringSubmatch(text)
		if match == nil {
			break
		}
		offset, _ = strconv.Atoi(match[1])
	}
	if whole.String() != e.Read(e.Mountpoint, ".turn/diff") {
		t.Error("the pages do not add up to the diff")
	}
}

func TestMCPCancelWithdrawsAWaitingPatch(t *testing.T) {
	e := mountTurn(t, "--approval", "untrusted")
	c := e.connectMCP(e.Mountpoint)
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		_, _ = c.CallTool(ctx, &mcp.CallToolParams{Name: "apply_patch", Arguments: mcpArgs{"patch": turnEdit}})
	}()
	e.approvals(1)
	c.call("status", mcpArgs{}, false, "Nothing")
	cancel()
	e.approvals(0)
	c.call("status", mcpArgs{}, false, "Nothing")
	harness.Check(t, c.Close())
	e.expectDeltas(delta.Aborted)
}

func TestMCPHangUpWithdrawsAWaitingPatch(t *testing.T) {
	e := mountTurn(t, "--approval", "untrusted")
	server := e.Command(e.Mountpoint, "patchfs", "mcp")
	requests, err := server.StdinPipe()
	harness.Check(t, errors.Join(err, server.Start()))
	_, err = fmt.Fprintf(requests, `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18"}}
{"jsonrpc":"2.0","method":"notifications/initialized"}
{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"apply_patch","arguments":{"id":"two\nlines","patch":%q}}}
`, turnEdit)
	harness.Check(t, err)
	e.approvals(1)
	harness.Check(t, requests.Close())
	_ = server.Wait() // It may complain that its last answer had no reader.
	e.approvals(0)
	e.expectDeltas(delta.Aborted)
}

func TestMCPWithoutAMount(t *testing.T) {
	e := mountTurn(t)
	e.Unmount()
	c := e.connectMCP(e.Workspace)
	c.call("apply_patch", mcpArgs{"patch": turnEdit}, false, "turn 1")
	harness.Check(t, c.Close())
	if got := fmt.Sprint(e.Patchfs("diff", "--name-status"), e.Mounts()); got != "M\ta.txt\n[]" {
		t.Errorf("changes and mounts are %q", got)
	}
}

func TestMCPOutlivesTheServerThatMounted(t *testing.T) {
	e := mountTurn(t)
	e.Unmount()
	first, second := e.connectMCP(e.Workspace), e.connectMCP(e.Workspace)
	harness.Check(t, first.Close())
	second.call("apply_patch", mcpArgs{"patch": turnEdit}, false, "M a.txt")
}

func TestMCPTakesFullPaths(t *testing.T) {
	e := mountTurn(t)
	check := func(c mcpClient, root, name string) {
		c.call("apply_patch", mcpArgs{"patch": turnAdd(root+"/"+name, "x")}, false, name)
		c.call("diff", mcpArgs{"paths": []string{root + "/" + name}}, false, "b/"+name)
		c.call("diff", mcpArgs{"paths": []string{"/elsewhere"}}, true, "outside the project "+root)
		c.call("apply_patch", mcpArgs{"patch": turnAdd(e.Path("elsewhere"), "x")}, true, "outside")
		c.call("status", mcpArgs{"offset": 999}, true, "past the end")
		harness.Check(t, c.Close())
	}
	check(e.connectMCP(e.Mountpoint), e.Mountpoint, "mounted")
	e.Unmount()
	check(e.connectMCP(e.Workspace), e.Workspace, "unmounted")
	check(e.connectMCP(e.Workspace, "run", "--", "env", "-C", "/", "patchfs"), e.Workspace, "sandboxed")
}
