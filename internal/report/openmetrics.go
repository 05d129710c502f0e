package report

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"

	"tierstat/internal/engine"
	"tierstat/internal/history"
)

// exportChunk is how many points of a target are read at a time.
const exportChunk = 20_000

// exporter writes series one after another, as OpenMetrics requires. It holds the times of the scrapes, and few samples.
type exporter struct {
	ctx     context.Context
	source  history.Source
	out     *bufio.Writer
	family  string
	line    []byte
	targets []*exportTarget
}

type exportTarget struct {
	history.Target
	times   []history.Time
	series  map[string]*engine.Series // by their labels
	reasons map[string]bool
}

// WriteOpenMetrics exports the scrapes in a span, with the one before it that its figures start from.
func WriteOpenMetrics(ctx context.Context, w io.Writer, source history.Source, span history.Span) error {
	catalog, err := source.Catalog(ctx)
	if err != nil {
		return err
	}
	span.To = cmp.Or(span.To, catalog.Span.To)
	events, err := source.Events(ctx, span)
	if err != nil {
		return err
	}
	e := &exporter{ctx: ctx, source: source, out: bufio.NewWriterSize(w, 64<<10)}
	for _, target := range catalog.Targets {
		if err := e.survey(target, span); err != nil {
			return err
		}
	}
	// The first family is how a reader knows the file.
	for _, t := range e.targets {
		e.series(t.Labels())(t.times[0], 1)
	}
	for i, m := range catalog.Marks {
		if m.At <= span.To && len(e.targets) > 0 {
			e.series(history.OwnLabels(history.MarkSeries, "", "name", m.Name, "number", strconv.Itoa(i+1)))(max(m.At, span.From), float64(m.At)/1000)
		}
	}
	slices.SortStableFunc(events, func(a, b history.Event) int { return labels.Compare(a.Labels(), b.Labels()) })
	for _, event := range events {
		e.series(event.Labels())(event.At, 1)
	}
	if err := cmp.Or(e.ownSeries(), e.pageSeries()); err != nil {
		return err
	}
	_, _ = e.out.WriteString("# EOF\n") // a failed write is reported by Flush
	return e.out.Flush()
}

// survey finds a target's scrapes and series.
func (e *exporter) survey(target history.Target, span history.Span) error {
	times, err := e.source.Attempts(e.ctx, target.Name, span)
	if err != nil || len(times) == 0 {
		return err
	}
	before, err := e.source.Read(e.ctx, []history.Request{{Target: target.Name, Times: []history.Time{span.From}, NotBefore: span.From - target.Silence()}})
	if err != nil {
		return err
	}
	times = slices.Compact(slices.DeleteFunc(append([]history.Time{before[0][0].At, before[0][0].Tried}, times...), func(t history.Time) bool { return t == 0 }))
	t := &exportTarget{target, times, map[string]*engine.Series{}, map[string]bool{}}
	e.targets = append(e.targets, t)
	var layout *history.Layout
	return e.each(t, history.Request{}, func(p history.Point) {
		if p.Failure != "" {
			t.reasons[p.Failure] = true
		}
		if p.Layout != layout {
			for _, s := range p.Series() {
				t.series[s.Labels.String()] = s
			}
			layout = p.Layout
		}
	})
}

func (e *exporter) each(t *exportTarget, r history.Request, visit func(history.Point)) error {
	for times := range slices.Chunk(t.times, exportChunk) {
		r.Target, r.Times, r.NotBefore = t.Name, times, times[0]
		points, err := e.source.Read(e.ctx, []history.Request{r})
		if err != nil {
			return err
		}
		for _, p := range points[0] {
			visit(p)
		}
	}
	return e.ctx.Err()
}

func (e *exporter) ownSeries() error {
	bare := history.Request{Families: []string{engine.StartTime.Family}}
	for _, own := range []struct {
		name string
		of   func(history.Point) (float64, bool)
	}{
		{history.GoodSeries, func(p history.Point) (float64, bool) { return p.Good, p.Failure == "" }},
		{history.FailedSeries, func(p history.Point) (float64, bool) { return p.Failed, true }},
		{history.SkippedSeries, func(p history.Point) (float64, bool) { return p.Skipped, true }},
	} {
		for _, t := range e.targets {
			sample := e.series(history.OwnLabels(own.name, t.Name))
			if err := e.each(t, bare, func(p history.Point) {
				if value, ok := own.of(p); ok {
					sample(p.Tried, value)
				}
			}); err != nil {
				return err
			}
		}
	}
	for _, t := range e.targets {
		for _, reason := range slices.Sorted(maps.Keys(t.reasons)) {
			sample := e.series(history.OwnLabels(history.DownSeries, t.Name, history.ReasonLabel, reason))
			if err := e.each(t, bare, func(p history.Point) {
				if p.Failure == reason {
					sample(p.Tried, float64(p.DownSince)/1000)
				}
			}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (e *exporter) pageSeries() error {
	type member struct {
		*engine.Series
		name   string
		target *exportTarget
	}
	var all []member
	for _, t := range e.targets {
		for _, key := range slices.Sorted(maps.Keys(t.series)) {
			all = append(all, member{t.series[key], t.series[key].Labels.Get(model.MetricNameLabel), t})
		}
	}
	slices.SortStableFunc(all, func(a, b member) int { return cmp.Compare(a.name, b.name) })
	for _, m := range all {
		sample := e.series(history.WithTarget(m.Labels, m.target.Name))
		err := e.each(m.target, history.Request{Families: []string{m.Metric.Family}, Key: m.Key}, func(p history.Point) {
			for i, s := range p.Series() {
				if s.Key == m.Key && p.At == p.Tried && !math.IsNaN(p.Values[i]) && labels.Equal(s.Labels, m.Labels) {
					sample(p.At, p.Values[i])
				}
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

var labelEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// series starts a series, and returns the function that writes its samples.
func (e *exporter) series(ls labels.Labels) func(history.Time, float64) {
	name := ls.Get(model.MetricNameLabel)
	if name != e.family {
		// Only part of some histograms is kept, so no family claims a type.
		_, _ = e.out.WriteString("# TYPE " + name + " unknown\n")
		e.family = name
	}
	var pairs []string
	ls.Range(func(l labels.Label) {
		if !model.LegacyValidation.IsValidLabelName(l.Name) {
			l.Name = `"` + labelEscapes.Replace(l.Name) + `"`
		}
		if l.Name != model.MetricNameLabel {
			pairs = append(pairs, l.Name+`="`+labelEscapes.Replace(l.Value)+`"`)
		}
	})
	prefix := name + "{" + strings.Join(pairs, ",") + "} "
	return func(at history.Time, value float64) {
		e.line = strconv.AppendFloat(append(e.line[:0], prefix...), value, 'f', -1, 64)
		e.line = strconv.AppendFloat(append(e.line, ' '), float64(at)/1000, 'f', 3, 64)
		_, _ = e.out.Write(append(e.line, '\n'))
	}
}
