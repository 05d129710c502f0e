// Package history is the meeting point of everything that holds scrapes and
// everything that reads them: the Source interface, the tracker that notes
// restarts and gaps as scrapes arrive, and a source that lives in memory.
package history

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"tierstat/internal/engine"
)

// Time is a moment in Unix milliseconds. Zero is "no time".
type Time int64

// Forever is later than any sample, and still safe to add to.
const Forever Time = math.MaxInt64 / 4

// TimeOf converts a standard time.
func TimeOf(t time.Time) Time { return Time(t.UnixMilli()) }

// Std converts to a standard time in the local zone.
func (t Time) Std() time.Time { return time.UnixMilli(int64(t)) }

// Add returns the time d later.
func (t Time) Add(d time.Duration) Time { return t + Time(d.Milliseconds()) }

// Sub returns the time since u.
func (t Time) Sub(u Time) time.Duration { return time.Duration(t-u) * time.Millisecond }

// Floor rounds down to a multiple of d.
func (t Time) Floor(d time.Duration) Time { return t - t%max(1, Time(d.Milliseconds())) }

// Real reports whether t came from a clock. Dumps without times are given
// places in 1970, which keep their order and nothing else.
func (t Time) Real() bool { return t >= firstReal }

const firstReal Time = 365 * 24 * 60 * 60 * 1000

// Span is the range (From, To].
type Span struct{ From, To Time }

// Length is the span's duration.
func (s Span) Length() time.Duration { return s.To.Sub(s.From) }

// Join widens s to hold o. The zero span holds nothing.
func (s Span) Join(o Span) Span {
	if s == (Span{}) {
		return o
	}
	if o == (Span{}) {
		return s
	}
	return Span{min(s.From, o.From), max(s.To, o.To)}
}

// Origin is where a target's scrapes came from.
type Origin string

// The origins that are read differently.
const (
	Scraped  Origin = "scraped"
	Dumps    Origin = "dumps"
	Lifetime Origin = "lifetime" // one page, counted from a start at an unknown time
	Export   Origin = "export"   // a benchmark tool's increases
	Changes  Origin = "changes"  // scrapes, without those at which nothing had changed
	Log      Origin = "log"
)

// Target is what samples cannot say about an endpoint.
type Target struct {
	Name         string `json:"name"`
	Origin       Origin `json:"origin"`
	Role         string `json:"role,omitempty"`
	ExternalTier string `json:"external_tier,omitempty"`
	// Address is the page that was last scraped under the name, without a password or query.
	Address string `json:"address,omitempty"`
	// Interval is the longest one that the target was scraped at; zero for files.
	Interval time.Duration `json:"interval_ns,omitempty"`
	// Until is the time of a file's last scrape.
	Until Time `json:"until_ms,omitempty"`
}

// Silence is how long a target may go unheard before its next scrape is a new baseline.
func (t Target) Silence() Time {
	if t.Interval == 0 {
		return Forever
	}
	return Time(max(5*time.Minute, 10*t.Interval).Milliseconds())
}

// Updated returns t with the settings that newer states.
func (t Target) Updated(newer Target) Target {
	newer.Role, newer.ExternalTier, newer.Address = cmp.Or(newer.Role, t.Role), cmp.Or(newer.ExternalTier, t.ExternalTier), cmp.Or(newer.Address, t.Address)
	newer.Interval, newer.Until = max(newer.Interval, t.Interval), max(newer.Until, t.Until)
	return newer
}

// FindTarget returns where a name is, or belongs, among targets that are sorted by name.
func FindTarget(targets []Target, name string) (i int, found bool) {
	return slices.BinarySearchFunc(targets, name, func(t Target, name string) int { return cmp.Compare(t.Name, name) })
}

// ManifestName is the file by which a store's folder is known.
const ManifestName = "tierstat.json"

// Mark is a named moment. It starts a phase that lasts until the next mark.
type Mark struct {
	Name string `json:"name"`
	At   Time   `json:"at_ms"`
}

// WithMark returns a copy of marks, in time order, with m added.
func WithMark(marks []Mark, m Mark) []Mark {
	i, _ := slices.BinarySearchFunc(marks, m.At+1, func(o Mark, t Time) int { return int(o.At - t) })
	return slices.Insert(slices.Clone(marks), i, m)
}

// Catalog describes a source.
type Catalog struct {
	Targets []Target // by name
	Marks   []Mark   // by time
	// Span runs from the first scrape to the last. Nothing is added before its end.
	Span Span
	// RealFrom is the first scrape with a real time, if there is one.
	RealFrom Time
	// Live is set while the source grows.
	Live bool
	// Warnings are for the user to see.
	Warnings []string
}

// Cover widens the catalog's span to hold scrapes from one time to another.
func (c *Catalog) Cover(s Span) {
	c.Span = c.Span.Join(s)
	if from := max(s.From, firstReal); s.To.Real() && (c.RealFrom == 0 || from < c.RealFrom) {
		c.RealFrom = from
	}
}

// EventKind is a reason why a range cannot be read from its two ends alone.
type EventKind string

// The kinds of event.
const (
	Begin    EventKind = "begin"    // a recorder's first attempt; failures and skips count from here
	Baseline EventKind = "baseline" // the first good scrape, or the first after a silence
	Restart  EventKind = "restart"  // the stream's counters start again from zero
	Vanish   EventKind = "vanish"   // a counter has left the page
	Return   EventKind = "return"   // a counter of the stream is back
	Leave    EventKind = "leave"    // the recorder has stopped
	Quit     EventKind = "quit"     // the target has left the list, while the recorder goes on
)

// Event happened at one scrape of one target.
type Event struct {
	Target string
	At     Time
	Kind   EventKind
	Scope  engine.Scope
}

// Layout lists the series of a page. Scrapes share it while the page keeps its shape.
type Layout struct{ Series []*engine.Series }

// Page is the kept samples of one good scrape. A NaN value is an absent series.
type Page struct {
	Layout *Layout
	Values []float64
}

// Series lists the page's series, absent ones included.
func (p Page) Series() []*engine.Series {
	if p.Layout == nil {
		return nil
	}
	return p.Layout.Series
}

// Scrape is one attempt to read a target.
type Scrape struct {
	At Time
	Page
	// Failure is why there is no page.
	Failure string
	// Skipped is the number of ticks that passed unused since the last attempt.
	Skipped int
	// Unkept is the number of scrapes since then that could not be written. They count as failed.
	Unkept int
}

// Point is a target's state at some moment.
type Point struct {
	// At is the time of the last good scrape, and Good its number since the baseline.
	At   Time
	Good float64
	Page
	// Tried is the time of the last attempt. Failed and Skipped count since the recorder began.
	Tried           Time
	Failed, Skipped float64
	// Failure and DownSince are set if that attempt failed.
	Failure   string
	DownSince Time
}

// Request asks for a target's state at ascending times.
type Request struct {
	Target string
	Times  []Time
	// NotBefore bounds the search for earlier scrapes.
	NotBefore Time
	// Families and Key narrow the series that are needed. A source may return more.
	Families []string
	Key      uint64
}

// Wants reports whether the request needs a series.
func (r Request) Wants(s *engine.Series) bool {
	return (r.Key == 0 || r.Key == s.Key) && (r.Families == nil || slices.Contains(r.Families, s.Metric.Family))
}

// Source is anything that figures are read from. It is safe for concurrent use.
type Source interface {
	Catalog(context.Context) (Catalog, error)
	// Events returns the events in a span, each target's in time order.
	Events(context.Context, Span) ([]Event, error)
	// Read returns one point for each time of each request.
	Read(context.Context, []Request) ([][]Point, error)
	// Attempts returns the time of every scrape of a target in a span.
	Attempts(ctx context.Context, target string, span Span) ([]Time, error)
}

// SortEvents puts events in time order. A target that is scraped once begins before it leaves.
func SortEvents(events []Event) {
	slices.SortStableFunc(events, func(a, b Event) int { return cmp.Or(cmp.Compare(a.At, b.At), cmp.Compare(a.Kind, b.Kind)) })
}

// CheckMarkName refuses a name that could not be typed again or shown.
func CheckMarkName(name string) error {
	const longest = 100
	if strings.TrimSpace(name) == "" || utf8.RuneCountInString(name) > longest || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return fmt.Errorf("a mark needs a name of 1 to %d printable characters", longest)
	}
	return nil
}
