package figure

import "tierstat/internal/engine"

// ProbeOutcome is how a step of a probe came out.
type ProbeOutcome string

// A step is inconclusive when other traffic may have moved the counters.
const (
	Passed       ProbeOutcome = "pass"
	Failed       ProbeOutcome = "fail"
	Inconclusive ProbeOutcome = "inconclusive"
)

// ProbeStep is a known workload, and what the server made of it. What it did not say is NaN.
type ProbeStep struct {
	Name                           string
	Requests                       int
	Sent, UsagePrompt, UsageCached float64
	Counted                        []Counted
	Outcome                        ProbeOutcome
	Remarks                        []string
}

// Counted is one ledger's account of a step.
type Counted struct {
	Ledger string
	engine.Breakdown
}
