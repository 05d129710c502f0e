package engine

import "math"

// Severity ranks findings.
type Severity int

// Only an error fails an audit.
const (
	Note Severity = iota
	Warning
	Error
)

func (s Severity) String() string { return [...]string{"note", "warning", "error"}[s] }

// Proof is what it takes for a broken comparison to count as a fault.
type Proof int

const (
	// Repeated needs three scrapes in a row, because one scrape can be torn.
	Repeated Proof = iota
	// Bounded is Repeated for an inequality, which must hold for a rise as well.
	Bounded
	// Lasting needs a gap between two ledgers that later scrapes never close.
	Lasting
	// Changed compares a stream with its own past.
	Changed
)

// Rule is one accounting identity of an engine. Several may share an ID.
type Rule struct {
	ID       string
	Severity Severity
	Proof    Proof
	Judge    func(Observation) Verdict
	// Faults are the counters that cannot be trusted when the rule is broken.
	Faults []*Metric
	// NoteInExports is set where a benchmark export can break the rule on a sound server.
	NoteInExports       bool
	Effect, Cause, Link string
}

// Observation is what a rule is judged on.
type Observation struct {
	Values
	// Past is set for Changed rules; Values then hold the rise since.
	Past Values
	// LargestStep is a counter's largest rise between two of the scrapes looked at.
	LargestStep func(*Metric) float64
}

// Side is one side of a comparison, in tokens.
type Side struct {
	Name   string
	Tokens float64
}

// Verdict is a rule's outcome on one observation.
type Verdict struct {
	Broken bool
	// Unjudged says why the rule could not be applied.
	Unjudged    string
	Left, Right Side
	// Allowed is the excess of Left over Right that a sound server could show.
	Allowed float64
}

func unjudged(why string) Verdict { return Verdict{Unjudged: why} }

// NotExported is the least telling reason for leaving a rule unjudged.
const NotExported = "the server does not export these counters"

const noTraffic = "the counters have not moved"

// formula is a named side of a rule.
type formula struct {
	name string
	Sum
}

func (f formula) side(v Values) Side { return Side{f.name, f.Of(v)} }

func compare(v Values, left, right formula, broken func(l, r float64) bool) Verdict {
	if !v.Has(right.Metrics()...) {
		return unjudged(NotExported)
	}
	verdict := Verdict{Left: left.side(v), Right: right.side(v)}
	if verdict.Left.Tokens == 0 && verdict.Right.Tokens == 0 {
		return unjudged(noTraffic)
	}
	verdict.Broken = broken(verdict.Left.Tokens, verdict.Right.Tokens)
	return verdict
}

func atMost(v Values, left, right formula) Verdict {
	return compare(v, left, right, func(l, r float64) bool { return l-r >= 1 })
}

// equal allows the sides to differ by that share of the right one.
func equal(v Values, left, right formula, tolerance float64) Verdict {
	return compare(v, left, right, func(l, r float64) bool { return math.Abs(l-r) >= 1+tolerance*math.Abs(r) })
}

// cachedWithinPrompt holds a ledger's cached tokens against its prompt tokens.
func cachedWithinPrompt(l *Ledger, cause, link string, faults ...*Metric) Rule {
	return Rule{
		ID: "cached-exceeds-prompt", Severity: Error, Proof: Bounded, Faults: faults,
		Effect: "The hit rate of " + l.Name + " passes 100% and its computed tokens are negative.",
		Cause:  cause, Link: link,
		Judge: func(o Observation) Verdict {
			r := l.Recipe(o.Values, o.Values)
			if r == nil {
				return unjudged(NotExported)
			}
			return atMost(o.Values, formula{"cached tokens", r.Cached}, formula{"prompt tokens", r.Prompt})
		},
	}
}

// attributionKept fires when hits that used to name their tier nearly all stop doing so.
func attributionKept(named, unnamed Sum, cause, link string) Rule {
	return Rule{
		ID: "attribution-lost", Severity: Warning, Proof: Changed,
		Effect: "The overall hit rate holds, but the named tiers show less than they serve.",
		Cause:  cause, Link: link,
		Judge: func(o Observation) Verdict {
			if named.Of(o.Past) == 0 {
				return unjudged("the server has not named a tier for a hit")
			}
			v := Verdict{
				Left:  Side{"later hits without a tier", unnamed.Of(o.Values)},
				Right: Side{"later hits with a tier", named.Of(o.Values)},
			}
			// A handful of unnamed hits is normal, so the loss must be sizeable beside the past.
			sizeable := v.Left.Tokens > min(0.05*named.Of(o.Past), 50_000)
			v.Broken = unnamed.Of(o.Past) < 0.05*named.Of(o.Past) && sizeable && v.Left.Tokens > 9*v.Right.Tokens
			return v
		},
	}
}
