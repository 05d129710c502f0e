package tui

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"charm.land/lipgloss/v2"
	"github.com/guptarohit/asciigraph"

	"tierstat/internal/engine"
	"tierstat/internal/figure"
	"tierstat/internal/text"
)

// A chart has its scale on the left and its lines' names on the right.
const (
	scaleWidth  = 8
	legendWidth = 9
)

func chartColumns(width int) int { return max(4, width-scaleWidth-legendWidth) }

type line struct {
	name  string
	of    func(figure.Row) float64
	style *lipgloss.Style
}

// chart is lines over a history. The first is drawn on top.
type chart struct {
	lines []line
	label func(float64) string
	// least is the lowest that the top of the scale can be.
	least float64
}

// sharesChart draws the hit rate, and the largest tiers of a row, as many as there is room for.
func (t *theme) sharesChart(row figure.Row, height int) chart {
	c := chart{
		lines: []line{{"cached", figure.Row.HitRate, &t.strong}},
		label: func(x float64) string { return text.Short(math.Round(100*x)) + "%" }, least: 1,
	}
	for _, tier := range largestTiers(row, max(1, height/6)) {
		c.lines = append(c.lines, line{tier.String(), func(r figure.Row) float64 { return r.Share(tier) }, &t.band[tier]})
	}
	return c
}

func (t *theme) ratesChart(row figure.Row, height int) chart {
	c := chart{lines: []line{{"prompt", func(r figure.Row) float64 { return r.PerSecond(r.Prompt()) }, &t.strong}}, label: text.Short, least: 10}
	for _, band := range append([]engine.Tier{engine.Computed}, largestTiers(row, height/12)...) {
		c.lines = append(c.lines, line{band.String(), func(r figure.Row) float64 { return r.PerSecond(r.Tokens(band)) }, &t.band[band]})
	}
	return c
}

// largestTiers leaves out a tier that has served every hit, whose line would lie under the hit rate's.
func largestTiers(row figure.Row, most int) []engine.Tier {
	tiers := slices.DeleteFunc(slices.Clone(engine.Tiers), func(t engine.Tier) bool { return !(row.Tokens(t) > 0) || row.Tokens(t) == row.Cached() })
	slices.SortStableFunc(tiers, func(a, b engine.Tier) int { return cmp.Compare(row.Tokens(b), row.Tokens(a)) })
	return tiers[:min(len(tiers), most)]
}

// roundUp finds a top for a scale whose half is a round number too.
func roundUp(x float64) float64 {
	unit := math.Pow(10, math.Floor(math.Log10(x)))
	for _, multiple := range []float64{1, 1.2, 1.6, 2, 3, 4, 5, 6, 8} {
		if multiple*unit >= x {
			return multiple * unit
		}
	}
	return 10 * unit
}

// trace has asciigraph draw values that are already in rows, and returns the plot without its axis.
func trace(rows []float64, height int) [][]rune {
	if !slices.ContainsFunc(rows, func(v float64) bool { return !math.IsNaN(v) }) {
		return nil
	}
	// A cell shows the way from one value to the next, so the first value is given twice.
	plot := asciigraph.Plot(append(rows[:1:1], rows...), asciigraph.Height(height-1), asciigraph.LowerBound(0), asciigraph.UpperBound(float64(height-1)))
	var traced [][]rune
	for row := range strings.SplitSeq(plot, "\n") {
		runes := []rune(row)
		traced = append(traced, runes[slices.IndexFunc(runes, func(r rune) bool { return r == '┤' || r == '┼' })+1:])
	}
	return traced
}

// leastLineHeight is the fewest rows in which a line has a shape. Below it, bars have eight times the resolution.
const leastLineHeight = 5

func (t *theme) bars(canvas [][]cell, values []float64, top float64, style *lipgloss.Style, cursor int) {
	for x, v := range values {
		ink := style
		if x == cursor {
			ink = &t.strong
		}
		eighths := max(1, int(math.Round(engine.OrZero(v)/top*float64(8*len(canvas)))))
		for y := len(canvas) - 1; y >= 0 && eighths > 0 && !math.IsNaN(v); y, eighths = y-1, eighths-8 {
			canvas[y][x] = cell{string(sparkGlyphs[min(8, eighths)-1]), ink}
		}
	}
}

// plot draws a chart of at least two rows. The cursor is a column, or -1.
func (t *theme) plot(c chart, past []*figure.Row, height, cursor int) []string {
	if height > leastLineHeight && labelEvery(height) == height-1 {
		return append([]string{""}, t.plot(c, past, height-1, cursor)...)
	}
	values, top := make([][]float64, len(c.lines)), c.least
	for i, l := range c.lines {
		values[i] = valuesOf(past, l.of)
		top = max(top, peak(values[i]))
	}
	top = roundUp(top)
	canvas, legend := make([][]cell, height), make([]string, height)
	for y := range canvas {
		canvas[y] = make([]cell, len(past))
		if cursor >= 0 && cursor < len(past) {
			canvas[y][cursor] = cell{"│", &t.accent}
		}
	}
	rowOf := func(v float64) float64 { return math.Round(max(0, v) / top * float64(height-1)) }
	if height < leastLineHeight {
		t.bars(canvas, values[0], top, c.lines[0].style, cursor)
		legend[height-1], c.lines = " "+c.lines[0].style.Render(c.lines[0].name), nil
	}
	for i, l := range slices.Backward(c.lines) {
		last := -1
		for x, v := range values[i] {
			if values[i][x] = rowOf(v); math.IsNaN(v) {
				continue
			}
			// A value between two rows would flip from one to the other, and look like a swing.
			if x > 0 && v > 0 && math.Abs(v/top*float64(height-1)-values[i][x-1]) < min(0.8, 0.5+0.03*float64(height)) {
				values[i][x] = values[i][x-1]
			}
			last = height - 1 - int(values[i][x])
		}
		for y, traced := range trace(values[i], height) {
			for x, glyph := range traced[:min(len(traced), len(past))] {
				if glyph != ' ' && y < height {
					canvas[y][x] = cell{string(glyph), l.style}
				}
			}
		}
		for _, y := range []int{last, last - 1, last + 1} {
			if last >= 0 && y >= 0 && y < height && legend[y] == "" {
				legend[y] = " " + l.style.Render(l.name)
				break
			}
		}
	}
	lines := make([]string, height)
	for y := range lines {
		scale := spaces(scaleWidth-1) + t.faint.Render("│")
		if y%labelEvery(height) == 0 {
			scale = t.dim.Render(right(c.label(top*float64(height-1-y)/float64(height-1)), scaleWidth-2)) + t.faint.Render(" ┤")
		}
		lines[y] = scale + paint(canvas[y]) + legend[y]
	}
	return lines
}

// labelEvery is the number of rows between the scale's labels, which fall on round values.
func labelEvery(height int) int {
	for _, parts := range []int{4, 5, 2} {
		if rows := height - 1; rows%parts == 0 && rows >= 2*parts && height >= leastLineHeight {
			return rows / parts
		}
	}
	return height - 1
}
