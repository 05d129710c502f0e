package engine

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/cespare/xxhash/v2"
	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
)

// UnitLabel carries what a HELP line said about a counter's unit, since samples have no HELP.
const UnitLabel = "tierstat_unit"

// InnerTargetLabel tells apart the servers on a page that relays several.
const InnerTargetLabel = "exported_instance"

// Roles in prefill/decode disaggregation.
const (
	Prefill = "prefill"
	Decode  = "decode"
	Unified = "unified"
)

var process = &Engine{prefixes: []string{"process_"}}

// StartTime is the server's process start time, which belongs to no engine.
var StartTime = process.gauge("start_time_seconds")

var withProcess = append([]*Engine{process}, All...)

// byName holds every spelling of every kept family.
var byName = func() map[string][]*Metric {
	names := map[string][]*Metric{}
	for _, e := range withProcess {
		for _, m := range e.metrics {
			for _, prefix := range e.prefixes {
				name := prefix + strings.TrimPrefix(m.Family, e.prefixes[0])
				names[name] = append(names[name], m)
				if m.WireName() != m.Family {
					names[name+"_total"] = append(names[name+"_total"], m)
				}
			}
		}
	}
	return names
}()

// Kept reports whether series of that name are worth keeping.
func Kept(name []byte) bool { return byName[string(name)] != nil }

// NamePattern is a regular expression for every spelling of the families; nil means all of them.
func NamePattern(families []string) string {
	var engines []string
	for _, e := range withProcess {
		var names []string
		for _, m := range e.metrics {
			name := regexp.QuoteMeta(strings.TrimPrefix(m.Family, e.prefixes[0]))
			if (families == nil || slices.Contains(families, m.Family)) && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
		if names != nil {
			engines = append(engines, "("+strings.Join(e.prefixes, "|")+")("+strings.Join(names, "|")+")")
		}
	}
	return "(" + strings.Join(engines, "|") + ")(_total)?"
}

// Scope names the stream that a series describes. A series without a model or
// a rank describes all of them.
type Scope struct {
	Engine, Model, Rank, Role string
}

// Series is a kept series together with its meaning.
type Series struct {
	Labels labels.Labels
	Metric *Metric
	Scope  Scope
	// Key identifies the series however its name is spelled.
	Key uint64
	// Part is shared by series that repeat one value, such as those of tensor-parallel ranks.
	Part uint64
	// OmitsZeros is set if the server leaves counters at zero off its page.
	OmitsZeros bool
	// Bound is a bucket's upper bound.
	Bound float64
}

// Identify gives the meaning of a series, or nil if it is not kept.
func Identify(ls labels.Labels) *Series {
	family := byName[ls.Get(model.MetricNameLabel)]
	i := slices.IndexFunc(family, func(m *Metric) bool { return m.matcher == nil || m.matcher.Matches(ls.Get(m.label)) })
	if i < 0 {
		return nil
	}
	m := family[i]
	s := &Series{Labels: ls, Metric: m, Scope: m.Engine.scope(ls)}
	s.OmitsZeros = m.Engine.omitsZeros != "" && strings.HasPrefix(ls.Get(model.MetricNameLabel), m.Engine.omitsZeros)
	if m.Kind == Bucket {
		bound, err := strconv.ParseFloat(ls.Get(model.BucketLabel), 64)
		if err != nil || !(bound >= 0) {
			return nil
		}
		s.Bound = bound
	}
	key, part := []byte(m.Family), []byte(m.Family)
	ls.Range(func(l labels.Label) {
		if l.Name == model.MetricNameLabel || l.Name == UnitLabel {
			return
		}
		pair := "\xff" + l.Name + "\xff" + l.Value
		key = append(key, pair...)
		if !m.copiedBy(l.Name) {
			part = append(part, pair...)
		}
	})
	s.Key, s.Part = xxhash.Sum64(key), xxhash.Sum64(part)
	return s
}

func (m *Metric) copiedBy(label string) bool {
	return slices.Contains(m.Engine.copyLabels, label) ||
		m.Kind == Gauge && (label == "pid" || slices.Contains(m.Engine.gaugeCopies, label))
}

func (e *Engine) scope(ls labels.Labels) Scope {
	s := Scope{Engine: e.Name}
	for _, name := range e.modelLabels {
		if s.Model = ls.Get(name); s.Model != "" {
			break
		}
	}
	var rank []string
	if instance := ls.Get(InnerTargetLabel); instance != "" {
		rank = append(rank, instance)
	}
	for _, name := range e.rankLabels {
		if value := ls.Get(name); value != "" {
			rank = append(rank, value)
		}
	}
	s.Rank = strings.Join(rank, "/")
	if e.roleLabel != "" {
		s.Role = ls.Get(e.roleLabel)
	}
	return s
}

// Spellings lists, in order, every name under which the families may appear.
func Spellings(families []string) []string {
	var names []string
	for name, metrics := range byName {
		if slices.Contains(families, metrics[0].Family) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// Identities remembers what Identify has said. It is safe for concurrent use.
type Identities struct {
	mu    sync.RWMutex
	known map[uint64]*Series
}

// Of is Identify.
func (ids *Identities) Of(ls labels.Labels) *Series {
	const most = 200_000
	hash := ls.Hash()
	ids.mu.RLock()
	s, ok := ids.known[hash]
	ids.mu.RUnlock()
	if ok {
		return s
	}
	s = Identify(ls)
	ids.mu.Lock()
	defer ids.mu.Unlock()
	if ids.known == nil || len(ids.known) >= most {
		ids.known = map[uint64]*Series{}
	}
	ids.known[hash] = s
	return s
}

// IsRole reports whether s names a role.
func IsRole(s string) bool { return s == Prefill || s == Decode || s == Unified }

// NamesStream reports whether some engine takes a model, rank or role from that label.
func NamesStream(label string) bool {
	return slices.ContainsFunc(All, func(e *Engine) bool {
		return slices.Contains(e.modelLabels, label) || slices.Contains(e.rankLabels, label) || e.roleLabel == label
	})
}

// Blocks is the value of UnitLabel on a counter whose HELP ends in that word.
const Blocks = "blocks"

// ChangedUnit reports whether a counter of that name counted blocks in some releases and tokens in others.
func ChangedUnit(name string) bool {
	return slices.ContainsFunc(byName[name], func(m *Metric) bool { return m.label == UnitLabel })
}

// SaysBlocks reports whether the HELP of such a counter says that it counts blocks.
func SaysBlocks(help string) bool { return strings.HasSuffix(strings.TrimSuffix(help, "."), Blocks) }

// MetricNamed returns a metric of the family that a name spells, or nil.
func MetricNamed(name string) *Metric {
	if family := byName[name]; family != nil {
		return family[0]
	}
	return nil
}
