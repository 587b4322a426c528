package tests

import (
	"strings"
	"testing"

	"patchfs/tests/harness"
	"patchfs/tests/patchcase"
)

// Each case runs in a directory of its own. At the root, policy would protect
// the .git that one of them writes to.
func TestPatchCases(t *testing.T) {
	e := harness.New(t)
	cases := patchcase.Load(t, "../engine/testdata/patch-cases.json")
	for _, c := range cases {
		c.Before.Build(t, e.Workspace+"/"+c.Name)
	}
	workspace := harness.ReadTree(t, e.Workspace)
	e.Mount()
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			dir := e.Mountpoint + "/" + c.Name
			var args []string
			for _, arg := range c.Args {
				args = append(args, strings.ReplaceAll(arg, "$PATCH", c.Text(dir)))
			}
			cmd := e.Command(dir, "apply_patch", args...)
			if args == nil {
				cmd.Stdin = strings.NewReader(c.Text(dir))
			}
			for name, value := range c.Env {
				cmd.Env = append(cmd.Env, name+"="+value)
			}
			c.Check(t, dir, e.Output(cmd))
		})
	}
	harness.SameTree(t, workspace, harness.ReadTree(t, e.Workspace))
}
