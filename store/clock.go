package store

import (
	"sync"
	"time"

	"tierstat/internal/history"
)

// farBack is how far the wall clock must have gone back for the store to follow it.
const farBack = 10 * time.Minute

// clock follows the wall clock, except into times that the store already holds
// or just behind them. There it runs on from where it was.
type clock struct {
	wall func() time.Time
	// held lists the spans that the store holds.
	held func() []history.Span
	// silence is the pause after which every target's next scrape is a baseline.
	silence func() history.Time

	mu        sync.Mutex
	last      history.Time
	lastAt    time.Time // for its monotonic reading
	freeUntil history.Time
}

func (c *clock) now() history.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	wall := history.TimeOf(c.wall())
	if wall >= c.last && wall < c.freeUntil {
		c.last, c.lastAt = wall, time.Now()
		return wall
	}
	held, started, silence := c.held(), c.last != 0, c.silence()
	for i := range held { // a scrape just before a block would be compared with that block's
		held[i].From -= silence
	}
	holder := func(t history.Time) (end history.Time, found bool) {
		for _, s := range held {
			if s.From <= t && t <= s.To {
				return s.To, true
			}
		}
		return 0, false
	}
	t := wall
	if _, taken := holder(wall); started && wall < c.last && (taken || !wall.Real() || c.last.Sub(wall) < farBack) {
		elapsed := time.Since(c.lastAt).Truncate(time.Millisecond)
		t, c.lastAt = c.last.Add(elapsed), c.lastAt.Add(elapsed)
	} else {
		c.lastAt = time.Now()
	}
	for end, taken := holder(t); taken; end, taken = holder(t) {
		// Scrapes on the far side of an older recording must not be compared with it.
		if t = end + 1; started && end > c.last+1000 {
			t += silence
		}
	}
	c.last, c.freeUntil = t, history.Forever
	for _, s := range held {
		if s.From > t {
			c.freeUntil = min(c.freeUntil, s.From)
		}
	}
	return t
}

// ahead is how far the clock has had to run ahead of the wall.
func (c *clock) ahead() time.Duration { return c.now().Sub(history.TimeOf(c.wall())) }
