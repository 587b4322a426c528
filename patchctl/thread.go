package patchctl

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/moby/sys/mountinfo"
)

// thread is a thread id from a FUSE request, looked into through /proc. It is
// zero, and has no files there, for a process outside the server's pid namespace.
type thread uint32

func (t thread) path(name string) string { return "/proc/" + strconv.Itoa(int(t)) + "/" + name }

// fields is the text of a /proc file with "Key: values" lines.
type fields string

// fields is empty if the thread has gone or is out of sight.
func (t thread) fields(name string) fields {
	text, _ := os.ReadFile(t.path(name))
	return fields(text)
}

func (f fields) numbers(key string, base int) []uint64 {
	_, rest, _ := strings.Cut("\n"+string(f), "\n"+key+":")
	line, _, _ := strings.Cut(rest, "\n")
	var numbers []uint64
	for word := range strings.FieldsSeq(line) {
		if n, err := strconv.ParseUint(word, base, 64); err == nil {
			numbers = append(numbers, n)
		}
	}
	return numbers
}

func (f fields) number(key string, base int) uint64 {
	if numbers := f.numbers(key, base); len(numbers) > 0 {
		return numbers[0]
	}
	return 0
}

func (f fields) has(key string, n uint64) bool { return slices.Contains(f.numbers(key, 10), n) }

func (t thread) parent() thread { return thread(t.fields("status").number("PPid", 10)) }

func (t thread) sameProcess(other thread) bool {
	if t == other {
		return true
	}
	_, err := os.Stat(t.path("task/" + strconv.Itoa(int(other))))
	return err == nil
}

// askedToEnd reports whether a terminating signal is pending. One that has a
// handler counts too, because the handler cannot run until the call returns.
// A thread out of sight counts as well, or nothing could ever kill it.
func (t thread) askedToEnd() bool {
	const terminating = 1<<(syscall.SIGHUP-1) | 1<<(syscall.SIGINT-1) | 1<<(syscall.SIGQUIT-1) |
		1<<(syscall.SIGABRT-1) | 1<<(syscall.SIGKILL-1) | 1<<(syscall.SIGTERM-1)
	status := t.fields("status")
	pending := status.number("SigPnd", 16) | status.number("ShdPnd", 16)
	return status == "" || pending&^status.number("SigBlk", 16)&terminating != 0
}

// killed reports whether the thread is closing its files because a signal ended it.
func (t thread) killed() bool {
	const (
		flagsAfterName = 6     // proc_pid_stat(5): field 9, where the name is field 2
		signaled       = 0x400 // PF_SIGNALED
	)
	stat := string(t.fields("stat"))
	words := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if len(words) <= flagsAfterName {
		return false
	}
	flags, _ := strconv.ParseUint(words[flagsAfterName], 10, 64)
	// The other threads of a process that exits normally are ended by a signal
	// too, so the last field, the exit status, has to name one.
	status, _ := strconv.ParseUint(words[len(words)-1], 10, 32)
	return flags&signaled != 0 && syscall.WaitStatus(status).Signaled()
}

// hasOpen reports whether the fdinfo of one of the thread's descriptors matches.
func (t thread) hasOpen(matches func(info fields) bool) bool {
	descriptors, _ := os.ReadDir(t.path("fdinfo"))
	return slices.ContainsFunc(descriptors, func(fd os.DirEntry) bool {
		return matches(t.fields("fdinfo/" + fd.Name()))
	})
}

func (t thread) mounts() []*mountinfo.Info {
	mounts, _ := mountinfo.GetMountsFromReader(strings.NewReader(string(t.fields("mountinfo"))), nil)
	return mounts
}
