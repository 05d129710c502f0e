// Package figure holds the results that queries give and that reports and the dashboard show.
package figure

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"tierstat/internal/engine"
	"tierstat/internal/history"
)

// State says whether a row has hit rates, and why not.
type State int

// A group takes the highest state among its members.
const (
	Down State = iota
	Unsupported
	GaugeOnly
	Off
	Idle
	OK
)

func (s State) String() string {
	return [...]string{"down", "unsupported", "gauge-only", "off", "idle", "ok"}[s]
}

// By is a way to group streams into rows.
type By string

// The groupings.
const (
	ByFleet  By = "fleet"
	ByModel  By = "model"
	ByRole   By = "role"
	ByTarget By = "target"
	ByStream By = "stream"
	ByPhase  By = "phase"
)

// Group names a row. As a filter, its empty fields match anything.
type Group struct{ Target, Model, Rank, Engine, Role string }

// None is the filter for streams that have no model or no role.
const None = "(none)"

// Filter passes the members of the row that g names under a grouping.
func (g Group) Filter(by By) Group {
	switch by {
	case ByModel:
		g.Model = cmp.Or(g.Model, None)
	case ByRole:
		g.Role = cmp.Or(g.Role, None)
	default:
	}
	return g
}

// Matches reports whether o passes g as a filter.
func (g Group) Matches(o Group) bool {
	is := func(want, got string) bool { return want == "" || want == cmp.Or(got, None) }
	return is(g.Target, o.Target) && is(g.Model, o.Model) && is(g.Rank, o.Rank) && is(g.Engine, o.Engine) && is(g.Role, o.Role)
}

// With narrows the filter g by the fields that o has.
func (g Group) With(o Group) Group {
	return Group{cmp.Or(o.Target, g.Target), cmp.Or(o.Model, g.Model), cmp.Or(o.Rank, g.Rank), cmp.Or(o.Engine, g.Engine), cmp.Or(o.Role, g.Role)}
}

// Compare orders groups by name.
func (g Group) Compare(o Group) int {
	return cmp.Or(cmp.Compare(g.Target, o.Target), cmp.Compare(g.Model, o.Model),
		cmp.Compare(len(g.Rank), len(o.Rank)), cmp.Compare(g.Rank, o.Rank), cmp.Compare(g.Role, o.Role), cmp.Compare(g.Engine, o.Engine))
}

// Label is a short name for the group, or empty for the whole fleet.
func (g Group) Label() string {
	rank := ""
	if g.Rank != "" {
		rank = "#" + g.Rank
	}
	name := cmp.Or(g.Target, g.Model, g.Role) + " " + rank
	if engine.Overlaps(g.Engine) {
		name += " " + g.Engine
	}
	return strings.Join(strings.Fields(name), " ")
}

// Row is the figures of one group over one range.
type Row struct {
	// Span has a zero end where no source gave the time.
	Span  history.Span
	Phase string
	// Key is what the row was grouped by; Group also holds what its members have in common.
	Key Group
	Group
	Ledger                  string
	State                   State
	Suspect, Estimated, Gap bool
	engine.Breakdown
	// Observed runs between the samples that the tokens come from; Silent of it went unwatched.
	Observed  history.Span
	Silent    time.Duration
	Restarts  int
	Good, Due float64
	// Gauge is a gauge-only server's own hit rate, and GaugeCovers what it measures.
	Gauge       float64
	GaugeCovers string
	// Targets counts the members, those that have departed included.
	Targets int
	Health
	// Streams that repeat the members' tokens, and so were left out.
	DecodeLeftOut, OverlapsLeftOut int
	// Load is set if it was asked for.
	Load *Load
}

// AddStream merges in another stream of the same target and range.
func (r *Row) AddStream(o Row) {
	r.merge(o)
	r.Restarts = max(r.Restarts, o.Restarts)
}

// Add merges in a row of other targets, or of another range.
func (r *Row) Add(o Row) {
	r.merge(o)
	r.Restarts += o.Restarts
	r.Good, r.Due = r.Good+o.Good, r.Due+o.Due
	r.Targets, r.Health = r.Targets+o.Targets, r.Plus(o.Health)
}

func (r *Row) merge(o Row) {
	switch {
	case r.Engine == "":
		r.Model, r.Rank, r.Role = o.Model, o.Rank, o.Role
	case o.Engine != "":
		r.Model, r.Rank, r.Role = same(r.Model, o.Model), same(r.Rank, o.Rank), same(r.Role, o.Role)
	}
	r.Target = same(r.Target, o.Target)
	r.Engine, r.Ledger = JoinWords(r.Engine, o.Engine), JoinWords(r.Ledger, o.Ledger)
	r.Span.From = min(r.Span.From, o.Span.From)
	if o.Span.To == 0 || r.Span.To != 0 && o.Span.To > r.Span.To {
		r.Span.To = o.Span.To
	}
	switch {
	case o.State > r.State:
		r.Gauge, r.GaugeCovers = o.Gauge, o.GaugeCovers
	case o.State == GaugeOnly:
		r.Gauge = math.NaN() // rates are never averaged
	}
	r.State = max(r.State, o.State)
	r.Breakdown.Add(o.Breakdown)
	if r.State == Idle && r.Prompt() > 0 {
		r.State = Off // all of its traffic went to members without a cache
	}
	r.Suspect, r.Estimated, r.Gap = r.Suspect || o.Suspect, r.Estimated || o.Estimated, r.Gap || o.Gap
	if r.Observed == (history.Span{}) || o.Observed != (history.Span{}) && o.Silent < r.Silent {
		r.Silent = o.Silent
	}
	r.Observed = r.Observed.Join(o.Observed)
	r.DecodeLeftOut, r.OverlapsLeftOut = r.DecodeLeftOut+o.DecodeLeftOut, r.OverlapsLeftOut+o.OverlapsLeftOut
	r.Load = r.Load.Plus(o.Load)
}

func same(a, b string) string {
	if a != b {
		return ""
	}
	return a
}

// JoinWords returns the sorted union of two space-separated lists.
func JoinWords(a, b string) string {
	if a == b || b == "" || a == "" {
		return cmp.Or(a, b)
	}
	words := strings.Fields(a + " " + b)
	slices.Sort(words)
	return strings.Join(slices.Compact(words), " ")
}

// ratio is NaN unless the row has hit rates.
func (r Row) ratio(part, whole float64) float64 {
	if r.State != OK || whole == 0 {
		return math.NaN()
	}
	return part / whole
}

// HitRate is cached tokens over prompt tokens.
func (r Row) HitRate() float64 { return r.ratio(r.Cached(), r.Prompt()) }

// Share is a band's tokens over prompt tokens.
func (r Row) Share(t engine.Tier) float64 { return r.ratio(r.Tokens(t), r.Prompt()) }

// TierHitRate is a tier's tokens over the tokens that reached it.
func (r Row) TierHitRate(t engine.Tier) float64 {
	if t > engine.External {
		return math.NaN()
	}
	return r.ratio(r.Tokens(t), r.Reached(t))
}

// Passed is the number of tokens that reached a band and went on.
func (r Row) Passed(t engine.Tier) float64 { return r.Reached(t) - r.Tokens(t) }

// TrafficShare is the row's part of a total's prompt tokens, unless the total leaves it out.
func (r Row) TrafficShare(total Row) float64 {
	if total.DecodeLeftOut > 0 && r.Role == engine.Decode || total.OverlapsLeftOut > 0 && engine.Overlaps(r.Engine) {
		return math.NaN()
	}
	return r.Prompt() / total.Prompt()
}

// PerSecond spreads an amount over the time that was observed.
func (r Row) PerSecond(amount float64) float64 {
	seconds := (r.Observed.Length() - r.Silent).Seconds()
	if r.Span.From == 0 || seconds <= 0 {
		return math.NaN()
	}
	return amount / seconds
}

// Coverage is good scrapes over scrapes due.
func (r Row) Coverage() float64 { return r.Good / r.Due }

// Flags lists what a reader of the figures should know.
func (r Row) Flags() string {
	var flags []string
	for i, set := range [...]bool{r.Suspect, r.Estimated, r.Gap} {
		if set {
			flags = append(flags, [...]string{"suspect", "estimated", "gap"}[i])
		}
	}
	return strings.Join(flags, " ")
}
