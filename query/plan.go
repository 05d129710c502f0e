package query

import (
	"cmp"
	"math"
	"slices"

	"tierstat/internal/engine"
	"tierstat/internal/figure"
	"tierstat/internal/history"
	"tierstat/query/internal/audit"
	"tierstat/query/internal/walk"
)

// epoch is the part of the range between two of a target's restarts.
type epoch struct {
	span  history.Span // from its first good scrape to its last
	plans []*plan
}

// plan is how one stream is counted during one epoch.
type plan struct {
	scope engine.Scope
	// group is the row that the stream belongs to. Series without a ledger of
	// their own, such as a rank's gauges, belong to a stream that has one.
	group figure.Group
	// helper is set for those; shared, if they serve several streams.
	helper, shared bool

	first, level, rise engine.Values
	ledger             *engine.Ledger
	why                string
	recipe             *engine.Recipe
	narrow             func(*engine.Breakdown, engine.Values)
	narrowed           string
	estimated, suspect bool
}

func (t *target) plans(yield func(*plan) bool) {
	for _, e := range t.epochs {
		for _, p := range e.plans {
			if !yield(p) {
				return
			}
		}
	}
}

func (e *epoch) planFor(scope engine.Scope) *plan {
	for _, p := range e.plans {
		if p.scope == scope {
			return p
		}
	}
	return nil
}

// plan walks the first pass's points and settles each epoch.
func (t *target) plan(q Query, r history.Request, points []history.Point) {
	w := walk.New(r, t.events)
	var current *epoch
	for i, point := range points {
		move := w.Advance(r.Times[i], point)
		if move.Span.To == 0 {
			continue
		}
		if move.Baseline || slices.ContainsFunc(w.Streams, func(s *walk.Stream) bool { return s.Restarted }) {
			current = &epoch{span: history.Span{From: move.Span.To}}
			t.epochs = append(t.epochs, current)
		}
		current.span.To = move.Span.To
		for _, s := range w.Streams {
			if !s.Present {
				continue
			}
			p := current.planFor(s.Scope)
			if p == nil {
				p = &plan{scope: s.Scope, first: s.Level.Since(s.Rise), rise: s.Level.Engine().NewValues()}
				current.plans = append(current.plans, p)
			}
			p.level = s.Level.Clone()
			p.rise.AddAll(s.Rise)
			t.doubtful = t.doubtful || q.Audit == nil && audit.Doubts(s.Level)
		}
	}
	t.last = w.Last
	t.doubtful = t.doubtful || len(t.events) > 4
	for _, e := range t.epochs {
		t.chooseLedgers(e, q.Ledger)
		t.assignGroups(e)
	}
}

func sameModel(a, b engine.Scope) bool { return a.Engine == b.Engine && a.Model == b.Model }

func (t *target) chooseLedgers(e *epoch, wanted string) {
	for i, first := range e.plans {
		if slices.ContainsFunc(e.plans[:i], func(p *plan) bool { return sameModel(p.scope, first.scope) }) {
			continue
		}
		var ranks []*plan
		var levels []engine.Values
		for _, p := range e.plans[i:] {
			if sameModel(p.scope, first.scope) {
				ranks, levels = append(ranks, p), append(levels, p.level)
			}
		}
		ledger, why := first.level.Engine().Choose(levels, wanted)
		if ledger == nil {
			continue
		}
		for _, p := range ranks {
			p.ledger, p.why, p.recipe = ledger, why, ledger.Recipe(p.level, p.rise)
		}
		counted := slices.ContainsFunc(ranks, func(p *plan) bool { return p.recipe != nil && !p.recipe.Placeholder })
		for _, p := range ranks {
			switch {
			case p.recipe == nil:
			case counted && p.recipe.Placeholder:
				p.recipe = nil
			default:
				p.estimated = p.recipe.Estimated
				p.planNarrowing(t.ExternalTier)
			}
		}
	}
}

// standing ranks a model's series by how much they can say about its cache.
func (p *plan) standing() int {
	switch {
	case p.recipe != nil:
		return 3
	case !math.IsNaN(p.level.Signal(engine.HitGauge)):
		return 2
	case p.scope.Model != "":
		return 1
	}
	return 0
}

func (t *target) assignGroups(e *epoch) {
	related := func(p, o *plan) bool {
		return p.scope.Engine == o.scope.Engine && (p.scope.Model == "" || p.scope.Model == o.scope.Model)
	}
	for _, p := range e.plans {
		role := p.scope.Role
		for _, o := range e.plans {
			if related(p, o) {
				role = cmp.Or(role, o.scope.Role)
				p.helper = p.helper || o.standing() > p.standing()
			}
		}
		p.group = figure.Group{Target: t.Name, Model: p.scope.Model, Rank: p.scope.Rank, Engine: p.scope.Engine, Role: cmp.Or(t.Role, role)}
	}
	for _, p := range e.plans {
		if !p.helper {
			continue
		}
		homes := slices.DeleteFunc(slices.Clone(e.plans), func(o *plan) bool { return o.helper || !related(p, o) })
		i := slices.IndexFunc(homes, func(o *plan) bool { return o.scope.Rank == p.scope.Rank })
		p.group, p.shared = homes[max(0, i)].group, i < 0 && len(homes) > 1
	}
}
