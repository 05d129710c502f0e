package engine

// lmcache counts lookups, in the engine's process or in a server of its own ("mp").
// Its retrieve counters are left out: a retrieve asks only for what a lookup found.
func lmcache() *Engine {
	e := &Engine{
		Name:        "lmcache",
		Overlaps:    true,
		prefixes:    []string{"lmcache_", "lmcache:"},
		modelLabels: []string{"served_model_name", "model_name"},
		copyLabels:  []string{"worker_id", "role"},
	}
	const moment = "when LMCache is searched"
	requested, hits := e.counter("mp_lookup_requested_tokens"), e.counter("mp_lookup_hit_tokens")
	host, backend := e.counter("mp_lookup_hit_l1_tokens"), e.counter("mp_lookup_hit_l2_tokens")
	server := &Ledger{Name: "lmcache/mp", Moment: moment, Recipe: func(v, _ Values) *Recipe {
		if !v.Has(requested) {
			return nil
		}
		r := &Recipe{Prompt: sum(requested), Cached: sum(hits)}
		r.Tiers[External] = sum(hits)
		if v.Has(host, backend) {
			r.Tiers[Host], r.Tiers[External] = sum(host), sum(backend)
		}
		return r
	}}
	looked, found := e.counter("num_lookup_tokens"), e.counter("num_lookup_hits")
	looked.wire, found.wire = "lmcache:num_lookup_tokens_total", "lmcache:num_lookup_hits_total"
	inProcess := plainLedger("lmcache/lookup", moment,
		Recipe{Prompt: sum(looked), Cached: sum(found), Tiers: [...]Sum{External: sum(found)}}, looked)
	e.Ledgers = []*Ledger{server, inProcess}

	const cause = "A hit is counted more than once."
	e.Rules = []Rule{cachedWithinPrompt(server, cause, "", hits), cachedWithinPrompt(inProcess, cause, "", found), {
		ID: "tiers-do-not-sum", Severity: Error, Faults: []*Metric{host, backend},
		Effect: "The tier split is wrong; the difference shows as unattributed.", Cause: "The L1 or L2 counter misses or repeats hits.",
		Judge: func(o Observation) Verdict {
			if !o.Has(host, backend) {
				return unjudged(NotExported)
			}
			return equal(o.Values, formula{"L1 and L2 hits", sum(host, backend)}, formula{"hits", sum(hits)}, 0)
		},
	}}
	return e
}
