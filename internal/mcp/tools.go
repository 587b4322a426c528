package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"patchfs/delta"
	"patchfs/patchctl"
)

// listedDeltas is how many requests the deltas tool lists at once.
const listedDeltas = 20

type tools struct {
	client *patchctl.Client
	root   string
}

type patchInput struct {
	Patch string `json:"patch" jsonschema:"the whole patch"`
	Cwd   string `json:"cwd,omitempty" jsonschema:"the base of the patch's paths; by default the project's root"`
	ID    string `json:"id,omitempty" jsonschema:"any unique text; a retry with the same id is not applied twice"`
}

func (t tools) request(in patchInput) patchctl.Request {
	return patchctl.Request{Patch: in.Patch, Cwd: delta.Path(in.Cwd), ID: in.ID, Roots: []delta.Path{delta.Path(t.root)}}
}

func (t tools) apply(ctx context.Context, in patchInput) (string, error) {
	return describe(t.client.ApplyContext(ctx, t.request(in)))
}

func (t tools) verify(_ context.Context, in patchInput) (string, error) {
	return describe(t.client.Verify(t.request(in)))
}

func describe(result patchctl.Result, err error) (string, error) {
	text := result.Text() + string(result.Diff)
	if shown := firstPage(text); len(shown) < len(text) {
		text = fmt.Sprintf("%s[Cut at %d of %d bytes. The deltas tool with seq %d has the diff, by paths or offset.]\n",
			shown, len(shown), len(text), result.Seq)
	}
	return text, err
}

type diffInput struct {
	Turn        int  `json:"turn,omitempty" jsonschema:"an earlier turn's number; by default the current turn"`
	Uncommitted bool `json:"uncommitted,omitempty" jsonschema:"show everything uncommitted instead of one turn"`
	selection
}

func (t tools) diff(_ context.Context, in diffInput) (string, error) {
	var diff []byte
	var err error
	switch {
	case in.Uncommitted && in.Turn != 0:
		return "", errors.New("give either turn or uncommitted, not both")
	case in.Uncommitted:
		diff, err = t.client.Uncommitted()
	case in.Turn != 0:
		if diff, err = t.client.TurnDiff(in.Turn); errors.Is(err, fs.ErrNotExist) {
			err = fmt.Errorf("there is no turn %d on record", in.Turn)
		}
	default:
		diff, err = t.client.Diff()
	}
	if err != nil {
		return "", err
	}
	return in.show(t.root, string(diff))
}

func (t tools) status(_ context.Context, in paging) (string, error) {
	status, err := t.client.Status()
	if err != nil {
		return "", err
	}
	if len(status) == 0 {
		return "Nothing is uncommitted.\n", nil
	}
	return in.page(string(status))
}

type deltasInput struct {
	Seq    int `json:"seq,omitempty" jsonschema:"show this request with its diff; by default list the latest"`
	Before int `json:"before,omitempty" jsonschema:"list the requests before this seq"`
	selection
}

func (t tools) deltas(_ context.Context, in deltasInput) (string, error) {
	if in.Seq == 0 {
		return t.listDeltas(in.Before)
	}
	record, err := t.client.Delta(in.Seq)
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("there is no delta %d on record", in.Seq)
	} else if err != nil {
		return "", err
	}
	diff, err := t.client.DeltaDiff(in.Seq)
	if err != nil {
		return "", err
	}
	shown, err := in.show(t.root, string(diff))
	if err != nil {
		return "", err
	}
	record.Changes = nil // The diff names them, and is paged.
	return firstPage((&patchctl.Result{Record: record}).Text()) + shown, nil
}

func (t tools) listDeltas(before int) (string, error) {
	span, err := t.client.Deltas()
	if err != nil {
		return "", err
	}
	if before > 0 {
		span.Last = min(span.Last, before-1)
	}
	var list strings.Builder
	first := max(span.First, span.Last-listedDeltas+1)
	if first > span.First {
		fmt.Fprintf(&list, "[There are earlier ones. List them with before %d.]\n", first)
	}
	for seq := first; seq <= span.Last; seq++ {
		record, err := t.client.Delta(seq)
		if err != nil {
			return "", err
		}
		fmt.Fprintf(&list, "%d (turn %d) %s: %s\n", seq, record.Turn, record.Status, record.Gist())
	}
	return cmp.Or(list.String(), "No patch requests.\n"), nil
}

type turnInput struct {
	Label string `json:"label,omitempty" jsonschema:"a few words on what the new turn is for"`
}

func (t tools) nextTurn(_ context.Context, in turnInput) (string, error) {
	return describe(t.client.NextTurn(in.Label))
}

func (t tools) undo(context.Context, struct{}) (string, error) { return describe(t.client.Undo()) }

func (t tools) redo(context.Context, struct{}) (string, error) { return describe(t.client.Redo()) }
