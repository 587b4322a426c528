package gitdata

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func sh(t *testing.T, dir, script string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "bash", "-ec", script)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "HOME="+t.TempDir(), "XDG_CONFIG_HOME=", "GIT_CONFIG_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=t", "GIT_AUTHOR_EMAIL=t@example.com", "GIT_COMMITTER_NAME=t", "GIT_COMMITTER_EMAIL=t@example.com")
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

// disk is a real directory as Files.
type disk string

func (d disk) path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(string(d), name)
}

func (d disk) Mode(name string) uint32 {
	var st unix.Stat_t
	_ = unix.Lstat(d.path(name), &st)
	return st.Mode
}

func (d disk) ReadFile(name string) []byte {
	data, _ := os.ReadFile(d.path(name))
	return data
}

func (d disk) Index(name string) (*Index, error) {
	data, err := os.ReadFile(d.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return ParseIndex(data, OnDisk(d.path(name)))
}

func (d disk) files(t *testing.T) (names []string) {
	t.Helper()
	return strings.Split(strings.TrimSuffix(sh(t, string(d), `find . ! -type d -printf '%P\0'`), "\x00"), "\x00")
}

func TestClassify(t *testing.T) {
	for want, names := range map[Class]string{
		WorkTree: "a .gitignore .github/x a.git/config git/hooks/x",
		Data: `.git/ .git/HEAD .git/index.lock .git/refs/heads/config .git/logs/HEAD .git/objects/ab/cdef .git/objects/ab/ .git/info/refs
			sub/.git/packed-refs .git/modules/a/b/index .git/modules/a/b/ .git/modules/a/modules/b/refs/heads/x .git/worktrees/w/HEAD`,
		Config: `.git sub/.git .git/config .GIT/config .git/hooks/ .git/hooks/pre-commit .git/info/attributes .git/info/exclude
			.git/commondir .git/objects/info/alternates .git/objects/evil .git/objects/ab/evil.sh .git/refs .git/unknown .git/HEAD/
			.git/rebase-merge/git-rebase-todo .git/worktrees/w/gitdir .git/worktrees/w/config.worktree .git/refs/x/.git/HEAD
			.git/modules/a/config .git/modules/a/hooks/HEAD .git/modules/a/refs/config .git/modules/a/logs/hooks/post-checkout
			.git/modules/refs/objects/info/alternates .git/modules/HEAD`,
	} {
		for name := range strings.FieldsSeq(names) {
			mode := uint32(unix.S_IFREG)
			if strings.HasSuffix(name, "/") {
				mode = unix.S_IFDIR
			}
			if got := Classify(strings.TrimSuffix(name, "/"), mode); got != want {
				t.Errorf("%s is class %d, want %d", name, got, want)
			}
		}
	}
	for _, name := range []string{".git", ".git/objects", ".git/HEAD", ".git/refs/heads/main"} {
		if Classify(name, unix.S_IFLNK) != Config {
			t.Errorf("a link at %s redirects git", name)
		}
	}
	if !IsIndex("a/.git/modules/m/index") || IsIndex(".git/refs/heads/index") || IsIndex("src/index") {
		t.Error("IsIndex is wrong")
	}
}

func TestEverydayGitWritesOnlyData(t *testing.T) {
	dir := disk(t.TempDir())
	sh(t, string(dir), `git init -q -b main --template=; echo 1 > a; git add a; git commit -qm 1; git tag -am t t
		git checkout -qb side; echo 2 > b; git add b; git commit -qm 2; git checkout -q main
		echo 3 > a; git stash -q; git stash pop -q; git commit -qam 3; git merge -q --no-edit side; git rebase -q side
		git fetch -q . side; git gc -q; git commit-graph write --split --reachable; git multi-pack-index write
		git checkout -qb other HEAD~; echo 4 > a; git commit -qam 4; ! git merge main`)
	for _, name := range dir.files(t) {
		if Classify(name, dir.Mode(name)) == Config && name != ".git/config" {
			t.Errorf("%s is not taken for data", name)
		}
	}
}

func TestSameStage(t *testing.T) {
	for name, setup := range map[string]string{
		"version 2":       ":",
		"version 4":       "git update-index --index-version 4",
		"sparse":          "git sparse-checkout set --cone --sparse-index kept",
		"split":           "git update-index --split-index",
		"split version 4": "git update-index --index-version 4 --split-index",
	} {
		for format, hashSize := range map[string]int{"sha1": 20, "sha256": 32} {
			t.Run(name+" "+format, func(t *testing.T) {
				dir := disk(t.TempDir())
				sibling := OnDisk(dir.path(".git/index"))
				after := func(script string) []byte {
					sh(t, string(dir), script)
					data := dir.ReadFile(".git/index")
					index, err := ParseIndex(data, sibling)
					if err != nil {
						t.Fatalf("after %s: %v", script, err)
					}
					if got, want := slices.Collect(index.Paths()), strings.Fields(sh(t, string(dir), "git ls-files --sparse")); !slices.Equal(got, want) {
						t.Errorf("after %s: got %q, git says %q", script, got, want)
					}
					return data
				}
				first := after("git init -q --object-format=" + format + `; git config splitIndex.maxPercentChange 100
					mkdir kept other; echo 1 | tee a kept/{100..400} kept/$(printf %0200d 0) other/c
					touch -d 2000-01-01 a kept/*; git add .; git commit -qm 1;` + setup)
				refreshed := after("touch -d 2001-01-01 a kept/[23]*; git status")
				if slices.Equal(first, refreshed) || !SameStage(first, refreshed, sibling) {
					t.Error("a refresh should change the bytes and not the stage")
				}
				if !SameStage(first, slices.Concat(refreshed[:len(refreshed)-hashSize], make([]byte, hashSize)), sibling) {
					t.Error("an index without a checksum should be read")
				}
				for size := 0; size < len(refreshed)-hashSize; size += 97 {
					if SameStage(first, refreshed[:size], sibling) {
						t.Errorf("an index cut to %d bytes stages the same", size)
					}
				}
				before := refreshed
				for _, script := range []string{"chmod +x a; git add a", "echo 2 > a; git add a", "touch n; git add -N n", "git add n", "git rm -q kept/[12]*"} {
					next := after(script)
					if SameStage(before, next, sibling) {
						t.Errorf("%s changes the stage", script)
					}
					before = next
				}
			})
		}
	}
	if SameStage([]byte("DIRC one"), []byte("DIRC two"), nil) {
		t.Error("two damaged files stage the same")
	}
}

func folded(t *testing.T, dir disk) (names []string) {
	t.Helper()
	view := NewView(dir, string(dir))
	for _, name := range dir.files(t) {
		if Dir(name) == "" && view.IgnoredAt(name, false) != "" && view.Tracking(name) == Untracked {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func TestViewAgreesWithGit(t *testing.T) {
	const populate = `mkdir -p build/x src/gen deep/a/b/c logs keep; printf '!b.log\n/local\n' > src/.gitignore
		touch a.log a.tmp .env build/x/o build/tracked src/{a.log,b.log,local,gen/local,m.go} deep/a/b/c/f deep/f logs/{1,ok} keep/build p1 px 'sp ace' '#h'
		git add -f build/tracked`
	root := t.TempDir()
	sh(t, root, `git init -q main; cd main; echo '*.tmp' >> .git/info/exclude
		printf '\xef\xbb\xbf*.log\r\nbuild/\n.env\n**/a/**/f\nlogs/*\n!logs/ok\n!build/x/o\np[!0-9]\nsp ace  \n\\#h\n' > .gitignore
		git add .; git commit -qm 1; git worktree add -q ../linked; mkdir inner`)
	for _, place := range []string{"linked", "main/inner", "main"} {
		dir := filepath.Join(root, place)
		sh(t, dir, populate)
		want := strings.Split(strings.TrimSpace(sh(t, dir, "git ls-files -oi --exclude-standard | LC_ALL=C sort")), "\n")
		if got := folded(t, disk(dir)); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, git says %q", place, got, want)
		}
	}
}

func TestViewOfNestedRepositories(t *testing.T) {
	dir := disk(t.TempDir())
	sh(t, string(dir), `git init -q; printf '*.log\ndeps/\nproject\n' > .gitignore
		git init -q nested; touch nested/a.log; git init -q deps/lib; cd deps/lib; touch tracked loose; git add tracked
		cd ../..; mkdir project; echo out > project/.gitignore; touch project/{out,source}`)
	if got, want := folded(t, dir), []string{"deps/lib/loose", "project/.gitignore", "project/out", "project/source"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := folded(t, dir+"/project"); !slices.Equal(got, []string{"out"}) {
		t.Errorf("a workspace that is itself ignored folds %q", got)
	}
	sh(t, string(dir), "git add .gitignore; git update-index --split-index; rm .git/sharedindex.*")
	if got := NewView(dir, string(dir)).Tracking("x.log"); got != Unknown {
		t.Errorf("a damaged index gives %d", got)
	}
}
