// Package advice says in plain words what a fleet's figures suggest. It never changes one.
package advice

import (
	"fmt"

	"tierstat/internal/engine"
	"tierstat/internal/figure"
	"tierstat/internal/text"
)

// enoughTokens is the least traffic from which a pattern is worth mentioning.
const enoughTokens = 5000

// For gives the advice on rows by stream, read with their load.
func For(streams []figure.Row) []figure.Finding {
	var findings []figure.Finding
	for _, row := range streams {
		for _, advise := range []func(figure.Row) *figure.Finding{cachingOff, neverRead, smallHost, shortPrompts, looksLikeDecode} {
			if f := advise(row); f != nil {
				findings = append(findings, *f)
			}
		}
	}
	return append(findings, coldReplicas(streams)...)
}

func note(rule string, row figure.Row, message, effect, cause string) *figure.Finding {
	return &figure.Finding{
		Rule: rule, Severity: engine.Note, Group: figure.Group{Target: row.Target, Model: row.Model, Rank: row.Rank},
		Message: message, Effect: effect, Cause: cause,
	}
}

func cachingOff(row figure.Row) *figure.Finding {
	if row.State != figure.Off {
		return nil
	}
	message := "Prefix caching is off."
	if row.Prompt() > 0 {
		message = fmt.Sprintf("Prefix caching is off: all %s prompt tokens were computed.", text.Count(row.Prompt()))
	}
	return note("caching-off", row, message, "There is no hit rate. Metrics cannot tell whether this workload has prefixes to reuse.",
		"The server was started without it; vLLM's flag is --enable-prefix-caching.")
}

func neverRead(row figure.Row) *figure.Finding {
	for _, link := range figure.Links {
		written := link.Stored.Amount(row.Load)
		if row.State != figure.OK || row.Prompt() < enoughTokens || !link.Stored.Moved(row.Load) || link.Loaded.Moved(row.Load) {
			continue
		}
		if link.Inner == engine.Device && row.Cached() > engine.OrZero(row.Tokens(engine.Device)) {
			continue
		}
		cause := "Either nothing that left the inner tier was asked for again, or the tier cannot be read. Metrics cannot tell which: replay an evicted prompt."
		if capacity := row.Load.Of(engine.DeviceCapacity); row.Tokens(engine.Computed) < capacity {
			cause = fmt.Sprintf("The %s tokens computed so far fit in the device's %s, so there may have been no need to read it yet.",
				text.Count(row.Tokens(engine.Computed)), text.Count(capacity))
		}
		return note("tier-never-read", row,
			fmt.Sprintf("The %s tier is written but never read: %s stored and nothing loaded, over %s prompt tokens.", link.Outer, written, text.Count(row.Prompt())),
			"This offload costs bandwidth and has saved no computing.", cause)
	}
	return nil
}

func smallHost(row figure.Row) *figure.Finding {
	host, device := row.Load.Of(engine.HostCapacity), row.Load.Of(engine.DeviceCapacity)
	if !(host > 0 && host < device) {
		return nil
	}
	return note("host-smaller-than-device", row,
		fmt.Sprintf("The host tier holds %s tokens and the device %s.", text.Count(host), text.Count(device)),
		"The host can hold little that the device does not. Metrics cannot tell the hit rate at another size: try one and compare.",
		"The host pool is set too small; in SGLang, raise --hicache-ratio or --hicache-size.")
}

func shortPrompts(row figure.Row) *figure.Finding {
	length, block := row.Load.Ratio(engine.RequestTokens, engine.Requests), row.Load.Of(engine.BlockSize)
	if row.State != figure.OK || row.Cached() != 0 || !(length <= block) {
		return nil
	}
	return note("prompts-shorter-than-block", row,
		fmt.Sprintf("There are no hits, and prompts average %s tokens while a block holds %s.", text.Count(length), text.Count(block)),
		"0% is correct here: only whole blocks are reused. Metrics cannot tell whether the prompts share a prefix.",
		"Hybrid models get very large blocks. Use longer shared prefixes or a smaller block size.")
}

func looksLikeDecode(row figure.Row) *figure.Finding {
	received := engine.OrZero(row.Tokens(engine.P2P)) + engine.OrZero(row.Tokens(engine.External))
	missed := row.Reached(engine.Host)
	if row.Role != "" || row.Engine != "vllm" || row.State != figure.OK || missed < enoughTokens || received < 0.98*missed {
		return nil
	}
	return note("looks-like-decode", row,
		fmt.Sprintf("This looks like a decode node: %s of the %s tokens that missed its device came from elsewhere.", text.Count(received), text.Count(missed)),
		"If it is, totals count its prompts twice and its transfers as hits. Metrics cannot tell a transfer from a fully warm cache.",
		"No role is set. If it decodes for a prefill node, give the target role: decode.")
}

// coldReplicas finds a stream whose hit rate is under half that of its peers, and 20 points below.
func coldReplicas(streams []figure.Row) []figure.Finding {
	type pool struct{ model, role string }
	totals := map[pool]engine.Breakdown{}
	sound := func(r figure.Row) bool {
		return r.State == figure.OK && !r.Suspect && r.Role != engine.Decode && !engine.Overlaps(r.Engine)
	}
	for _, row := range streams {
		if total := totals[pool{row.Model, row.Role}]; sound(row) {
			total.Add(row.Breakdown)
			totals[pool{row.Model, row.Role}] = total
		}
	}
	var findings []figure.Finding
	for _, row := range streams {
		total := totals[pool{row.Model, row.Role}]
		others := total.Prompt() - row.Prompt()
		peers := (total.Cached() - row.Cached()) / others
		if !sound(row) || min(row.Prompt(), others) < enoughTokens || row.HitRate() > min(peers/2, peers-0.2) {
			continue
		}
		cause := "Metrics cannot tell whether the router sends it fresh prefixes or its cache is smaller."
		if row.Restarts > 0 {
			cause = "It restarted in this range and is warming up."
		}
		findings = append(findings, *note("cold-replica", row,
			fmt.Sprintf("Its hit rate is %s while its peers reach %s.", text.Percent(row.HitRate()), text.Percent(peers)),
			fmt.Sprintf("It computed %s of its %s prompt tokens.", text.Count(row.Tokens(engine.Computed)), text.Count(row.Prompt())), cause))
	}
	return findings
}

// MayHaveStartedWarm reports whether a run began in the row's range, on a cache that could hold something.
func MayHaveStartedWarm(row figure.Row) bool {
	outer := row.Cached() - engine.OrZero(row.Tokens(engine.Device)) - engine.OrZero(row.Tokens(engine.Unattributed))
	return row.Span.From != 0 && row.HitRate() > 0 && !row.Suspect && row.Role != engine.Decode && looksLikeDecode(row) == nil &&
		!row.Load.BusyAtStart && (row.Load.PriorPrompt > 0 || outer > 0)
}

// StartedWarm looks at the first traffic of a run.
func StartedWarm(row figure.Row, steps []figure.Row) []figure.Finding {
	for _, first := range steps {
		if first.State != figure.OK {
			continue
		}
		inherited := row.Load.PriorPrompt > 0 || first.Tokens(engine.Device) < first.Cached()/2
		if !inherited || first.Prompt() > row.Prompt()/2 || first.HitRate() < max(0.5, 0.9*row.HitRate()) {
			return nil
		}
		f := note("started-warm", row,
			fmt.Sprintf("The run started warm: %s of its first %s prompt tokens were cached, after %s that the server had seen before.",
				text.Percent(first.HitRate()), text.Count(first.Prompt()), text.Count(row.Load.PriorPrompt)),
			"A benchmark that should start cold looks better than it is. Metrics cannot tell old entries from prefixes that the first requests share.",
			"The cache was not reset. Host and disk tiers can outlive a reset of the device cache, and a restart.")
		f.Since = first.Span.From
		return []figure.Finding{*f}
	}
	return nil
}
