package main

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"os"
	"os/exec"
	"os/signal"

	"patchfs/delta"
)

const (
	// shellNotFound is a POSIX shell's status for a command that is not installed.
	shellNotFound = 127
	pipeBuffer    = 64 << 10
)

// page prints long text. On a terminal it is escaped, coloured as a diff if
// isDiff is set, and shown in a pager. The pager starts only when write has
// returned, so that a reader who takes their time holds up no other command.
func (a *app) page(isDiff bool, write func(w io.Writer) error) error {
	if !isTerminal(a.stdout) {
		out := bufio.NewWriterSize(a.stdout, pipeBuffer)
		return cmp.Or(write(out), out.Flush())
	}
	render := func(to io.Writer) error {
		out := bufio.NewWriterSize(to, pipeBuffer)
		escaped := delta.NewTerminalWriter(out, isDiff && wantsColour())
		return cmp.Or(write(escaped), escaped.Close(), out.Flush())
	}
	pager, set := os.LookupEnv("PAGER")
	if !set && os.Getenv("TERM") != "dumb" {
		pager = "less"
	}
	if pager == "" {
		return render(a.stdout)
	}
	spool, err := os.CreateTemp("", "patchfs-")
	if err != nil {
		return render(a.stdout)
	}
	defer spool.Close()
	if err := errors.Join(os.Remove(spool.Name()), render(spool)); err != nil {
		return err
	}
	if size, err := spool.Seek(0, io.SeekCurrent); err != nil || size == 0 {
		return err
	}
	return a.show(spool, pager, set)
}

// show runs the pager on text, and prints text itself if there is no such program.
func (a *app) show(text *os.File, pager string, chosen bool) error {
	if _, err := text.Seek(0, io.SeekStart); err != nil {
		return err
	}
	_, missing := exec.LookPath(pager)
	if chosen || missing == nil {
		command := exec.Command("/bin/sh", "-c", pager)
		command.Stdin, command.Stdout, command.Stderr = text, a.stdout, a.stderr
		if _, set := os.LookupEnv("LESS"); !set {
			command.Env = append(os.Environ(), "LESS=FRX") // as git: colour, and no paging of one screen
		}
		// Ctrl-C is the pager's to act on.
		signal.Notify(make(chan os.Signal, 1), os.Interrupt)
		err := command.Run()
		if exit, ran := errors.AsType[*exec.ExitError](err); err == nil || ran && exit.ExitCode() != shellNotFound {
			return nil
		}
	}
	_, err := io.Copy(a.stdout, text)
	return err
}
