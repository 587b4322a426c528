// Package mcp offers an overlay's .turn directory as Model Context Protocol
// tools. It has the agent's powers only: no tool commits or approves.
package mcp

import (
	"context"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"patchfs/engine"
	"patchfs/patchctl"
)

const instructions = `These tools edit and review a patchfs overlay, a copy-on-write view of the user's project.
Every change is recorded, also those made by other means, and nothing reaches the real files until the user commits it.
Paths are relative to the project's root.`

// Serve answers one client on stdin and stdout, until it hangs up or ctx ends. root is
// the path by which that client knows the project.
func Serve(ctx context.Context, client *patchctl.Client, root, version string) error {
	server := sdk.NewServer(&sdk.Implementation{Name: "patchfs", Version: version}, &sdk.ServerOptions{Instructions: instructions})
	t := tools{client, root}
	addTool(server, "apply_patch", writes, t.apply,
		"Apply a patch, all or nothing. It is in the Codex patch language (*** Begin Patch, then *** Add File:, "+
			"*** Update File: with @@ chunks or *** Delete File:, then *** End Patch) or is a unified diff. "+
			"A failure says what to fix. The call may wait for the user's approval.")
	addTool(server, "verify_patch", readsOnly, t.verify, "Check a patch and show the diff that it would make. Nothing is changed.")
	addTool(server, "diff", readsOnly, t.diff,
		"Show the net diff of the current turn, of an earlier one, or of everything uncommitted. A long diff is cut; fetch the rest by paths or offset.")
	addTool(server, "status", readsOnly, t.status, "List uncommitted paths: A added, M modified, D deleted, R renamed, ! ignored by git.")
	addTool(server, "deltas", readsOnly, t.deltas, "List the latest patch requests with their outcomes, or show one with its diff.")
	addTool(server, "next_turn", writes, t.nextTurn, "End the current turn and start another. A turn is the unit of diff and undo.")
	addTool(server, "undo", writes, t.undo, "Take back the latest turn that changed something. It cannot take back what the user did.")
	addTool(server, "redo", writes, t.redo, "Reverse the last undo, if nothing was written since.")
	return server.Run(ctx, &sdk.StdioTransport{MaxLineLength: 2 * engine.MaxPatchSize})
}

// effect says whether a tool changes files.
type effect bool

const (
	writes    effect = false
	readsOnly effect = true
)

func addTool[In any](server *sdk.Server, name string, effect effect, run func(context.Context, In) (string, error), description string) {
	tool := &sdk.Tool{Name: name, Description: description, Annotations: &sdk.ToolAnnotations{
		ReadOnlyHint: bool(effect), OpenWorldHint: new(false),
	}}
	sdk.AddTool(server, tool, func(ctx context.Context, _ *sdk.CallToolRequest, in In) (*sdk.CallToolResult, any, error) {
		return toolResult(run(ctx, in)), nil, nil
	})
}

func toolResult(text string, err error) *sdk.CallToolResult {
	if err != nil && text == "" {
		text = err.Error()
	}
	return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: text}}, IsError: err != nil}
}
