package query

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"tierstat/internal/engine"
	"tierstat/internal/figure"
	"tierstat/internal/history"
	"tierstat/query/internal/walk"
)

// cell is the row of one stream in one step.
type cell struct {
	figure.Row
	shared, off bool
}

// cells is the second pass, over a batch of steps. It returns each step's cells, target by target.
func (p *prepared) cells(ctx context.Context, steps []step) ([][]cell, error) {
	if len(steps) == 0 {
		return nil, nil
	}
	from := steps[0].From
	if from == p.span.From {
		from = p.start
	}
	cuts := []history.Time{from}
	for _, s := range steps {
		cuts = append(cuts, s.To)
	}
	requests := make([]history.Request, len(p.targets))
	for i, t := range p.targets {
		t.request.NotBefore = from
		if t.walker == nil {
			t.request = history.Request{Target: t.Name, NotBefore: p.notBefore(t), Families: t.families(p.query.Load)}
			t.walker = walk.New(t.request, t.events)
		}
		t.request.Times = walk.Times(cuts, t.eventsIn(from, cuts[len(steps)]))
		requests[i] = t.request
	}
	points, err := p.readSteps(ctx, requests)
	if err != nil {
		return nil, err
	}
	cells := make([][]cell, len(steps))
	for i := range cells {
		cells[i] = make([]cell, 0, len(p.targets))
	}
	latest := latestAttempts(steps, requests, points)
	for i, t := range p.targets {
		times, points := requests[i].Times, points[i]
		t.walker.Advance(times[0], points[0])
		next := 1
		for j, s := range steps {
			tally := tally{target: t, load: p.query.Load, cells: cells[j], own: len(cells[j])}
			for ; next < len(times) && times[next] <= s.To; next++ {
				tally.add(t.walker.Advance(times[next], points[next]))
			}
			cells[j] = tally.finish(history.Span{From: max(s.From, p.catalog.RealFrom), To: s.To}, latest[j])
		}
	}
	return cells, nil
}

// latestAttempts returns, for each step, the time of the last scrape of any target by its end.
func latestAttempts(steps []step, requests []history.Request, points [][]history.Point) []history.Time {
	latest := make([]history.Time, len(steps))
	for i, r := range requests {
		k := 0
		for j, s := range steps {
			for k+1 < len(r.Times) && r.Times[k+1] <= s.To {
				k++
			}
			latest[j] = max(latest[j], points[i][k].Tried)
		}
	}
	return latest
}

func (p *prepared) readSteps(ctx context.Context, requests []history.Request) (points [][]history.Point, _ error) {
	for _, t := range p.targets {
		if t.surveyed == nil {
			return p.source.Read(ctx, requests)
		}
		points = append(points, t.surveyed)
	}
	return points, nil
}

// families lists what the second pass must read; nil is everything.
func (t *target) families(load bool) []string {
	if load {
		return nil
	}
	families := []string{engine.StartTime.Family} // never empty, which would mean everything
	for p := range t.plans {
		if p.recipe == nil && !p.helper {
			return essentials
		}
		if p.recipe == nil {
			continue
		}
		metrics := p.recipe.Metrics()
		if p.narrow != nil {
			for _, hint := range p.level.Engine().PlaceHints {
				metrics = append(metrics, hint.Metrics()...)
			}
		}
		for _, m := range metrics {
			if !slices.Contains(families, m.Family) {
				families = append(families, m.Family)
			}
		}
	}
	return families
}

// tally gathers the cells of one target in one step.
type tally struct {
	target *target
	load   bool
	cells  []cell
	own    int // where this target's cells begin
	// common is what all of its streams share.
	common figure.Row
}

// epoch is the one that the walker has reached, or the first.
func (t *target) epoch() *epoch {
	if len(t.epochs) == 0 {
		return &epoch{}
	}
	i, _ := slices.BinarySearchFunc(t.epochs, t.walker.Last.At+1, func(e *epoch, at history.Time) int { return int(e.span.From - at) })
	return t.epochs[max(0, i-1)]
}

func (y *tally) cell(p *plan) *cell {
	for i := y.own; i < len(y.cells); i++ {
		if c := &y.cells[i]; c.Group == p.group && c.shared == p.shared {
			return c
		}
	}
	c := cell{Row: figure.Row{Group: p.group}, shared: p.shared}
	if y.load {
		c.Load = figure.NewLoad()
	}
	y.cells = append(y.cells, c)
	return &y.cells[len(y.cells)-1]
}

func (y *tally) add(move walk.Move) {
	common := &y.common
	common.Good += move.Good
	common.Due += move.Good + move.Failed + move.Skipped
	common.Gap = common.Gap || move.Failed > 0 || move.Unwatched
	if move.Span.To == 0 {
		return
	}
	if move.Baseline && move.Span.Length() > time.Millisecond { // a lone dump stands a millisecond after its zeros
		common.Gap = true
		common.Silent += move.Span.Length()
	}
	common.Observed = common.Observed.Join(move.Span)

	epoch := y.target.epoch()
	for _, s := range y.target.walker.Streams {
		p := epoch.planFor(s.Scope)
		if p == nil {
			continue
		}
		c := y.cell(p)
		if s.Restarted && !p.helper {
			c.Restarts++
		}
		if p.recipe != nil {
			c.count(p, s.Rise)
		}
		if y.load {
			c.Load.Count(s.Rise)
			c.Load.Observe(s.FirstToken)
		}
	}
}

func (c *cell) count(p *plan, rise engine.Values) {
	b := p.recipe.Apply(rise)
	if p.narrow != nil {
		p.narrow(&b, rise)
	}
	c.Breakdown.Add(b)
	c.Ledger = figure.JoinWords(c.Ledger, p.ledger.Name)
	c.Estimated, c.Suspect = c.Estimated || p.estimated, c.Suspect || p.suspect
}

// watched reports whether the target belongs in a step in which it was not scraped.
func (t *target) watched(span history.Span) bool {
	last := t.walker.Last.Tried
	if t.Interval == 0 {
		return last != 0 && last < t.Until
	}
	return last != 0 && !t.walker.Left && span.From-last < t.Silence()
}

// slowestScrape is how long after its tick an attempt can end.
const slowestScrape = 10 * time.Second

// departed reports whether the target has been dropped while others are still scraped.
// Prometheus, and a recorder that was started again with other targets, leave no event for that.
func (t *target) departed(latest history.Time) bool {
	return t.walker.Quit || t.Interval > 0 && latest.Sub(t.walker.Last.Tried) > 2*t.Interval+slowestScrape
}

// finish adds what holds at the step's end, and returns all cells so far.
func (y *tally) finish(span history.Span, latest history.Time) []cell {
	t, common := y.target, y.common
	departed := t.departed(latest)
	if common.Due == 0 && (departed || !t.watched(span)) {
		return y.cells
	}
	// Other files than dumps are silent while nothing happens, which is no outage.
	everyScrape := t.Origin == history.Scraped || t.Origin == history.Dumps
	scraped := common.Good > 0 || !everyScrape && t.walker.Last.At != 0
	for _, p := range t.epoch().plans {
		y.cell(p).describe(p, t, scraped, scraped && !departed && t.walker.Last.Failure == "")
	}
	if len(y.cells) == y.own {
		y.cells = append(y.cells, cell{Row: figure.Row{Group: figure.Group{Target: t.Name, Role: t.Role}}})
	}
	switch {
	case !t.last.Tried.Real():
		span = history.Span{}
	case t.Origin == history.Lifetime:
		span.From = 0
	}
	if !everyScrape {
		common.Good, common.Due = 0, 0
	}
	for i := y.own; i < len(y.cells); i++ {
		c := &y.cells[i]
		c.Span, c.Observed, c.Silent, c.Good, c.Due, c.Gap = span, common.Observed, common.Silent, common.Good, common.Due, common.Gap
		if c.Targets = 1; !departed {
			c.Health = figure.HealthOf(t.walker.Last)
		}
		c.settleState(scraped)
	}
	return y.cells
}

// describe adds what a stream's latest values say. Its gauges count only if they are current.
func (c *cell) describe(p *plan, t *target, scraped, current bool) {
	level := p.level
	if i := slices.IndexFunc(t.walker.Streams, func(s *walk.Stream) bool { return s.Scope == p.scope }); i >= 0 {
		level = t.walker.Streams[i].Level
	}
	// What the range began with is in its first epoch, whatever restarts or silences followed.
	opening := cmp.Or(t.epochs[0].planFor(p.scope), p)
	if c.Load != nil && current && p.standing() > 0 {
		c.Load.Read(level)
		c.Load.BusyAtStart = c.Load.BusyAtStart || opening.first.Signal(engine.Running) > 0 || opening.first.Signal(engine.Waiting) > 0
	}
	if p.helper {
		return
	}
	c.off = p.level.Off()
	if p.recipe != nil {
		if scraped && !c.Known() { // its counters have yet to appear
			c.count(p, p.level.Engine().NewValues())
		}
		if c.Load != nil && opening.recipe != nil {
			c.Load.PriorPrompt = opening.recipe.Prompt.Of(opening.first)
		}
	} else if gauge := level.Signal(engine.HitGauge); !math.IsNaN(gauge) {
		c.State, c.Gauge, c.GaugeCovers = figure.GaugeOnly, gauge, level.Engine().GaugeCovers
	}
}

func (c *cell) settleState(scraped bool) {
	switch {
	case !scraped:
		c.State = figure.Down
	case c.off && engine.OrZero(c.Cached()) == 0:
		c.State = figure.Off
	case c.Prompt() > 0:
		c.State = figure.OK
	case c.Known():
		c.State = figure.Idle
	case c.State != figure.GaugeOnly:
		c.State = figure.Unsupported
	}
	c.Suspect = c.Suspect || c.Tokens(engine.Computed) < 0
}
