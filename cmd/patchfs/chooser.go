package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"patchfs/delta"
	"patchfs/internal/daemon"
)

const chooserHelp = `y  commit this
n  leave this in the overlay
a  commit this and the rest of this file
d  leave this and the rest of this file
q  commit what is picked so far, and leave the rest
Ctrl-C commits nothing.
`

var errNothingChosen = errors.New("interrupted: nothing was committed")

// chooser asks, on a terminal, what commit -i is to land.
type chooser struct {
	ctx     context.Context
	answers *bufio.Reader
	screen  io.Writer
}

func newChooser(ctx context.Context, keyboard io.Reader, screen io.Writer) chooser {
	return chooser{ctx: ctx, answers: bufio.NewReader(keyboard), screen: screen}
}

func (c chooser) choose(offer daemon.Offer) (choice daemon.Choice, err error) {
	if err := c.show(fmt.Sprintf("\n[%d/%d] %s%s", offer.Index, offer.Total, offer.Title, offer.Diff)); err != nil {
		return choice, err
	}
	if len(offer.Hunks) == 0 {
		answer, err := c.ask("Commit this")
		return daemon.Choice{Whole: answer == "y" || answer == "a", Done: answer == "q"}, err
	}
	answer := ""
	for i, hunk := range offer.Hunks {
		if answer != "a" {
			if err := c.show(hunk); err != nil {
				return choice, err
			}
			if answer, err = c.ask(fmt.Sprintf("Commit hunk %d of %d", i+1, len(offer.Hunks))); err != nil {
				return choice, err
			}
		}
		switch answer {
		case "y", "a":
			choice.Hunks = append(choice.Hunks, i)
		case "d", "q":
			choice.Done = answer == "q"
			return choice, nil
		}
	}
	return choice, nil
}

func (c chooser) show(diff string) error {
	out := delta.NewTerminalWriter(c.screen, wantsColour())
	_, err := io.WriteString(out, diff)
	return errors.Join(err, out.Close())
}

func (c chooser) ask(question string) (string, error) {
	for {
		fmt.Fprintf(c.screen, "%s [y,n,a,d,q,?]? ", question)
		line, ok := c.readLine()
		if !ok {
			fmt.Fprintln(c.screen)
			return "", errNothingChosen
		}
		switch answer := strings.ToLower(strings.TrimSpace(line)); answer {
		case "y", "n", "a", "d", "q", "yes", "no":
			return answer[:1], nil
		}
		fmt.Fprint(c.screen, chooserHelp)
	}
}

// readLine gives up on an interrupt, which does not end a read of the terminal.
func (c chooser) readLine() (string, bool) {
	lines := make(chan string, 1)
	go func() {
		defer close(lines)
		if line, err := c.answers.ReadString('\n'); err == nil {
			lines <- line
		}
	}()
	select {
	case line, ok := <-lines:
		return line, ok
	case <-c.ctx.Done():
		return "", false
	}
}
