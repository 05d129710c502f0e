package engine

import (
	"math"
	"slices"

	"github.com/prometheus/prometheus/model/labels"
)

// Signal is a measure of load that means the same for every engine.
type Signal int

// Gauges come first, then counters.
const (
	Running Signal = iota
	Waiting
	HitGauge
	BlockSize
	DeviceCapacity // tokens
	InUse          // the share of the device cache held by running requests
	DeviceHeld     // tokens held by running requests
	DeviceReusable // tokens cached but evictable
	HostCapacity   // tokens
	HostHeld       // tokens

	Preemptions
	Requests
	RequestTokens
	Generated
	FirstTokens
	FirstTokenSeconds
	StoredBytes // device to host
	StoreSeconds
	StoredTokens
	LoadedBytes // host to device
	LoadSeconds
	LoadedTokens
	OuterStoredBytes // host to disk or beyond
	OuterStoreSeconds
	OuterStoredTokens
	OuterLoadedBytes
	OuterLoadSeconds
	OuterLoadedTokens
	signalCount
)

// Signals holds one value for each signal; NaN is unknown.
type Signals [signalCount]float64

// Cumulative reports whether s is a counter.
func (s Signal) Cumulative() bool { return s >= Preemptions }

func (s Signal) essential() bool {
	return s <= DeviceCapacity || s == Preemptions || s == Requests || s == RequestTokens
}

// Values are one stream's metrics, at one moment or as the rise between two.
type Values struct {
	// Config holds the labels of the engine's info series.
	Config labels.Labels
	// OmitsZeros is set if an absent counter is one at zero.
	OmitsZeros bool
	engine     *Engine
	slots      []float64
}

// NewValues returns values in which every metric is absent.
func (e *Engine) NewValues() Values {
	v := Values{engine: e, slots: make([]float64, len(e.metrics))}
	v.Clear()
	return v
}

// Engine is the engine that the values come from.
func (v Values) Engine() *Engine { return v.engine }

// Clear makes every metric absent.
func (v Values) Clear() {
	for i := range v.slots {
		v.slots[i] = math.NaN()
	}
}

// Add adds to a metric, which makes it present.
func (v Values) Add(m *Metric, amount float64) { v.slots[m.slot] = v.Get(m) + amount }

// AddAll adds every metric that is present in o.
func (v Values) AddAll(o Values) {
	for _, m := range v.engine.metrics {
		if o.Has(m) {
			v.Add(m, o.slots[m.slot])
		}
	}
}

// Has reports whether the server exports any of the metrics.
func (v Values) Has(metrics ...*Metric) bool {
	for _, m := range metrics {
		if !math.IsNaN(v.slots[m.slot]) {
			return true
		}
	}
	return false
}

// Get is a metric's value, or zero if it is absent.
func (v Values) Get(m *Metric) float64 {
	if x := v.slots[m.slot]; !math.IsNaN(x) {
		return x
	}
	return 0
}

// Clone returns a copy that does not change with v.
func (v Values) Clone() Values {
	v.slots = slices.Clone(v.slots)
	return v
}

// Since returns v with each counter reduced by its earlier value.
func (v Values) Since(earlier Values) Values {
	v = v.Clone()
	for _, m := range v.engine.metrics {
		if m.Kind.Cumulative() {
			v.slots[m.slot] -= earlier.Get(m)
		}
	}
	return v
}

// Signal is the value of s, or NaN if the server does not give it.
func (v Values) Signal(s Signal) float64 {
	for _, m := range v.engine.signals[s] {
		if v.Has(m) {
			return v.Get(m)
		}
	}
	if v.engine.fromConfig != nil && !s.Cumulative() {
		return v.engine.fromConfig(s, v.Config)
	}
	return math.NaN()
}

// OrZero turns an unknown value into zero.
func OrZero(x float64) float64 {
	if math.IsNaN(x) {
		return 0
	}
	return x
}

// Off reports whether prefix caching is disabled.
func (v Values) Off() bool { return v.engine.CachingOff != nil && v.engine.CachingOff(v) }

// Supplies reports whether m is a source of the signal.
func (m *Metric) Supplies(s Signal) bool { return slices.Contains(m.Engine.signals[s], m) }
