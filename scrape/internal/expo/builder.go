package expo

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/prometheus/common/model"

	"tierstat/internal/engine"
	"tierstat/internal/history"
	"tierstat/internal/text"
)

// MaxSeries is the most kept series that one page may have.
const MaxSeries = 10_000

// ErrTooManySeries means that a page is past that limit.
var ErrTooManySeries = fmt.Errorf("the page has over %s cache-related series, which is the limit; scrape each server itself, or drop a per-request label", text.Count(MaxSeries))

// ErrRepeated means that the page already has the series.
var ErrRepeated = errors.New("is on the page twice")

// Builder gathers samples into pages, which share a layout while they keep their shape.
type Builder struct {
	series []*engine.Series
	values []float64
	turn   int
	layout *history.Layout
	// shadowed are the places of series that the layout already has under another spelling.
	shadowed []int
}

// Len is the number of samples gathered.
func (b *Builder) Len() int { return len(b.series) }

// Reset starts a page.
func (b *Builder) Reset() { b.series, b.values, b.turn = b.series[:0], b.values[:0], b.turn+1 }

// Add adds a kept sample.
func (b *Builder) Add(s Sample) error {
	if s.page == b && s.turn == b.turn {
		return repeated(s.Series)
	}
	if len(b.series) == MaxSeries {
		return ErrTooManySeries
	}
	s.page, s.turn = b, b.turn
	b.series, b.values = append(b.series, s.Series), append(b.values, s.Value)
	return nil
}

func repeated(s *engine.Series) error {
	return fmt.Errorf("%s %w", s.Labels.Get(model.MetricNameLabel), ErrRepeated)
}

// Page returns the samples gathered, and starts a page.
func (b *Builder) Page() (history.Page, error) {
	defer b.Reset()
	if b.layout == nil || !slices.Equal(b.layout.Series, b.series) {
		b.layout, b.shadowed = nil, nil
		first := make(map[uint64]*engine.Series, len(b.series))
		for i, s := range b.series {
			switch earlier := first[s.Key]; {
			case earlier == nil:
				first[s.Key] = s
			case earlier.Labels.Get(model.MetricNameLabel) == s.Labels.Get(model.MetricNameLabel):
				return history.Page{}, repeated(s)
			default:
				b.shadowed = append(b.shadowed, i)
			}
		}
		b.layout = &history.Layout{Series: slices.Clone(b.series)}
	}
	for _, i := range b.shadowed {
		b.values[i] = math.NaN()
	}
	return history.Page{Layout: b.layout, Values: slices.Clone(b.values)}, nil
}
