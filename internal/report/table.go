package report

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"tierstat/internal/engine"
	"tierstat/internal/figure"
	"tierstat/internal/history"
	"tierstat/internal/text"
)

// pageRows is how many rows are held to find a table's widths. Each page has a header of its own.
const pageRows = 5000

type tableRows struct {
	out    io.Writer
	format Format
	total  func() (figure.Row, error)
	rows   []figure.Row
	paged  bool
}

func (t *tableRows) Write(row figure.Row) error {
	if len(t.rows) == pageRows {
		if err := t.flush(nil); err != nil {
			return err
		}
	}
	t.rows = append(t.rows, row)
	return nil
}

func (t *tableRows) Close() error {
	if len(t.rows) < 2 && !t.paged || t.total == nil {
		return t.flush(nil)
	}
	total, err := t.total()
	if err != nil {
		return err
	}
	return t.flush(&total)
}

func (t *tableRows) flush(total *figure.Row) error {
	var out bytes.Buffer
	switch {
	case t.paged:
		out.WriteString("\n")
		fallthrough
	case len(t.rows) > 1:
		writeMany(&out, t.format, t.rows, total)
	case len(t.rows) == 1:
		writeOne(&out, t.format, t.rows[0])
	}
	t.rows, t.paged = t.rows[:0], true
	_, err := out.WriteTo(t.out)
	return err
}

// Period describes a row's range in local time.
func Period(span history.Span) string {
	from, to := span.From.Std(), span.To.Std()
	switch {
	case !span.To.Real():
		return ""
	case !span.From.Real():
		return "from the server's start to " + to.Format(time.DateTime+" MST")
	}
	layout := time.DateTime
	if from.Format(time.DateOnly) == to.Format(time.DateOnly) {
		layout = time.TimeOnly
	}
	return fmt.Sprintf("%s to %s (%s)", from.Format(time.DateTime), to.Format(layout+" MST"), text.Duration(span.Length()))
}

func nonEmpty(parts ...string) []string {
	return slices.DeleteFunc(parts, func(s string) bool { return s == "" })
}

// Shown reports whether a band deserves a line: the ledger sees it, and it is not an empty remainder.
func Shown(b engine.Breakdown, t engine.Tier) bool {
	return b.Sees(t) && (t != engine.Unattributed || b.Tokens(t) != 0)
}

// writeOne gives a lone row its full breakdown.
func writeOne(out *bytes.Buffer, f Format, r figure.Row) {
	paragraph := func(s string) {
		if out.Len() > 0 && f == Markdown {
			out.WriteString("\n")
		}
		out.WriteString(f.escape(s) + "\n")
	}
	phase := ""
	if r.Phase != "" {
		phase = "phase " + r.Phase
	}
	for _, line := range nonEmpty(strings.Join(nonEmpty(r.Target, r.Model, r.Role, r.Ledger, phase), "  "), Period(r.Span)) {
		paragraph(line)
	}
	switch r.State {
	case figure.OK:
		paragraph(fmt.Sprintf("hit rate %s: %s of %s prompt tokens were cached", text.Percent(r.HitRate()), text.Count(r.Cached()), text.Count(r.Prompt())))
	case figure.Idle:
		paragraph("idle: no prompts in this range")
	default:
		paragraph(r.State.String() + ": no hit rate")
	}
	if r.Prompt() > 0 {
		g := grid{numeric: func(i int) bool { return i > 0 }}
		g.add("tier", "tokens", "share", "hit rate")
		for _, t := range engine.Bands {
			hitRate := ""
			if t <= engine.External {
				hitRate = text.Percent(r.TierHitRate(t))
			}
			if Shown(r.Breakdown, t) {
				g.add(t.String(), text.Count(r.Tokens(t)), text.Percent(r.Share(t)), hitRate)
			}
		}
		out.WriteString("\n")
		g.write(out, f)
	}
	var notes []string
	if r.Restarts > 0 {
		notes = append(notes, text.Plural(r.Restarts, "restart")+" in this range")
	}
	writeNotes(out, f, slices.Concat(nonEmpty(r.Note()), notes, flagNotes(r)))
}

func flagNotes(rows ...figure.Row) (notes []string) {
	note := func(set func(figure.Row) bool, meaning string) {
		if slices.ContainsFunc(rows, set) {
			notes = append(notes, meaning)
		}
	}
	note(func(r figure.Row) bool { return r.Suspect }, "suspect: the counters behind these figures are wrong; tierstat audit says how")
	note(func(r figure.Row) bool { return r.Estimated }, "estimated: the split among the tiers is not an exact count")
	note(func(r figure.Row) bool { return r.Gap }, "gap: some scrapes are missing")
	return notes
}

type tableColumn struct {
	title   string
	numeric bool
	of      func(figure.Row) string
}

// tableColumns leaves out the columns that would say nothing.
func tableColumns(rows []figure.Row) (keys, figures []tableColumn) {
	varies := func(of func(figure.Row) string) bool {
		return slices.ContainsFunc(rows, func(r figure.Row) bool { return of(r) != of(rows[0]) })
	}
	layout := time.TimeOnly
	if rows[len(rows)-1].Span.To.Sub(rows[0].Span.From) > 24*time.Hour {
		layout = time.DateTime
	}
	if rows[0].Span.Length() < time.Second {
		layout += ".000"
	}
	clock := func(t history.Time) string {
		if !t.Real() {
			return text.Missing
		}
		return t.Std().Format(layout)
	}
	for _, c := range []tableColumn{
		{title: "from", of: func(r figure.Row) string { return clock(r.Span.From) }},
		{title: "to", of: func(r figure.Row) string { return clock(r.Span.To) }},
		{title: "phase", of: func(r figure.Row) string { return r.Phase }},
		{title: "target", of: func(r figure.Row) string { return r.Key.Target }},
		{title: "model", of: func(r figure.Row) string { return r.Key.Model }},
		{title: "rank", of: func(r figure.Row) string { return r.Key.Rank }},
		{title: "role", of: func(r figure.Row) string { return r.Role }},
		{title: "ledger", of: func(r figure.Row) string { return r.Ledger }},
	} {
		if varies(c.of) {
			keys = append(keys, c)
		}
	}
	figures = []tableColumn{
		{"state", false, func(r figure.Row) string { return r.State.String() }},
		{"prompt tokens", true, func(r figure.Row) string { return text.Count(r.Prompt()) }},
		{"hit rate", true, func(r figure.Row) string { return text.Percent(r.HitRate()) }},
	}
	for _, t := range engine.Bands {
		if slices.ContainsFunc(rows, func(r figure.Row) bool { return Shown(r.Breakdown, t) }) {
			figures = append(figures, tableColumn{t.String(), true, func(r figure.Row) string { return text.Percent(r.Share(t)) }})
		}
	}
	if slices.ContainsFunc(rows, func(r figure.Row) bool { return r.Restarts > 0 }) {
		figures = append(figures, tableColumn{"restarts", true, func(r figure.Row) string { return text.Count(float64(r.Restarts)) }})
	}
	if flagNotes(rows...) != nil {
		figures = append(figures, tableColumn{"flags", false, figure.Row.Flags})
	}
	return keys, figures
}

func writeMany(out *bytes.Buffer, f Format, rows []figure.Row, total *figure.Row) {
	keys, figures := tableColumns(rows)
	if keys == nil {
		keys = []tableColumn{{of: func(r figure.Row) string { return r.Key.Label() }}}
	}
	all := slices.Concat(keys, figures)
	g := grid{numeric: func(i int) bool { return all[i].numeric }}
	line := func(cell func(tableColumn) string) []string {
		cells := make([]string, len(all))
		for i, c := range all {
			cells[i] = cell(c)
		}
		return cells
	}
	g.add(line(func(c tableColumn) string { return c.title })...)
	var span history.Span
	var notes []string
	for _, r := range rows {
		g.add(line(func(c tableColumn) string { return c.of(r) })...)
		span = span.Join(r.Span)
		if note := strings.Join(nonEmpty(r.Key.Label(), r.Note()), ": "); r.Note() != "" && !slices.Contains(notes, note) && len(notes) < 20 {
			notes = append(notes, note)
		}
	}
	if total != nil {
		cells := line(func(c tableColumn) string { return c.of(*total) })
		clear(cells[:len(keys)])
		cells[0] = "total"
		g.add(cells...)
		if leftOut := total.LeftOut(); leftOut != "" && !slices.Contains(notes, leftOut) {
			notes = append(notes, "the total "+leftOut)
		}
	}
	if period := Period(span); period != "" {
		out.WriteString(period + "\n\n")
	}
	g.write(out, f)
	writeNotes(out, f, append(notes, flagNotes(rows...)...))
}
