// Package when reads times and durations as people type them.
package when

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"tierstat/internal/history"
)

// Duration reads Go's durations, and days and weeks too.
func Duration(s string) (time.Duration, error) {
	if d, err := time.ParseDuration(s); err == nil {
		return d, nil
	}
	d, err := model.ParseDuration(s)
	if err != nil {
		return 0, fmt.Errorf("%q is not a duration; give it a unit, as in 500ms, 30s, 5m, 2h or 7d", s)
	}
	return time.Duration(d), nil
}

// Moment is a time, an age or a time of day. Its zero value is none of them.
type Moment struct {
	kind kind
	at   time.Time
	age  time.Duration
}

type kind int

const (
	unset kind = iota
	absolute
	age
	timeOfDay
)

var (
	absoluteLayouts = []string{
		time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05Z0700", "2006-01-02 15:04:05Z07:00",
		"2006-01-02 15:04:05 MST", "2006-01-02 15:04 MST",
		"2006-01-02T15:04:05", "2006-01-02T15:04", time.DateTime, "2006-01-02 15:04", time.DateOnly,
	}
	clockLayouts = []string{time.TimeOnly, "15:04", "3:04PM", "3:04 PM", "3PM"}
)

// Parse reads a moment. A time without a zone is local.
func Parse(s string) (Moment, error) {
	if s = strings.TrimSpace(s); s == "" {
		return Moment{}, nil
	}
	if s == "now" {
		return Moment{kind: age}, nil
	}
	if d, err := Duration(strings.TrimSuffix(strings.TrimPrefix(strings.TrimPrefix(s, "now"), "-"), " ago")); err == nil && d >= 0 {
		return Moment{kind: age, age: d}, nil
	}
	if seconds, err := strconv.ParseFloat(s, 64); err == nil && seconds > 1e9 && seconds < 1e10 {
		return Moment{kind: absolute, at: time.UnixMilli(int64(seconds*1000 + 0.5))}, nil
	}
	for kind, layouts := range map[kind][]string{absolute: absoluteLayouts, timeOfDay: clockLayouts} {
		for _, layout := range layouts {
			if t, err := time.ParseInLocation(layout, strings.ToUpper(s), time.Local); err == nil {
				if t, known := Zoned(t); known {
					return Moment{kind: kind, at: t}, nil
				}
				return Moment{}, fmt.Errorf("the zone in %q could be several; write its offset, as in 2026-12-25T14:30:00+08:00", s)
			}
		}
	}
	return Moment{}, fmt.Errorf("%q is not a time; write an age (10m), a time of day (14:30), a date (2026-12-25) or RFC 3339", s)
}

// IsSet reports whether a moment was given.
func (m Moment) IsSet() bool { return m.kind != unset }

// In resolves the moment, or returns zero if it is not set. A time of day falls
// on the day that brings it nearest to a recording's span, and on the last such day.
func (m Moment) In(span history.Span, now time.Time) history.Time {
	switch m.kind {
	case unset:
		return 0
	case age:
		return history.TimeOf(now.Add(-m.age))
	case absolute:
		return max(1, history.TimeOf(m.at))
	case timeOfDay:
	}
	if !span.To.Real() {
		span = history.Span{From: 1, To: history.TimeOf(now)}
	}
	year, month, day := span.To.Std().Date()
	on := func(day int) history.Time {
		return history.TimeOf(time.Date(year, month, day, m.at.Hour(), m.at.Minute(), m.at.Second(), m.at.Nanosecond(), time.Local))
	}
	outside := func(t history.Time) history.Time { return max(0, span.From-t, t-span.To) }
	best := on(day + 1)
	for _, t := range []history.Time{on(day), on(day - 1)} {
		if outside(t) < outside(best) {
			best = t
		}
	}
	return best
}

// Range resolves two moments, either of which may be unset.
func Range(from, to Moment, span history.Span, now time.Time) (history.Span, error) {
	r := history.Span{From: from.In(span, now), To: to.In(span, now)}
	if from.kind == timeOfDay && to.kind == timeOfDay && r.From > r.To && r.To >= span.From {
		// One of them has slipped a day, as when the recording ends between the two.
		if next := history.TimeOf(r.To.Std().AddDate(0, 0, 1)); to.at.After(from.at) || next.Sub(r.From) < 12*time.Hour {
			r.To = next
		}
	}
	if r.To != 0 && r.From >= r.To {
		return r, fmt.Errorf("--from (%s) is not before --to (%s)", r.From.Std().Format(time.DateTime), r.To.Std().Format(time.DateTime))
	}
	return r, nil
}
