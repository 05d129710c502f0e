package engine

// trtllm has one stream for all ranks, because its request totals have no rank.
func trtllm() *Engine {
	e := &Engine{
		Name:        "trtllm",
		prefixes:    []string{"trtllm_", "trtllm:"},
		modelLabels: []string{"model_name"},
		GaugeCovers: "blocks since the server started, warm-up included",
		GaugeLink:   "https://github.com/NVIDIA/TensorRT-LLM/pull/12132",
	}
	prompt, cached := e.counter("prompt_tokens"), e.counter("prompt_cached_tokens")
	tier := func(pattern string) *Metric { return e.counter("prompt_cache_hit_tokens").where("cache_tier", pattern) }
	device, host, disk, other := tier("gpu"), tier("host"), tier("disk"), tier(".*")
	ledger := &Ledger{Name: "trtllm/request", Moment: "when a request finishes", Recipe: func(v, _ Values) *Recipe {
		split := v.Has(device, host, disk, other)
		if !v.Has(prompt) || !v.Has(cached) && !split {
			return nil
		}
		r := &Recipe{Prompt: sum(prompt), Cached: sum(cached)}
		if !v.Has(cached) {
			r.Cached = sum(device, host, disk, other)
		}
		if split {
			// The tiers move with each iteration, ahead of the totals, and need not add up to them.
			r.Estimated = true
			r.Tiers = [...]Sum{Device: sum(device), Host: sum(host), Disk: sum(disk), External: sum(other)}
		}
		return r
	}}
	e.Ledgers = []*Ledger{ledger}
	e.Rules = []Rule{cachedWithinPrompt(ledger, "A cached prefix is counted twice.", "", cached)}

	e.firstTokenHistogram()
	e.signal(Running, "num_requests_running")
	e.signal(Waiting, "num_requests_waiting")
	e.signal(HitGauge, "kv_cache_hit_rate")
	e.signal(BlockSize, "kv_cache_tokens_per_block")
	e.signal(InUse, "kv_cache_utilization")
	e.signal(StoredBytes, "kv_cache_offload_bytes")
	e.signal(LoadedBytes, "kv_cache_onboard_bytes")
	return e
}
