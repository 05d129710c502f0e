package engine

func llamacpp() *Engine {
	e := &Engine{Name: "llamacpp", prefixes: []string{"llamacpp:", "llamacpp_"}, modelLabels: []string{"model"}}
	// Unlike every other engine's, this prompt counter leaves the cached tokens out.
	computed, cached := e.counter("prompt_tokens"), e.counter("prompt_tokens_cached")
	e.Ledgers = []*Ledger{plainLedger("llamacpp/prompt", "when a prompt is processed",
		Recipe{Prompt: sum(computed, cached), Cached: sum(cached)}, computed, cached)}
	e.signal(Running, "requests_processing")
	e.signal(Waiting, "requests_deferred")
	return e
}
