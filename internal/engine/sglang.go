package engine

const sglangPR = "https://github.com/sgl-project/sglang/pull/"

// The series that "Prefill batch" log lines are added up into.
const (
	// LogTokens has a "mode" label: input, device_hit, host_hit, storage_hit or unattributed.
	LogTokens = "sglang:log_tokens_total"
	// LogStrayTokens counts lines whose tier fields do not add up. Its "field" label is
	// "repeated" on lines without cached tokens, else "tiers", "cached" and their "difference".
	LogStrayTokens = "sglang:log_stray_tokens_total"
)

func sglang() *Engine {
	e := &Engine{
		Name:        "sglang",
		Lazy:        true,
		prefixes:    []string{"sglang:", "sglang_"},
		modelLabels: []string{"model_name"},
		rankLabels:  []string{"worker_addr", "dp_rank"},
		roleLabel:   "engine_type",
		copyLabels:  []string{"tp_rank", "pp_rank", "moe_ep_rank", "attn_cp_rank"},
		gaugeCopies: []string{"priority"}, // the series without a priority is the total of the others
		GaugeCovers: "only the last prefill batch, or the time since the server started in early releases",
		GaugeLink:   "https://github.com/sgl-project/sglang/issues/5625",
	}
	realtimeCached := e.counter("realtime_tokens").where("mode", "prefill_cache")
	sglangSignals(e)
	sglangPrefill(e, realtimeCached)
	sglangRequest(e, realtimeCached)
	sglangLog(e)
	return e
}

func sglangPrefill(e *Engine, realtimeCached *Metric) {
	mode := func(pattern string) *Metric { return e.counter("prefill_effective_tokens").where("mode", pattern) }
	input, device, host, storage, other := mode("input"), mode("device_hit"), mode("host_hit"), mode("storage_hit"), mode(".*")
	hits := sum(device, host, storage, other)
	ledger := plainLedger("sglang/prefill", "with each prefill batch", Recipe{
		Prompt: sum(input).plus(hits), Cached: hits,
		Tiers: [...]Sum{Device: sum(device), Host: sum(host), External: sum(storage)},
	}, input, device)
	ledger.Rounds = true
	e.Ledgers = append(e.Ledgers, ledger)
	e.Rules = append(e.Rules, Rule{
		ID: "tiers-do-not-sum", Severity: Error, Faults: hits.Metrics(), NoteInExports: true,
		Effect: "The outer tiers, and so the hit rate, are too high.",
		Cause:  "Host or storage is credited for a load that was declined.", Link: sglangPR + "37503",
		Judge: func(o Observation) Verdict {
			if !o.Has(input) {
				return unjudged(NotExported)
			}
			return atMost(o.Values, formula{"the tiers", hits}, formula{"cached prefill tokens", sum(realtimeCached)})
		},
	})
}

func sglangRequest(e *Engine, realtimeCached *Metric) {
	prompt, uncached := e.counter("prompt_tokens"), e.counter("uncached_prompt_tokens_histogram_sum")
	source := func(pattern string) *Metric { return e.counter("cached_tokens").where("cache_source", pattern) }
	device, host, disk, storage, unnamed := source("device"), source("host"), source("storage_HiCacheFile"), source("storage.*"), source(".*")
	named := sum(device, host, disk, storage)
	cached := named.plus(sum(unnamed))
	ledger := &Ledger{Name: "sglang/request", Moment: "when a request finishes", Recipe: func(v, _ Values) *Recipe {
		// A server that has finished no request has no counters yet, but a recent one tells its capacity.
		unused := v.Signal(DeviceCapacity) > 0 && !v.Has(realtimeCached) && !v.Has(cached.Metrics()...) && !v.Has(prompt)
		tooOld := !v.Has(cached.Metrics()...) && !v.Has(uncached, realtimeCached) && v.Signal(HitGauge) > 0
		if tooOld || !v.Has(prompt) && !unused {
			return nil
		}
		r := &Recipe{Prompt: sum(prompt), Cached: cached, Placeholder: unused}
		if v.Has(named.Metrics()...) || !v.Has(unnamed) {
			r.Tiers = [...]Sum{Device: sum(device), Host: sum(host), Disk: sum(disk), External: sum(storage)}
		}
		return r
	}}
	e.Ledgers = append(e.Ledgers, ledger)

	lost := attributionKept(named, sum(unnamed), "With several tokenizer workers, SGLang before 0.5.13 drops the tier split.", sglangPR+"26590")
	neverNamed := lost
	neverNamed.Proof = Repeated
	neverNamed.Judge = func(o Observation) Verdict {
		if !(o.Signal(HostCapacity) > 0) {
			return unjudged("the server has no host cache")
		}
		v := Verdict{Left: Side{"hits without a tier", o.Get(unnamed)}, Right: Side{"hits with a tier", named.Of(o.Values)}}
		v.Broken = v.Left.Tokens > v.Right.Tokens
		return v
	}
	e.Rules = append(e.Rules, lost, neverNamed,
		cachedWithinPrompt(ledger, "A decode node with a radix cache counts the prefix twice.", sglangPR+"25973", cached.Metrics()...),
		Rule{
			ID: "tiers-do-not-sum", Severity: Error, Faults: cached.Metrics(), NoteInExports: true,
			Effect: "The tier split, and so the hit rate, differs from what the requests were told.",
			Cause:  "Host or storage is credited for a load that was declined, or a split is lost.", Link: sglangPR + "37503",
			Judge: func(o Observation) Verdict {
				if !o.Has(uncached) || !o.Has(prompt) {
					return unjudged(NotExported)
				}
				// The split is fixed at a request's first chunk, so a retraction leaves a small difference.
				return equal(o.Values, formula{"the tiers", cached}, formula{"prompt less uncached tokens", sum(prompt).minus(uncached)}, 0.005)
			},
		})
}

func sglangLog(e *Engine) {
	mode := func(name string) *Metric { return e.counter("log_tokens").where("mode", name) }
	input, device, host, storage, unnamed := mode("input"), mode("device_hit"), mode("host_hit"), mode("storage_hit"), mode("unattributed")
	stray := func(name string) *Metric { return e.counter("log_stray_tokens").where("field", name) }
	repeated, strayTiers, strayCached, difference := stray("repeated"), stray("tiers"), stray("cached"), stray("difference")
	cached := sum(device, host, storage, unnamed)
	e.Ledgers = append(e.Ledgers, &Ledger{Name: "sglang/log", Moment: "with each prefill batch", Recipe: func(v, _ Values) *Recipe {
		if !v.Has(input) {
			return nil
		}
		r := &Recipe{Prompt: sum(input).plus(cached), Cached: cached}
		for t, m := range map[Tier]*Metric{Device: device, Host: host, External: storage} {
			if v.Has(m) {
				r.Tiers[t] = sum(m)
			}
		}
		return r
	}})
	withTierFields := func(judge func(Values) Verdict) func(Observation) Verdict {
		return func(o Observation) Verdict {
			if !o.Has(device) {
				return unjudged("it takes a log with per-tier fields")
			}
			return judge(o.Values)
		}
	}
	e.Rules = append(e.Rules, Rule{
		ID: "tier-split-repeated", Severity: Error, Faults: []*Metric{repeated},
		Effect: "Adding up the log's tier fields overcounts. tierstat leaves the repeats out.",
		Cause:  "Chunked prefill repeats the first chunk's split on every later chunk.", Link: sglangPR + "26976",
		Judge: withTierFields(func(v Values) Verdict {
			return Verdict{Broken: v.Get(repeated) > 0, Left: Side{"tier fields", v.Get(repeated)}, Right: Side{"cached tokens on those lines", 0}}
		}),
	}, Rule{
		ID: "tiers-do-not-sum", Severity: Error, Faults: []*Metric{device, host, storage},
		Effect: "The cached tokens of those lines count as unattributed.",
		Cause:  "A batch's tier fields include the split of an earlier chunk.", Link: sglangPR + "26976",
		Judge: withTierFields(func(v Values) Verdict {
			return Verdict{Broken: v.Get(difference) > 0, Left: Side{"tier fields", v.Get(strayTiers)}, Right: Side{"cached tokens on those lines", v.Get(strayCached)}}
		}),
	})
}

func sglangSignals(e *Engine) {
	e.firstTokenHistogram()
	e.declare(Info, "cache_config_info", true)
	e.signal(Running, "num_running_reqs")
	e.signal(Waiting, "num_queue_reqs")
	e.signal(HitGauge, "cache_hit_rate")
	e.signal(BlockSize, "page_size")
	e.signal(DeviceCapacity, "max_total_num_tokens")
	e.signal(InUse, "token_usage")
	e.signal(DeviceHeld, "kv_used_tokens")
	e.signal(DeviceReusable, "kv_evictable_tokens")
	e.signal(HostCapacity, "hicache_host_total_tokens").Essential = true
	e.signal(HostHeld, "hicache_host_used_tokens")
	e.signal(Preemptions, "num_retracted_requests")
	e.signal(Requests, "prompt_tokens_histogram_count")
	e.signal(RequestTokens, "prompt_tokens_histogram_sum")
	e.signal(Generated, "generation_tokens")
	e.signal(StoredBytes, "hicache_backup_bytes")
	e.signal(StoreSeconds, "hicache_backup_duration_seconds_sum")
	e.signal(StoredTokens, "hicache_backup_tokens").where("pool", "kv|")
	e.signal(LoadedBytes, "load_back_bytes")
	e.signal(LoadSeconds, "load_back_duration_seconds_sum")
	e.signal(LoadedTokens, "load_back_tokens").where("pool", "kv|")
	e.signal(OuterStoredTokens, "backuped_tokens")
	e.signal(OuterLoadedTokens, "prefetched_tokens")
}
