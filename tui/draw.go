package tui

import (
	"math"
	"slices"
	"strings"

	"charm.land/bubbles/v2/key"
	tea "charm.land/bubbletea/v2"
	"charm.land/lipgloss/v2"
	"github.com/charmbracelet/x/ansi"

	"tierstat/internal/engine"
	"tierstat/internal/figure"
	"tierstat/internal/report"
)

func widthOf(s string) int { return ansi.StringWidth(s) }

func spaces(n int) string { return strings.Repeat(" ", max(0, n)) }

// left fits text to a width, padding or shortening it.
func left(s string, width int) string {
	if widthOf(s) > width {
		s = ansi.Truncate(s, width, "…")
	}
	return s + spaces(width-widthOf(s))
}

func right(s string, width int) string { return spaces(width-widthOf(s)) + s }

// shorten takes the middle out of a name, since replicas' names differ at the end.
func shorten(name string, width int) string {
	over := widthOf(name) - width
	if over <= 0 || width < 6 {
		return left(name, width)
	}
	head := ansi.Truncate(name, width/3, "")
	return left(head+"…"+ansi.TruncateLeft(name, widthOf(head)+over+1, ""), width)
}

// fitting joins as many of the items as there is room for.
func fitting(width int, between string, items ...string) string {
	line := ""
	for _, item := range items {
		switch {
		case widthOf(item) == 0:
		case line == "":
			line = item
		case widthOf(line+between+item) <= width:
			line += between + item
		}
	}
	return line
}

func wrap(s string, width int) []string { return strings.Split(ansi.Wrap(s, max(10, width), ""), "\n") }

// cell is one character of a drawing.
type cell struct {
	glyph string
	style *lipgloss.Style
}

// paint renders a row of cells, with one escape sequence for each run of a style.
func paint(cells []cell) string {
	var line, run strings.Builder
	for i, c := range cells {
		if c.glyph == "" {
			c.glyph = " "
		}
		run.WriteString(c.glyph)
		if i+1 < len(cells) && cells[i+1].style == c.style {
			continue
		}
		if c.style == nil {
			line.WriteString(run.String())
		} else {
			line.WriteString(c.style.Render(run.String()))
		}
		run.Reset()
	}
	return line.String()
}

// bandAt is the band at a depth of a row's stack, from 0 to 1. A broken row's stack is cut to fit.
func bandAt(row *figure.Row, depth float64) engine.Tier {
	for _, band := range engine.Bands {
		if depth -= max(0, engine.OrZero(row.Share(band))); depth < 0 {
			return band
		}
	}
	return engine.Computed
}

// bar stacks a row's bands. It is blank if the row has no hit rate.
func (t *theme) bar(row *figure.Row, width int) string {
	cells := make([]cell, max(0, width))
	for i := range cells {
		if row.State == figure.OK {
			band := bandAt(row, (float64(i)+0.5)/float64(width))
			cells[i] = cell{bandGlyphs[band], &t.band[band]}
		}
	}
	return paint(cells)
}

func (t *theme) bandLabel(band engine.Tier, width int) string {
	return t.band[band].Render(bandGlyphs[band]) + " " + left(band.String(), width-2)
}

// shownBands are those worth a line in any of the rows.
func shownBands(rows ...figure.Row) []engine.Tier {
	return slices.DeleteFunc(slices.Clone(engine.Bands), func(band engine.Tier) bool {
		return !slices.ContainsFunc(rows, func(r figure.Row) bool { return report.Shown(r.Breakdown, band) })
	})
}

// valuesOf reads one figure from each column of a history.
func valuesOf(history []*figure.Row, of func(figure.Row) float64) []float64 {
	values := make([]float64, len(history))
	for i, row := range history {
		if values[i] = math.NaN(); row != nil && !math.IsInf(of(*row), 0) {
			values[i] = of(*row)
		}
	}
	return values
}

func peak(values []float64) (highest float64) {
	for _, v := range values {
		highest = max(highest, engine.OrZero(v))
	}
	return highest
}

// sparkLevels leaves air above a sparkline, so that those of neighbouring rows stay apart.
const sparkLevels = 5

// sparkline draws a history in one line, on a scale from zero to top; zero means its own peak.
// Neighbouring columns are merged as rows are, by their tokens.
func sparkline(history []*figure.Row, of func(figure.Row) float64, width int, top float64) string {
	history = history[max(0, slices.IndexFunc(history, func(r *figure.Row) bool { return r != nil })):]
	merged := make([]*figure.Row, max(0, min(width, len(history))))
	for i, row := range history {
		if len(merged) == 0 || row == nil || row.State != figure.OK {
			continue
		}
		into := &merged[i*len(merged)/len(history)]
		if *into == nil {
			*into = &figure.Row{State: figure.OK}
		}
		(*into).Breakdown.Add(row.Breakdown)
	}
	values := valuesOf(merged, of)
	if top == 0 {
		top = max(peak(values), 1e-9)
	}
	var line []rune
	for _, v := range values {
		glyph := ' '
		if !math.IsNaN(v) {
			glyph = sparkGlyphs[int(math.Round(min(1, max(0, v/top))*sparkLevels))]
		}
		line = append(line, glyph)
	}
	return string(line)
}

// selection is a place in a list, and the part of the list that is in view.
type selection struct{ index, first int }

// move reports whether the key was one that selects.
func (s *selection) move(k tea.KeyPressMsg, length, page int) bool {
	switch {
	case key.Matches(k, keys.up):
		s.index--
	case key.Matches(k, keys.down):
		s.index++
	case key.Matches(k, keys.pageUp):
		s.index -= page
	case key.Matches(k, keys.pageDown):
		s.index += page
	case key.Matches(k, keys.top):
		s.index = 0
	case key.Matches(k, keys.bottom):
		s.index = length - 1
	default:
		return false
	}
	s.index = max(0, min(s.index, length-1))
	return true
}

// visible scrolls to the selection, and returns the range in view.
func (s *selection) visible(length, room int) (from, to int) {
	room = max(1, room)
	s.index = max(0, min(s.index, length-1))
	s.first = max(0, min(s.first, s.index, length-room), s.index-room+1)
	return s.first, min(length, s.first+room)
}

func (t *theme) pointerAt(selected bool) string {
	if selected {
		return t.accent.Render(pointer)
	}
	return " "
}
