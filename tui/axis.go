package tui

import (
	"math"
	"strings"
	"time"

	"charm.land/lipgloss/v2"

	"tierstat/internal/board"
	"tierstat/internal/engine"
	"tierstat/internal/figure"
	"tierstat/internal/history"
	"tierstat/internal/text"
)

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
