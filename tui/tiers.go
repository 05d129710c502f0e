package tui

import (
	"math"

	"charm.land/bubbles/v2/key"
	tea "charm.land/bubbletea/v2"

	"tierstat/internal/board"
	"tierstat/internal/engine"
	"tierstat/internal/figure"
	"tierstat/internal/report"
	"tierstat/internal/text"
)

// tiers answers whether offload is paying off.
type tiers struct{ selected selection }

func (*tiers) title() string { return "Tiers" }

func (*tiers) keys() []key.Binding { return []key.Binding{keys.explain, keys.up} }

func (*tiers) ask(r *board.Request) { r.Latency = true }

func (t *tiers) press(k tea.KeyPressMsg, c canvas) (tea.Msg, bool) {
	bands := shownBands(c.Figures, c.Whole)
	switch {
	case key.Matches(k, keys.explain) && t.selected.index < len(bands):
		return explainMsg{c.Only, report.Subject{Band: bands[t.selected.index], IsBand: true}}, true
	case key.Matches(k, keys.export):
		return exportMsg{what: "tiers", rows: []figure.Row{c.Figures}, history: c.Timed}, true
	}
	return nil, t.selected.move(k, len(bands), 4)
}

func (t *tiers) draw(c canvas) []string {
	var lines []string
	for _, block := range [][]string{t.funnel(c), offload(c)} {
		if c.height >= 26 {
			lines = append(lines, "")
		}
		lines = append(lines, block...)
	}
	if c.height >= 26 {
		lines = append(lines, "")
	}
	room := c.height - len(lines) - 3
	if !c.Timed || room < 4 {
		return lines
	}
	quantile := func(q float64) func(figure.Row) float64 {
		return func(r figure.Row) float64 { return r.Load.TimeToFirstToken(q) }
	}
	latency := chart{lines: []line{{"TTFT p50", quantile(0.5), &c.accent}}, label: text.Latency, least: 0.01}
	cursor, upper := c.cursorColumn(c.Axis), room/2
	lines = append(lines, c.readout("hit rate, and time to first token"))
	shares := c.sharesChart(c.Whole, upper)
	if upper < leastLineHeight {
		shares.lines[0].style = &c.dim
	}
	lines = append(lines, c.plot(shares, c.History, upper, cursor)...)
	if room >= 11 {
		latency.lines = append(latency.lines, line{"TTFT p90", quantile(0.9), &c.dim})
		lines, room = append(lines, ""), room-1
	}
	lines = append(lines, c.plot(latency, c.History, room-upper, cursor)...)
	return append(lines, c.timeAxis(c.Axis, c.History)...)
}

// funnel follows the tokens from the device outwards. Each bar begins where the one above it ends.
func (t *tiers) funnel(c canvas) []string {
	r, bands := c.Figures, shownBands(c.Figures, c.Whole)
	if r.State != figure.OK {
		return []string{" " + c.severity[engine.Warning].Render(r.State.String()) + "  " + c.dim.Render(text.Clean(r.Note()))}
	}
	show, width := tokens, 9
	if c.width >= 120 {
		show, width = text.Count, 16
	}
	figures := func(reached, hit, rate, passed string) string {
		return right(reached, width) + right(hit, width) + right(rate, 10) + right(passed, width+2)
	}
	header := spaces(15) + figures("reached", "hit", "hit rate", "passed on")
	lines, barWidth := []string{c.dim.Render(header)}, max(0, c.width-widthOf(header)-3)
	t.selected.visible(len(bands), len(bands))
	for i, band := range bands {
		line := figures(show(r.Reached(band)), show(r.Tokens(band)), text.Percent(r.TierHitRate(band)), show(r.Passed(band)))
		if band == engine.Computed {
			line = figures(show(r.Reached(band)), "", "", "")
		}
		cells := make([]cell, barWidth)
		for x := range cells {
			if here := bandAt(&r, (float64(x)+0.5)/float64(barWidth)); here == band {
				cells[x] = cell{bandGlyphs[band], &c.band[band]}
			} else if here > band {
				cells[x] = cell{"─", &c.faint}
			}
		}
		lines = append(lines, c.pointerAt(i == t.selected.index)+c.bandLabel(band, 14)+line+"  "+paint(cells))
	}
	return lines
}

// offload gives capacities and transfers, as far as the engines tell them.
func offload(c canvas) []string {
	load := c.Figures.Load
	item := func(label, value string) string {
		if value == text.Missing {
			return ""
		}
		return c.dim.Render(label+" ") + value
	}
	var lines []string
	add := func(name string, items ...string) {
		if line := fitting(c.width-18, "   ", items...); line != "" {
			lines = append(lines, " "+left(name, 16)+line)
		}
	}
	holds := func(s engine.Signal) string {
		if math.IsNaN(load.Of(s)) {
			return ""
		}
		return item("holds", text.Short(load.Of(s))+" tokens")
	}
	add("device", holds(engine.DeviceCapacity), item("in use", text.Percent(load.Of(engine.InUse))),
		item("preemptions", text.Count(load.Of(engine.Preemptions))), item("filled", text.Percent(load.DeviceFill())))
	add("host", holds(engine.HostCapacity), item("filled", text.Percent(load.Ratio(engine.HostHeld, engine.HostCapacity))))
	for _, link := range figure.Links {
		flow := func(label string, f figure.Flow) string {
			amount := f.Amount(load)
			if speed := text.Bytes(f.Speed(load)); speed != text.Missing {
				amount += c.dim.Render(" at ") + speed + "/s"
			}
			return left(c.dim.Render(label+" ")+amount, 27)
		}
		if link.Stored.Known(load) || link.Loaded.Known(load) {
			add(link.Inner.String()+" → "+link.Outer, flow("stored", link.Stored), flow("loaded", link.Loaded))
		}
	}
	if lines == nil {
		return []string{" " + c.dim.Render("This source tells nothing of capacity or offload traffic.")}
	}
	return lines
}
