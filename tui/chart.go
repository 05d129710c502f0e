package tui

import (
	"math"
	"slices"
	"strings"
	"time"

	"charm.land/lipgloss/v2"
	"github.com/guptarohit/asciigraph"

	"tierstat/internal/board"
	"tierstat/internal/engine"
	"tierstat/internal/figure"
	"tierstat/internal/history"
	"tierstat/internal/text"
)

// A chart has its scale on the left and its lines' names on the right.
const (
	scaleWidth  = 8
	legendWidth = 8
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
	// stack, if set, is the height up to which each column is filled with its bands.
	stack func(figure.Row) float64
}

func (t *theme) sharesChart() chart {
	return chart{
		lines: []line{{"cached", figure.Row.HitRate, &t.strong}},
		label: func(x float64) string { return text.Short(math.Round(100*x)) + "%" }, least: 1,
		stack: func(figure.Row) float64 { return 1 },
	}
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

// plot draws a chart of at least two rows. The cursor is a column, or -1.
func (t *theme) plot(c chart, past []*figure.Row, height, cursor int) []string {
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
	for x, row := range past {
		if c.stack == nil || row == nil || row.State != figure.OK || x == cursor {
			continue
		}
		for y := range height {
			if band := bandAt(row, (float64(y)+0.25)/float64(height-1)*top/c.stack(*row)); band != engine.Computed {
				canvas[height-1-y][x] = cell{bandGlyphs[band], &t.band[band]}
			}
		}
	}
	for i, l := range slices.Backward(c.lines) {
		last := -1
		for x, v := range values[i] {
			if values[i][x] = rowOf(v); !math.IsNaN(v) {
				last = height - 1 - int(values[i][x])
			}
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
		if y == 0 || y == height-1 || height > 4 && (2*y == height-1 || height > 12 && 4*y%(height-1) == 0) {
			scale = t.dim.Render(right(c.label(top*float64(height-1-y)/float64(height-1)), scaleWidth-2)) + t.faint.Render(" ┤")
		}
		lines[y] = scale + paint(canvas[y]) + legend[y]
	}
	return lines
}

// timeAxis draws the line under a chart, with its gaps, marks and restarts, and then its times.
func (c canvas) timeAxis(axis board.Axis, past []*figure.Row) []string {
	t, n := c.theme, axis.Columns
	rule, times := make([]cell, n), make([]cell, n+legendWidth)
	for x := range rule {
		if rule[x] = (cell{"─", &t.faint}); x < len(past) && past[x] != nil && past[x].Gap {
			rule[x] = cell{gapGlyph, &t.severity[engine.Warning]}
		}
	}
	write := func(into []cell, x int, s string, style *lipgloss.Style) {
		for _, r := range s {
			if x >= 0 && x < len(into) && widthOf(string(r)) == 1 {
				into[x] = cell{string(r), style}
			}
			x++
		}
	}
	every, layout := tickSpacing(axis)
	_, offset := axis.End.Std().Zone()
	zone := time.Duration(offset) * time.Second
	for at := axis.Span().From.Add(zone).Floor(every).Add(every - zone); at <= axis.End; at = at.Add(every) {
		x, label := axis.ColumnOf(at), at.Std().Format(layout)
		if start := x - len(label)/2; start >= 0 && x < n {
			write(times, start, label, &t.dim)
			if rule[x].glyph == "─" {
				rule[x].glyph = "┬"
			}
		}
	}
	onAxis := func(at history.Time) bool { return at > axis.Span().From && at <= axis.End }
	for _, m := range c.Marks {
		if onAxis(m.At) {
			write(rule, axis.ColumnOf(m.At), markGlyph+strings.TrimRight(left(text.Clean(m.Name), 14), " "), &t.accent)
		}
	}
	for x, row := range past {
		if row != nil && row.Restarts > 0 && axis.ColumnOf(row.Span.To) == x {
			write(rule, x, restartGlyph, &t.severity[engine.Warning])
		}
	}
	if c.cursor != 0 && onAxis(c.cursor) {
		write(rule, axis.ColumnOf(c.cursor), "▲", &t.accent)
	}
	return []string{spaces(scaleWidth-1) + t.faint.Render("└") + paint(rule), spaces(scaleWidth) + paint(times)}
}

func tickSpacing(axis board.Axis) (every time.Duration, layout string) {
	const columnsPerTick = 12
	every = 28 * 24 * time.Hour
	for _, seconds := range []int{2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400, 2 * 86400, 7 * 86400} {
		if d := time.Duration(seconds) * time.Second; d >= columnsPerTick*axis.Step {
			every = d
			break
		}
	}
	switch {
	case every < time.Minute:
		return every, time.TimeOnly
	case every >= 24*time.Hour:
		return every, "Jan 2"
	case axis.Span().Length() > 24*time.Hour:
		return every, "Mon 15:04"
	}
	return every, "15:04"
}

// cursorColumn is where the cursor is on an axis, or -1.
func (c canvas) cursorColumn(axis board.Axis) int {
	if c.cursor == 0 {
		return -1
	}
	return axis.ColumnOf(c.cursor)
}

// readout gives the exact figures of the cursor's column, or else says what the chart shows.
func (c canvas) readout(title string) string {
	t, x := c.theme, c.cursorColumn(c.Axis)
	if x < 0 || x >= len(c.History) || c.History[x] == nil {
		return " " + t.dim.Render(title+", "+text.Duration(c.Axis.Step)+" a column")
	}
	row := c.History[x]
	items := []string{t.accent.Render(row.Span.From.Std().Format(time.TimeOnly) + "-" + row.Span.To.Std().Format(time.TimeOnly))}
	if row.State != figure.OK {
		return " " + items[0] + "  " + row.State.String() + "  " + t.dim.Render(text.Clean(row.Note()))
	}
	items = append(items, t.strong.Render(text.Percent(row.HitRate()))+t.dim.Render(" of ")+text.Count(row.Prompt()))
	if latency := row.Load.TimeToFirstToken(0.5); !math.IsNaN(latency) {
		items = append(items, t.dim.Render("TTFT p50 ")+text.Latency(latency), t.dim.Render("p90 ")+text.Latency(row.Load.TimeToFirstToken(0.9)))
	}
	for _, band := range shownBands(*row) {
		items = append(items, t.band[band].Render(bandGlyphs[band])+text.Count(row.Tokens(band)))
	}
	return " " + fitting(c.width-1, " ", items...)
}
