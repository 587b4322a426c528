package tests

import (
	"strings"
	"testing"

	"patchfs/tests/harness"
)

func TestCommitGit(t *testing.T) {
	const agentCommits = `cd mnt; echo agent >>a; git commit -qam agent; cd ..;`
	const landedCleanly = `git -C ws fsck --strict; is "$(git -C ws status --porcelain)" "";`
	const sideBranch = `git -C ws commit-tree -m side HEAD^{tree} >side; git -C ws branch side $(cat side)`
	const agentPrunes = `git -C mnt branch -D side; git -C mnt gc -q --prune=now;`
	for name, c := range map[string]struct{ setUp, story, conflict, then string }{
		"the agent's commits land": {
			story: agentCommits + `git -C mnt tag v1; git -C mnt checkout -qb topic`,
			then:  landedCleanly + `is "$(git -C ws log -1 --format=%s%d)" "agent (HEAD -> topic, tag: v1, main)"`,
		},
		"git status on both sides": {
			story: `touch mnt/b; git -C mnt status;` + agentCommits + `touch -d yesterday ws/b; git -C ws status`,
			then:  landedCleanly,
		},
		"git status in the mount while the owner commits": {
			story: `touch -d yesterday mnt/a; git -C mnt status; echo owner >>ws/b; git -C ws commit -qam owner`,
			then:  landedCleanly + `is "$(git -C ws log -1 --format=%s)" owner`,
		},
		"different branches": {
			story: `git -C mnt branch agent; git -C mnt tag -am t t; git -C ws commit -q --allow-empty -m owner`,
			then:  landedCleanly + `git -C ws rev-parse agent t`,
		},
		"the owner packs the repository": {
			story: agentCommits + `git -C ws gc -q`,
			then:  landedCleanly + `is "$(git -C ws log -1 --format=%s)" agent`,
		},
		"the agent packs the repository": {
			story: `git -C mnt gc -q; for n in $(seq 200); do echo $n >ws/n$n; done; git -C ws add .; git -C ws commit -qm owner`,
			then:  landedCleanly + `is "$(git -C ws log -1 --format=%s)" owner`,
		},
		"both pack the repository": {
			setUp: `git -C ws branch moved; git -C ws branch deleted`,
			story: agentCommits + `git -C mnt tag -am a agent; git -C mnt gc -q
				git -C ws branch -f moved $(git -C ws commit-tree -m owner HEAD^{tree}); git -C ws branch -D deleted
				git -C ws tag -am o owner; git -C ws gc -q`,
			then: landedCleanly + `is "$(git -C ws log -1 --format=%s%d)" "agent (HEAD -> main, tag: agent)"
				is "$(git -C ws log -1 --format=%s moved)" owner; is "$(git -C ws branch --list deleted)" ""
				patchfs -C mnt uncommit;` + landedCleanly + `is "$(git -C ws show-ref | cut -d/ -f3 | xargs)" "main moved owner"
				is "$(git -C ws rev-parse main)" "$(git -C ws rev-parse owner^{})"`,
		},
		"the agent packs a branch that the owner deletes": {
			setUp: `git -C ws branch deleted`,
			story: `git -C mnt pack-refs --all; git -C ws branch -D deleted`,
			then:  landedCleanly + `is "$(git -C ws branch)" "* main"`,
		},
		"the agent prunes": {
			setUp: sideBranch,
			story: agentPrunes,
			then:  landedCleanly + `diff -r ws mnt; fails_with "" git -C ws cat-file -e $(cat side)`,
		},
		"the agent prunes what the owner builds on": {
			setUp: sideBranch,
			story: agentPrunes + `git -C ws branch keep side`,
			then:  landedCleanly + `is "$(git -C ws log -1 --format=%s keep)" side`,
		},
		"--force keeps the owner's other packed refs": {
			setUp:    `git -C ws gc -q`,
			story:    agentCommits + `git -C mnt gc -q; git -C ws commit -q --allow-empty -m owner; git -C ws branch keep; git -C ws gc -q`,
			conflict: "refs/heads/main",
			then: `patchfs -C mnt commit --force;` + landedCleanly +
				`is "$(git -C ws log -1 --format=%s)" agent; is "$(git -C ws log -1 --format=%s keep)" owner`,
		},
		"uncommit of a ref that has been packed": {
			setUp: `git -C ws gc -q`,
			story: agentCommits,
			then: `git -C ws gc -q; fails_with "git update-ref" patchfs -C mnt uncommit;` + landedCleanly +
				`git -C ws update-ref refs/heads/main main^; patchfs -C mnt uncommit;` + landedCleanly + `is "$(cat ws/a)" a`,
		},
		"a ref brings its objects": {
			story: agentCommits + `(cd mnt; patchfs commit .git/refs); git -C ws fsck --strict; is "$(git -C ws status --porcelain)" " M a"`,
			then:  landedCleanly,
		},
		"both move a ref": {
			story:    agentCommits + `git -C ws commit -q --allow-empty -m owner`,
			conflict: ".git/refs/heads/main",
			then:     `patchfs -C mnt commit --no-git; is "$(git -C ws status --porcelain)" " M a"`,
		},
		"both move a packed ref, and the owner packs it again": {
			setUp:    `git -C ws gc -q`,
			story:    agentCommits + `git -C ws commit -q --allow-empty -m owner; git -C ws gc -q`,
			conflict: ".git/refs/heads/main",
		},
		"the agent moves and packs a ref that the owner moves": {
			setUp:    `git -C ws gc -q`,
			story:    agentCommits + `git -C mnt pack-refs --all; git -C ws commit -q --allow-empty -m owner`,
			conflict: "refs/heads/main",
			then:     `patchfs -C mnt commit --force;` + landedCleanly + `is "$(git -C ws log -1 --format=%s)" agent`,
		},
		"both stage": {
			story:    `echo agent >>mnt/a; git -C mnt add a; echo owner >>ws/b; git -C ws add b`,
			conflict: ".git/index",
		},
		"git is running": {
			story:    agentCommits + `touch ws/.git/index.lock`,
			conflict: ".git/index.lock",
			then:     `rm ws/.git/index.lock; patchfs -C mnt commit;` + landedCleanly,
		},
		"git is running in the mount": {
			story: agentCommits + `touch mnt/.git/index.lock`,
			then:  landedCleanly + `test ! -e ws/.git/index.lock -a -e mnt/.git/index.lock`,
		},
		"hooks and configuration wait for a flag": {
			story: agentCommits + `git -C mnt config core.pager evil; echo evil >hook; mv hook mnt/.git/hooks/pre-commit
				mv mnt/b mnt/.git/hooks/post-commit; git init -q mnt/sub; echo "gitdir: /tmp" >mnt/d/.git`,
			then: `is "$(grep -rl evil ws)" ""; test -f ws/b -a ! -e ws/sub/.git/config -a ! -e ws/d/.git
				patchfs -C mnt commit | grep -F .git/hooks/pre-commit | grep -F -- --git-config
				patchfs -C mnt commit --git-config; diff -r ws mnt; test -f ws/.git/hooks/post-commit -a ! -e ws/b`,
		},
		"a nested repository moves, and another goes": {
			setUp: `git init -q ws/d/one; git init -q ws/two`,
			story: `mv mnt/d mnt/e; rm -rf mnt/two`,
			then:  `test -f ws/e/one/.git/config -a ! -e ws/d -a ! -e ws/two`,
		},
		"uncommit after git status": {
			setUp: `find ws/.git/objects -type f | sort >objects`,
			story: agentCommits,
			then: `git -C ws status; patchfs -C mnt uncommit;` + landedCleanly +
				`find ws/.git/objects -type f | sort | diff objects -; is "$(git -C mnt log -1 --format=%s)" agent
				patchfs -C mnt commit;` + landedCleanly,
		},
		"uncommit spares objects that the owner has built on": {
			story: agentCommits,
			then:  `git -C ws branch keep; patchfs -C mnt uncommit;` + landedCleanly + `is "$(git -C ws log -1 --format=%s keep)" agent`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := harness.New(t)
			e.Write(e.Workspace, map[string]string{"a": "a\n", "b": "b\n", "d/c": "c\n"})
			e.GitInit(e.Workspace)
			e.Sh(e.Root, c.setUp)
			e.Mount()
			e.Sh(e.Root, bashAssertions+c.story)
			before := harness.ReadTree(t, e.Workspace)
			result := e.Run(e.Mountpoint, "patchfs", "commit")
			if c.conflict == "" && result.Code != 0 {
				t.Fatal(result)
			} else if c.conflict != "" {
				if result.Code != 3 || !strings.Contains(result.Stderr, c.conflict) {
					t.Fatalf("want a conflict in %s, got %v", c.conflict, result)
				}
				harness.SameTree(t, before, harness.ReadTree(t, e.Workspace))
			}
			e.Sh(e.Root, bashAssertions+c.then)
		})
	}
}
