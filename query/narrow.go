package query

import (
	"math"

	"tierstat/internal/engine"
)

// hintTolerance is how close the tiering counters must come to the external tokens to be believed.
const hintTolerance = 0.05

// planNarrowing gives external tokens a place, by the target's setting or by the engine's hints.
func (p *plan) planNarrowing(setting string) {
	if p.recipe.Tiers[engine.External] == nil {
		return
	}
	if tier, ok := engine.TierNamed(setting); ok {
		if tier != engine.External {
			p.narrowed = "the target's external_tier setting says that external is " + setting
			p.narrow = func(b *engine.Breakdown, _ engine.Values) { b.Narrow(tier, b.Tokens(engine.External)) }
		}
		return
	}
	// A short range can part a lookup from its load, so agreement since the restart counts too.
	if !p.hintsAgree(p.rise) && !p.hintsAgree(p.level) {
		return
	}
	weights, total := p.hints(p.rise)
	if total == 0 {
		weights, total = p.hints(p.level)
	}
	external := max(0, p.recipe.Apply(p.rise).Tokens(engine.External))
	a := &allotment{plan: p, tokensPerHit: external / total}
	var running, given float64
	for t, weight := range weights {
		running += weight
		a.budget[t] = math.Round(running*a.tokensPerHit) - given
		given += a.budget[t]
	}
	p.narrow, p.estimated = a.narrow, p.estimated || external > 0
	p.narrowed = "external is divided in proportion to the hits of kv_offload_tiering, which is an estimate"
}

type perTier [engine.Unattributed]float64

func (p *plan) hints(v engine.Values) (hits perTier, total float64) {
	for tier, formula := range v.Engine().PlaceHints {
		hits[tier] = formula.Of(v)
		total += hits[tier]
	}
	return hits, total
}

func (p *plan) hintsAgree(v engine.Values) bool {
	_, hits := p.hints(v)
	external := p.recipe.Apply(v).Tokens(engine.External)
	return external > 0 && math.Abs(hits*p.level.Signal(engine.BlockSize)-external) <= hintTolerance*external
}

// allotment hands out the range's estimate step by step, so that the steps add up to it.
type allotment struct {
	plan         *plan
	tokensPerHit float64
	budget       perTier // what each tier has yet to be given
	hinted       perTier // hits seen, in tokens, and not yet given
}

func (a *allotment) narrow(b *engine.Breakdown, rise engine.Values) {
	hits, _ := a.plan.hints(rise)
	give := func(t engine.Tier, most float64) {
		tokens := max(0, min(most, a.budget[t], b.Tokens(engine.External)))
		a.budget[t] -= tokens
		a.hinted[t] -= tokens
		b.Narrow(t, tokens)
	}
	places := []engine.Tier{engine.Host, engine.P2P, engine.Disk}
	for _, t := range places {
		a.hinted[t] += hits[t] * a.tokensPerHit
		give(t, math.Round(a.hinted[t]))
	}
	// What is left stays external as far as that has a budget; the rest came ahead of its hits.
	stays := max(0, min(a.budget[engine.External], b.Tokens(engine.External)))
	a.budget[engine.External] -= stays
	for _, t := range places {
		give(t, b.Tokens(engine.External)-stays)
	}
}
