package walk

import (
	"cmp"
	"math"
	"slices"

	"github.com/prometheus/prometheus/model/labels"

	"tierstat/internal/engine"
	"tierstat/internal/figure"
)

// forget drops the stream's gauges, and its counters too if they start again.
func (s *Stream) forget(counters bool) {
	s.ownConfig = labels.EmptyLabels()
	for _, p := range s.parts {
		if counters || !p.metric.Kind.Cumulative() {
			p.last = math.NaN()
			for _, c := range p.copies {
				c.value = math.NaN()
			}
		}
	}
}

// fold adds the stream's series up into its metrics.
func (s *Stream) fold(baseline bool) {
	s.Level.Clear()
	s.Rise.Clear()
	s.Present = false
	for i := range s.FirstToken {
		s.FirstToken[i].Count = 0
	}
	for _, p := range s.parts {
		value := math.NaN()
		for _, c := range p.copies {
			if c.value > value || math.IsNaN(value) {
				value = c.value
			}
		}
		if math.IsNaN(value) {
			continue
		}
		s.Present = true
		s.Level.Add(p.metric, value)
		if !p.metric.Kind.Cumulative() {
			continue
		}
		// A new series starts from zero, but one that is only back from before the range does not.
		rise := value - engine.OrZero(p.last)
		if baseline || s.returned && math.IsNaN(p.last) {
			rise = 0
		}
		p.last = value
		s.Rise.Add(p.metric, rise)
		if p.metric.Kind == engine.Bucket {
			i, _ := s.findBound(p.bound)
			s.FirstToken[i].Count += rise
		}
	}
}

func (s *Stream) findBound(bound float64) (int, bool) {
	return slices.BinarySearchFunc(s.FirstToken, bound, func(b figure.Bucket, x float64) int { return cmp.Compare(b.Bound, x) })
}

func (s *Stream) addBound(bound float64) {
	if i, found := s.findBound(bound); !found {
		s.FirstToken = slices.Insert(s.FirstToken, i, figure.Bucket{Bound: bound})
	}
}
