package tui

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"charm.land/bubbles/v2/key"

	"tierstat/internal/board"
	"tierstat/internal/engine"
	"tierstat/internal/figure"
	"tierstat/internal/history"
	"tierstat/internal/text"
)

// canvas is all that a view draws from.
type canvas struct {
	*theme
	*board.Screen
	// audit is nil until the first one has finished.
	audit *figure.Audit
	// cursor is zero while the dashboard follows the source's end.
	cursor        history.Time
	width, height int
}

const (
	frameLines = 4
	// Below these, only the hit rate is shown.
	leastWidth, leastHeight = 36, 8
	noticeLasts             = 30 * time.Second
)

func (m *model) canvas() canvas {
	return canvas{m.theme, m.screen, m.shownAudit, m.request.At, m.width, m.height - frameLines}
}

func (c canvas) reading() []string { return []string{"", " " + c.dim.Render("Reading…")} }

// draw renders the whole terminal.
func (m *model) draw() string {
	c := m.canvas()
	var lines []string
	switch {
	case m.width < leastWidth || m.height < leastHeight:
		lines = []string{"hit rate " + text.Percent(c.Figures.HitRate()), c.bar(&c.Figures, m.width), c.dim.Render("enlarge for more")}
	default:
		body := c.reading()
		if m.pager != nil {
			body = m.pager.draw(c)
		} else if m.loaded {
			body = m.views[m.current].draw(c)
		}
		body = append(body, make([]string, max(0, c.height-len(body)))...)
		lines = slices.Concat([]string{m.tabs(c), m.scope(c)}, body[:c.height], []string{" " + m.statusLine(c), " " + m.keyLine(c)})
	}
	for i, line := range lines {
		if widthOf(line) > m.width {
			lines[i] = left(line, m.width)
		}
	}
	frame := strings.Join(lines[:min(len(lines), m.height)], "\n")
	if m.opts.ASCII {
		return toASCII.Replace(frame)
	}
	return frame
}

func (m *model) tabs(c canvas) string {
	clock := m.clock(c)
	line := " " + c.accent.Render("tierstat") + " "
	for i, v := range m.views {
		label := fmt.Sprint(i + 1)
		if m.width >= 76 || i == m.current {
			label += " " + v.title()
		}
		if _, isFindings := v.(*findings); isFindings && c.audit != nil && len(c.audit.Findings) > 0 {
			label += fmt.Sprintf(" (%d)", len(c.audit.Findings))
		}
		if style := c.dim; i == m.current {
			line += c.tab.Render(" " + label + " ")
		} else {
			line += style.Render(" " + label + " ")
		}
	}
	if room := m.width - widthOf(line) - 1; widthOf(clock) <= room {
		line += right(clock, room)
	}
	return line
}

func (m *model) clock(c canvas) string {
	if !c.Timed {
		return ""
	}
	at, layout := c.Range.To, time.TimeOnly
	if c.cursor != 0 {
		at = c.cursor
	}
	if m.width >= 100 && (!c.Live || c.Held.To.Sub(at) > 12*time.Hour) {
		layout = time.DateTime
	}
	switch shown := at.Std().Format(layout); {
	case c.cursor != 0 && c.Live:
		return c.severity[engine.Warning].Render("◆ paused") + " " + shown
	case c.cursor != 0:
		return c.accent.Render("▲ at") + " " + shown
	case c.Live:
		return c.band[engine.Host].Render("● live") + " " + shown
	default:
		return c.dim.Render("ends ") + shown
	}
}

// scope is the rule under the tabs, which says what the figures cover.
func (m *model) scope(c canvas) string {
	var items []string
	if m.opts.Simulated {
		items = append(items, c.severity[engine.Warning].Render("simulated"))
	}
	if only := m.request.Only; only != (figure.Group{}) {
		items = append(items, c.accent.Render("only "+strings.TrimSpace(shorten(nameOf(only), 28))))
	}
	if r := c.Figures; m.loaded && c.Waiting == nil {
		window := "window " + text.Duration(c.Window)
		if c.Window == board.Everything {
			if window = "window all"; c.Timed {
				window += " " + text.Duration(c.Range.Length())
			}
		}
		up := fmt.Sprintf("%d/%d up", r.Up, r.Watched)
		if r.Up < r.Watched {
			up = c.severity[engine.Error].Render(up)
		}
		items = append(items, window, up, c.dim.Render(strings.TrimSpace(strings.TrimPrefix(r.Flags(), "suspect"))))
		if r.DecodeLeftOut > 0 {
			items = append(items, c.dim.Render("without decode"))
		}
	}
	items = append(items, c.dim.Render(text.Clean(m.opts.Title)))
	line := fitting(m.width-4, c.faint.Render(" ─ "), items...)
	if line != "" {
		line = c.faint.Render("─ ") + line + " "
	}
	return line + c.faint.Render(strings.Repeat("─", max(0, m.width-widthOf(line))))
}

// statusLine is the one thing most worth knowing.
func (m *model) statusLine(c canvas) string {
	warn := func(s string) string { return c.severity[engine.Warning].Render("! ") + text.Clean(s) }
	var worst *figure.Finding
	if c.audit != nil && len(c.audit.Findings) > 0 {
		worst = &c.audit.Findings[0]
	}
	switch {
	case m.prompt != nil:
		return m.prompt.input.View()
	case m.flash != "":
		return c.accent.Render(pointer+" ") + text.Clean(m.flash)
	case m.failure != nil:
		return warn(m.failure.Error())
	case c.Notice.Text != "" && (c.Notice.At.IsZero() || time.Since(c.Notice.At) < noticeLasts || c.Live && time.Since(c.Held.To.Std()) > noticeLasts):
		return warn(c.Notice.Text)
	case c.Waiting != nil || m.pager != nil:
		return ""
	case c.exactTokens() != "" && !strings.HasSuffix(c.readout(""), c.exactTokens()):
		return c.exactTokens() // the chart's own line has no room for them
	case c.Figures.Failure != "" && (worst == nil || worst.Severity < engine.Error):
		return warn(c.Figures.Note())
	case worst != nil:
		return c.findingLine(*worst)
	}
	return ""
}

// keyLine names as many keys as fit, each by the first word of its help.
func (m *model) keyLine(c canvas) string {
	item := func(shown, help string) string { return c.strong.Render(shown) + " " + c.dim.Render(help) }
	switch {
	case m.prompt != nil:
		return item("enter", "done") + "  " + item("esc", "cancel")
	case m.pager != nil:
		items := []string{item("esc", "back")}
		if more := m.pager.overflow(c) - m.pager.scroll.index; more > 0 {
			items = append(items, item("↓", text.Plural(more, "more line")))
		}
		if m.pager.queries() != "" {
			items = append(items, item(keys.copy.Help().Key, keys.copy.Help().Desc))
		}
		return fitting(m.width-2, "  ", items...)
	}
	bindings := []key.Binding{keys.help}
	if c.cursor != 0 {
		bindings = append(bindings, keys.live)
	}
	own := m.views[m.current].keys()
	if bindings = append(bindings, own[:len(own)-1]...); c.Timed {
		bindings = append(bindings, keys.window, keys.earlier, keys.zoomIn)
	}
	var items []string
	for _, b := range append(bindings, keys.mark, keys.export) {
		shown, _, _ := strings.Cut(b.Help().Key, " W")
		items = append(items, item(shown, strings.TrimRight(strings.Fields(b.Help().Desc)[0], ":;")))
	}
	quit := "  " + item("q", "quit")
	return fitting(m.width-2-widthOf(quit), "  ", items...) + quit
}
