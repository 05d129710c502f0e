package tui

import (
	"math"
	"slices"

	"charm.land/bubbles/v2/key"
	tea "charm.land/bubbletea/v2"

	"tierstat/internal/board"
	"tierstat/internal/engine"
	"tierstat/internal/figure"
	"tierstat/internal/report"
	"tierstat/internal/text"
)

// overview answers where the prompt tokens come from.
type overview struct {
	selected  selection // the first line is the hit rate, and the bands follow
	perSecond bool
}

func (*overview) title() string { return "Overview" }

func (*overview) keys() []key.Binding { return []key.Binding{keys.explain, keys.units, keys.up} }

func (*overview) ask(*board.Request) {}

func (o *overview) press(k tea.KeyPressMsg, c canvas) (tea.Msg, bool) {
	bands := shownBands(c.Figures, c.Whole)
	switch {
	case key.Matches(k, keys.units):
		o.perSecond = !o.perSecond
	case key.Matches(k, keys.explain):
		wanted := explainMsg{group: c.Only}
		if i := o.selected.index - 1; i >= 0 && i < len(bands) {
			wanted.subject = report.Subject{Band: bands[i], IsBand: true}
		}
		return wanted, true
	case key.Matches(k, keys.export):
		return exportMsg{what: "overview", rows: []figure.Row{c.Figures}, history: c.Timed}, true
	default:
		return nil, o.selected.move(k, len(bands)+1, 4)
	}
	return nil, true
}

func (o *overview) draw(c canvas) []string {
	if c.Waiting != nil {
		return waiting(c)
	}
	roomy := c.height >= 30
	pad := func(lines []string) []string {
		if roomy {
			return append(lines, "")
		}
		return lines
	}
	lines := append(pad(nil), " "+headline(c))
	for range min(2, 1+c.height/30) {
		lines = append(lines, " "+c.bar(&c.Figures, c.width-2))
	}
	if c.Figures.State != figure.OK {
		lines[len(lines)-1] = " " + c.dim.Render(text.Clean(c.Figures.Note()))
	}
	lines = pad(append(pad(lines), o.table(c)...))
	if !c.Timed {
		return append(lines, "", " "+c.dim.Render("This source has no times, so there is no history and no rate."))
	}
	room := c.height - len(lines) - 3
	if room < 3 {
		return lines
	}
	charts := []func(figure.Row, int) chart{c.sharesChart, c.ratesChart}
	titles := []string{"share of prompt tokens", "prompt tokens a second"}
	if o.perSecond {
		slices.Reverse(charts)
		slices.Reverse(titles)
	}
	cursor := c.cursorColumn(c.Axis)
	lines = append(lines, c.readout(titles[0]))
	if second := room * 2 / 5; room >= 22 {
		lines = append(lines, c.plot(charts[0](c.Whole, room-second-2), c.History, room-second-2, cursor)...)
		lines = append(lines, "", " "+c.dim.Render(titles[1]))
		charts, room = charts[1:], second
	}
	lines = append(lines, c.plot(charts[0](c.Whole, room), c.History, room, cursor)...)
	return append(lines, c.timeAxis(c.Axis, c.History)...)
}

// tokens is exact while that is short.
func tokens(n float64) string {
	if math.Abs(n) >= 1e5 {
		return text.Short(n)
	}
	return text.Count(n)
}

func headline(c canvas) string {
	r := c.Figures
	known := func(x float64, item string) string {
		if math.IsNaN(x) {
			return ""
		}
		return item
	}
	items := []string{c.dim.Render("hit rate ") + c.strong.Render(text.Percent(r.HitRate()))}
	if r.Suspect {
		items = append(items, c.severity[engine.Error].Render("suspect"))
	}
	if r.State == figure.OK {
		items = append(items, tokens(r.Cached())+c.dim.Render(" of ")+tokens(r.Prompt())+c.dim.Render(" tokens"))
	} else {
		items = append(items, c.severity[engine.Warning].Render(r.State.String()))
	}
	rate, latency, running := r.PerSecond(r.Prompt()), r.Load.TimeToFirstToken(0.5), r.Load.Of(engine.Running)
	items = append(items,
		known(rate, text.Short(rate)+c.dim.Render(" tok/s")),
		known(latency, c.dim.Render("TTFT p50 ")+text.Latency(latency)),
		known(running, text.Count(running)+c.dim.Render(" running")),
		known(r.Load.Of(engine.Waiting), text.Count(r.Load.Of(engine.Waiting))+c.dim.Render(" waiting")))
	return fitting(c.width-2, spaces(min(4, c.width/40)), items...)
}

// table sets the window's figures beside the shares of the phase and of the whole source.
func (o *overview) table(c canvas) []string {
	type column struct {
		title string
		width int
		of    func(band engine.Tier, cached bool) string
	}
	amount := func(r figure.Row, band engine.Tier, cached bool) float64 {
		if cached {
			return r.Cached()
		}
		return r.Tokens(band)
	}
	share := func(r figure.Row) func(engine.Tier, bool) string {
		return func(band engine.Tier, cached bool) string {
			if cached {
				return text.Percent(r.HitRate())
			}
			return text.Percent(r.Share(band))
		}
	}
	r, wide := c.Figures, c.width >= 110
	var columns []column
	if wide || !c.Timed {
		columns = append(columns, column{"tokens", 16, func(b engine.Tier, cached bool) string { return text.Count(amount(r, b, cached)) }})
	}
	if c.Timed && c.width >= 44 {
		columns = append(columns, column{"tok/s", 7, func(b engine.Tier, cached bool) string { return text.Short(r.PerSecond(amount(r, b, cached))) }})
	}
	columns = append(columns, column{"share", 8, share(r)}, column{"hit rate", 10, func(b engine.Tier, cached bool) string {
		if cached || b > engine.External {
			return ""
		}
		return text.Percent(r.TierHitRate(b))
	}})
	if c.Phase.Phase != "" && c.width >= 70 {
		columns = append(columns, column{shorten(text.Clean(c.Phase.Phase), min(widthOf(c.Phase.Phase), 9)), 11, share(c.Phase)})
	}
	if c.Range.From > c.Held.From && c.width >= 60 {
		columns = append(columns, column{"all", 8, share(c.Whole)})
	}

	const nameWidth = 14
	header, sparkWidth := spaces(2+nameWidth), c.width-nameWidth-6
	for _, col := range columns {
		header, sparkWidth = header+right(col.title, col.width), sparkWidth-col.width
	}
	if sparkWidth = min(sparkWidth, len(c.History)); sparkWidth >= 8 {
		header += "   " + left("trend", sparkWidth)
	}
	lines, bands := []string{c.dim.Render(header)}, shownBands(r, c.Whole)
	o.selected.visible(len(bands)+1, len(bands)+1)
	for i := 0; i <= len(bands) && len(bands) > 0; i++ {
		band, name, style, of, top := engine.Device, c.strong.Render(left("  cached", nameWidth)), c.dim, figure.Row.HitRate, 1.0
		if i > 0 {
			band = bands[i-1]
			name, style, of, top = c.bandLabel(band, nameWidth), c.band[band], func(r figure.Row) float64 { return r.Share(band) }, 0
		}
		figures := ""
		for _, col := range columns {
			figures += right(col.of(band, i == 0), col.width)
		}
		if i == 0 {
			figures = c.strong.Render(figures)
		}
		line := c.pointerAt(i == o.selected.index) + name + " " + figures
		if sparkWidth >= 8 {
			line += "   " + style.Render(sparkline(c.History, of, sparkWidth, top))
		}
		lines = append(lines, line)
	}
	if len(bands) == 0 {
		return nil
	}
	return lines
}

// waiting says what was tried and what to do, while no server has answered.
func waiting(c canvas) []string {
	lines := []string{"", " " + c.strong.Render("No server has answered yet.") + c.dim.Render(" Still trying:"), ""}
	shown := c.Waiting[:min(len(c.Waiting), max(1, (c.height-11)/2))]
	for _, s := range shown {
		lines = append(lines, "   "+text.Clean(s.URL), "     "+c.severity[engine.Warning].Render(text.Clean(s.Failure)))
	}
	if more := len(c.Waiting) - len(shown); more > 0 {
		lines = append(lines, "   "+c.dim.Render("and "+text.Plural(more, "more target")))
	} else if len(shown) == 0 {
		lines = append(lines, "   "+c.dim.Render("no target has been found"))
	}
	hint := func(what, how string) string { return "   " + c.dim.Render(left(what, 26)) + how }
	return append(lines, "", " "+c.strong.Render("What to do"),
		hint("The server is elsewhere", "tierstat HOST:PORT"),
		hint("It is SGLang", "start it with --enable-metrics"),
		hint("It is llama.cpp", "start it with --metrics"),
		hint("You have saved files", "tierstat view FILE..."),
		hint("You want a look around", "tierstat demo"))
}
