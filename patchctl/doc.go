// Package patchctl is the .turn directory of a patchfs mount, from both sides.
//
// A program that drives an agent uses a [Client] to apply patches, mark turns
// and read diffs. It needs only the mount, so it works in a sandbox or container.
//
// [Mount] serves the directory from a [Backend]. It is a FUSE connection of its
// own, because control files need open and close, which the main mount saves,
// and so that a patch that waits never holds up other file traffic.
package patchctl
