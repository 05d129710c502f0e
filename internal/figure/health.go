package figure

import (
	"cmp"

	"tierstat/internal/history"
)

// Health is how a row's targets stand at the end of its range.
type Health struct {
	// Watched counts those that are still scraped, even if their tokens are left out; Up, those whose last scrape was good.
	Watched, Up int
	// Failure and DownSince are those of one that is down.
	Failure   string
	DownSince history.Time
}

// HealthOf is the health of one watched target.
func HealthOf(last history.Point) Health {
	if last.Failure == "" {
		return Health{Watched: 1, Up: 1}
	}
	return Health{Watched: 1, Failure: last.Failure, DownSince: last.DownSince}
}

// Plus returns the health of both sets of targets.
func (h Health) Plus(o Health) Health {
	return Health{h.Watched + o.Watched, h.Up + o.Up, cmp.Or(h.Failure, o.Failure), cmp.Or(h.DownSince, o.DownSince)}
}

// Departed reports whether the row has targets, and none of them is scraped any more.
func (r Row) Departed() bool { return r.Targets > 0 && r.Watched == 0 }
