package saved

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"

	"tierstat/internal/engine"
	"tierstat/internal/history"
)

// withoutRelabelling joins the series that a scraper's own labels, such as job or version, split by changing.
// Left apart, the new series would count from zero, and so the server's whole past a second time.
func withoutRelabelling(scrapes []history.Scrape) []history.Scrape {
	series := scrapes[0].Series()
	spans := make([]history.Span, len(series))
	for _, s := range scrapes {
		for i, value := range s.Values {
			if !math.IsNaN(value) {
				spans[i] = spans[i].Join(history.Span{From: s.At, To: s.At})
			}
		}
	}
	names := map[string]bool{}
	for _, s := range series {
		s.Labels.Range(func(l labels.Label) { names[l.Name] = true })
	}
	changed := slices.DeleteFunc(slices.Collect(maps.Keys(names)), func(name string) bool {
		return name == model.MetricNameLabel || engine.NamesStream(name) || !changesForAllAtOnce(name, series, spans)
	})
	if len(changed) == 0 {
		return scrapes
	}
	var joined history.Table
	for i, s := range series {
		bare := cmp.Or(engine.Identify(labels.NewBuilder(s.Labels).Del(changed...).Labels()), s)
		for _, scrape := range scrapes {
			if value := scrape.Values[i]; !math.IsNaN(value) {
				joined.Set(bare, scrape.At, value)
			}
		}
	}
	return joined.Scrapes()
}

// changesForAllAtOnce reports whether a label has several values, of which each ends on every series before the next begins.
func changesForAllAtOnce(name string, series []*engine.Series, spans []history.Span) bool {
	byValue := map[string]history.Span{}
	for i, s := range series {
		value := s.Labels.Get(name)
		byValue[value] = byValue[value].Join(spans[i])
	}
	reigns := slices.SortedFunc(maps.Values(byValue), func(a, b history.Span) int { return cmp.Compare(a.From, b.From) })
	for i := 1; i < len(reigns); i++ {
		if reigns[i].From <= reigns[i-1].To {
			return false
		}
	}
	return len(reigns) > 1
}
