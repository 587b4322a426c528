// Package engine turns the text of a patch into a verified action.
//
// A patch passes three stages. [Parse], the streaming [Parser] or [Recognize]
// reads it, in the Codex patch language or as a unified diff. [Verify] matches
// it against a tree and returns an [Action]. [Judge] says whether policy lets
// that action through.
//
// The package reads through [Files] and writes nothing: the caller carries out
// the action's steps. Whatever is wrong with a patch is reported as an [*Error].
package engine
