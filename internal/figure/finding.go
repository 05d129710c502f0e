package figure

import (
	"cmp"
	"slices"

	"tierstat/internal/engine"
	"tierstat/internal/history"
)

// Finding is a broken accounting rule or a piece of advice, with its evidence.
type Finding struct {
	Rule     string
	Severity engine.Severity
	Group
	Message string
	// Left and Right are the two sides of a rule; advice has none.
	Left, Right engine.Side
	// Since is the first scrape looked at that shows it, if its time is known.
	Since               history.Time
	Effect, Cause, Link string
	Faults              []Fault
}

// Fault says which counters cannot be trusted, and when.
type Fault struct {
	Scope engine.Scope
	Span  history.Span
	// Metrics is nil when all of the target's counters are affected.
	Metrics []*engine.Metric
}

// Check is a rule that found nothing on a target.
type Check struct {
	Rule, Target string
	// Unjudged is why the rule could not be applied; empty if it held.
	Unjudged string
}

// Audit is the outcome of every rule.
type Audit struct {
	Findings []Finding
	Checks   []Check
}

// Sort puts the most serious findings first.
func (a *Audit) Sort() {
	slices.SortStableFunc(a.Findings, func(x, y Finding) int {
		return cmp.Or(cmp.Compare(y.Severity, x.Severity), x.Compare(y.Group), cmp.Compare(x.Rule, y.Rule))
	})
}

// Failed reports whether any finding is an error.
func (a Audit) Failed() bool {
	return slices.ContainsFunc(a.Findings, func(f Finding) bool { return f.Severity == engine.Error })
}

// Working shows how the streams that share a ledger got their figures.
type Working struct {
	Ledger *engine.Ledger
	Why    string
	Recipe *engine.Recipe
	Rise   engine.Values
	// Off is set if the server says that prefix caching is disabled.
	Off bool
	// Targets are those whose streams are added up here.
	Targets []string
	// Narrowed says how external tokens were given a place, if they were.
	Narrowed string
	// ExternalTier is the targets' setting, if that is how.
	ExternalTier string
}
