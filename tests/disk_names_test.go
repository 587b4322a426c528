package tests

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"patchfs/tests/harness"
)

const diskSmallTree = `mkdir -p a/sub empty; echo one >a/f; echo two >a/sub/g; echo top >top; ln -s f a/link`

// `mv` would hide EXDEV by copying.
func (d diskSite) rename(from, to string, flags uint) error {
	return unix.Renameat2(unix.AT_FDCWD, d.path(from), unix.AT_FDCWD, d.path(to), flags)
}

func (d diskSite) refuses(err error, want unix.Errno) {
	d.Helper()
	if !errors.Is(err, want) {
		d.Fatalf("got %v, want %v", err, want)
	}
}

func TestDiskRenames(t *testing.T) {
	runDiskCases(t, []diskCase{
		{name: "directory", files: diskSmallTree, steps: []diskStep{
			func(d diskSite) { d.check(d.rename("a", "b", 0)) },
			inBash(`is "$(names)" "b empty top"; is "$(cat b/link b/sub/g)" $'one\ntwo'; mkdir a; is "$(names a)" ""`),
		}},
		{name: "directory with an edited child, twice and back", files: diskSmallTree, steps: []diskStep{
			func(d diskSite) {
				inBash(`echo more >>a/sub/g`)(d)
				d.check(d.rename("a", "b", 0))
				d.check(d.rename("b", "empty/c", 0))
				inBash(`echo edit >>empty/c/f; is "$(stat -c %i empty/c/..)" "$(stat -c %i empty)"`)(d)
			},
			func(d diskSite) {
				d.holds("empty/c/sub/g", "two\nmore\n")
				d.check(d.rename("empty/c", "a", 0))
				d.holds("a/f", "one\nedit\n")
			},
		}},
		{name: "over a directory", files: diskSmallTree, steps: []diskStep{func(d diskSite) {
			d.refuses(d.rename("empty", "a", 0), unix.ENOTEMPTY)
			d.refuses(d.rename("a", "a/sub/inside", 0), unix.EINVAL)
			d.refuses(d.rename("top", "empty", 0), unix.EISDIR)
			d.refuses(d.rename("a", "top", 0), unix.ENOTDIR)
			d.check(d.rename("a", "empty", 0))
		}}},
		{name: "a process stays in its directory", files: diskSmallTree, steps: []diskStep{
			inBash(`root=$PWD; cd a/sub; mv "$root/a" "$root/b"; echo new >h; is "$(cat g ../f "$root/b/sub/h")" $'two\none\nnew'`),
		}},
		{name: "RENAME_NOREPLACE", files: diskSmallTree, steps: []diskStep{func(d diskSite) {
			d.refuses(d.rename("top", "a/f", unix.RENAME_NOREPLACE), unix.EEXIST)
			d.refuses(d.rename("a", "empty", unix.RENAME_NOREPLACE), unix.EEXIST)
			d.check(os.Remove(d.path("a/f")))
			d.check(d.rename("top", "a/f", unix.RENAME_NOREPLACE))
			d.check(d.rename("a", "top", unix.RENAME_NOREPLACE))
		}}},
		{name: "RENAME_EXCHANGE", files: diskSmallTree, steps: []diskStep{func(d diskSite) {
			d.refuses(d.rename("top", "missing", unix.RENAME_EXCHANGE), unix.ENOENT)
			d.check(d.rename("top", "a/f", unix.RENAME_EXCHANGE))
			d.holds("top", "one\n")
			d.check(d.rename("a", "empty", unix.RENAME_EXCHANGE))
			d.check(d.rename("empty/sub", "top", unix.RENAME_EXCHANGE))
			d.holds("top/g", "two\n")
		}}},
		{name: "a recreated tree has no old entry", files: diskSmallTree, steps: []diskStep{
			inBash(`rm -r a; mkdir -p a/sub; is "$(names a)" sub; is "$(names a/sub)" ""; fails_with "No such file" cat a/f`),
			inBash(`is "$(names a)" sub; is "$(names a/sub)" ""; fails_with "No such file" cat a/sub/g`),
		}},
	})
}

func TestDiskIdentity(t *testing.T) {
	runDiskCases(t, []diskCase{
		{name: "inode numbers last", files: diskSmallTree, steps: []diskStep{
			inBash(`numbers=$(stat -c %i a a/f a/sub/g a/link top); echo "$numbers" >~/numbers
				echo more >>a/f; chmod 600 a/sub/g; echo replaced >top; touch a/new
				is "$(stat -c %i a a/f a/sub/g a/link top)" "$numbers"
				mv a b; mv top b/top
				is "$(stat -c %i b b/f b/sub/g b/link b/top)" "$numbers"`),
			inBash(`is "$(stat -c %i b b/f b/sub/g b/link b/top)" "$(cat ~/numbers)"
				touch later; is "$(find . -printf '%i\n' | sort | uniq -d)" ""`),
			func(d diskSite) { // readdir's number is stat's
				dir := d.open("b", os.O_RDONLY)
				buffer := make([]byte, 4096)
				size, err := unix.Getdents(int(dir.Fd()), buffer)
				d.check(err)
				for entries := buffer[:size]; len(entries) > 0; {
					entry := entries[:binary.NativeEndian.Uint16(entries[16:])]
					name := unix.ByteSliceToString(entry[19:])
					var stat unix.Stat_t
					d.check(unix.Lstat(d.path("b/"+name), &stat))
					if listed := binary.NativeEndian.Uint64(entry); listed != stat.Ino {
						d.Errorf("%s is listed as inode %d, but is %d", name, listed, stat.Ino)
					}
					entries = entries[len(entry):]
				}
			},
		}},
		{name: "a new hard link", files: diskSmallTree, steps: []diskStep{
			inBash(`ln top a/second; echo more >>a/second; is "$(cat top)" $'top\nmore'; is "$(stat -c %h top)" 2`),
			inBash(`[ top -ef a/second ]; chmod 600 top; is "$(stat -c '%a %h' a/second)" "600 2"; rm top; is "$(stat -c %h a/second)" 1`),
		}},
		{name: "hard links that were there", files: `mkdir x y z; echo one >x/f; ln x/f y/f; ln x/f z/f`, steps: []diskStep{
			inBash(`is "$(stat -c %h x/f)" 3; echo more >>x/f; is "$(cat y/f)" $'one\nmore'; [ x/f -ef y/f ]`),
			inBash(`is "$(cat z/f)" $'one\nmore'; rm x/f; is "$(stat -c %h y/f)" 2; ln y/f y/g; is "$(stat -c %h z/f)" 3`),
			inBash(`is "$(stat -c %h z/f)" 3; echo other >new; mv new y/f; is "$(stat -c %h z/f)" 2; is "$(cat y/g)" $'one\nmore'`),
		}},
		{name: "directories count their subdirectories", files: diskSmallTree, steps: []diskStep{
			// Some filesystems always answer 1, which tools read as "unknown".
			inBash(`mkdir a/one a/two; rmdir a/one; mv empty a; [[ $(stat -c %h a) == [15] ]]`),
			inBash(`[[ $(stat -c %h a) == [15] ]]`),
		}},
	})
}

func TestDiskInodesAcrossFilesystems(t *testing.T) {
	e := harness.New(t)
	inUserNamespace(t, e)(e.Root, `
		for dir in ws/one ws/two; do mkdir $dir; mount -t tmpfs tmpfs $dir; echo $dir >$dir/f; done
		is "$(stat -c %i ws/one/f)" "$(stat -c %i ws/two/f)"
		numbers() { find mnt -printf '%p %i\n' | sort; }
		patchfs mount ws mnt
		is "$(find mnt -printf '%i\n' | sort | uniq -d)" ""
		first=$(numbers)
		echo more >>mnt/one/f
		is "$(cat mnt/two/f)" ws/two
		patchfs -C mnt unmount
		patchfs mount ws mnt
		cat mnt/two/f # meet the filesystems in the other order
		is "$(numbers)" "$first"`)
}

func TestDiskNames(t *testing.T) {
	deep := strings.Repeat("d", 40)
	descend := `for level in $(seq 150); do cd -P ` + deep + `; done;`
	runDiskCases(t, []diskCase{
		{name: "not UTF-8", files: `mkdir $'d\xff'; echo one >$'d\xff/caf\xe9'; echo two >$'line\nbreak \\"'`, steps: []diskStep{
			inBash(`echo more >>$'d\xff/caf\xe9'; mv $'d\xff' $'\x80\x01'; mv $'line\nbreak \\"' $'\xfe\t'; ln -s $'\xfe\t' link`),
			inBash(`is "$(cat $'\x80\x01/caf\xe9' link)" $'one\nmore\ntwo'`),
		}},
		{name: "255 bytes", files: `long=$(printf %0255d 0); mkdir $long; echo one >$long/$long`, steps: []diskStep{
			inBash(`long=$(printf %0255d 0); echo more >>$long/$long; mv $long/$long $(printf %0255d 1); rmdir $long
				fails_with "too long" touch ${long}0; fails_with "too long" mkdir ${long}0; fails_with "too long" stat ${long}0`),
		}},
		{name: "deeper than PATH_MAX", skip: []string{deep}, files: `mkdir -p $(printf '` + deep + `/%.0s' $(seq 150));` + descend + `echo one >f`, steps: []diskStep{
			inBash(descend + `echo more >>f; mkdir sub; mv f sub`),
			inBash(`(` + descend + `cat sub/f) >copy; is "$(cat copy)" $'one\nmore'; is "$(find . -name f | wc -l)" 1`),
		}},
		{name: "deleting while listing", files: `mkdir big; cd big; seq 20000 | xargs touch`, steps: []diskStep{func(d diskSite) {
			dir, removed := d.open("big", os.O_RDONLY), 0
			for {
				names, err := dir.Readdirnames(100)
				if errors.Is(err, io.EOF) {
					break
				}
				d.check(err)
				for _, name := range names {
					d.check(unix.Unlinkat(int(dir.Fd()), name, 0))
					removed++
				}
			}
			if removed != 20000 {
				d.Fatalf("the listing gave %d of 20000 names", removed)
			}
			d.check(os.Remove(d.path("big")))
		}}},
	})
}

func TestDiskGit(t *testing.T) {
	const repository = `mkdir src; for n in 1 2 3; do seq 20 >src/$n; done; ln -s src link; touch -hd 2001-01-01 link src/*
		git init -q -b main; git add -A; git commit -qm first`
	runDiskCases(t, []diskCase{
		{name: "the first status rehashes nothing", files: repository, skip: []string{".git"}, steps: []diskStep{
			// diff-files lists each file whose inode, owner or times are not those in the index.
			inBash(`is "$(git diff-files --name-only)" ""; is "$(git status --porcelain 2>&1)" ""`),
			inBash(`is "$(git diff-files --name-only)" ""`),
		}},
		{name: "everyday commands", files: repository, skip: []string{".git"}, steps: []diskStep{
			inBash(`git checkout -qb topic; sed -i 1s/.*/topic/ src/1; git mv src/2 moved; git commit -qam topic
				git checkout -q main; sed -i 20s/.*/main/ src/1; git rm -q src/3; git commit -qam main
				git checkout -q topic; git rebase -q main
				echo unsaved >>moved; git stash -q; is "$(git status --porcelain)" ""
				git gc -q --prune=now; git clone -q . clone; echo clone >>.git/info/exclude`),
			inBash(`git stash pop -q; is "$(git status --porcelain)" " M moved"; is "$(git log --format=%s)" $'topic\nmain\nfirst'
				git fsck --strict; git -C clone fsck --strict; rm -rf clone/.git; sed -i /clone/d .git/info/exclude`),
		}},
	})
}
