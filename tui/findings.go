package tui

import (
	"slices"
	"strings"

	"charm.land/bubbles/v2/key"
	tea "charm.land/bubbletea/v2"

	"tierstat/internal/board"
	"tierstat/internal/figure"
	"tierstat/internal/report"
	"tierstat/internal/text"
)

// findings lists the audit's findings and advice.
type findings struct{ selected selection }

func (*findings) title() string { return "Findings" }

func (*findings) keys() []key.Binding { return []key.Binding{keys.open, keys.up} }

func (*findings) ask(*board.Request) {}

// narrowed keeps the part of an audit that concerns a group.
func narrowed(a figure.Audit, only figure.Group) figure.Audit {
	elsewhere := func(want, got string) bool { return want != "" && got != "" && want != got }
	a.Findings = slices.DeleteFunc(slices.Clone(a.Findings), func(f figure.Finding) bool {
		return elsewhere(only.Target, f.Target) || elsewhere(only.Model, f.Model) || elsewhere(only.Rank, f.Rank)
	})
	a.Checks = slices.DeleteFunc(slices.Clone(a.Checks), func(c figure.Check) bool { return elsewhere(only.Target, c.Target) })
	return a
}

func evidence(f figure.Finding) []report.Section {
	sections := []report.Section{{Title: f.Severity.String() + " " + f.Rule + " on " + f.Label(), Lines: []string{f.Message}}}
	for _, part := range report.Evidence(f) {
		sections = append(sections, report.Section{Title: part[0], Lines: part[1:]})
	}
	return sections
}

func (f *findings) press(k tea.KeyPressMsg, c canvas) (tea.Msg, bool) {
	if c.audit == nil {
		return nil, false
	}
	switch all := c.audit.Findings; {
	case key.Matches(k, keys.open, keys.explain) && f.selected.index < len(all):
		return pageMsg{sections: evidence(all[f.selected.index])}, true
	case key.Matches(k, keys.export):
		return exportMsg{audit: c.audit}, true
	}
	return nil, f.selected.move(k, len(c.audit.Findings), c.height/3)
}

// findingLine sums a finding up: what is wrong, and as much of what follows from it as fits.
func (c canvas) findingLine(f figure.Finding) string {
	name := nameOf(f.Group)
	claim, _, _ := strings.Cut(strings.TrimSuffix(f.Message, "."), ": ")
	parts := []string{c.severity[f.Severity].Render(severityGlyphs[f.Severity]) + " " + c.strong.Render(shorten(name, min(max(16, c.width/5), widthOf(name)))+":") + " " + text.Clean(claim) + "."}
	for sentence := range strings.SplitAfterSeq(f.Effect, ". ") {
		parts = append(parts, c.dim.Render(strings.TrimSpace(text.Clean(sentence))))
	}
	return fitting(c.width-2, " ", append(parts, c.dim.Render("Press 4 for the evidence."))...)
}

func (f *findings) draw(c canvas) []string {
	if c.audit == nil {
		return []string{"", " " + c.dim.Render("The audit has not finished yet.")}
	}
	all := c.audit.Findings
	lines := []string{" " + c.strong.Render(report.Tally(*c.audit))}
	from, to := f.selected.visible(len(all), (c.height-1)/3)
	for i, finding := range all[from:to] {
		style := c.severity[finding.Severity]
		lines = append(lines, "",
			c.pointerAt(from+i == f.selected.index)+style.Render(severityGlyphs[finding.Severity]+" "+left(finding.Severity.String(), 8))+
				c.strong.Render(finding.Rule)+"  "+c.dim.Render(nameOf(finding.Group)),
			"   "+text.Clean(finding.Message))
	}
	if len(all) > 0 && c.height-len(lines) >= 28 {
		lines = append(append(lines, ""), c.sections(evidence(all[f.selected.index])[1:])...)
	}
	if outcomes := report.Outcomes(c.audit.Checks); len(outcomes) > 0 && c.height-len(lines) >= 4 {
		lines = append(lines, "", " "+c.dim.Render("Other rules"))
		for _, o := range outcomes {
			lines = append(lines, "   "+left(o.Rule, 32)+c.dim.Render(left(text.Plural(len(o.Targets), "target"), 12)+o.Verdict()))
		}
	}
	return lines
}
