package report

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/prometheus/common/model"

	"tierstat/internal/engine"
	"tierstat/internal/figure"
	"tierstat/internal/history"
	"tierstat/internal/text"
)

// Section is a titled part of an explanation.
type Section struct {
	Title string
	Lines []string
	// Query is set if the lines are PromQL.
	Query bool
}

// Subject is the number to explain: the hit rate, or a band's figures.
type Subject struct {
	Band   engine.Tier
	IsBand bool
}

// Selection is which series a row's PromQL is to read.
type Selection struct {
	Only figure.Group
	// TargetLabel and Matchers are those that a Prometheus source was opened with.
	TargetLabel string
	Matchers    []string
}

// Explain shows how a number of a row follows from the counters.
func Explain(subject Subject, row figure.Row, workings []figure.Working, selection Selection) []Section {
	sections := []Section{{Title: "Formula", Lines: formulas(subject, row)}}
	if row.State != figure.OK {
		sections[0].Lines = nonEmpty("There is no hit rate, because the state is "+row.State.String()+".", row.Note())
	}
	if notes := slices.Concat(nonEmpty(row.LeftOut()), flagNotes(row)); len(notes) > 0 {
		sections = append(sections, Section{Title: "Take care", Lines: notes})
	}
	for _, w := range workings {
		name, part := subject.formula(w)
		b := w.Recipe.Apply(w.Rise)
		lines := []string{fmt.Sprintf("Chosen because %s. Its counters move %s.", w.Why, w.Ledger.Moment), ""}
		for _, m := range w.Recipe.Metrics() {
			if w.Rise.Has(m) {
				lines = append(lines, fmt.Sprintf("%s  +%s", m, text.Count(w.Rise.Get(m))))
			}
		}
		lines = append(lines, "", equation("prompt", w.Recipe.Prompt, w.Rise, b.Prompt()))
		if part != nil {
			lines = append(lines, equation(name, part, w.Rise, part.Of(w.Rise)))
		} else {
			lines = append(lines, "This ledger cannot see "+name+" by itself.")
		}
		if w.Narrowed != "" {
			lines = append(lines, "Here "+w.Narrowed+".")
		}
		sections = append(sections, Section{Title: w.Ledger.Name + ", on " + text.List(w.Targets), Lines: lines})
		if part != nil {
			amongOthers := row.DecodeLeftOut > 0 || slices.ContainsFunc(workings, func(o figure.Working) bool {
				return !slices.Equal(o.Targets, w.Targets) && o.Rise.Engine() == w.Rise.Engine()
			})
			matchers := selection.matchers(w, amongOthers)
			sections = append(sections, Section{Title: "Nearest PromQL (increase() extrapolates, so it is not exact)", Query: true, Lines: []string{
				promQL(part, w, row, matchers) + " / " + promQL(w.Recipe.Prompt, w, row, matchers),
			}})
		}
	}
	return sections
}

func formulas(subject Subject, r figure.Row) []string {
	quotient := func(name, top, bottom string, a, b, result float64) string {
		return fmt.Sprintf("%s = %s / %s = %s / %s = %s", name, top, bottom, text.Count(a), text.Count(b), text.Percent(result))
	}
	if !subject.IsBand {
		return []string{quotient("hit rate", "cached", "prompt", r.Cached(), r.Prompt(), r.HitRate())}
	}
	t := subject.Band
	lines := []string{quotient(t.String()+" share", t.String(), "prompt", r.Tokens(t), r.Prompt(), r.Share(t))}
	if t <= engine.External {
		lines = append(lines, quotient(t.String()+" hit rate", t.String(), "reached", r.Tokens(t), r.Reached(t), r.TierHitRate(t)),
			"Reached is the prompt tokens less those of the tiers inside it.")
	}
	return lines
}

// formula is the subject in a ledger's counters, or nil if the ledger cannot see it.
func (s Subject) formula(w figure.Working) (name string, f engine.Sum) {
	r := w.Recipe
	place, placed := engine.TierNamed(w.ExternalTier)
	switch placed = placed && w.Narrowed != ""; {
	case !s.IsBand:
		return "cached", r.Cached
	case s.Band == engine.Computed:
		return s.Band.String(), r.Prompt.Less(r.Cached)
	case s.Band == engine.Unattributed:
		return s.Band.String(), r.Cached.Less(slices.Concat(r.Tiers[:]...))
	case placed && s.Band == place:
		return s.Band.String(), slices.Concat(r.Tiers[place], r.Tiers[engine.External])
	case placed && s.Band == engine.External:
		return s.Band.String(), engine.Sum{}
	}
	return s.Band.String(), r.Tiers[s.Band]
}

// join writes a formula's terms, without those that the server does not export.
func join(f engine.Sum, rise engine.Values, write func(*engine.Metric) string) (joined string, terms int) {
	for _, term := range f {
		if !rise.Has(term.Metric) {
			continue
		}
		if term.Factor < 0 {
			joined += " - "
		} else if terms > 0 {
			joined += " + "
		}
		if factor := math.Abs(term.Factor); factor != 1 {
			joined += fmt.Sprintf("%g * ", factor)
		}
		joined, terms = joined+write(term.Metric), terms+1
	}
	if terms == 0 {
		return "0", 1
	}
	return strings.TrimSpace(joined), terms
}

func equation(name string, f engine.Sum, rise engine.Values, result float64) string {
	numbers, terms := join(f, rise, func(m *engine.Metric) string { return text.Count(rise.Get(m)) })
	if terms == 1 && numbers == text.Count(result) {
		return name + " = " + numbers
	}
	return name + " = " + numbers + " = " + text.Count(result)
}

// matchers narrows PromQL to a working's streams. Its targets are named where other targets may have the same series.
func (s Selection) matchers(w figure.Working, amongOthers bool) []string {
	label, matchers := cmp.Or(s.TargetLabel, history.TargetLabel), slices.Clone(s.Matchers)
	switch {
	case s.Only.Target == "" && s.Only.Role == "" && s.Only.Model != figure.None && !amongOthers:
	case len(w.Targets) == 1:
		matchers = append(matchers, fmt.Sprintf("%s=%q", label, w.Targets[0]))
	default:
		patterns := make([]string, len(w.Targets))
		for i, name := range w.Targets {
			patterns[i] = regexp.QuoteMeta(name)
		}
		matchers = append(matchers, fmt.Sprintf("%s=~%q", label, strings.Join(patterns, "|")))
	}
	if s.Only.Model != "" && s.Only.Model != figure.None {
		matchers = append(matchers, fmt.Sprintf("%s=%q", w.Rise.Engine().ModelLabel(), s.Only.Model))
	}
	return matchers
}

func promQL(f engine.Sum, w figure.Working, row figure.Row, narrowing []string) string {
	window := "$__range"
	if row.Span.From != 0 {
		window = model.Duration(row.Span.Length()).String()
	}
	expression, terms := join(f, w.Rise, func(m *engine.Metric) string {
		matchers := append(nonEmpty(m.Matcher()), narrowing...)
		selector := m.WireName()
		if len(matchers) > 0 {
			selector += "{" + strings.Join(matchers, ",") + "}"
		}
		rise := fmt.Sprintf("increase(%s[%s])", selector, window)
		if copies := m.Engine.CopyLabels(); copies != nil {
			rise = fmt.Sprintf("max without (%s) (%s)", strings.Join(copies, ","), rise)
		}
		return "sum(" + rise + ")"
	})
	if terms > 1 || strings.Contains(expression, " * ") {
		return "(" + expression + ")"
	}
	return expression
}
