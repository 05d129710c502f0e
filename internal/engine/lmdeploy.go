package engine

func lmdeploy() *Engine {
	e := &Engine{
		Name:        "lmdeploy",
		prefixes:    []string{"lmdeploy:", "lmdeploy_"},
		modelLabels: []string{"model_name"},
		rankLabels:  []string{"engine"},
		GaugeCovers: "a span that the server does not state",
	}
	// prompt_tokens_total moves with each iteration; the histogram moves with cached_tokens_total.
	prompt, cached := e.signal(RequestTokens, "request_prompt_tokens_sum"), e.counter("cached_tokens")
	ledger := plainLedger("lmdeploy/request", "when a request finishes", Recipe{Prompt: sum(prompt), Cached: sum(cached)}, prompt, cached)
	e.Ledgers = []*Ledger{ledger}
	e.Rules = []Rule{cachedWithinPrompt(ledger, "A cached prefix is counted twice.", "", cached)}

	e.firstTokenHistogram()
	e.signal(Requests, "request_prompt_tokens_count")
	e.signal(Running, "num_requests_running")
	e.signal(Waiting, "num_requests_waiting")
	e.signal(HitGauge, "prefix_cache_hit_rate")
	e.signal(InUse, "gpu_cache_usage_perc")
	return e
}
