package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"

	"tierstat/internal/engine"
	"tierstat/internal/history"
)

const (
	// A request asks for at most this many targets and scrapes, and is halved if the server finds it too large.
	targetsPerQuery = 50
	scrapesPerQuery = 400

	upSeries   = "up"
	downReason = "the scrape failed (up is 0)"
)

// selector matches the series of some names, and of some targets or all.
func (s *Source) selector(namePattern string, targets []string) string {
	matchers := append([]string{"__name__=~" + strconv.Quote(namePattern)}, s.matchers...)
	if targets != nil {
		quoted := make([]string, len(targets))
		for i, name := range targets {
			quoted[i] = regexp.QuoteMeta(name)
		}
		matchers = append(matchers, s.label+"=~"+strconv.Quote(strings.Join(quoted, "|")))
	}
	return "{" + strings.Join(matchers, ",") + "}"
}

// rawSamples reads the samples in a span as they were scraped: a range selector alone extrapolates nothing.
func (s *Source) rawSamples(ctx context.Context, namePattern string, targets []string, span history.Span) (model.Matrix, error) {
	// Servers differ on whether a range holds its ends, so a second more is read on each side.
	end := span.To.Floor(time.Second).Add(time.Second)
	query := fmt.Sprintf("%s[%ds]", s.selector(namePattern, targets), int(end.Sub(span.From).Seconds())+2)
	value, warnings, _, err := s.api.Query(ctx, query, end.Std())
	s.warn(warnings...)
	if errors.Is(err, errOverLimit) && (len(targets) > 1 || span.Length() > 2*time.Second) {
		a, b, spanA, spanB := targets[:len(targets)/2], targets[len(targets)/2:], span, span
		if len(targets) == 1 {
			a, spanA.To, spanB.From = b, (span.From+span.To)/2, (span.From+span.To)/2
		}
		first, err := s.rawSamples(ctx, namePattern, a, spanA)
		if err != nil {
			return nil, err
		}
		second, err := s.rawSamples(ctx, namePattern, b, spanB)
		return append(first, second...), err
	}
	matrix, _ := value.(model.Matrix) // an empty answer may be of another type
	for _, series := range matrix {
		series.Values = slices.DeleteFunc(series.Values, func(p model.SamplePair) bool {
			at := history.Time(p.Timestamp)
			return at <= span.From || at > span.To || math.IsNaN(float64(p.Value)) // NaN marks a series as stale
		})
	}
	return slices.DeleteFunc(matrix, func(series *model.SampleStream) bool { return len(series.Values) == 0 }), err
}

// fetch returns each target's scrapes in a span.
func (s *Source) fetch(ctx context.Context, families, targets []string, span history.Span) (map[string][]history.Scrape, error) {
	scrapes := map[string][]history.Scrape{}
	for names := range slices.Chunk(targets, targetsPerQuery) {
		byTarget := map[string]model.Matrix{}
		length := s.sliceLength(names)
		for from := span.From; from < span.To; from = from.Add(length) {
			matrix, err := s.rawSamples(ctx, upSeries+"|"+engine.NamePattern(families), names, history.Span{From: from, To: min(span.To, from.Add(length))})
			if err != nil {
				return nil, s.blame(err)
			}
			for _, series := range matrix {
				name := string(series.Metric[model.LabelName(s.label)])
				byTarget[name] = append(byTarget[name], series)
			}
		}
		for name, matrix := range byTarget {
			if t := s.targets[name]; t != nil {
				scrapes[name] = s.toScrapes(t, matrix)
			}
		}
	}
	return scrapes, nil
}

func (s *Source) sliceLength(targets []string) time.Duration {
	length := 2 * time.Hour
	for _, name := range targets {
		length = min(length, scrapesPerQuery*cmp.Or(s.targets[name].Interval, time.Second))
	}
	return max(length, time.Minute)
}

// scraperLabels tell apart two scrapers of one server, whose samples must not be added up.
var scraperLabels = []model.LabelName{"job", "instance", "replica", "prometheus_replica", "prometheus"}

func scraperOf(m model.Metric) string {
	var pairs []string
	for _, name := range scraperLabels {
		if m[name] != "" {
			pairs = append(pairs, fmt.Sprintf("%s=%q", name, m[name]))
		}
	}
	return strings.Join(pairs, ",")
}

// oneScraper keeps the series of one scraper: the first by name that has any.
func (s *Source) oneScraper(t *target, matrix model.Matrix) model.Matrix {
	spans := map[string]history.Span{}
	for _, series := range matrix {
		if series.Metric[model.MetricNameLabel] != upSeries {
			span := history.Span{From: history.Time(series.Values[0].Timestamp), To: history.Time(series.Values[len(series.Values)-1].Timestamp)}
			spans[scraperOf(series.Metric)] = spans[scraperOf(series.Metric)].Join(span)
		}
	}
	if len(spans) == 0 { // there are only failures
		return matrix
	}
	chosen := slices.Min(slices.Collect(maps.Keys(spans)))
	own := spans[chosen]
	return slices.DeleteFunc(matrix, func(series *model.SampleStream) bool {
		// One that only follows or precedes it is the same server under a new address.
		scraper := scraperOf(series.Metric)
		other, hasPages := spans[scraper]
		rival := scraper != chosen && hasPages && other.From <= own.To && own.From <= other.To
		if rival {
			s.warn(fmt.Sprintf("%s is scraped more than once, so only {%s} is used; narrow with --match, or pick a --target-label that is unique", t.Name, chosen))
		}
		return rival || scraper != chosen && !hasPages
	})
}

func (s *Source) toScrapes(t *target, matrix model.Matrix) []history.Scrape {
	matrix = s.oneScraper(t, matrix)
	var table history.Table
	var failures []history.Scrape
	// The labels on "up" are the scraper's, and can change while the server's counters go on.
	foreign := append([]model.LabelName{model.LabelName(s.label), "external_tier"}, scraperLabels...)
	for _, series := range matrix {
		if series.Metric[model.MetricNameLabel] != upSeries {
			continue
		}
		for name := range series.Metric {
			if name != model.MetricNameLabel && !engine.NamesStream(string(name)) {
				foreign = append(foreign, name)
			}
		}
		for _, p := range series.Values {
			if p.Value == 0 {
				failures = append(failures, history.Scrape{At: history.Time(p.Timestamp), Failure: downReason})
			}
		}
	}
	for _, series := range matrix {
		s.noteSettings(t, series)
		if kept := s.identify(series.Metric, foreign); kept != nil {
			for _, p := range series.Values {
				table.Set(kept, history.Time(p.Timestamp), float64(p.Value))
			}
		}
	}
	scrapes := append(table.Scrapes(), failures...)
	slices.SortStableFunc(scrapes, func(a, b history.Scrape) int { return cmp.Compare(a.At, b.At) })
	return slices.CompactFunc(scrapes, func(a, b history.Scrape) bool { return a.At == b.At })
}

func (s *Source) identify(m model.Metric, foreign []model.LabelName) *engine.Series {
	ls := labels.NewBuilder(labels.EmptyLabels())
	for name, value := range m {
		if !slices.Contains(foreign, name) && (name != "role" || !engine.IsRole(string(value))) {
			ls.Set(string(name), string(value))
		}
	}
	if name := string(m[model.MetricNameLabel]); s.countsBlocks && engine.ChangedUnit(name) {
		ls.Set(engine.UnitLabel, engine.Blocks)
	}
	return s.identities.Of(ls.Labels())
}

// labelled is a setting that a target's labels may give.
type labelled struct {
	// byUser is set if the user's value outranks them; seen is the latest sample that has given one.
	byUser bool
	seen   history.Time
}

// noteSettings takes a target's settings from its labels. As in a store, the latest hold for its whole history.
func (s *Source) noteSettings(t *target, series *model.SampleStream) {
	at := history.Time(series.Values[len(series.Values)-1].Timestamp)
	take := func(name, value string, setting *string, l *labelled) {
		if l.byUser {
			return
		}
		if *setting != "" && *setting != value {
			s.warn(fmt.Sprintf("the %s label of %s changes; the latest holds for the whole range, so use --from and --to to keep to one", name, t.Name))
		}
		if at > l.seen {
			*setting, l.seen = value, at
		}
	}
	if role := string(series.Metric["role"]); engine.IsRole(role) {
		take("role", role, &t.Role, &t.role)
	}
	if tier, ok := engine.TierNamed(string(series.Metric["external_tier"])); ok && tier != engine.Device {
		take("external_tier", tier.String(), &t.ExternalTier, &t.externalTier)
	}
}
