package audit

import (
	"slices"

	"tierstat/internal/engine"
	"tierstat/internal/history"
)

// outcome is a rule's verdict on a run.
type outcome struct {
	engine.Verdict
	since history.Time
	// ofRise is set if the sides are rises since then, not totals.
	ofRise bool
}

// Doubts reports whether any rule looks broken on one scrape alone, which proves nothing yet.
func Doubts(level engine.Values) bool {
	seen := engine.Observation{Values: level, LargestStep: func(*engine.Metric) float64 { return 0 }}
	return slices.ContainsFunc(level.Engine().Rules, func(r engine.Rule) bool {
		return r.Faults != nil && r.Proof != engine.Changed && r.Judge(seen).Broken
	})
}

func (r *run) largestStep(m *engine.Metric) (step float64) {
	if len(r.readings) == 1 {
		return r.readings[0].Get(m)
	}
	for i := 1; i < len(r.readings); i++ {
		step = max(step, r.readings[i].Get(m)-r.readings[i-1].Get(m))
	}
	return step
}

// prove judges a rule on every reading of a run, and weighs the verdicts.
func (r *record) prove(rule engine.Rule, on *run) outcome {
	if rule.Proof == engine.Changed {
		return r.proveChange(rule, on)
	}
	steps := map[*engine.Metric]float64{}
	largestStep := func(m *engine.Metric) float64 {
		if _, known := steps[m]; !known {
			steps[m] = on.largestStep(m)
		}
		return steps[m]
	}
	verdicts := make([]engine.Verdict, len(on.readings))
	judged := 0
	for i, reading := range on.readings {
		verdicts[i] = rule.Judge(engine.Observation{Values: reading.Values, LargestStep: largestStep})
		if verdicts[i].Unjudged == "" {
			judged++
		}
	}
	last := outcome{Verdict: verdicts[len(verdicts)-1]}
	for first := 0; first < len(verdicts); first++ {
		end := first
		for end < len(verdicts) && verdicts[end].Broken {
			end++
		}
		// In files that have fewer than three, or cannot be torn, the last one will do.
		lastWillDo := r.Origin != history.Scraped && (r.Origin == history.Log || rule.Proof == engine.Lasting || judged < inARow)
		enough := hasRow(on.readings[first:end]) || end > first && end == len(verdicts) && lastWillDo
		if enough && (rule.Proof != engine.Lasting || neverCloses(verdicts[end-1:])) {
			if last.Broken {
				end = len(verdicts)
			}
			return outcome{Verdict: verdicts[end-1], since: on.readings[first].at}
		}
		first = end
	}
	if rule.Proof == engine.Bounded {
		if rise, broken := r.proveOnRise(rule, on.readings); broken {
			return rise
		}
	}
	if last.Broken {
		last.Verdict = engine.Verdict{Unjudged: "it is broken only in the last scrapes, which may be torn; watch for longer"}
	}
	return last
}

// hasRow reports whether the readings hold three scrapes in a row.
func hasRow(readings []reading) bool {
	for i := inARow - 1; i < len(readings); i++ {
		if readings[i].follows && readings[i-1].follows {
			return true
		}
	}
	return false
}

// neverCloses tells a recount, whose gap stays, from a long prompt, whose gap closes at its first token.
func neverCloses(verdicts []engine.Verdict) bool {
	return !slices.ContainsFunc(verdicts, func(v engine.Verdict) bool {
		return v.Unjudged == "" && v.Left.Tokens-v.Right.Tokens <= verdicts[0].Allowed
	})
}

// proveOnRise finds a broken inequality that a long sound history hides. Either
// end of a rise may be torn, so every pairing of three scrapes at each must show it.
func (r *record) proveOnRise(rule engine.Rule, readings []reading) (result outcome, broken bool) {
	n := inARow
	if r.Origin != history.Scraped {
		n = min(n, len(readings)/2)
	}
	allBroken := func(starts, ends []reading) bool {
		for _, end := range ends {
			for _, start := range slices.Backward(starts) {
				if result = (outcome{rule.Judge(engine.Observation{Values: end.Since(start.Values)}), start.at, true}); !result.Broken {
					return false
				}
			}
		}
		return true
	}
	if n == 0 || len(readings) < 2*n {
		return result, false
	}
	if allBroken(readings[:n], readings[len(readings)-n:]) {
		return result, true
	}
	for i := inARow; i+inARow <= len(readings); i++ {
		if starts, ends := readings[i-inARow:i], readings[i:i+inARow]; hasRow(starts) && hasRow(ends) && allBroken(starts, ends) {
			return result, true
		}
	}
	return result, false
}

// proveChange compares the end of a run with its earlier readings, and with the stream before its restart.
func (r *record) proveChange(rule engine.Rule, on *run) outcome {
	end := on.readings[len(on.readings)-1]
	best := outcome{Verdict: rule.Judge(engine.Observation{Values: end.Since(end.Values), Past: end.Values})}
	for _, earlier := range r.runs[:slices.Index(r.runs, on)] {
		if earlier.scope != on.scope {
			continue
		}
		if v := rule.Judge(engine.Observation{Values: end.Values, Past: earlier.readings[len(earlier.readings)-1].Values}); v.Broken {
			best = outcome{Verdict: v, since: on.readings[0].at}
		}
	}
	for _, past := range on.readings {
		if v := rule.Judge(engine.Observation{Values: end.Since(past.Values), Past: past.Values}); v.Broken {
			best = outcome{v, past.at, true}
		}
	}
	return best
}
