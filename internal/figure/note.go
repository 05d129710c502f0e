package figure

import (
	"fmt"
	"math"
	"strings"

	"tierstat/internal/text"
)

// Note says in words why the row has no figures, or what it leaves out.
func (r Row) Note() string {
	var notes []string
	switch {
	case r.Failure != "" && r.Watched > 1:
		notes = append(notes, fmt.Sprintf("%d of %d targets down: %s", r.Watched-r.Up, r.Watched, r.Failure))
	case r.Failure != "":
		notes = append(notes, r.Failure)
	case r.Departed():
		notes = append(notes, "no longer watched")
	case r.State == Down:
		notes = append(notes, "no scrape in this range")
	}
	switch {
	case r.State == Off:
		notes = append(notes, "prefix caching is disabled")
	case r.State == GaugeOnly && !math.IsNaN(r.Gauge):
		notes = append(notes, fmt.Sprintf("no cache counters; its gauge reads %s and covers %s", text.Percent(r.Gauge), r.GaugeCovers))
	case r.State == GaugeOnly:
		notes = append(notes, "no cache counters, only gauges, which cannot be added up")
	case r.State == Unsupported:
		notes = append(notes, "no prefix-cache counters that can be used")
	}
	if leftOut := r.LeftOut(); leftOut != "" {
		notes = append(notes, leftOut)
	}
	return strings.Join(notes, "; ")
}

// LeftOut names the streams that stayed out of the row, if any did.
func (r Row) LeftOut() string {
	var kinds []string
	if r.DecodeLeftOut > 0 {
		kinds = append(kinds, text.Plural(r.DecodeLeftOut, "decode stream"))
	}
	if r.OverlapsLeftOut > 0 {
		kinds = append(kinds, text.Plural(r.OverlapsLeftOut, "Dynamo or LMCache stream"))
	}
	if kinds == nil {
		return ""
	}
	return "leaves out " + strings.Join(kinds, " and ") + ", whose prompts are counted already"
}
