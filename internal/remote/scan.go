package remote

import (
	"context"
	"maps"
	"slices"
	"time"

	v1 "github.com/prometheus/client_golang/api/prometheus/v1"

	"tierstat/internal/endpoint"
	"tierstat/internal/engine"
	"tierstat/internal/history"
)

var (
	// counterFamilies are what events are found from. Buckets restart with their histogram's count.
	counterFamilies = engine.Families(func(m *engine.Metric) bool {
		return m.Kind == engine.Counter || m == engine.StartTime || m.Supplies(engine.HitGauge)
	})
	// ledgerFamilies have a member on the page of every server that has anything to show.
	ledgerFamilies = engine.Families(func(m *engine.Metric) bool {
		return m.Kind == engine.Counter && m.Essential || m.Supplies(engine.HitGauge)
	})
)

const (
	// rawTiles is the most tiles that are simply read, without asking the server which are quiet.
	rawTiles = 4
	// stepsPerQuery stays far below Prometheus's limit of 11,000 points.
	stepsPerQuery = 200
	// unknownInterval is assumed until a target has shown two scrapes.
	unknownInterval = 30 * time.Second
)

// scan finds the events up to a time. It cuts the range into tiles, asks the server
// in which of them a target did nothing but count, and reads the samples of the others.
func (s *Source) scan(ctx context.Context, until history.Time) error {
	span := history.Span{From: s.scanned, To: until}
	if span.To <= span.From {
		return nil
	}
	names, err := s.discover(ctx, span)
	if err != nil || len(names) == 0 {
		return s.blame(err)
	}
	tile := min(max(5*time.Minute, span.Length()/100).Truncate(5*time.Minute), time.Hour)
	var summaries map[tileKey]*summary
	if span.Length() > rawTiles*tile {
		if summaries, err = s.summarize(ctx, span, tile); err != nil {
			return s.blame(err)
		}
	}
	for s.scanned < until {
		piece := history.Span{From: s.scanned, To: min(until, s.scanned.Floor(tile).Add(tile))}
		// The server's summaries of the newest samples may lag.
		summarized := summaries != nil && piece.From > span.From && piece.To.Add(tile) < until
		var busy []string
		for _, name := range names {
			t := s.targets[name]
			now, before := summaries[tileKey{name, piece.To}], summaries[tileKey{name, piece.From}]
			switch {
			case summarized && now == nil && before == nil:
			case summarized && t.quiet(now, before, tile):
				t.skipping, t.span.To, t.lastGood = true, piece.To, piece.To
			default:
				busy = append(busy, name)
			}
		}
		if err := s.track(ctx, busy, piece, piece.To == until && !s.opts.Follow); err != nil {
			return err
		}
		s.scanned = piece.To
	}
	return nil
}

// discover lists the targets that may have cache metrics in a span.
func (s *Source) discover(ctx context.Context, span history.Span) (names []string, err error) {
	values, warnings, _, err := s.api.LabelValues(ctx, s.label, []string{s.selector(engine.NamePattern(ledgerFamilies), nil)}, span.From.Std(), span.To.Std())
	s.warn(warnings...)
	if len(s.targets) == 0 && len(values) > 0 {
		s.countsBlocks = s.helpSaysBlocks(ctx)
	}
	for _, value := range values {
		name := string(value)
		if s.targets[name] != nil {
			continue
		}
		t := &target{Target: history.Target{Name: name, Origin: history.Scraped}}
		for _, spec := range s.opts.Known {
			if bare := (endpoint.Spec{URL: spec.URL}); spec.Label() == name || bare.Label() == name {
				t.Role, t.ExternalTier = spec.Role, spec.ExternalTier
				t.role.byUser, t.externalTier.byUser = spec.Role != "", spec.ExternalTier != ""
			}
		}
		s.targets[name] = t
	}
	return slices.Sorted(maps.Keys(s.targets)), err
}

// helpSaysBlocks asks for the unit of old vLLM's counters. Not every server keeps HELP, and then it is taken to be tokens.
func (s *Source) helpSaysBlocks(ctx context.Context) bool {
	all, _ := s.api.Metadata(ctx, "vllm:gpu_prefix_cache_queries_total", "")
	for _, entries := range all {
		return !slices.ContainsFunc(entries, func(m v1.Metadata) bool { return !engine.SaysBlocks(m.Help) })
	}
	return false
}

// track reads the samples of a span, and notes what happened in them.
func (s *Source) track(ctx context.Context, names []string, span history.Span, newest bool) error {
	read := span
	for _, name := range names {
		if t := s.targets[name]; t.skipping {
			read.From = min(read.From, span.From.Add(-3*t.Interval))
		} else if t.span.To != 0 && span.From-t.span.To < t.Silence() {
			read.From = min(read.From, t.span.To) // a scrape may have been held back
		}
	}
	for chunk := range slices.Chunk(names, targetsPerQuery) {
		scrapes, err := s.fetch(ctx, counterFamilies, chunk, read)
		if err != nil {
			return err
		}
		for name, list := range scrapes {
			s.targets[name].track(list, newest)
		}
	}
	return nil
}

func (t *target) track(scrapes []history.Scrape, newest bool) {
	if len(t.tallies) == 0 || t.span.From == t.span.To {
		t.learnInterval(scrapes)
	}
	last := t.span.To
	for i, s := range scrapes {
		if s.At <= t.span.To {
			if t.skipping && s.Failure == "" {
				t.tracker, t.lastPage, t.lastGood, last = t.tracker.Skip(s), s.Page, s.At, s.At
			}
			continue
		}
		if newest && i == len(scrapes)-1 && s.Failure == "" && s.Lacks(t.lastPage) {
			break // the rest of it may be on its way
		}
		if last != 0 {
			s.Skipped = max(0, int(s.At.Sub(last).Round(t.Interval)/t.Interval)-1)
		}
		var entry history.Entry
		entry, t.tracker = t.tracker.Next(s)
		if n := len(t.tallies); n == 0 || s.Skipped > 0 || s.Failure != "" || t.tallies[n-1].Failure != "" || entry.Events != nil {
			t.addTally(entry.Point, last)
		}
		if s.Failure == "" {
			t.lastPage, t.lastGood = s.Page, s.At
		}
		t.events, last = append(t.events, entry.Events...), s.At
		t.span = t.span.Join(history.Span{From: s.At, To: s.At})
	}
	if t.span.To != 0 {
		t.span.To, t.skipping = last, false
	}
}

// addTally numbers the good scrapes by the clock, since the tracker has not seen those of quiet tiles.
func (t *target) addTally(p history.Point, previous history.Time) {
	p.Page = history.Page{}
	if n := len(t.tallies); n > 0 && (p.Failure != "" || p.Good > 1) {
		if p.Good = t.goodAt(t.tallies[n-1].Point, previous); p.Failure == "" {
			p.Good++
		}
	}
	t.tallies = append(t.tallies, tally{p, previous, t.lastGood})
}

// goodAt counts on from a tally. Between two tallies, the scrapes are regular.
func (t *target) goodAt(tally history.Point, at history.Time) float64 {
	return tally.Good + float64(at.Sub(tally.Tried).Round(t.Interval)/t.Interval)
}

// learnInterval takes the median time between scrapes.
func (t *target) learnInterval(scrapes []history.Scrape) {
	var pauses []time.Duration
	previous := t.span.To
	for _, s := range scrapes {
		if previous != 0 && s.At > previous {
			pauses = append(pauses, s.At.Sub(previous))
		}
		previous = max(previous, s.At)
	}
	slices.Sort(pauses)
	if t.Interval = unknownInterval; len(pauses) > 0 {
		t.Interval = pauses[len(pauses)/2]
	}
	if t.Interval > 2*time.Second {
		t.Interval = t.Interval.Round(time.Second)
	}
	t.tracker = t.tracker.For(t.Target)
}
