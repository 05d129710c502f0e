package probe

import (
	"fmt"
	"math"
	"slices"

	"tierstat/internal/engine"
	"tierstat/internal/figure"
	"tierstat/internal/text"
)

const (
	// firstTokens allows for a start-of-text token that every prompt shares.
	firstTokens = 2
	// smallestChunk bounds how often a server can round a prompt up to a page.
	smallestChunk = 512
)

// judge holds each ledger's account of a step against the responses.
func judge(step figure.ProbeStep, accounts []figure.Working, reusable, block float64) figure.ProbeStep {
	step.Outcome = figure.Passed
	fail := func(remark string) {
		if step.Outcome = figure.Failed; !slices.Contains(step.Remarks, remark) {
			step.Remarks = append(step.Remarks, remark)
		}
	}
	for _, account := range accounts {
		name, counted := account.Ledger.Name, account.Recipe.Apply(account.Rise)
		if i := slices.IndexFunc(step.Counted, func(c figure.Counted) bool { return c.Ledger == name }); i >= 0 {
			step.Counted[i].Add(counted)
		} else if !account.Off || counted.Prompt() > 0 { // with caching off, nothing is looked up
			step.Counted = append(step.Counted, figure.Counted{Ledger: name, Breakdown: counted})
		}
		for _, remark := range brokenRules(account.Rise) {
			fail(remark)
		}
	}
	requests := float64(step.Requests)
	if math.Abs(step.UsagePrompt-step.Sent) > firstTokens*requests {
		fail(fmt.Sprintf("the responses say %s prompt tokens where %s were sent", text.Count(step.UsagePrompt), text.Count(step.Sent)))
	}
	for _, c := range step.Counted {
		slack := 0.0
		if i := slices.IndexFunc(accounts, func(w figure.Working) bool { return w.Ledger.Name == c.Ledger }); accounts[i].Ledger.Rounds {
			slack = max(block, 1) * (requests + step.UsagePrompt/smallestChunk)
		}
		if math.Abs(c.Prompt()-step.UsagePrompt) > slack {
			fail(fmt.Sprintf("%s counts %s prompt tokens where the responses say %s%s",
				c.Ledger, text.Count(c.Prompt()), text.Count(step.UsagePrompt), diagnose(step, c.Prompt(), block)))
		}
		// A server may compute the last token of a wholly cached prompt again, and count it either way.
		counts := fmt.Sprintf("%s counts %s cached tokens", c.Ledger, text.Count(c.Cached()))
		switch blocks := reusable / block; {
		case math.Abs(c.Cached()-step.UsageCached) > requests:
			fail(counts + " where the responses say " + text.Count(step.UsageCached))
		case c.Cached() > reusable+firstTokens*requests:
			fail(fmt.Sprintf("%s, but only %s were sent before", counts, text.Count(reusable)))
		case math.IsNaN(step.UsageCached) && block > 2 && c.Cached() > firstTokens && math.Abs(c.Cached()-blocks) <= 1:
			fail(fmt.Sprintf("%s where %s were sent before: it counts blocks of %s", counts, text.Count(reusable), text.Count(block)))
		}
	}
	if reusable > 0 && !slices.ContainsFunc(step.Counted, func(c figure.Counted) bool { return c.Cached() > 0 }) {
		step.Remarks = append(step.Remarks, "nothing was reused: caching is off, a block is longer than the prompt, or another rank took the request")
	}
	return step
}

// lags reports whether a step fails on a ledger that may yet catch up with the responses.
func lags(step figure.ProbeStep) bool {
	return step.Outcome == figure.Failed && slices.ContainsFunc(step.Counted, func(c figure.Counted) bool {
		return c.Prompt() < step.UsagePrompt || c.Cached() < step.UsageCached
	})
}

// brokenRules applies the engine's own identities to a step, which nothing else disturbs.
func brokenRules(rise engine.Values) (remarks []string) {
	for _, rule := range rise.Engine().Rules {
		if rule.Severity != engine.Error {
			continue
		}
		if v := rule.Judge(engine.Observation{Values: rise, LargestStep: rise.Get}); v.Broken {
			remarks = append(remarks, fmt.Sprintf("%s: %s are %s and %s %s",
				rule.ID, v.Left.Name, text.Count(v.Left.Tokens), v.Right.Name, text.Count(v.Right.Tokens)))
		}
	}
	return remarks
}

func diagnose(step figure.ProbeStep, counted, block float64) string {
	switch requests := float64(step.Requests); {
	case counted == 0:
		return ": nothing feeds it"
	case counted == requests:
		return ": it counts requests"
	case block > 1 && math.Abs(counted-step.UsagePrompt/block) <= requests:
		return ": it counts blocks"
	case counted == 2*step.UsagePrompt:
		return ": it counts each prompt twice"
	case counted > step.UsagePrompt && step.Name == "long decode":
		return ": it grows while a request decodes"
	case counted > step.UsagePrompt && step.Requests > 1:
		return ": it counts a request again while that waits, or after a preemption"
	}
	return ""
}

// disturbance says why a step cannot be judged, given the moments before it, the step itself and the moments after.
func disturbance(step figure.ProbeStep, before, during, after figure.Row) string {
	switch requests := float64(step.Requests); {
	case during.Restarts > 0 || during.Gap:
		return "the server restarted or a scrape failed"
	case before.Prompt() > 0 || after.Prompt() > 0 && during.Prompt() > after.Prompt():
		return "the counters move without the probe: there is other traffic"
	case during.Load.Of(engine.Requests) > requests || during.Load.Of(engine.FirstTokens) > requests:
		return "the server handled more requests than the probe sent: there is other traffic"
	case step.Outcome == figure.Failed && (before.Load.Of(engine.Waiting) > 0 || before.Load.Of(engine.Running) > requests):
		return "other requests were in flight"
	}
	return ""
}
