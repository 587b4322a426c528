package main

import (
	"fmt"
	"io"
	"strings"

	"patchfs/delta"
	"patchfs/overlay/commit"
)

// longRun is how many like changes in one directory a terminal gets a line each for.
const longRun = 20

// likeChanges counts the entries at the start that do the same in one top-level directory.
func likeChanges(entries []commit.Entry) (dir string, n int) {
	dir, _, _ = strings.Cut(string(entries[0].Path), "/")
	for _, entry := range entries {
		if entry.Op != entries[0].Op || entry.To != "" || entry.Merged || entry.Forced || !delta.AtOrBelow(dir, string(entry.Path)) {
			break
		}
		n++
	}
	return dir, n
}

// writeLanding can fold, so that an installed package tree does not bury the rest.
func writeLanding(w io.Writer, result *commit.Result, fold bool) {
	for rest := result.Changes; len(rest) > 0; {
		entry := rest[0]
		if fold {
			if dir, n := likeChanges(rest); n > longRun {
				fmt.Fprintf(w, "%s %s (%d paths)\n", entry.Op.Letter(), delta.Quote(dir+"/"), n)
				rest = rest[n:]
				continue
			}
		}
		rest = rest[1:]
		change := delta.Change{Op: entry.Op, Path: entry.Path, To: entry.To}
		if entry.Dir {
			change.Path += "/"
			if change.To != "" {
				change.To += "/"
			}
		}
		remark := ""
		if entry.Merged {
			remark = " (merged with the workspace's edits)"
		} else if entry.Forced {
			remark = " (forced over the workspace's version)"
		}
		fmt.Fprintf(w, "%s %s%s\n", change.Op.Letter(), change.Name(), remark)
	}
	if result.GitFiles > 0 {
		fmt.Fprintf(w, "git data: %s\n", plural(result.GitFiles, "file"))
	}
	writeNotes(w, "note", result.Notes)
	writeNotes(w, "held back", result.Held)
}

func writeNotes(w io.Writer, kind string, notes []commit.Note) {
	for _, note := range notes {
		fmt.Fprintf(w, "%s: %s\n", kind, note)
	}
}

func writeSync(w io.Writer, result *commit.SyncResult) {
	for _, path := range result.Merged {
		fmt.Fprintf(w, "merged: %s\n", delta.Quote(string(path)))
	}
	writeNotes(w, "conflict", result.Conflicts)
	if len(result.Conflicts) > 0 {
		fmt.Fprintln(w, "Resolve the conflicts in the mount, then commit. `patchfs undo` reverses this.")
	} else {
		fmt.Fprintln(w, "The overlay is up to date with the workspace.")
	}
}
