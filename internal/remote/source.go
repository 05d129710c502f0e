package remote

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sort"
	"strings"
	"sync"
	"time"

	v1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"

	"tierstat/internal/endpoint"
	"tierstat/internal/engine"
	"tierstat/internal/history"
)

// Options say what to read from a server.
type Options struct {
	Server
	Match []string
	// TargetLabel names the targets.
	TargetLabel string
	Span        history.Span
	// Follow keeps reading past the span's end, as time goes on.
	Follow bool
	// Known holds the user's settings for targets, which outrank their labels.
	Known []endpoint.Spec
}

// followLag keeps a following source behind the present, where a scrape may be stored only in part.
const followLag = 15 * time.Second

// Source reads raw samples through the query API. It finds each target's events
// once, and keeps only those; points are fetched when they are asked for.
type Source struct {
	opts     Options
	api      v1.API
	label    string
	matchers []string

	mu           sync.Mutex
	targets      map[string]*target
	scanned      history.Time
	identities   engine.Identities
	countsBlocks bool
	warnings     []string
}

type target struct {
	history.Target
	scraper string
	tracker history.Tracker
	// span runs from the first scrape to the last. The last page is kept to judge the next.
	span     history.Span
	lastPage history.Page
	// skipping is set after a stretch that was found quiet without being read.
	skipping bool
	events   []history.Event
	// tallies are the points at which the counts of failed and skipped scrapes changed.
	tallies []history.Point
}

// Open finds the targets in a span, and their restarts and gaps.
func Open(ctx context.Context, opts Options) (*Source, error) {
	s := &Source{opts: opts, label: cmp.Or(opts.TargetLabel, history.TargetLabel), targets: map[string]*target{}}
	if !model.LegacyValidation.IsValidLabelName(s.label) {
		return nil, fmt.Errorf("--target-label %q is not a label name", s.label)
	}
	var err error
	if s.matchers, err = parseMatchers(opts.Match); err != nil {
		return nil, err
	}
	if s.api, err = newAPI(opts.Server, func(warning string) { s.warn(warning) }); err != nil {
		return nil, err
	}
	if opts.Follow {
		opts.Span.To = opts.Span.To.Add(-followLag)
	}
	// The range's figures start from the last scrape before it.
	s.scanned = opts.Span.From.Add(-5 * time.Minute)
	return s, s.scan(ctx, opts.Span.To)
}

func (s *Source) warn(warnings ...string) {
	for _, w := range warnings {
		if w = "Prometheus: " + w; !slices.Contains(s.warnings, w) && len(s.warnings) < 20 {
			s.warnings = append(s.warnings, w)
		}
	}
}

func (s *Source) blame(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("querying %s: %w", endpoint.Redact(s.opts.URL), err)
}

// Catalog implements history.Source.
func (s *Source) Catalog(ctx context.Context) (history.Catalog, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if edge := history.TimeOf(time.Now().Add(-followLag)); s.opts.Follow && edge.Sub(s.scanned) >= 5*time.Second {
		if err := s.scan(ctx, edge); err != nil {
			return history.Catalog{}, err
		}
	}
	c := history.Catalog{Live: s.opts.Follow, Warnings: slices.Clone(s.warnings)}
	for _, name := range slices.Sorted(maps.Keys(s.targets)) {
		if t := s.targets[name]; t.span.To > s.opts.Span.From {
			c.Targets = append(c.Targets, t.Target)
			c.Cover(history.Span{From: min(max(t.span.From, s.opts.Span.From), t.span.To), To: t.span.To})
		}
	}
	return c, nil
}

// Events implements history.Source.
func (s *Source) Events(_ context.Context, span history.Span) (events []history.Event, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range s.targets {
		events = append(events, history.EventsIn(t.events, span)...)
	}
	return events, nil
}

// Attempts implements history.Source.
func (s *Source) Attempts(ctx context.Context, name string, span history.Span) (times []history.Time, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.targets[name]
	if t == nil {
		return nil, nil
	}
	scrapes, err := s.fetch(ctx, counterFamilies, []string{name}, history.Span{From: max(span.From, t.span.From-1), To: min(span.To, t.span.To)})
	for _, scrape := range scrapes[name] {
		times = append(times, scrape.At)
	}
	return times, err
}

// Read implements history.Source. It looks a little way back from each time, and further only where that finds nothing.
func (s *Source) Read(ctx context.Context, requests []history.Request) ([][]history.Point, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	results := make([][]history.Point, len(requests))
	byFamilies := map[string][]int{}
	for i, r := range requests {
		results[i] = make([]history.Point, len(r.Times))
		if t := s.targets[r.Target]; t != nil && t.span.To != 0 {
			key := strings.Join(r.Families, " ")
			byFamilies[key] = append(byFamilies[key], i)
		}
	}
	for _, group := range byFamilies {
		for _, reach := range []func(*target) history.Time{
			func(t *target) history.Time { return history.Time(0).Add(2*t.Interval + time.Second) },
			func(t *target) history.Time { return t.Silence() + 1 },
		} {
			if err := s.readWithin(ctx, reach, group, requests, results); err != nil {
				return nil, err
			}
		}
	}
	return results, nil
}

func (s *Source) readWithin(ctx context.Context, reach func(*target) history.Time, group []int, requests []history.Request, results [][]history.Point) error {
	type need struct {
		span  history.Span
		t     *target
		point *history.Point
		since history.Time
	}
	var needs []need
	for _, i := range group {
		r, t := requests[i], s.targets[requests[i].Target]
		for j, at := range r.Times {
			at = min(at, t.span.To)
			if span := (history.Span{From: max(at-reach(t), t.span.From-1), To: at}); results[i][j].At == 0 && span.From < span.To && at >= r.NotBefore {
				needs = append(needs, need{span, t, &results[i][j], r.NotBefore})
			}
		}
	}
	slices.SortFunc(needs, func(a, b need) int { return cmp.Compare(a.span.From, b.span.From) })
	families := requests[group[0]].Families
	if families != nil { // a scrape is known by its counters, whatever else is asked for
		families = slices.Concat(families, ledgerFamilies)
	}
	for len(needs) > 0 {
		// Needs that lie close together share a query.
		n, span, names := 0, needs[0].span, map[string]bool{}
		for ; n < len(needs) && needs[n].span.From <= span.To.Add(10*needs[n].t.Interval) && span.Length() <= scrapesPerQuery*needs[n].t.Interval+needs[0].span.Length(); n++ {
			span, names[needs[n].t.Name] = span.Join(needs[n].span), true
		}
		scrapes, err := s.fetch(ctx, families, slices.Sorted(maps.Keys(names)), span)
		if err != nil {
			return err
		}
		for _, need := range needs[:n] {
			*need.point = need.t.pointAt(scrapes[need.t.Name], need.span.To).Since(need.since)
		}
		needs = needs[n:]
	}
	return nil
}

func (t *target) pointAt(scrapes []history.Scrape, at history.Time) (p history.Point) {
	scrapes = scrapes[:sort.Search(len(scrapes), func(i int) bool { return scrapes[i].At > at })]
	if len(scrapes) == 0 {
		return p
	}
	tallyAt := func(at history.Time) history.Point {
		return t.tallies[max(0, sort.Search(len(t.tallies), func(i int) bool { return t.tallies[i].Tried > at })-1)]
	}
	p = tallyAt(at)
	p.Tried = scrapes[len(scrapes)-1].At
	for _, s := range slices.Backward(scrapes) {
		if s.Failure == "" {
			p.At, p.Page, p.Good = s.At, s.Page, t.goodAt(tallyAt(s.At), s.At)
			return p
		}
	}
	p.At = 0
	return p
}
