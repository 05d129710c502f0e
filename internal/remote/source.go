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
	role, externalTier labelled
	tracker            history.Tracker
	// span runs from the first scrape to the last. The last page is kept to judge the next.
	span     history.Span
	lastPage history.Page
	// skipping is set after a stretch that was found quiet without being read.
	skipping bool
	events   []history.Event
	// tallies are the points at which the counts of failed and skipped scrapes changed.
	tallies []tally
	// lastGood is the time of the last good scrape.
	lastGood history.Time
}

type tally struct {
	history.Point
	// triedBefore and goodBefore are the scrapes before it, however long ago.
	triedBefore, goodBefore history.Time
}

// Open finds the targets in a span, and their restarts and gaps.
func Open(ctx context.Context, opts Options) (*Source, error) {
	s := &Source{opts: opts, label: cmp.Or(opts.TargetLabel, history.TargetLabel), targets: map[string]*target{}}
	if !model.LegacyValidation.IsValidLabelName(s.label) {
		return nil, fmt.Errorf("--target-label %q is not a label name", s.label)
	}
	var err error
	if s.matchers, err = ParseMatchers(opts.Match); err != nil {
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

// Read implements history.Source. The tallies tell where to look, so each time needs only a few scrapes.
func (s *Source) Read(ctx context.Context, requests []history.Request) ([][]history.Point, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	results := make([][]history.Point, len(requests))
	byFamilies := map[string][]need{}
	for i, r := range requests {
		results[i] = make([]history.Point, len(r.Times))
		t, key := s.targets[r.Target], strings.Join(r.Families, " ")
		for j, at := range r.Times {
			if t == nil || at < t.span.From || t.span.To == 0 {
				continue
			}
			p, good := t.stateAt(at)
			if results[i][j] = p.Since(r.NotBefore); good >= max(1, r.NotBefore) {
				byFamilies[key] = append(byFamilies[key], need{history.Span{From: good.Add(-2*t.Interval - time.Second), To: good}, t, &results[i][j], r.NotBefore})
			}
		}
	}
	for key, needs := range byFamilies {
		var families []string
		if key != "" { // a scrape is known by its counters, whatever else is asked for
			families = append(strings.Fields(key), ledgerFamilies...)
		}
		if err := s.fill(ctx, families, needs); err != nil {
			return nil, err
		}
	}
	return results, nil
}

// need is a point that lacks its page, which is the last in the span.
type need struct {
	span      history.Span
	t         *target
	point     *history.Point
	notBefore history.Time
}

// stateAt returns a point without its good scrape, and a time at or just after that scrape.
func (t *target) stateAt(at history.Time) (p history.Point, good history.Time) {
	next := t.talliesUpTo(at)
	p, good = t.tallies[next-1].Point, at
	switch p.At, p.Good = 0, 0; {
	case at >= t.span.To:
		p.Tried, good = t.span.To, t.lastGood
	case next < len(t.tallies) && t.tallies[next].triedBefore <= at:
		p.Tried, good = t.tallies[next].triedBefore, t.tallies[next].goodBefore
	}
	return p, good
}

func (t *target) talliesUpTo(at history.Time) int {
	return sort.Search(len(t.tallies), func(i int) bool { return t.tallies[i].Tried > at })
}

func (s *Source) fill(ctx context.Context, families []string, needs []need) error {
	slices.SortFunc(needs, func(a, b need) int { return cmp.Compare(a.span.From, b.span.From) })
	for len(needs) > 0 {
		// Needs that lie close together share a query.
		n, span, names := 0, needs[0].span, map[string]bool{}
		for ; n < len(needs); n++ {
			interval := needs[n].t.Interval
			if n > 0 && (needs[n].span.From > span.To.Add(10*interval) || span.Length() > scrapesPerQuery*interval) {
				break
			}
			span, names[needs[n].t.Name] = span.Join(needs[n].span), true
		}
		scrapes, err := s.fetch(ctx, families, slices.Sorted(maps.Keys(names)), span)
		if err != nil {
			return err
		}
		for _, need := range needs[:n] {
			need.take(scrapes[need.t.Name])
		}
		needs = needs[n:]
	}
	return nil
}

func (n need) take(scrapes []history.Scrape) {
	for _, s := range slices.Backward(scrapes[:sort.Search(len(scrapes), func(i int) bool { return scrapes[i].At > n.span.To })]) {
		if s.Failure == "" && s.At >= n.t.span.From {
			tally := n.t.tallies[n.t.talliesUpTo(s.At)-1].Point
			p := *n.point
			if p.Tried < s.At {
				p = tally
				p.Tried = s.At
			}
			p.At, p.Page, p.Good = s.At, s.Page, n.t.goodAt(tally, s.At)
			*n.point = p.Since(n.notBefore)
			return
		}
	}
}
