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
	gridPoints = 48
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
	// Failure is that of its last scrape.
	Failure string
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
	// follows is set if no good scrape lies between it and the reading before.
	follows bool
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
	// explained is set if a failed scrape or a later start time shows a real restart.
	explained bool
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
		requests[i] = history.Request{Target: s.Name, Times: s.anchors(), Families: []string{engine.StartTime.Family}}
		if len(s.Epochs) > 0 {
			requests[i].NotBefore = s.Epochs[0].From
		}
	}
	// Each anchor is read with the two scrapes before it, which are found one at a time.
	times := make([][]history.Time, len(subjects))
	for round := range inARow {
		for i := range requests {
			times[i] = append(times[i], requests[i].Times...)
		}
		if round == inARow-1 {
			break
		}
		found, err := source.Read(ctx, requests)
		if err != nil {
			return result, err
		}
		for i, points := range found {
			requests[i].Times = nil
			for _, p := range points {
				if p.At > requests[i].NotBefore {
					requests[i].Times = append(requests[i].Times, p.At-1)
				}
			}
			requests[i].Times = slices.Compact(requests[i].Times)
		}
	}
	for i := range subjects {
		requests[i].Families, requests[i].Times = families, walk.Times(times[i], nil)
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

// anchors are both ends of each epoch, and a grid between them.
func (s Subject) anchors() (times []history.Time) {
	for _, e := range s.Epochs {
		times = append(append(append(times, e.From), Grid(e, max(2, gridPoints/len(s.Epochs)))...), e.To)
	}
	return slices.Compact(times)
}

func (s Subject) read(request history.Request, points []history.Point) *record {
	r := &record{Subject: s}
	w := walk.New(request, s.Events)
	epoch, open := -1, map[engine.Scope]*run{}
	var scrapes, failed float64
	for i, point := range points {
		before := jump{before: promptTokens(w)}
		startTime := w.StartTime
		move := w.Advance(request.Times[i], point)
		if failed += move.Failed; move.Span.To == 0 {
			continue
		}
		before.explained, failed = failed > 0, 0
		scrapes += move.Good
		if epoch+1 < len(s.Epochs) && point.At >= s.Epochs[epoch+1].From {
			epoch, open = epoch+1, map[engine.Scope]*run{}
			if !move.Baseline {
				before.at, before.after, before.scrapesSince = point.At, promptTokens(w), scrapes
				before.earlierProcess, before.explained = w.StartTime < startTime, before.explained || w.StartTime > startTime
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
			open[stream.Scope].readings = append(open[stream.Scope].readings, reading{point.At, move.Good == 1, stream.Level.Clone()})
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
