package tui

import (
	"fmt"
	"strings"

	"charm.land/bubbles/v2/key"

	"tierstat/internal/report"
	"tierstat/internal/text"
)

// pager shows help, an explanation or evidence in place of the view.
type pager struct {
	sections []report.Section
	scroll   selection
}

const widestText = 120

func (c canvas) sections(sections []report.Section) (lines []string) {
	for i, s := range sections {
		if i > 0 {
			lines = append(lines, "")
		}
		lines = append(lines, " "+c.accent.Render(text.Clean(s.Title)))
		for _, line := range s.Lines {
			for _, part := range wrap(text.Clean(line), min(c.width, widestText)-4) {
				lines = append(lines, "   "+part)
			}
		}
	}
	return lines
}

// overflow is the number of lines that do not fit.
func (p *pager) overflow(c canvas) int { return max(0, len(c.sections(p.sections))-c.height) }

func (p *pager) draw(c canvas) []string {
	p.scroll.index = min(p.scroll.index, p.overflow(c))
	return c.sections(p.sections)[p.scroll.index:]
}

// queries is the PromQL in an explanation.
func (p *pager) queries() string {
	var queries []string
	for _, s := range p.sections {
		if s.Query {
			queries = append(queries, s.Lines...)
		}
	}
	return strings.Join(queries, "\n")
}

func helpSection(title string, bindings []key.Binding) report.Section {
	s := report.Section{Title: title}
	for _, b := range bindings {
		s.Lines = append(s.Lines, fmt.Sprintf("%s%s", left(b.Help().Key, 9), b.Help().Desc))
	}
	return s
}

func helpPage(v view) *pager {
	return &pager{sections: []report.Section{
		helpSection(v.title(), v.keys()), helpSection("Time", keys.time()), helpSection("Everywhere", keys.general()),
		{Title: "Reading the screen", Lines: []string{
			"A tier's share is its tokens over all prompt tokens. Its hit rate is its tokens over those that reached it.",
			"A dash is a value that is not known. On the time axis, " + restartGlyph + " is a restart, " + markGlyph + " a mark and " + gapGlyph + " missing scrapes.",
			`"In use" is the cache held by running requests: a full but idle cache reads 0.`,
		}},
	}}
}
