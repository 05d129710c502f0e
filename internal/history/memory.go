package history

import (
	"context"
	"maps"
	"slices"
	"sort"
	"sync"
	"time"
)

// Memory is a source that keeps its scrapes in memory. Its zero value is empty and ready.
type Memory struct {
	// Window, if set, is how much of each target's history is kept.
	Window time.Duration

	mu       sync.RWMutex
	targets  map[string]*memoryTarget
	marks    []Mark
	warnings []string
}

type memoryTarget struct {
	Target
	points []Point
	events []Event
}

// Register adds targets, or updates their settings.
func (m *Memory) Register(targets ...Target) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.targets == nil {
		m.targets = map[string]*memoryTarget{}
	}
	for _, t := range targets {
		if m.targets[t.Name] == nil {
			m.targets[t.Name] = &memoryTarget{}
		}
		m.targets[t.Name].Target = m.targets[t.Name].Updated(t)
	}
	return nil
}

// Keep appends an entry to a registered target.
func (m *Memory) Keep(target string, e Entry) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	t := m.targets[target]
	t.events = append(t.events, e.Events...)
	if e.Tried == 0 {
		return nil
	}
	if n := len(t.points); e.Failure != "" && n > 0 {
		e.At, e.Good, e.Page = t.points[n-1].At, t.points[n-1].Good, t.points[n-1].Page
	}
	t.points = append(t.points, e.Point)
	for m.Window > 0 && e.Tried.Sub(t.points[0].Tried) > m.Window {
		t.points = t.points[1:]
	}
	return nil
}

// Fill registers a target and keeps its scrapes, which are in time order.
func (m *Memory) Fill(target Target, scrapes []Scrape) {
	if target.Interval == 0 && len(scrapes) > 0 {
		target.Until = scrapes[len(scrapes)-1].At
	}
	_ = m.Register(target) // memory does not fail
	m.mu.Lock()
	t := m.targets[target.Name]
	t.points = slices.Grow(t.points, len(scrapes))
	m.mu.Unlock()
	tracker := NewTracker(target, Point{})
	for _, s := range scrapes {
		var entry Entry
		entry, tracker = tracker.Next(s)
		_ = m.Keep(target.Name, entry)
	}
}

// AddMark adds a mark.
func (m *Memory) AddMark(mark Mark) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.marks = WithMark(m.marks, mark)
	return nil
}

// Warn adds a warning to the catalog.
func (m *Memory) Warn(warning string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.warnings = append(m.warnings, warning)
}

// Catalog implements Source.
func (m *Memory) Catalog(context.Context) (Catalog, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	c := Catalog{Marks: m.marks, Warnings: slices.Clone(m.warnings)}
	for _, name := range slices.Sorted(maps.Keys(m.targets)) {
		t := m.targets[name]
		c.Targets = append(c.Targets, t.Target)
		if n := len(t.points); n > 0 {
			untimed := len(m.until(name, firstReal-1))
			c.Cover(Span{t.points[min(untimed, n-1)].Tried, t.points[n-1].Tried})
			c.Span.From = min(c.Span.From, t.points[0].Tried)
		}
	}
	return c, nil
}

// Events implements Source.
func (m *Memory) Events(_ context.Context, span Span) ([]Event, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	var events []Event
	for _, t := range m.targets {
		events = append(events, EventsIn(t.events, span)...)
	}
	return events, nil
}

// EventsIn returns the part of a time-ordered list that lies in a span.
func EventsIn(events []Event, span Span) []Event {
	after := func(t Time) int { return sort.Search(len(events), func(i int) bool { return events[i].At > t }) }
	return events[after(span.From):after(max(span.From, span.To))]
}

// until returns a target's points up to a time.
func (m *Memory) until(target string, t Time) []Point {
	if m.targets[target] == nil {
		return nil
	}
	points := m.targets[target].points
	return points[:sort.Search(len(points), func(i int) bool { return points[i].Tried > t })]
}

// Read implements Source.
func (m *Memory) Read(_ context.Context, requests []Request) ([][]Point, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	results := make([][]Point, len(requests))
	for i, r := range requests {
		results[i] = make([]Point, len(r.Times))
		for j, t := range r.Times {
			if points := m.until(r.Target, t); len(points) > 0 {
				results[i][j] = points[len(points)-1].Since(r.NotBefore)
			}
		}
	}
	return results, nil
}

// Since returns p without what is older than t.
func (p Point) Since(t Time) Point {
	if p.Tried < t {
		return Point{}
	}
	if p.At < t {
		p.At, p.Good, p.Page = 0, 0, Page{}
	}
	return p
}

// Attempts implements Source.
func (m *Memory) Attempts(_ context.Context, target string, span Span) ([]Time, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	var times []Time
	for _, p := range m.until(target, span.To)[len(m.until(target, min(span.From, span.To))):] {
		times = append(times, p.Tried)
	}
	return times, nil
}

// Now is the time to stamp scrapes with. It never runs backwards.
func (m *Memory) Now() Time { return TimeOf(processStart.Add(time.Since(processStart))) }

var processStart = time.Now()

// SinceStart returns each target's last scrape, counted from zero.
func (m *Memory) SinceStart() *Memory {
	m.mu.RLock()
	defer m.mu.RUnlock()
	var end Time
	for _, t := range m.targets {
		if n := len(t.points); n > 0 {
			end = max(end, t.points[n-1].Tried)
		}
	}
	totals := &Memory{}
	for _, t := range m.targets {
		if len(t.points) == 0 {
			continue
		}
		target, last := t.Target, t.points[len(t.points)-1]
		target.Origin, target.Interval = Lifetime, 0
		if last.Failure != "" {
			totals.Fill(target, []Scrape{{At: end, Failure: last.Failure}})
		} else {
			totals.Fill(target, []Scrape{{At: end - 1}, {At: end, Page: last.Page}})
		}
	}
	return totals
}
