// Package engine says what each LLM server's metrics mean: which series to
// keep, how they divide a prompt among the tiers, and which rules they obey.
// An engine is one file that declares these, and one entry in All.
package engine

import (
	"fmt"
	"slices"
	"strings"

	"github.com/prometheus/prometheus/model/labels"
)

// All lists the engines. Among those that overlap another's tokens, the earlier one wins a total.
var All = []*Engine{vllm(), sglang(), trtllm(), llamacpp(), lmdeploy(), dynamo(), lmcache()}

// Engine declares one kind of server.
type Engine struct {
	Name    string
	Ledgers []*Ledger // in order of preference
	Rules   []Rule
	// Overlaps is set where a serving engine counts the same tokens.
	Overlaps bool
	// Lazy servers create a counter at its first use, so one that vanishes has been reset.
	Lazy bool
	// GaugeCovers says what the hit-rate gauge of a server without counters measures.
	GaugeCovers, GaugeLink string
	// CachingOff reports whether the server says that prefix caching is disabled.
	CachingOff func(Values) bool
	// PlaceHints count hits per place, in blocks. They can narrow External.
	PlaceHints map[Tier]Sum

	prefixes    []string // the first is the engine's own spelling
	omitsZeros  string   // under this prefix, a counter at zero is left off the page
	modelLabels []string // the first one present names the model
	rankLabels  []string // together they name the rank
	roleLabel   string
	copyLabels  []string // series that differ only in these repeat one value
	gaugeCopies []string // likewise, on gauges alone
	// fromConfig supplies signals that the server gives as labels of its info series.
	fromConfig func(Signal, labels.Labels) float64

	metrics []*Metric
	signals [signalCount][]*Metric
}

// Kind is how a metric's values behave.
type Kind int

// Counters and buckets only rise; an info series says everything in its labels.
const (
	Counter Kind = iota
	Bucket
	Gauge
	Info
)

// Cumulative reports whether values of this kind only rise between restarts.
func (k Kind) Cumulative() bool { return k <= Bucket }

// Metric is one quantity: a family of series, or the part of it with certain label values.
type Metric struct {
	Engine *Engine
	Kind   Kind
	// Family is the name without "_total", in the engine's own spelling.
	Family string
	// Essential metrics feed ledgers and rules; the others only describe load.
	Essential bool

	wire           string // set where the usual name is not in the engine's own spelling
	label, pattern string
	matcher        *labels.Matcher
	slot           int
}

func (e *Engine) declare(kind Kind, name string, essential bool) *Metric {
	m := &Metric{Engine: e, Kind: kind, Family: e.prefixes[0] + name, Essential: essential, slot: len(e.metrics)}
	e.metrics = append(e.metrics, m)
	return m
}

func (e *Engine) counter(name string) *Metric { return e.declare(Counter, name, true) }
func (e *Engine) gauge(name string) *Metric   { return e.declare(Gauge, name, true) }

// signal declares the metrics that can supply s; the first one exported is used.
func (e *Engine) signal(s Signal, names ...string) (last *Metric) {
	kind := Gauge
	if s.Cumulative() {
		kind = Counter
	}
	for _, name := range names {
		last = e.declare(kind, name, s.essential())
		e.signals[s] = append(e.signals[s], last)
	}
	return last
}

func (e *Engine) firstTokenHistogram() {
	const name = "time_to_first_token_seconds"
	e.declare(Bucket, name+"_bucket", false)
	e.signal(FirstTokenSeconds, name+"_sum")
	e.signal(FirstTokens, name+"_count")
}

// where narrows m to the series whose label matches a regular expression.
// A series belongs to the first metric of its family that matches.
func (m *Metric) where(label, pattern string) *Metric {
	m.label, m.pattern = label, pattern
	m.matcher = labels.MustNewMatcher(labels.MatchRegexp, label, pattern)
	return m
}

// Matcher is the PromQL label matcher that tells m from the rest of its family, if it needs one.
func (m *Metric) Matcher() string {
	switch {
	case m.matcher == nil:
		return ""
	case m.pattern == ".*":
		var taken []string
		for _, earlier := range m.Engine.metrics[:m.slot] {
			if earlier.Family == m.Family {
				taken = append(taken, earlier.pattern)
			}
		}
		return fmt.Sprintf("%s!~%q", m.label, strings.Join(taken, "|"))
	case strings.ContainsAny(m.pattern, "|.*"):
		return fmt.Sprintf("%s=~%q", m.label, m.pattern)
	}
	return fmt.Sprintf("%s=%q", m.label, m.pattern)
}

// WireName is the name that the engine usually gives m on its page.
func (m *Metric) WireName() string {
	if m.wire != "" {
		return m.wire
	}
	if m.Kind == Counter && !strings.HasSuffix(m.Family, "_sum") && !strings.HasSuffix(m.Family, "_count") {
		return m.Family + "_total"
	}
	return m.Family
}

func (m *Metric) String() string {
	if matcher := m.Matcher(); matcher != "" {
		return m.WireName() + "{" + matcher + "}"
	}
	return m.WireName()
}

// Families lists the metric families that have a member for which keep is true.
func Families(keep func(*Metric) bool) []string {
	var names []string
	for _, e := range withProcess {
		for _, m := range e.metrics {
			if keep(m) && !slices.Contains(names, m.Family) {
				names = append(names, m.Family)
			}
		}
	}
	return names
}

// LedgerNames lists every ledger.
func LedgerNames() []string {
	var names []string
	for _, e := range All {
		for _, l := range e.Ledgers {
			names = append(names, l.Name)
		}
	}
	return names
}

// Overlaps reports whether the named engine counts tokens that a serving engine counts too.
func Overlaps(name string) bool {
	return slices.ContainsFunc(All, func(e *Engine) bool { return e.Overlaps && e.Name == name })
}

// CopyLabels are the labels whose series repeat one value, and so must not be added up.
func (e *Engine) CopyLabels() []string { return e.copyLabels }

// ModelLabel is the label that usually names the model.
func (e *Engine) ModelLabel() string { return e.modelLabels[0] }
