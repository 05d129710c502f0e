package tui

import (
	"cmp"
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
	for _, tier := range largestTiers(row, max(1, height/5)) {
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

func (t *theme) fill(canvas [][]cell, values []float64, top float64, style *lipgloss.Style, cursor int) {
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
		t.fill(canvas, values[0], top, c.lines[0].style, cursor)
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
	items := []string{t.accent.Render(text.Duration(row.Span.Length()) + " to " + row.Span.To.Std().Format(time.TimeOnly))}
	if row.State != figure.OK {
		return " " + items[0] + "  " + row.State.String() + "  " + t.dim.Render(text.Clean(row.Note()))
	}
	items = append(items, t.strong.Render(text.Percent(row.HitRate()))+t.dim.Render(" of ")+text.Count(row.Prompt())+t.dim.Render(" tokens"))
	if latency := row.Load.TimeToFirstToken(0.5); !math.IsNaN(latency) {
		items = append(items, t.dim.Render("TTFT p50 ")+text.Latency(latency), t.dim.Render("p90 ")+text.Latency(row.Load.TimeToFirstToken(0.9)))
	}
	if line := strings.Join(append(items, c.exactTokens()), "  "); widthOf(line) < c.width {
		return " " + line
	}
	return " " + fitting(c.width-1, "  ", items...)
}

// exactTokens lists the bands of the cursor's column, if it has any.
func (c canvas) exactTokens() string {
	x := c.cursorColumn(c.Axis)
	if x < 0 || x >= len(c.History) || c.History[x] == nil || c.History[x].State != figure.OK {
		return ""
	}
	var items []string
	for _, band := range shownBands(*c.History[x]) {
		items = append(items, c.band[band].Render(bandGlyphs[band])+" "+text.Count(c.History[x].Tokens(band)))
	}
	return strings.Join(items, "  ")
}
