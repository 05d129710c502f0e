package history

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"tierstat/internal/engine"
)

// Entry is a scrape as it is kept: the state that it leaves, and what happened at it.
// The point's page is that of this scrape, and empty if it failed.
type Entry struct {
	Point
	Events []Event
}

// maxAbsent bounds the memory of counters that have left a page.
const maxAbsent = 10_000

// Tracker follows one target's scrapes, in time order, and notes its events.
type Tracker struct {
	target Target
	began  bool
	last   Point
	absent map[uint64]sample
}

type sample struct {
	series *engine.Series
	value  float64
}

// NewTracker carries on from the last point that was kept, which may be empty.
func NewTracker(target Target, last Point) Tracker { return Tracker{target: target, last: last} }

// Next returns the entry for a scrape and the tracker that has seen it.
// The receiver is unchanged, so a scrape that cannot be kept leaves no trace.
func (t Tracker) Next(s Scrape) (Entry, Tracker) {
	var events []Event
	note := func(kind EventKind, scope engine.Scope) {
		if e := (Event{t.target.Name, s.At, kind, scope}); !slices.Contains(events, e) {
			events = append(events, e)
		}
	}
	if !t.began {
		note(Begin, engine.Scope{})
		t.began, t.last.Failed, t.last.Skipped, t.last.DownSince = true, 0, 0, 0
		if t.last.Tried != 0 && t.target.Interval > 0 {
			t.last.Skipped = float64(max(0, s.At.Sub(t.last.Tried)/t.target.Interval-1))
		}
	}
	t.last.Tried, t.last.Failure = s.At, s.Failure
	t.last.Skipped += float64(s.Skipped)
	t.last.Failed += float64(s.Unkept)
	if s.Failure != "" {
		t.last.Failed++
		t.last.DownSince = cmp.Or(t.last.DownSince, s.At)
		entry := Entry{t.last, events}
		entry.Page = Page{}
		return entry, t
	}

	switch {
	case t.last.At == 0 || s.At-t.last.At > t.target.Silence():
		note(Baseline, engine.Scope{})
		if t.last.At != 0 { // the tokens of the silence are lost, but a restart in it is worth knowing
			compare(t.last.Page, t.absent, s.Page, func(kind EventKind, scope engine.Scope) {
				if kind == Restart {
					note(kind, scope)
				}
			})
		}
		t.last.Good, t.absent = 0, nil
	case !onlyRose(t.last.Page, s.Page):
		t.absent = compare(t.last.Page, t.absent, s.Page, note)
	}
	t.last.At, t.last.Page, t.last.DownSince = s.At, s.Page, 0
	t.last.Good++
	return Entry{t.last, events}, t
}

// For returns the tracker with the target's latest settings.
func (t Tracker) For(target Target) Tracker {
	t.target = target
	return t
}

// Skip returns the tracker as it would be after uneventful scrapes, of which s is the last.
func (t Tracker) Skip(s Scrape) Tracker {
	t.last.At, t.last.Tried, t.last.Page, t.last.DownSince = s.At, s.At, s.Page, 0
	return t
}

// onlyRose is the quick test for the usual scrape, at which nothing happened.
func onlyRose(before, now Page) bool {
	if before.Layout != now.Layout {
		return false
	}
	for i, s := range now.Series() {
		was, is := before.Values[i], now.Values[i]
		if math.IsNaN(was) && math.IsNaN(is) {
			continue
		}
		if s.Metric.Kind.Cumulative() && !(is >= was) || s.Metric == engine.StartTime && is != was {
			return false
		}
	}
	return true
}

func (p Page) samples() map[uint64]sample {
	samples := map[uint64]sample{}
	for i, s := range p.Series() {
		if !math.IsNaN(p.Values[i]) && (s.Metric.Kind.Cumulative() || s.Metric == engine.StartTime) {
			samples[s.Key] = sample{s, p.Values[i]}
		}
	}
	return samples
}

// Lacks reports whether p is missing a counter that had moved in before, while
// showing no other sign of a restart. A page cut at the end of a line looks like that.
func (p Page) Lacks(before Page) bool {
	reset, missing := p.setbacks(before)
	return missing && !reset
}

// Restarted reports whether a counter of p is lower than in before, or the process is another.
func (p Page) Restarted(before Page) bool {
	reset, _ := p.setbacks(before)
	return reset
}

func (p Page) setbacks(before Page) (reset, missing bool) {
	if onlyRose(before, p) {
		return false, false
	}
	now := p.samples()
	for key, was := range before.samples() {
		is, present := now[key]
		reset = reset || present && was.resetTo(is.value)
		missing = missing || !present && was.value > 0
	}
	return reset, missing
}

func (s sample) resetTo(value float64) bool {
	return value < s.value || s.series.Metric == engine.StartTime && value != s.value
}

// compare notes what happened between two pages, and returns the counters that are now absent.
func compare(before Page, absent map[uint64]sample, page Page, note func(EventKind, engine.Scope)) map[uint64]sample {
	known, now := before.samples(), page.samples()
	maps.Copy(known, absent)

	var newProcess, sameProcess bool
	moved, present, fell, lost := scopeSet{}, scopeSet{}, scopeSet{}, scopeSet{}
	for key, was := range known {
		is, here := now[key]
		scope := was.series.Scope
		if was.series.Metric == engine.StartTime {
			newProcess = newProcess || here && was.resetTo(is.value)
			sameProcess = sameProcess || here
			continue
		}
		_, wasAbsent := absent[key]
		moved[scope] = moved[scope] || was.value > 0
		present[scope] = present[scope] || here
		fell[scope] = fell[scope] || here && was.resetTo(is.value)
		lost[scope] = lost[scope] || !here && !wasAbsent && was.value > 0 && was.series.Metric.Engine.Lazy && was.series.Metric.Essential
	}
	for scope := range moved {
		fell[scope] = fell[scope] || newProcess || lost[scope] && present[scope] && !sameProcess
	}
	restarted := spread(fell, moved)

	stillAbsent := map[uint64]sample{}
	for _, key := range slices.Sorted(maps.Keys(known)) {
		was := known[key]
		_, here := now[key]
		_, wasAbsent := absent[key]
		switch scope := was.series.Scope; {
		case restarted[scope]:
			note(Restart, scope)
		case here && wasAbsent:
			note(Return, scope)
		case !here:
			if !wasAbsent {
				note(Vanish, engine.Scope{})
			}
			if len(stillAbsent) < maxAbsent {
				stillAbsent[key] = was
			}
		}
	}
	return stillAbsent
}

type scopeSet map[engine.Scope]bool

// spread carries a restart between a model's ranks and the series that they share:
// from the shared series to every rank, and back once every rank that had counted has fallen.
func spread(fell, moved scopeSet) scopeSet {
	restarted := maps.Clone(fell)
	for shared := range moved {
		if shared.Model != "" && shared.Rank != "" {
			continue
		}
		some, all := false, true
		for part := range moved {
			if part == shared || !covers(shared, part) {
				continue
			}
			restarted[part] = restarted[part] || fell[shared] && shared.Model != ""
			some, all = some || fell[part], all && (fell[part] || !moved[part] || part.Model == "")
		}
		restarted[shared] = restarted[shared] || some && all
	}
	return restarted
}

func covers(shared, part engine.Scope) bool {
	within := func(a, b string) bool { return a == "" || b == "" || a == b }
	return shared.Engine == part.Engine && within(shared.Model, part.Model) && within(shared.Rank, part.Rank) && within(shared.Role, part.Role)
}
