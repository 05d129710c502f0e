package query

import (
	"context"
	"slices"

	"tierstat/internal/engine"
	"tierstat/internal/history"
	"tierstat/query/internal/audit"
	"tierstat/query/internal/walk"
)

// prepared is a query after its first pass.
type prepared struct {
	source  history.Source
	query   Query
	catalog history.Catalog
	span    history.Span
	// start is where the walk begins: just before the span if that holds the source's first scrape.
	start   history.Time
	targets []*target
}

// target is one target's part of a query.
type target struct {
	history.Target
	events []history.Event // from a silence before the range to its end
	epochs []*epoch
	// last is the state at the end of the range.
	last history.Point
	// doubtful is set if some rule looked broken on the way.
	doubtful bool

	// surveyed keeps the first pass's points where the second would read the same.
	surveyed []history.Point
	walker   *walk.Walker
	request  history.Request
}

var essentials = engine.Families(func(m *engine.Metric) bool { return m.Essential })

// targetsPerRead bounds the points that are held at once.
const targetsPerRead = 256

func prepare(ctx context.Context, source history.Source, q Query) (*prepared, error) {
	catalog, err := source.Catalog(ctx)
	if err != nil {
		return nil, err
	}
	p := &prepared{source: source, query: q, catalog: catalog}
	if p.span, err = resolveSpan(q, catalog); err != nil {
		return nil, err
	}
	if p.start = p.span.From; p.start == catalog.Span.From || p.start == catalog.RealFrom {
		p.start--
	}
	if err := p.findTargets(ctx); err != nil {
		return nil, err
	}
	for targets := range slices.Chunk(p.targets, targetsPerRead) {
		if err := p.survey(ctx, targets); err != nil {
			return nil, err
		}
	}
	p.targets = slices.DeleteFunc(p.targets, func(t *target) bool { return t.last.Tried == 0 })
	return p, nil
}

func (p *prepared) findTargets(ctx context.Context) error {
	byName := map[string]*target{}
	lookBack := history.Time(0)
	for _, t := range p.catalog.Targets {
		if only := p.query.Only.Target; only == "" || only == t.Name {
			byName[t.Name] = &target{Target: t}
			p.targets = append(p.targets, byName[t.Name])
			if t.Interval > 0 {
				lookBack = max(lookBack, t.Silence())
			}
		}
	}
	// Events before the range tell which targets had left by then.
	events, err := p.source.Events(ctx, history.Span{From: p.start - lookBack, To: p.span.To})
	for _, e := range events {
		if t := byName[e.Target]; t != nil {
			t.events = append(t.events, e)
		}
	}
	return err
}

// notBefore is the earliest scrape that the range can start from.
func (p *prepared) notBefore(t *target) history.Time {
	if p.start < t.Until { // among its files, even if it was recorded later
		return p.query.NotBefore
	}
	return max(p.start-t.Silence(), p.query.NotBefore)
}

func (t *target) eventsIn(from, to history.Time) []history.Event {
	return history.EventsIn(t.events, history.Span{From: from, To: to})
}

// survey is the first pass.
func (p *prepared) survey(ctx context.Context, targets []*target) error {
	cuts := []history.Time{p.start, p.span.To}
	if p.query.Audit == nil && !p.oneStep() { // a fault that the whole range dilutes can still spoil a step
		cuts = append(cuts, audit.Grid(p.span, 3)...)
	}
	requests := make([]history.Request, len(targets))
	for i, t := range targets {
		requests[i] = history.Request{
			Target: t.Name, Times: walk.Times(cuts, t.eventsIn(p.start, p.span.To)),
			NotBefore: p.notBefore(t), Families: essentials,
		}
	}
	points, err := p.source.Read(ctx, requests)
	if err != nil {
		return err
	}
	for i, t := range targets {
		if found, err := p.findBaseline(ctx, t, requests[i], points[i]); err != nil {
			return err
		} else if found {
			if err := p.survey(ctx, targets[i:i+1]); err != nil {
				return err
			}
			continue
		}
		if t.plan(p.query, requests[i], points[i]); p.oneStep() && !p.query.Load {
			t.surveyed = points[i]
		}
	}
	return nil
}

// findBaseline adds the event for a first scrape that has none, because
// retention or damage took the start of the recording.
func (p *prepared) findBaseline(ctx context.Context, t *target, r history.Request, points []history.Point) (bool, error) {
	first := slices.IndexFunc(points, func(p history.Point) bool { return p.At != 0 })
	if first <= 0 {
		return false, nil
	}
	none, some := r.Times[first-1], points[first].At
	if slices.ContainsFunc(t.eventsIn(none, r.Times[first]), func(e history.Event) bool { return e.Kind == history.Baseline }) {
		return false, nil
	}
	for some-none > 1 {
		r.Times = []history.Time{(none + some) / 2}
		read, err := p.source.Read(ctx, []history.Request{r})
		if err != nil {
			return false, err
		}
		if at := read[0][0].At; at != 0 {
			some = at
		} else {
			none = r.Times[0]
		}
	}
	t.events = slices.Insert(t.events, len(t.eventsIn(-history.Forever, some)), history.Event{Target: t.Name, At: some, Kind: history.Baseline})
	return true, nil
}
