// Package tests holds user stories that run the real binary on real mounts.
package tests

import (
	"testing"

	"patchfs/tests/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

func TestScript(t *testing.T) { harness.RunScripts(t, "testdata/script") }
