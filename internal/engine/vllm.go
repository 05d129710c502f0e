package engine

import (
	"math"
	"strconv"
	"strings"

	"github.com/prometheus/prometheus/model/labels"
)

const (
	vllmPR      = "https://github.com/vllm-project/vllm/pull/"
	pegainferPR = "https://github.com/pegainfer-project/pegainfer/pull/"
)

// vllmCounters also serve the Rust frontend, pegainfer and llm-d's simulator.
type vllmCounters struct {
	// These move when a request is admitted.
	queries, hits, externalQueries, externalHits *Metric
	oldQueries, oldHits, blockQueries, blockHits *Metric
	byTier                                       [Unattributed]*Metric
	// These move at its first token.
	prompt, cached, recomputed, computed, local, transferred *Metric
}

func vllm() *Engine {
	e := &Engine{
		Name:        "vllm",
		prefixes:    []string{"vllm:", "vllm_", "ray_vllm:", "ray_vllm_"},
		omitsZeros:  "ray_",
		modelLabels: []string{"model_name"},
		rankLabels:  []string{"ReplicaId", "engine"},
		fromConfig:  vllmConfig,
		GaugeCovers: "the average over blocks since the server started",
		GaugeLink:   vllmPR + "14136",
		CachingOff: func(v Values) bool {
			return strings.EqualFold(v.Config.Get("enable_prefix_caching"), "false") || v.Signal(HitGauge) < 0
		},
	}
	bySource := func(pattern string) *Metric { return e.counter("prompt_tokens_by_source").where("source", pattern) }
	byTier := func(pattern string) *Metric {
		return e.counter("prompt_tokens_cached_by_source").where("source", pattern)
	}
	c := vllmCounters{
		queries:         e.counter("prefix_cache_queries"),
		hits:            e.counter("prefix_cache_hits"),
		externalQueries: e.counter("external_prefix_cache_queries"),
		externalHits:    e.counter("external_prefix_cache_hits"),
		oldQueries:      e.counter("gpu_prefix_cache_queries").where(UnitLabel, ""),
		oldHits:         e.counter("gpu_prefix_cache_hits").where(UnitLabel, ""),
		blockQueries:    e.counter("gpu_prefix_cache_queries").where(UnitLabel, Blocks),
		blockHits:       e.counter("gpu_prefix_cache_hits").where(UnitLabel, Blocks),
		byTier:          [...]*Metric{byTier("device"), byTier("host|cpu"), byTier("p2p"), byTier("disk"), byTier(".*")},
		prompt:          e.counter("prompt_tokens"),
		cached:          e.counter("prompt_tokens_cached"),
		recomputed:      e.counter("prompt_tokens_recomputed"),
		computed:        bySource("local_compute"),
		local:           bySource("local_cache_hit"),
		transferred:     bySource("external_kv_transfer"),
	}
	e.Ledgers = []*Ledger{
		{Name: "vllm/tiers", Moment: "when a request is admitted", Recipe: c.tiers},
		{Name: "vllm/source", Moment: "at a request's first token", Recipe: c.source},
		{Name: "vllm/lookup", Moment: "when the cache is searched", Recipe: c.lookup, lastResort: true},
	}
	e.Rules = c.rules(e.Ledgers)

	e.PlaceHints = map[Tier]Sum{}
	for _, name := range []string{"kv_offload_tiering_block_hits", "kv_offload_tiering_chunk_hits"} {
		for i, pattern := range []string{"(.*:)?primary", "(.*:)?p2p", "(.*:)?fs", ".*"} {
			tier := Host + Tier(i)
			e.PlaceHints[tier] = e.PlaceHints[tier].plus(sum(e.counter(name).where("tier", pattern)))
		}
	}
	vllmSignals(e)
	return e
}

func vllmSignals(e *Engine) {
	e.declare(Info, "cache_config_info", true)
	e.firstTokenHistogram()
	e.signal(Running, "num_requests_running")
	e.signal(Waiting, "num_requests_waiting")
	e.signal(HitGauge, "gpu_prefix_cache_hit_rate")
	e.signal(InUse, "kv_cache_usage_perc", "gpu_cache_usage_perc")
	e.signal(Preemptions, "num_preemptions")
	e.signal(Requests, "request_prompt_tokens_count")
	e.signal(RequestTokens, "request_prompt_tokens_sum")
	e.signal(Generated, "generation_tokens")
	e.signal(StoredBytes, "kv_offload_store_bytes", "kv_offload_total_bytes").where("transfer_type", "GPU_to_CPU")
	e.signal(StoreSeconds, "kv_offload_store_time", "kv_offload_total_time").where("transfer_type", "GPU_to_CPU")
	e.signal(LoadedBytes, "kv_offload_load_bytes", "kv_offload_total_bytes").where("transfer_type", "CPU_to_GPU")
	e.signal(LoadSeconds, "kv_offload_load_time", "kv_offload_total_time").where("transfer_type", "CPU_to_GPU")
	e.signal(OuterStoredBytes, "kv_offload_tiering_write_bytes")
	e.signal(OuterStoreSeconds, "kv_offload_tiering_write_time")
	e.signal(OuterLoadedBytes, "kv_offload_tiering_read_bytes")
	e.signal(OuterLoadSeconds, "kv_offload_tiering_read_time")
}

func vllmConfig(s Signal, config labels.Labels) float64 {
	number := func(name string) float64 {
		if n, err := strconv.ParseUint(config.Get(name), 10, 53); err == nil && n > 0 {
			return float64(n)
		}
		return math.NaN()
	}
	switch {
	case s == BlockSize:
		return number("block_size")
	case s != DeviceCapacity:
		return math.NaN()
	case config.Has("kv_cache_size_tokens"):
		return number("kv_cache_size_tokens")
	case config.Get("engine") == "" || config.Get("engine") == "0":
		// Every rank repeats the block count of all ranks, so only the first one reports it.
		return number("num_gpu_blocks") * number("block_size")
	}
	return math.NaN()
}

// lookups returns the local queries and hits in tokens, from the newest names that the server exports.
func (c vllmCounters) lookups(v Values) (queries, hits Sum, exact bool) {
	switch {
	case v.Has(c.queries):
	case v.Has(c.oldQueries):
		return sum(c.oldQueries), sum(c.oldHits), true
	case v.Has(c.blockQueries):
		size := max(1, OrZero(v.Signal(BlockSize)))
		return Sum{{c.blockQueries, size}}, Sum{{c.blockHits, size}}, v.Signal(BlockSize) > 0
	}
	return sum(c.queries), sum(c.hits), true
}

// admitted counts prompts at admission. With caching off, only the connector is asked.
func (c vllmCounters) admitted(v Values, queries Sum) Sum {
	if queries.Of(v) == 0 && v.Get(c.externalQueries) > 0 {
		return sum(c.externalQueries)
	}
	return queries
}

func (c vllmCounters) tiers(v, _ Values) *Recipe {
	if !v.Has(c.byTier[:]...) || !v.Has(c.queries, c.externalQueries) {
		return nil
	}
	r := &Recipe{Prompt: c.admitted(v, sum(c.queries)), Cached: sum(c.hits, c.externalHits)}
	if !v.Has(c.hits, c.externalHits) {
		r.Cached = sum(c.byTier[:]...)
	}
	for t, m := range c.byTier {
		r.Tiers[t] = sum(m)
	}
	return r
}

func (c vllmCounters) source(v, rise Values) *Recipe {
	split := v.Has(c.local) || v.OmitsZeros && v.Has(c.computed, c.transferred)
	if !v.Has(c.prompt, c.computed) || !split && !v.Has(c.cached) && (!v.Has(c.prompt) || !v.Has(c.computed)) {
		return nil
	}
	r := &Recipe{Prompt: sum(c.prompt), Cached: sum(c.cached)}
	if split {
		r.Tiers[Device], r.Tiers[External] = sum(c.local), sum(c.transferred)
		if v.Has(c.recomputed) {
			from := Device
			if rise.Get(c.transferred) > 0 {
				from = External
			}
			r.Tiers[from] = r.Tiers[from].minus(c.recomputed)
		}
	}
	switch {
	case v.Has(c.cached):
	case v.Has(c.prompt) && v.Has(c.computed) && !v.Has(c.transferred):
		r.Cached = sum(c.prompt).minus(c.computed)
	default:
		r.Cached = r.Tiers[Device].plus(r.Tiers[External])
	}
	if !v.Has(c.prompt) {
		r.Prompt = sum(c.computed).plus(r.Cached)
	}
	return r
}

func (c vllmCounters) lookup(v, _ Values) *Recipe {
	queries, hits, exact := c.lookups(v)
	// Without its hits, a page would read as a confident 0%.
	local := v.Has(queries[0].Metric) && (v.Has(hits[0].Metric) || v.OmitsZeros || queries.Of(v) == 0)
	if !local && (!v.Off() || !v.Has(c.externalQueries)) {
		return nil
	}
	r := &Recipe{Prompt: c.admitted(v, queries), Cached: hits, Estimated: !exact}
	r.Tiers[Device] = hits
	if v.Has(c.externalHits) {
		r.Tiers[External] = sum(c.externalHits)
		r.Cached = hits.plus(r.Tiers[External])
	}
	return r
}

func (c vllmCounters) rules(ledgers []*Ledger) []Rule {
	local := []*Metric{c.queries, c.hits, c.oldQueries, c.oldHits, c.blockQueries, c.blockHits}
	split := []*Metric{c.computed, c.local, c.transferred, c.cached}
	externalQueries := formula{"external queries", sum(c.externalQueries)}
	const mixedUnits = "Queries and hits are counted in different units, or a hit is counted more than once."
	return []Rule{{
		ID: "hits-exceed-queries", Severity: Error, Proof: Bounded, Faults: local,
		Effect: "Hits/queries passes 100%.", Cause: mixedUnits, Link: pegainferPR + "814",
		Judge: func(o Observation) Verdict {
			queries, hits, _ := c.lookups(o.Values)
			return atMost(o.Values, formula{"hits", hits}, formula{"queries", queries})
		},
	}, {
		ID: "hits-exceed-queries", Severity: Error, Proof: Bounded, Faults: []*Metric{c.externalQueries, c.externalHits},
		Effect: "External hits/queries passes 100%.", Cause: mixedUnits, Link: pegainferPR + "814",
		Judge: func(o Observation) Verdict {
			return atMost(o.Values, formula{"external hits", sum(c.externalHits)}, externalQueries)
		},
	},
		cachedWithinPrompt(ledgers[1], "A cached prefix is counted twice.", vllmPR+"37460", split...),
		cachedWithinPrompt(ledgers[2], mixedUnits, pegainferPR+"814", append(local, c.externalHits)...),
		{
			ID: "queries-recounted", Severity: Error, Proof: Lasting, Faults: local,
			Effect: "Hits/queries is wrong, in either direction.",
			Cause: "Older vLLM counts a waiting or preempted request's lookup again at every scheduler step; " +
				"a look-alike server may add its lifetime totals again.",
			Link: vllmPR + "48860",
			Judge: func(o Observation) Verdict {
				queries, _, _ := c.lookups(o.Values)
				return c.recounted(o, formula{"queries", queries})
			},
		}, {
			ID: "external-queries-recounted", Severity: Error, Proof: Lasting, Faults: []*Metric{c.externalQueries},
			Effect: "External hits/queries is too low, typically by half.",
			Cause:  "An asynchronous load is recorded twice, the second time without hits.", Link: vllmPR + "28585",
			Judge: func(o Observation) Verdict { return c.recounted(o, externalQueries) },
		}, {
			ID: "tiers-do-not-sum", Severity: Error, Faults: c.byTier[:],
			Effect: "The tier split is wrong; the difference shows as unattributed.",
			Cause:  "The per-tier counter misses or repeats hits.", Link: vllmPR + "56318",
			Judge: func(o Observation) Verdict {
				if !o.Has(c.byTier[:]...) {
					return unjudged(NotExported)
				}
				return equal(o.Values, formula{"the tiers", sum(c.byTier[:]...)}, formula{"local and external hits", sum(c.hits, c.externalHits)}, 0)
			},
		},
		c.sourcesSum("all sources", sum(c.computed, c.local, c.transferred), formula{"prompt tokens", sum(c.prompt)}),
		c.sourcesSum("cached sources", sum(c.local, c.transferred), formula{"cached tokens", sum(c.cached)}),
		{
			ID: "counters-not-wired", Severity: Warning, Faults: local,
			Effect: "Hits/queries shows nothing although the cache works.",
			Cause:  "The server exports vLLM's query and hit counters but never feeds them.", Link: pegainferPR + "814",
			Judge: func(o Observation) Verdict {
				if o.Off() || o.Get(c.externalQueries) > 0 && o.Get(c.local) == 0 {
					return unjudged("the device cache is not in use")
				}
				cached := sum(c.cached)
				if !o.Has(c.cached) {
					cached = sum(c.local, c.transferred)
				}
				return compare(o.Values, formula{"cached tokens", cached}, formula{"queries", sum(c.queries)},
					func(cached, queries float64) bool { return cached > 0 && queries == 0 })
			},
		},
		attributionKept(sum(c.byTier[Host:External]...), sum(c.byTier[External]),
			"vLLM files a connector's hits as unspecified when the connector's own split does not add up.", vllmPR+"56318"),
		{
			ID: "external-queries-include-local", Severity: Note,
			Effect: "External hits/queries is a share of all tokens here, not of local misses. tierstat's rates do not use it.",
			Cause:  "Older vLLM counts the whole prompt as an external query.", Link: vllmPR + "30522",
			Judge: func(o Observation) Verdict {
				hits := o.Get(c.hits)
				if hits == 0 || o.Get(c.externalQueries) == 0 {
					return unjudged("it takes both local hits and external queries")
				}
				return compare(o.Values, externalQueries, formula{"queries", sum(c.queries)},
					func(external, all float64) bool { return math.Abs(external-all) < 0.1*hits })
			},
		}}
}

func (c vllmCounters) sourcesSum(name string, sources Sum, total formula) Rule {
	return Rule{
		ID: "tiers-do-not-sum", Severity: Error, Faults: sources.Metrics(),
		Effect: "The split between device, external and computed is wrong.",
		Cause:  "The per-source counter misses or repeats tokens, as after a preemption in vLLM 0.16 to 0.19.", Link: vllmPR + "37460",
		Judge: func(o Observation) Verdict {
			if !o.Has(c.computed) || !o.Has(c.local) || !o.Has(c.transferred) {
				return unjudged(NotExported)
			}
			return equal(o.Values, formula{name, sources.minus(c.recomputed)}, total, 0)
		},
	}
}

// recounted looks for more admitted tokens than requests in flight and three aborts can explain.
func (c vllmCounters) recounted(o Observation, admitted formula) Verdict {
	switch {
	case !o.Has(c.prompt) || !o.Has(admitted.Metrics()...):
		return unjudged(NotExported)
	case o.Get(c.prompt) == 0 || admitted.Of(o.Values) == 0:
		return unjudged(noTraffic)
	}
	length := o.Signal(RequestTokens) / o.Signal(Requests)
	if !(length > 0) || math.IsInf(length, 0) {
		length = o.LargestStep(c.prompt)
	}
	running, waiting := OrZero(o.Signal(Running)), OrZero(o.Signal(Waiting))
	v := Verdict{Left: admitted.side(o.Values), Right: Side{"prompt tokens", o.Get(c.prompt)}}
	v.Allowed = 0.1*v.Right.Tokens + (running+waiting+3)*length
	gap := v.Left.Tokens - v.Right.Tokens
	v.Broken = gap > v.Allowed
	if v.Broken && running > 0 && waiting == 0 && !(o.Signal(Preemptions) > 0) && gap < o.Signal(DeviceCapacity) {
		return unjudged("a long prompt in flight could explain the gap")
	}
	if !v.Broken && gap > 0.1*v.Right.Tokens && length > v.Right.Tokens/4 {
		return unjudged("there are too few prompts or scrapes to tell the gap from a few aborts")
	}
	return v
}
