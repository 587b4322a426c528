// Package delta describes changes to files: the record of a patch request,
// line diffs, their rendering in git's format, and three-way merges.
//
// It reads content through [Version] and never touches a filesystem. Text is
// handled as bytes split at '\n', so line endings and encodings pass through.
package delta
