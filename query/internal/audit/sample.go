// Package audit holds a target's counters against its engine's rules, from a bounded number of scrapes.
package audit

import (
	"context"
	"math/bits"
	"slices"

	"tierstat/internal/engine"
	"tierstat/internal/figure"
	"tierstat/internal/history"
	"tierstat/query/internal/walk"
)

const (
	gridPoints = 96
	// maxEpochs is how many of a target's latest epochs are looked at.
	maxEpochs = 64
	// inARow is how many scrapes it takes to rule out a torn one.
	inARow = 3
)

// Subject is a target, with its events and the good scrapes between its restarts.
type Subject struct {
	history.Target
	Events []history.Event
	Epochs []history.Span
}

// Grid returns at most n+1 evenly spread times in a span. They are round
// numbers, so a span that slides keeps most of them.
func Grid(span history.Span, n int) []history.Time {
	if span.To <= span.From {
		return nil
	}
	spacing := history.Time(1) << bits.Len64(uint64(span.To-span.From)/uint64(n))
	var times []history.Time
	for t := span.From - span.From%spacing + spacing; t < span.To; t += spacing {
		times = append(times, t)
	}
	return times
}

// reading is one stream's values at one scrape.
type reading struct {
	at history.Time
	engine.Values
}

// run is one stream's readings in one epoch.
type run struct {
	scope    engine.Scope
	span     history.Span
	readings []reading
}

// jump is a restart, as seen from both sides.
type jump struct {
	at             history.Time
	before, after  float64 // prompt tokens
	earlierProcess bool
	scrapesSince   float64 // good ones since the last jump
	afterFailure   bool
}

// record is what was read of a subject.
type record struct {
	Subject
	runs  []*run
	jumps []jump
}

// Run audits the subjects.
func Run(ctx context.Context, source history.Source, subjects []Subject, families []string) (figure.Audit, error) {
	var result figure.Audit
	requests := make([]history.Request, len(subjects))
	for i := range subjects {
		s := &subjects[i]
		s.Epochs = s.Epochs[max(0, len(s.Epochs)-maxEpochs):]
		requests[i] = history.Request{Target: s.Name, Families: []string{engine.StartTime.Family}}
		for _, e := range s.Epochs {
			requests[i].Times = append(requests[i].Times, e.To-1)
		}
		if len(s.Epochs) > 0 {
			requests[i].NotBefore = s.Epochs[0].From - s.Silence()
		}
	}
	// Each epoch's last scrapes are looked at one by one. This finds the one before the last.
	before, err := source.Read(ctx, requests)
	if err != nil {
		return result, err
	}
	for i, s := range subjects {
		requests[i].Families, requests[i].Times = families, s.times(before[i])
	}
	points, err := source.Read(ctx, requests)
	if err != nil {
		return result, err
	}
	for i, s := range subjects {
		s.read(requests[i], points[i]).judge(&result)
	}
	return result, nil
}

func (s Subject) times(beforeLast []history.Point) []history.Time {
	if len(s.Epochs) == 0 {
		return nil
	}
	whole := s.Epochs[0].Join(s.Epochs[len(s.Epochs)-1])
	var times []history.Time
	for i, e := range s.Epochs {
		times = append(times, e.From, e.To-1, e.To, beforeLast[i].At-1)
		if i > 0 {
			times = append(times, e.From-1)
		}
		times = append(times, Grid(e, max(inARow, gridPoints/len(s.Epochs)))...)
	}
	return slices.DeleteFunc(walk.Times(times, nil), func(t history.Time) bool { return t < whole.From })
}

func (s Subject) read(request history.Request, points []history.Point) *record {
	r := &record{Subject: s}
	w := walk.New(request, s.Events)
	epoch, open := -1, map[engine.Scope]*run{}
	var scrapes float64
	for i, point := range points {
		before := jump{before: promptTokens(w), afterFailure: w.Last.Failure != ""}
		startTime := w.StartTime
		move := w.Advance(request.Times[i], point)
		if move.Span.To == 0 {
			continue
		}
		scrapes += move.Good
		if epoch+1 < len(s.Epochs) && point.At >= s.Epochs[epoch+1].From {
			epoch, open = epoch+1, map[engine.Scope]*run{}
			if !move.Baseline {
				before.at, before.after, before.scrapesSince = point.At, promptTokens(w), scrapes
				before.earlierProcess = w.StartTime < startTime
				r.jumps, scrapes = append(r.jumps, before), 0
			}
		}
		for _, stream := range w.Streams {
			if !stream.Present || epoch < 0 {
				continue
			}
			if open[stream.Scope] == nil {
				open[stream.Scope] = &run{scope: stream.Scope, span: s.Epochs[epoch]}
				if epoch == len(s.Epochs)-1 {
					open[stream.Scope].span.To = history.Forever // it has not ended
				}
				r.runs = append(r.runs, open[stream.Scope])
			}
			open[stream.Scope].readings = append(open[stream.Scope].readings, reading{point.At, stream.Level.Clone()})
		}
	}
	return r
}

func promptTokens(w *walk.Walker) (tokens float64) {
	for _, s := range w.Streams {
		if ledger, _ := s.Level.Engine().Choose([]engine.Values{s.Level}, ""); ledger != nil {
			tokens += ledger.Recipe(s.Level, s.Level).Prompt.Of(s.Level)
		}
	}
	return tokens
}
