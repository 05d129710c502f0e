package engine

import (
	"fmt"
	"math"
	"slices"
)

// Term is a counter times a constant.
type Term struct {
	Metric *Metric
	Factor float64
}

// Sum is a linear formula over counters. Being linear, its steps add up to its range.
type Sum []Term

func sum(metrics ...*Metric) Sum {
	s := make(Sum, len(metrics))
	for i, m := range metrics {
		s[i] = Term{m, 1}
	}
	return s
}

func (s Sum) plus(o Sum) Sum      { return slices.Concat(s, o) }
func (s Sum) minus(m *Metric) Sum { return s.plus(Sum{{m, -1}}) }

// Metrics lists the formula's counters.
func (s Sum) Metrics() []*Metric {
	metrics := make([]*Metric, len(s))
	for i, term := range s {
		metrics[i] = term.Metric
	}
	return metrics
}

// Of evaluates the formula.
func (s Sum) Of(v Values) float64 {
	var total float64
	for _, term := range s {
		total += term.Factor * v.Get(term.Metric)
	}
	return total
}

// Recipe is a ledger's arithmetic for one server.
type Recipe struct {
	Prompt Sum
	// Cached is the total that the tiers are held against; what they miss of it is unattributed.
	Cached Sum
	// Tiers has no formula for a tier that the ledger cannot see.
	Tiers [Unattributed]Sum
	// Estimated is set when the figures are not exact token counts.
	Estimated bool
	// Placeholder is set when the counters have yet to appear. A rank that has them takes its place.
	Placeholder bool
}

// Apply divides a rise of the counters among the bands, in whole tokens.
func (r *Recipe) Apply(rise Values) Breakdown {
	b := Breakdown{prompt: math.Round(r.Prompt.Of(rise)), seen: 1<<Unattributed | 1<<Computed}
	b.cached[Unattributed] = math.Round(r.Cached.Of(rise))
	for t, formula := range r.Tiers {
		if formula != nil {
			b.cached[t] = math.Round(formula.Of(rise))
			b.cached[Unattributed] -= b.cached[t]
			b.seen |= 1 << t
		}
	}
	return b
}

// Metrics lists the counters that the recipe rests on.
func (r *Recipe) Metrics() []*Metric {
	var metrics []*Metric
	for _, m := range slices.Concat(r.Prompt, r.Cached, slices.Concat(r.Tiers[:]...)).Metrics() {
		if !slices.Contains(metrics, m) {
			metrics = append(metrics, m)
		}
	}
	return metrics
}

// Ledger is a set of counters that move at the same moment of a request.
type Ledger struct {
	Name string
	// Moment says when in a request's life the counters move.
	Moment string
	// Recipe returns nil unless the server exports the ledger. It is given the
	// latest values, and their rise over the range in question.
	Recipe func(level, rise Values) *Recipe
	// Rounds is set where prompt tokens may be rounded to whole pages or chunks.
	Rounds bool
	// lastResort ledgers are used only where no other is exported.
	lastResort bool
}

// Choose picks the one ledger for all ranks of a model, and says why.
// It returns nil if they export none, or not the one that the user wants.
func (e *Engine) Choose(ranks []Values, wanted string) (chosen *Ledger, why string) {
	forced := slices.ContainsFunc(e.Ledgers, func(l *Ledger) bool { return l.Name == wanted })
	for _, l := range e.Ledgers {
		exported, moved := l.status(ranks)
		switch {
		case !exported || forced && l.Name != wanted:
		case forced:
			return l, "it was asked for with --ledger"
		case chosen == nil:
			chosen, why = l, fmt.Sprintf("it is the most detailed %s ledger that the server exports", e.Name)
			if moved {
				return chosen, why
			}
		case moved && !l.lastResort:
			return l, fmt.Sprintf("the prompt counter of %s has stayed at zero while this one's has moved", chosen.Name)
		}
	}
	return chosen, why
}

func (l *Ledger) status(ranks []Values) (exported, moved bool) {
	for _, v := range ranks {
		if r := l.Recipe(v, v); r != nil {
			exported = true
			moved = moved || r.Prompt.Of(v) > 0
		}
	}
	return exported, moved
}

// plainLedger declares a ledger whose recipe applies wherever all of the needed metrics are exported.
func plainLedger(name, moment string, r Recipe, needs ...*Metric) *Ledger {
	return &Ledger{Name: name, Moment: moment, Recipe: func(v, _ Values) *Recipe {
		if slices.ContainsFunc(needs, func(m *Metric) bool { return !v.Has(m) }) {
			return nil
		}
		return &r
	}}
}

// Equal reports whether two recipes do the same arithmetic.
func (r *Recipe) Equal(o *Recipe) bool {
	return slices.Equal(r.Prompt, o.Prompt) && slices.Equal(r.Cached, o.Cached) &&
		slices.EqualFunc(r.Tiers[:], o.Tiers[:], slices.Equal[Sum])
}

// Less returns s minus o, without the terms that cancel.
func (s Sum) Less(o Sum) Sum {
	rest := append(Sum{}, s...)
	for _, term := range o {
		if i := slices.Index(rest, term); i >= 0 {
			rest = slices.Delete(rest, i, i+1)
		} else {
			rest = append(rest, Term{term.Metric, -term.Factor})
		}
	}
	return rest
}
