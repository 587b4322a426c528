package commit

import (
	"fmt"
	"strconv"
	"strings"

	"patchfs/delta"
)

// Entry is one change to the workspace. A directory that moves in one rename is
// one entry. Other directories are listed only if nothing below them is.
type Entry struct {
	Op   delta.Op   `json:"op"`
	Path delta.Path `json:"path"`
	// To is a move's destination.
	To  delta.Path `json:"to,omitempty"`
	Dir bool       `json:"dir,omitempty"`
	// Merged says that the file combines both sides' edits.
	Merged bool `json:"merged,omitempty"`
	// Forced says that the overlay's side replaced a conflicting edit.
	Forced bool `json:"forced,omitempty"`
}

// Note says something about one path, in words for the owner.
type Note struct {
	Path   delta.Path `json:"path"`
	Reason string     `json:"reason"`
}

func note(path, reason string) Note { return Note{Path: delta.Path(path), Reason: reason} }

func (n Note) String() string { return quote(string(n.Path)) + " " + n.Reason }

func quote(path string) string { return strconv.Quote(path) }

// Result is what a commit or an uncommit did, or in a dry run would do.
type Result struct {
	// ID names the commit. It is empty in a dry run and when nothing landed.
	ID string `json:"id,omitempty"`
	// Turn is the entry in the overlay's log, or 0 if none was made.
	Turn   int  `json:"turn,omitempty"`
	DryRun bool `json:"dry_run,omitempty"`
	// Changes is sorted by path and leaves out git's own data.
	Changes []Entry `json:"changes"`
	// GitFiles counts the files of git's own data that were written or removed.
	GitFiles int `json:"git_files,omitempty"`
	// Coincided says that the workspace already had some of the changes.
	Coincided bool `json:"coincided,omitempty"`
	// Held lists selected changes that stay in the overlay.
	Held []Note `json:"held,omitempty"`
	// Notes lists where the workspace now differs from what the mount showed.
	Notes []Note `json:"notes,omitempty"`
}

// SyncResult is what Sync did.
type SyncResult struct {
	// Turn is the entry in the overlay's log.
	Turn int `json:"turn"`
	// Merged lists the files that took the workspace's edits cleanly.
	Merged []delta.Path `json:"merged"`
	// Conflicts lists what is left to resolve, with what was done about each.
	Conflicts []Note `json:"conflicts"`
}

// Recovery is what Recover found. The zero value means that all was in order.
type Recovery struct {
	// Overlay names the overlay whose commit or uncommit was cut short.
	Overlay string `json:"overlay,omitempty"`
	// Finished is true if the work was completed, false if it was rolled back.
	Finished bool `json:"finished,omitempty"`
	// Notes lists the paths that could not go back because they were edited since.
	Notes []Note `json:"notes,omitempty"`
}

// ConflictError reports that both sides changed the same things. Nothing was
// written.
type ConflictError struct {
	Conflicts []Note `json:"conflicts"`
	// Advice says what to run next.
	Advice string `json:"advice"`
}

func (e *ConflictError) Error() string {
	var text strings.Builder
	text.WriteString("nothing was changed, because of conflicts with the workspace:\n")
	for _, conflict := range e.Conflicts {
		fmt.Fprintf(&text, "  %s\n", conflict)
	}
	text.WriteString(e.Advice)
	return text.String()
}
