package history

import (
	"strconv"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"

	"tierstat/internal/engine"
)

// The series that say, beside a target's own, what the tracker noted.
// Stores and exports share them, so they are part of both formats.
const (
	TargetLabel = "instance"
	ReasonLabel = "reason"

	GoodSeries    = "tierstat_scrapes_good_total"    // at good scrapes
	FailedSeries  = "tierstat_scrapes_failed_total"  // at every attempt
	SkippedSeries = "tierstat_scrapes_skipped_total" // at every attempt
	DownSeries    = "tierstat_down_since_seconds"    // at failed attempts
	EventSeries   = "tierstat_event"

	// These two stand in for the catalog where there is none: in exports and on remote servers.
	TargetSeries = "tierstat_target_info"
	MarkSeries   = "tierstat_mark"
)

// WithTarget adds the target's name to a series.
func WithTarget(ls labels.Labels, target string) labels.Labels {
	return labels.NewBuilder(ls).Set(TargetLabel, target).Labels()
}

// WithoutTarget is the inverse of WithTarget.
func WithoutTarget(ls labels.Labels) labels.Labels {
	return labels.NewBuilder(ls).Del(TargetLabel).Labels()
}

// OwnLabels builds one of tierstat's own series from label names and values.
func OwnLabels(name, target string, pairs ...string) labels.Labels {
	return labels.FromStrings(append(pairs, model.MetricNameLabel, name, TargetLabel, target)...).WithoutEmpty()
}

// Labels is the series that records e.
func (e Event) Labels() labels.Labels {
	return OwnLabels(EventSeries, e.Target, "kind", string(e.Kind),
		"engine", e.Scope.Engine, "model", e.Scope.Model, "rank", e.Scope.Rank, "role", e.Scope.Role)
}

// EventOf is the inverse of Event.Labels.
func EventOf(ls labels.Labels, at Time) Event {
	return Event{ls.Get(TargetLabel), at, EventKind(ls.Get("kind")),
		engine.Scope{Engine: ls.Get("engine"), Model: ls.Get("model"), Rank: ls.Get("rank"), Role: ls.Get("role")}}
}

// Labels is the series that carries t's settings.
func (t Target) Labels() labels.Labels {
	return OwnLabels(TargetSeries, t.Name, "origin", string(t.Origin), "role", t.Role,
		"external_tier", t.ExternalTier, "interval", model.Duration(t.Interval).String(), "until_ms", strconv.FormatInt(int64(t.Until), 10))
}

// TargetOf is the inverse of Target.Labels.
func TargetOf(ls labels.Labels) Target {
	interval, _ := model.ParseDuration(ls.Get("interval")) // none means files
	until, _ := strconv.ParseInt(ls.Get("until_ms"), 10, 64)
	return Target{
		Name: ls.Get(TargetLabel), Origin: Origin(ls.Get("origin")), Role: ls.Get("role"), ExternalTier: ls.Get("external_tier"),
		Interval: time.Duration(interval), Until: Time(until),
	}
}
