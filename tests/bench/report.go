package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// markdown renders the table, and counts the targets that were measured and those that fell short.
func (t *table) markdown() (text string, targets, short int) {
	rows := t.rows
	if t.mean != nil {
		rows = append(slices.Clone(rows), t.addMean())
	}
	header := []string{""}
	for _, side := range t.sides {
		header = append(header, side.title())
	}
	if slices.ContainsFunc(rows, func(r row) bool { return r.want != nil }) {
		header = append(header, "Against the target")
	}
	grid := [][]string{header, slices.Repeat([]string{"---"}, len(header))}
	for _, r := range rows {
		line := []string{r.name}
		for _, side := range t.sides {
			line = append(line, t.describe(r, side))
		}
		var verdicts []string
		for _, want := range r.want {
			verdict, met, measured := t.judge(r, want)
			if !measured {
				continue
			}
			targets++
			if met {
				verdicts = append(verdicts, verdict+": met")
			} else {
				verdicts = append(verdicts, verdict+": **short**")
				short++
			}
		}
		grid = append(grid, append(line, strings.Join(verdicts, "<br>"))[:len(header)])
	}
	var out strings.Builder
	out.WriteString(strings.TrimSpace("## "+t.title+"\n\n"+t.note) + "\n\n")
	for _, line := range grid {
		out.WriteString("| " + strings.Join(line, " | ") + " |\n")
	}
	return out.String(), targets, short
}

// addMean adds the cells of a row of geometric means, for the sides that finished every row.
func (t *table) addMean() row {
	mean := row{name: "**geometric mean**", want: t.mean}
	for _, side := range t.sides {
		sum, count := 0.0, 0
		for _, r := range t.rows {
			if value, ok := t.value(r, side.title()); ok {
				sum += math.Log(value)
				count++
			}
		}
		if count == len(t.rows) {
			t.cells[place{mean.name, side.title()}] = cell{values: []float64{math.Exp(sum / float64(count))}}
		}
	}
	return mean
}

func (t *table) value(r row, side string) (float64, bool) {
	c := t.cells[place{r.name, side}]
	if c.failed || len(c.values) == 0 {
		return 0, false
	}
	return median(c.values), true
}

func (t *table) describe(r row, side side) string {
	c := t.cells[place{r.name, side.title()}]
	value, ok := t.value(r, side.title())
	switch {
	case c.failed:
		return "**failed**"
	case !ok:
		return ""
	case r.unit != wall:
		return number(value) + " " + string(r.unit)
	}
	var details []string
	if base, ok := t.value(r, plainDir); ok && side.name != plainDir && side.label == "" {
		details = append(details, number(value/base)+"x")
	}
	if c.cpu != nil {
		details = append(details, "CPU "+number(median(c.cpu)))
	}
	if details == nil {
		return number(value)
	}
	return fmt.Sprintf("%s (%s)", number(value), strings.Join(details, ", "))
}

func (t *table) judge(r row, want target) (verdict string, met, measured bool) {
	value, measured := t.value(r, want.side)
	subject := ""
	if want.side != ours {
		subject = want.side + ": "
	}
	if want.peer == "" {
		unit := "ms"
		if r.unit != wall {
			unit = string(r.unit)
		}
		return fmt.Sprintf("%sat most %g %s", subject, want.atMost, unit), value <= want.atMost, measured
	}
	peer, peerMeasured := t.value(r, want.peer)
	ratio := value / peer
	verdict = fmt.Sprintf("%s%sx of %s (at most %gx)", subject, number(ratio), want.peer, want.atMost)
	if want.asSpeedup {
		verdict = fmt.Sprintf("%s%sx as fast as %s (at least %.3gx)", subject, number(1/ratio), want.peer, 1/want.atMost)
	}
	return verdict, ratio <= want.atMost, measured && peerMeasured
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// number keeps about three significant digits, without an exponent.
func number(value float64) string {
	decimals := 2
	switch {
	case value >= 100:
		decimals = 0
	case value >= 10:
		decimals = 1
	}
	return strconv.FormatFloat(value, 'f', decimals, 64)
}
