package query

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"tierstat/internal/figure"
	"tierstat/internal/history"
	"tierstat/internal/text"
)

const maxSteps = 100_000_000

// step is one stretch of the range. Together, the steps cover it.
type step struct {
	history.Span
	phase string
	// hidden steps lie between the phases that were asked for.
	hidden bool
}

// resolveSpan closes the open ends of the query's span.
func resolveSpan(q Query, c history.Catalog) (history.Span, error) {
	span := history.Span{From: cmp.Or(q.Span.From, c.Span.From), To: cmp.Or(q.Span.To, c.Span.To)}
	if c.RealFrom == 0 && c.Span.To != 0 && (q.Step > 0 || q.Span.From.Real() || q.Span.To.Real()) {
		return span, errors.New("these files carry no times, so --step, --from and --to cannot apply; " +
			"save dumps with the time in their names, such as metrics_$(date +%s).prom")
	}
	if q.Step > 0 && !span.From.Real() {
		span.From = c.RealFrom
	}
	if q.Phase != "" {
		phases, err := phaseSpan(q.Phase, c.Marks)
		if err != nil {
			return span, err
		}
		span = history.Span{From: max(span.From, phases.From), To: min(span.To, phases.To)}
	}
	span.To = max(span.From, span.To)
	if q.Step > 0 && (q.Step < time.Millisecond || span.Length()/q.Step > maxSteps) {
		return span, fmt.Errorf("a step of %s is too short for a range of %s: the limits are 1ms and %s steps",
			q.Step, text.Duration(span.Length()), text.Count(maxSteps))
	}
	return span, nil
}

// phaseSpan runs from the first phase of a name to the end of the last.
func phaseSpan(name string, marks []history.Mark) (span history.Span, err error) {
	var names []string
	for i, m := range marks {
		if !slices.Contains(names, m.Name) {
			names = append(names, m.Name)
		}
		if m.Name != name {
			continue
		}
		span = history.Span{From: cmp.Or(span.From, m.At), To: history.Forever}
		if i+1 < len(marks) {
			span.To = marks[i+1].At
		}
	}
	switch {
	case span.To != 0:
		return span, nil
	case names == nil:
		return span, fmt.Errorf("there is no phase %q: this source has no marks; add one with tierstat mark", name)
	}
	return span, fmt.Errorf("there is no phase %q; the phases are %s", name, text.List(names))
}

func (q Query) cutsAtMarks() bool { return q.CutAtMarks || q.By == figure.ByPhase || q.Phase != "" }

func (p *prepared) oneStep() bool {
	return (p.query.Step == 0 || p.query.Step >= p.span.Length()) && !p.query.cutsAtMarks()
}

// steps yields the steps of the range in order.
func (p *prepared) steps(yield func(step) bool) {
	q, marks := p.query, p.catalog.Marks
	phase := ""
	for from := p.span.From; ; {
		for ; len(marks) > 0 && marks[0].At <= from; marks = marks[1:] {
			phase = marks[0].Name
		}
		s := step{Span: history.Span{From: from, To: p.span.To}, phase: phase, hidden: q.Phase != "" && phase != q.Phase}
		if q.Step > 0 && !s.hidden {
			s.To = min(s.To, from.Add(q.Step))
		}
		if len(marks) > 0 && marks[0].At < s.To {
			if q.cutsAtMarks() {
				s.To = marks[0].At
			} else {
				s.phase = ""
			}
		}
		if !yield(s) || s.To >= p.span.To {
			return
		}
		from = s.To
	}
}
