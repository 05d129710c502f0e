package remote

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	v1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"

	"tierstat/internal/engine"
	"tierstat/internal/history"
)

type tileKey struct {
	target string
	end    history.Time
}

// summary is what the server says of one target's counters in one tile.
type summary struct{ series, fewestSamples, resets float64 }

// quiet reports whether a tile and the one before it hold every scrape of the same series, none of which fell.
func (t *target) quiet(now, before *summary, tile time.Duration) bool {
	if now == nil || before == nil || len(t.tallies) == 0 {
		return false
	}
	due := max(2, float64(tile/t.Interval))
	return now.resets == 0 && now.series == before.series && min(now.fewestSamples, before.fewestSamples) >= due
}

func (s *Source) summarize(ctx context.Context, span history.Span, tile time.Duration) (map[tileKey]*summary, error) {
	values, warnings, _, err := s.api.LabelValues(ctx, model.MetricNameLabel, []string{s.selector(engine.NamePattern(counterFamilies), nil)}, span.From.Std(), span.To.Std())
	if s.warn(warnings...); err != nil {
		return nil, err
	}
	// A function drops the name, so each family is asked for apart and labelled with its number.
	over := func(aggregate string, window time.Duration, function func(*engine.Metric) string) string {
		var terms []string
		for i, name := range values {
			if m := engine.MetricNamed(string(name)); m != nil && function(m) != "" {
				terms = append(terms, fmt.Sprintf(`label_replace(%s(%s[%ds]),"tierstat_family","%d","","")`,
					function(m), s.selector(regexp.QuoteMeta(string(name)), nil), int(window.Seconds()), i))
			}
		}
		return fmt.Sprintf("%s by (%s) (%s)", aggregate, s.label, strings.Join(terms, " or "))
	}
	count := func(*engine.Metric) string { return "count_over_time" }
	falls := func(m *engine.Metric) string {
		switch {
		case m == engine.StartTime:
			return "changes"
		case m.Kind == engine.Counter:
			return "resets"
		}
		return ""
	}
	summaries := map[tileKey]*summary{}
	for query, field := range map[string]func(*summary) *float64{
		over("count", tile, count): func(s *summary) *float64 { return &s.series },
		over("min", tile, count):   func(s *summary) *float64 { return &s.fewestSamples },
		// The longer window holds the last scrape of the tile before.
		over("sum", tile+min(tile, 10*time.Minute), falls): func(s *summary) *float64 { return &s.resets },
	} {
		for first := span.From.Floor(tile).Add(tile); first <= span.To; first = first.Add(stepsPerQuery * tile) {
			matrix, err := s.queryTiles(ctx, query, first, min(span.To.Floor(tile), first.Add((stepsPerQuery-1)*tile)), tile)
			if errors.Is(err, errOverLimit) {
				return nil, nil // even one tile is too much for it, so all are read in small pieces
			} else if err != nil {
				return nil, err
			}
			for _, series := range matrix {
				for _, p := range series.Values {
					key := tileKey{string(series.Metric[model.LabelName(s.label)]), history.Time(p.Timestamp)}
					if summaries[key] == nil {
						summaries[key] = &summary{}
					}
					*field(summaries[key]) = float64(p.Value)
				}
			}
		}
	}
	return summaries, nil
}

func (s *Source) queryTiles(ctx context.Context, query string, first, last history.Time, tile time.Duration) (model.Matrix, error) {
	value, warnings, _, err := s.api.QueryRange(ctx, query, v1.Range{Start: first.Std(), End: last.Std(), Step: tile})
	s.warn(warnings...)
	if errors.Is(err, errOverLimit) && first < last {
		middle := ((first + last) / 2).Floor(tile)
		early, err := s.queryTiles(ctx, query, first, middle, tile)
		if err != nil {
			return nil, err
		}
		late, err := s.queryTiles(ctx, query, middle.Add(tile), last, tile)
		return append(early, late...), err
	}
	matrix, _ := value.(model.Matrix)
	return matrix, err
}
