package saved

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"path"
	"slices"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"

	"tierstat/internal/endpoint"
	"tierstat/internal/engine"
	"tierstat/internal/history"
	"tierstat/scrape/internal/expo"
)

// The formats of one run, best first: JSON and CSV leave the warm-up out, and only JSON has times.
const (
	jsonRank = iota
	csvRank
	linesRank
)

// benchmark gathers an AIPerf export, endpoint by endpoint.
type benchmark struct {
	tables     map[string]*history.Table
	identities engine.Identities
	id         string
	restarted  bool
}

// family is one series of an export, or one histogram.
type family struct {
	endpoint, name string
	labels         map[string]string
}

// keptFamily reports whether anything of an AIPerf family is kept. Its names lack the usual suffixes.
func keptFamily(name string) bool {
	return engine.Kept([]byte(name)) || engine.Kept([]byte(name+"_sum"))
}

// series gives the meaning of a family's member, under the name that the server gave it.
func (b *benchmark) series(f family, suffix, bound string) *engine.Series {
	ls := labels.NewBuilder(labels.FromMap(f.labels)).Del(history.TargetLabel).Set(model.MetricNameLabel, f.name+suffix)
	if bound != "" {
		ls.Set(model.BucketLabel, bound)
	}
	s := b.identities.Of(ls.Labels())
	if s != nil && s.Metric.WireName() != s.Metric.Family {
		return cmp.Or(b.identities.Of(ls.Set(model.MetricNameLabel, f.name+"_total").Labels()), s)
	}
	return s
}

func (b *benchmark) set(f family, s *engine.Series, at history.Time, value float64) error {
	if s == nil {
		return nil
	}
	if s.Metric.Kind.Cumulative() && !(value >= 0 && value < 1e18) {
		return fmt.Errorf("%s is %v, which no counter can be", f.name, value)
	}
	if b.tables == nil {
		b.tables = map[string]*history.Table{}
	}
	if b.tables[f.endpoint] == nil {
		b.tables[f.endpoint] = &history.Table{}
	}
	t := b.tables[f.endpoint]
	if t.Set(s, at, value); t.Width() > expo.MaxSeries {
		return expo.ErrTooManySeries
	}
	return nil
}

// amounts are a counter's total, or a histogram's parts.
type amounts struct {
	Total   *float64           `json:"total"`
	Value   *float64           `json:"value"`
	Sum     float64            `json:"sum"`
	Count   *float64           `json:"count"`
	Buckets map[string]float64 `json:"buckets"`
}

// each visits the series that the amounts stand for.
func (b *benchmark) each(f family, a amounts, visit func(*engine.Series, float64) error) error {
	if value := cmp.Or(a.Total, a.Value); value != nil {
		return visit(b.series(f, "", ""), *value)
	}
	if a.Count == nil {
		return nil
	}
	errs := []error{visit(b.series(f, "_sum", ""), a.Sum), visit(b.series(f, "_count", ""), *a.Count)}
	if engine.Kept([]byte(f.name + "_bucket")) {
		for _, bound := range slices.Sorted(maps.Keys(a.Buckets)) {
			errs = append(errs, visit(b.series(f, "_bucket", bound), a.Buckets[bound]))
		}
	}
	return cmp.Or(errs...)
}

func (b *benchmark) setAmounts(f family, at history.Time, a amounts) error {
	return b.each(f, a, func(s *engine.Series, value float64) error { return b.set(f, s, at, value) })
}

// gauge is a gauge's statistics over a slice or a run.
type gauge struct {
	Avg *float64 `json:"avg"`
	Min float64  `json:"min"`
	Max float64  `json:"max"`
}

// setGauge takes the maximum of a queue, which the audit needs, and the mean of anything else.
func (b *benchmark) setGauge(f family, at history.Time, g gauge) error {
	s := b.series(f, "", "")
	switch {
	case s == nil || g.Avg == nil || s.Metric.Kind.Cumulative():
		return nil
	case s.Metric == engine.StartTime:
		b.restarted = b.restarted || g.Min != g.Max
		return nil
	case s.Metric.Supplies(engine.Running) || s.Metric.Supplies(engine.Waiting):
		return b.set(f, s, at, g.Max)
	}
	return b.set(f, s, at, *g.Avg)
}

// addBenchmark files an export. If it holds increases, they count from zero at the start.
func (r *reader) addBenchmark(f file, b *benchmark, rank int, start history.Time) error {
	if b.tables == nil {
		r.passOver(f, "an AIPerf export without prefix-cache metrics", true)
		return nil
	}
	if b.restarted {
		r.Note(f.path + ": the server restarted during the run, and AIPerf drops the tokens from before a restart")
	}
	all := &found{file: f, kind: aiperfKind, rank: rank, runs: []string{stem(f.path)}}
	if b.id != "" {
		all.runs = append(all.runs, b.id)
	}
	for _, url := range slices.Sorted(maps.Keys(b.tables)) {
		rec := &record{Target: history.Target{Name: cmp.Or(endpoint.Spec{URL: url}.Label(), "aiperf"), Origin: history.Changes}, scrapes: b.tables[url].Scrapes()}
		rec.fallback = path.Dir(f.path) + "/" + rec.Name
		if rank != linesRank {
			rec.Origin, rec.scrapes = history.Export, carryForward(slices.Insert(rec.scrapes, 0, history.Scrape{At: min(start, rec.scrapes[0].At-1)}))
		}
		if err := r.hold(len(rec.scrapes) * b.tables[url].Width()); err != nil {
			return err
		}
		all.records = append(all.records, rec)
	}
	r.found = append(r.found, all)
	return nil
}

// carryForward fills the slices that a series lacks with its last value, or its first for a setting.
func carryForward(scrapes []history.Scrape) []history.Scrape {
	last := scrapes[len(scrapes)-1]
	for i := 1; i < len(scrapes); i++ {
		for j, s := range scrapes[i].Series() {
			switch value := &scrapes[i].Values[j]; {
			case !math.IsNaN(*value):
			case i > 1:
				*value = scrapes[i-1].Values[j]
			case s.Metric.Kind.Cumulative():
				*value = 0
			default:
				*value = last.Values[j]
			}
		}
	}
	return scrapes
}
