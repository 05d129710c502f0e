package figure

import (
	"cmp"
	"math"
	"slices"

	"github.com/prometheus/prometheus/model/labels"

	"tierstat/internal/engine"
)

// Load is what a row's servers were doing: gauges at the end of its range, and counters' rises over it.
// A nil load knows nothing.
type Load struct {
	signals engine.Signals
	// FirstToken holds one histogram for each set of bucket bounds.
	FirstToken []Histogram
	Config     labels.Labels
	// PriorPrompt is the number of prompt tokens served before the range; BusyAtStart, whether any were in flight.
	PriorPrompt float64
	BusyAtStart bool
	// These are the divisors of InUse and DeviceFill, over the streams that tell them.
	usageGauges, filledCapacity float64
}

// NewLoad returns a load with no signal known.
func NewLoad() *Load {
	l := &Load{}
	for s := range l.signals {
		l.signals[s] = math.NaN()
	}
	return l
}

// Count adds the counters among a stream's signals.
func (l *Load) Count(rise engine.Values) { l.take(rise, true) }

// Read adds the gauges among a stream's signals.
func (l *Load) Read(level engine.Values) {
	l.take(level, false)
	if !math.IsNaN(level.Signal(engine.InUse)) {
		l.usageGauges++
	}
	if !math.IsNaN(level.Signal(engine.DeviceReusable)) {
		l.filledCapacity += level.Signal(engine.DeviceCapacity)
	}
	if l.Config.IsEmpty() {
		l.Config = level.Config
	}
}

func (l *Load) take(v engine.Values, counters bool) {
	for i := range l.signals {
		if s := engine.Signal(i); s.Cumulative() == counters {
			l.add(s, v.Signal(s))
		}
	}
}

func (l *Load) add(s engine.Signal, x float64) {
	switch {
	case math.IsNaN(x):
	case s == engine.BlockSize:
		l.signals[s] = max(engine.OrZero(l.signals[s]), x)
	default:
		l.signals[s] = engine.OrZero(l.signals[s]) + x
	}
}

// Plus returns the sum of two loads, and changes neither.
func (l *Load) Plus(o *Load) *Load {
	if l == nil || o == nil {
		return cmp.Or(l, o)
	}
	sum := *l
	sum.FirstToken = slices.Clone(l.FirstToken)
	for s, x := range o.signals {
		sum.add(engine.Signal(s), x)
	}
	for _, h := range o.FirstToken {
		sum.Observe(h)
	}
	if sum.Config.IsEmpty() {
		sum.Config = o.Config
	}
	sum.PriorPrompt += o.PriorPrompt
	sum.BusyAtStart = sum.BusyAtStart || o.BusyAtStart
	sum.usageGauges += o.usageGauges
	sum.filledCapacity += o.filledCapacity
	return &sum
}

// Of is the value of a signal, or NaN. InUse is the mean over the streams; the others are sums.
func (l *Load) Of(s engine.Signal) float64 {
	switch {
	case l == nil:
		return math.NaN()
	case s == engine.InUse:
		return l.signals[s] / l.usageGauges
	}
	return l.signals[s]
}

// Ratio divides one signal by another.
func (l *Load) Ratio(a, b engine.Signal) float64 { return l.Of(a) / l.Of(b) }

// DeviceFill is the share of the device cache that holds tokens, in use or reusable.
func (l *Load) DeviceFill() float64 {
	if l == nil {
		return math.NaN()
	}
	return (l.Of(engine.DeviceHeld) + l.Of(engine.DeviceReusable)) / l.filledCapacity
}

// Bucket counts the observations up to a bound.
type Bucket struct{ Bound, Count float64 }

// Histogram is cumulative buckets in ascending order.
type Histogram []Bucket

// Observe adds times to first token.
func (l *Load) Observe(h Histogram) {
	if len(h) == 0 {
		return
	}
	for i, known := range l.FirstToken {
		if slices.EqualFunc(known, h, func(a, b Bucket) bool { return a.Bound == b.Bound }) {
			l.FirstToken[i] = slices.Clone(known)
			for j := range h {
				l.FirstToken[i][j].Count += h[j].Count
			}
			return
		}
	}
	l.FirstToken = append(l.FirstToken, slices.Clone(h))
}

// upTo interpolates the number of observations up to x.
func (h Histogram) upTo(x float64) float64 {
	var below Bucket
	for _, b := range h {
		if x < b.Bound {
			return below.Count + (b.Count-below.Count)*(x-below.Bound)/(b.Bound-below.Bound)
		}
		below = b
	}
	return below.Count
}

// TimeToFirstToken is a quantile, in seconds, of the merged buckets of all streams.
func (l *Load) TimeToFirstToken(quantile float64) float64 {
	if l == nil {
		return math.NaN()
	}
	var bounds []float64
	var total float64
	for _, h := range l.FirstToken {
		total += h[len(h)-1].Count
		for _, b := range h {
			if !math.IsInf(b.Bound, 1) {
				bounds = append(bounds, b.Bound)
			}
		}
	}
	if total <= 0 || bounds == nil {
		return math.NaN()
	}
	slices.Sort(bounds)
	var below Bucket
	for _, bound := range slices.Compact(bounds) {
		here := Bucket{Bound: bound}
		for _, h := range l.FirstToken {
			here.Count += h.upTo(bound)
		}
		if here.Count >= quantile*total {
			return below.Bound + (bound-below.Bound)*(quantile*total-below.Count)/(here.Count-below.Count)
		}
		below = here
	}
	return below.Bound
}

// Counters returns l without its gauges, so that it can be added to the load of an earlier range.
func (l *Load) Counters() *Load {
	if l == nil {
		return nil
	}
	counters := NewLoad()
	counters.FirstToken = l.FirstToken
	for s, x := range l.signals {
		if engine.Signal(s).Cumulative() {
			counters.signals[s] = x
		}
	}
	return counters
}
