package engine

// dynamo is the frontend. Dynamo's workers export their engine's own metrics.
func dynamo() *Engine {
	e := &Engine{Name: "dynamo", Overlaps: true, prefixes: []string{"dynamo_frontend_"}, modelLabels: []string{"model"}}
	prompt, cached := e.signal(RequestTokens, "input_sequence_tokens_sum"), e.counter("cached_tokens_sum")
	e.Ledgers = []*Ledger{plainLedger("dynamo/frontend", "as the frontend relays a response",
		Recipe{Prompt: sum(prompt), Cached: sum(cached)}, prompt, cached)}
	within := cachedWithinPrompt(e.Ledgers[0], "A worker reports more cached tokens than the prompt has.", "", cached)
	within.Proof = Repeated // the two may move at different moments of a response, so only their totals compare
	e.Rules = []Rule{within}
	e.firstTokenHistogram()
	e.signal(Requests, "input_sequence_tokens_count")
	return e
}
