// Package walk turns a target's points into each stream's levels and rises.
// It is exact if it is shown both sides of every event, which Times arranges.
package walk

import (
	"cmp"
	"math"
	"slices"

	"github.com/prometheus/prometheus/model/labels"

	"tierstat/internal/engine"
	"tierstat/internal/figure"
	"tierstat/internal/history"
)

// Times returns the cuts together with both sides of each event, in order.
func Times(cuts []history.Time, events []history.Event) []history.Time {
	times := slices.Clone(cuts)
	for _, e := range events {
		times = append(times, e.At-1, e.At)
	}
	slices.Sort(times)
	return slices.Compact(times)
}

// Stream is the series of one scope.
type Stream struct {
	Scope engine.Scope
	// Level is the latest values. Rise and FirstToken are the change in the last move.
	Level, Rise engine.Values
	FirstToken  figure.Histogram
	// Present is false once a restart has left the stream without series.
	Present, Restarted bool

	parts     []*part
	ownConfig labels.Labels
	returned  bool
}

// part is series that repeat one value. The largest counts.
type part struct {
	metric *engine.Metric
	bound  float64
	copies []*column
	last   float64
}

type column struct {
	stream *Stream
	series *engine.Series
	value  float64 // a counter keeps its value while it is off the page
}

// Move is what happened between two points.
type Move struct {
	// Span runs from the previous good scrape to a new one. It is zero if there is no new one.
	Span history.Span
	// Baseline is set if nothing is known about the traffic before the new scrape.
	Baseline              bool
	Good, Failed, Skipped float64
	// Unwatched is set if time passed without a recorder, or without a baseline.
	Unwatched bool
}

// Walker follows one target.
type Walker struct {
	Streams []*Stream
	// Last is the latest point; StartTime the process start time on it, or NaN.
	Last      history.Point
	StartTime float64
	// Left is set while the target is no longer watched; Quit, if its recorder went on without it.
	Left, Quit bool

	request history.Request
	events  []history.Event
	columns map[uint64]*column
	parts   map[uint64]*part
	layout  *history.Layout
	bound   []*column
	start   int // the start time's place in the layout, or -1
}

// New returns a walker over the series that a request asks for.
func New(request history.Request, events []history.Event) *Walker {
	return &Walker{request: request, events: events, columns: map[uint64]*column{}, parts: map[uint64]*part{}, start: -1}
}

// Advance moves to the point that was read at a time.
func (w *Walker) Advance(at history.Time, p history.Point) Move {
	move := Move{Baseline: w.Last.At == 0}
	for _, s := range w.Streams {
		s.Restarted, s.returned = false, false
	}
	began := w.takeEvents(at, &move)
	wasDown := w.Last.Failure != ""
	if p.Tried > w.Last.Tried {
		switch {
		case began:
			move.Failed, move.Skipped, move.Unwatched = p.Failed, p.Skipped, p.Skipped > 0
		case w.Last.Tried != 0:
			move.Failed, move.Skipped = max(0, p.Failed-w.Last.Failed), max(0, p.Skipped-w.Last.Skipped)
		}
		w.Last.Tried, w.Last.Failed, w.Last.Skipped = p.Tried, p.Failed, p.Skipped
		w.Last.Failure, w.Last.DownSince = p.Failure, p.DownSince
	}
	if p.At <= w.Last.At {
		return move
	}
	move.Span, move.Good = history.Span{From: cmp.Or(w.Last.At, p.At), To: p.At}, 1
	if move.Unwatched = move.Unwatched || move.Baseline && wasDown; !move.Baseline {
		move.Good = max(1, p.Good-w.Last.Good)
	}
	w.Last.At, w.Last.Good = p.At, p.Good
	w.takePage(p.Page, move.Baseline)
	return move
}

func (w *Walker) takeEvents(until history.Time, move *Move) (began bool) {
	for ; len(w.events) > 0 && w.events[0].At <= until; w.events = w.events[1:] {
		switch e := w.events[0]; e.Kind {
		case history.Begin:
			began, w.Left, w.Quit = true, false, false
		case history.Leave, history.Quit:
			w.Left, w.Quit = true, e.Kind == history.Quit
		case history.Baseline:
			move.Baseline = true
		case history.Restart, history.Return:
			if s := w.stream(e.Scope, nil); s != nil {
				s.Restarted, s.returned = s.Restarted || e.Kind == history.Restart, s.returned || e.Kind == history.Return
			}
		case history.Vanish:
		}
	}
	return began
}

func (w *Walker) takePage(page history.Page, baseline bool) {
	known := len(w.Streams)
	w.bind(page)
	for i, c := range w.bound {
		// A damaged store may have lost the event, but a fall still speaks for itself.
		if c != nil && !baseline && c.series.Metric.Kind.Cumulative() && page.Values[i] < c.value {
			c.stream.Restarted = true
		}
	}
	for _, s := range w.Streams[:known] {
		s.forget(baseline || s.Restarted)
	}
	for i, c := range w.bound {
		if c != nil && !math.IsNaN(page.Values[i]) {
			c.value = page.Values[i]
			if c.series.Metric.Kind == engine.Info {
				c.stream.ownConfig = c.series.Labels
			}
		}
	}
	w.StartTime = math.NaN()
	if w.start >= 0 {
		w.StartTime = page.Values[w.start]
	}
	for _, s := range w.Streams {
		s.fold(baseline)
		s.Level.Config = w.configOf(s)
		s.Rise.Config = s.Level.Config
	}
}

// configOf finds the info series of a stream, which names its rank but seldom its model.
func (w *Walker) configOf(s *Stream) (config labels.Labels) {
	for _, o := range w.Streams {
		if o.ownConfig.IsEmpty() || o.Scope.Engine != s.Scope.Engine || o.Scope.Model != "" && o.Scope.Model != s.Scope.Model {
			continue
		}
		if config = o.ownConfig; o.Scope.Rank == s.Scope.Rank {
			break
		}
	}
	return config
}

// stream finds a scope's stream, and makes it if an engine is given.
func (w *Walker) stream(scope engine.Scope, e *engine.Engine) *Stream {
	for _, s := range w.Streams {
		if s.Scope == scope {
			return s
		}
	}
	if e == nil {
		return nil
	}
	w.Streams = append(w.Streams, &Stream{Scope: scope, Level: e.NewValues(), Rise: e.NewValues()})
	return w.Streams[len(w.Streams)-1]
}

func (w *Walker) bind(page history.Page) {
	if page.Layout == w.layout {
		return
	}
	w.layout, w.bound, w.start = page.Layout, w.bound[:0], -1
	for i, series := range page.Series() {
		c := w.columns[series.Key]
		switch {
		case series.Metric == engine.StartTime:
			w.start = i
		case c == nil && w.request.Wants(series):
			c = w.addColumn(series)
		}
		w.bound = append(w.bound, c)
	}
}

func (w *Walker) addColumn(series *engine.Series) *column {
	s := w.stream(series.Scope, series.Metric.Engine)
	s.Level.OmitsZeros = s.Level.OmitsZeros || series.OmitsZeros
	c := &column{stream: s, series: series, value: math.NaN()}
	w.columns[series.Key] = c
	p := w.parts[series.Part]
	if p == nil {
		p = &part{metric: series.Metric, bound: series.Bound, last: math.NaN()}
		w.parts[series.Part] = p
		s.parts = append(s.parts, p)
		if p.metric.Kind == engine.Bucket {
			s.addBound(p.bound)
		}
	}
	p.copies = append(p.copies, c)
	return c
}
