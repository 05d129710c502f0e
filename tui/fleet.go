package tui

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"charm.land/bubbles/v2/key"
	tea "charm.land/bubbletea/v2"

	"tierstat/internal/board"
	"tierstat/internal/engine"
	"tierstat/internal/figure"
	"tierstat/internal/text"
)

// fleet is a row for each target, model, role or rank.
type fleet struct {
	grouping int
	// sortBy counts the figure columns from 1; zero is the name.
	sortBy   int
	reversed bool
	filter   string
	selected selection
	// current keeps the selection on its row when the order changes.
	current figure.Group
}

var groupings = []struct {
	by   figure.By
	name string
}{{figure.ByTarget, "target"}, {figure.ByModel, "model"}, {figure.ByRole, "role"}, {figure.ByStream, "rank"}}

type fleetColumn struct {
	title string
	width int
	of    func(row, total *figure.Row) float64
	show  func(float64) string
}

var fleetColumns = []fleetColumn{
	{"hit", 7, func(r, _ *figure.Row) float64 { return r.HitRate() }, text.Percent},
	{"traffic", 9, func(r, total *figure.Row) float64 { return r.TrafficShare(*total) }, text.Percent},
	{"comp/s", 8, func(r, _ *figure.Row) float64 { return r.PerSecond(r.Tokens(engine.Computed)) }, text.Short},
	{"in use", 8, func(r, _ *figure.Row) float64 { return r.Load.Of(engine.InUse) }, text.Percent},
	{"queue", 7, func(r, _ *figure.Row) float64 { return r.Load.Of(engine.Waiting) }, tokens},
}

func (*fleet) title() string { return "Fleet" }

func (*fleet) keys() []key.Binding {
	return []key.Binding{keys.open, keys.sort, keys.filter, keys.group, keys.explain, keys.up}
}

func (f *fleet) ask(r *board.Request) { r.By = groupings[f.grouping].by }

func nameOf(g figure.Group) string { return text.Clean(cmp.Or(g.Label(), figure.None)) }

// rows are the groups that pass the filter, in order.
func (f *fleet) rows(c canvas) []*board.Group {
	var rows []*board.Group
	for i := range c.Groups {
		g := &c.Groups[i]
		if f.filter == "" || strings.Contains(strings.ToLower(strings.Join([]string{g.Key.Label(), g.Model, g.Role, g.State.String(), g.Flags()}, " ")), strings.ToLower(f.filter)) {
			rows = append(rows, g)
		}
	}
	if f.sortBy > 0 {
		of := fleetColumns[f.sortBy-1].of
		slices.SortStableFunc(rows, func(a, b *board.Group) int { return cmp.Compare(of(&b.Row, &c.Figures), of(&a.Row, &c.Figures)) })
	}
	if f.reversed {
		slices.Reverse(rows)
	}
	if i := slices.IndexFunc(rows, func(g *board.Group) bool { return g.Key == f.current }); i >= 0 {
		f.selected.index = i
	}
	f.selected.index = max(0, min(f.selected.index, len(rows)-1))
	return rows
}

func (f *fleet) press(k tea.KeyPressMsg, c canvas) (tea.Msg, bool) {
	rows := f.rows(c)
	var chosen figure.Group
	if len(rows) > 0 {
		chosen = c.Only.With(rows[f.selected.index].Key.Filter(c.By))
	}
	switch {
	case key.Matches(k, keys.sort):
		f.sortBy, f.reversed = (f.sortBy+1)%(len(fleetColumns)+1), false
	case key.Matches(k, keys.reverse):
		f.reversed = !f.reversed
	case key.Matches(k, keys.group):
		f.grouping = (f.grouping + 1) % len(groupings)
	case key.Matches(k, keys.filter):
		return promptMsg{label: "filter", value: f.filter, changed: func(s string) { f.filter = s }}, true
	case key.Matches(k, keys.back) && f.filter != "":
		f.filter = ""
	case key.Matches(k, keys.open) && len(rows) > 0:
		return narrowMsg(chosen), true
	case key.Matches(k, keys.explain) && len(rows) > 0:
		return explainMsg{group: chosen}, true
	case key.Matches(k, keys.export):
		export := exportMsg{what: "fleet"}
		for _, g := range rows {
			export.rows = append(export.rows, g.Row)
		}
		return export, true
	case len(rows) > 0 && f.selected.move(k, len(rows), c.height-4):
		f.current = rows[f.selected.index].Key
	default:
		return nil, false
	}
	return nil, true
}

// fleetLayout is the widths of the columns that stretch. Zero leaves one out.
type fleetLayout struct {
	name, role, bar, trend int
	figures                []fleetColumn
}

func layOutFleet(c canvas) fleetLayout {
	l := fleetLayout{name: 8, figures: fleetColumns[:max(1, min(len(fleetColumns), (c.width-30)/8))]}
	for i := range c.Groups {
		g := &c.Groups[i]
		l.name = max(l.name, widthOf(nameOf(g.Key)))
		if (g.Role == engine.Prefill || g.Role == engine.Decode) && c.By != figure.ByRole {
			l.role = len(" prefill")
		}
	}
	room := c.width - 5 - l.role
	for _, column := range l.figures {
		room -= column.width
	}
	l.name = max(6, min(l.name, max(room-22, room/2), 64))
	if room -= l.name; c.Timed && room >= 16 {
		l.trend = min(room*2/5, 80)
	}
	l.bar = max(0, room-l.trend-2)
	return l
}

func (f *fleet) header(c canvas, l fleetLayout) string {
	sorted := func(column int, title string) string {
		if column != f.sortBy {
			return c.dim.Render(title)
		}
		if (column == 0) != f.reversed {
			return c.accent.Render(title + "▲")
		}
		return c.accent.Render(title + "▼")
	}
	line := "   " + left(sorted(0, groupings[f.grouping].name), l.name) + c.dim.Render(left(" role", l.role)+" "+left("tiers", l.bar))
	for i, column := range l.figures {
		line += right(sorted(i+1, column.title), column.width)
	}
	return line + c.dim.Render("  "+left("trend", l.trend))
}

func (f *fleet) draw(c canvas) []string {
	if c.By == "" { // the screen is still another view's
		return c.reading()
	}
	rows, l := f.rows(c), layOutFleet(c)
	lines := []string{f.header(c, l)}
	from, to := f.selected.visible(len(rows), c.height-3)
	for i, g := range rows[from:to] {
		lines = append(lines, c.pointerAt(from+i == f.selected.index)+fleetLine(c, l, g, from+i == f.selected.index))
	}
	if len(rows) == 0 {
		return append(lines, "", "   "+c.dim.Render("No row to show. Esc clears a filter."))
	}
	g := rows[f.selected.index]
	position := fmt.Sprintf("%d of %d", f.selected.index+1, len(rows))
	if f.filter != "" {
		position += " matching " + text.Clean(f.filter)
	}
	lines = append(lines, "", " "+fitting(c.width-2, "  ", c.strong.Render(nameOf(g.Key)), c.dim.Render(position),
		c.severity[engine.Warning].UnsetBold().Render(g.Flags()), c.dim.Render(g.Ledger), c.dim.Render(text.Clean(g.Model)), text.Clean(g.Note())))
	if room := c.height - len(lines) - 2; room >= 4 && g.Trend != nil {
		lines = append(lines, c.plot(c.sharesChart(g.Row, room), g.Trend, room, c.cursorColumn(g.TrendAxis))...)
		lines = append(lines, c.timeAxis(g.TrendAxis, g.Trend)...)
	}
	return lines
}

func fleetLine(c canvas, l fleetLayout, g *board.Group, selected bool) string {
	status, name := c.dim.Render("●"), shorten(nameOf(g.Key), l.name)
	switch {
	case g.Departed():
		status = c.dim.Render("○")
	case g.Up == 0:
		status = c.severity[engine.Error].Render("○")
	case g.Suspect || g.Up < g.Watched:
		status = c.severity[engine.Warning].Render("!")
	}
	if selected {
		name = c.strong.Render(name)
	}
	line := status + " " + name + c.dim.Render(left(" "+text.Clean(g.Role), l.role)) + " "
	if g.Up == 0 && g.DownSince.Real() {
		return line + c.severity[engine.Error].UnsetBold().Render("down since "+g.DownSince.Std().Format(time.TimeOnly)+": "+text.Clean(g.Failure))
	}
	if g.State != figure.OK && g.State != figure.Idle {
		return line + c.dim.Render(g.State.String()+": "+text.Clean(g.Note()))
	}
	switch {
	case g.Departed():
		line += c.dim.Render(left("departed", l.bar))
	case g.State == figure.Idle:
		line += c.dim.Render(left("idle", l.bar))
	default:
		line += c.bar(&g.Row, l.bar)
	}
	for _, column := range l.figures {
		line += right(column.show(column.of(&g.Row, &c.Figures)), column.width)
	}
	return line + "  " + c.dim.Render(sparkline(g.Trend, figure.Row.HitRate, l.trend, 1))
}
