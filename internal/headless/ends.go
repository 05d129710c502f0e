package headless

import (
	"cmp"
	"context"
	"slices"
	"time"

	"tierstat/internal/engine"
	"tierstat/internal/figure"
	"tierstat/internal/history"
	"tierstat/internal/text"
	"tierstat/query"
)

// baselinePatience rides out a failed scrape. It is short, because the command itself may be what starts the server.
const baselinePatience = time.Second

// takeBaseline scrapes before a command, and returns the targets that did not answer.
func (r *run) takeBaseline(ctx context.Context) (unready []string) {
	r.from = max(r.from, r.Scraper.AwaitFirst(ctx))
	for deadline := time.Now().Add(baselinePatience); r.silent() != nil && ctx.Err() == nil && time.Now().Before(deadline); {
		time.Sleep(settlePoll)
		r.from = max(r.from, r.Scraper.ScrapeNow(ctx))
	}
	return r.silent()
}

// silent lists the targets that have yet to answer.
func (r *run) silent() (names []string) {
	for _, s := range r.Scraper.Statuses() {
		if !s.Answered {
			names = append(names, s.Target)
		}
	}
	return names
}

func (r *run) noteLateBaselines(unready []string) {
	still := r.silent()
	if late := slices.DeleteFunc(unready, func(name string) bool { return slices.Contains(still, name) }); len(late) > 0 {
		r.console.Note(text.List(late) + " first answered after the command had started; any traffic before that answer is not counted")
	}
}

const (
	settlePoll = 250 * time.Millisecond
	// settledAfter is how long the counters must stand still.
	settledAfter = time.Second
)

// settle waits for counters that lag the command's last response. Other traffic can keep them moving, so it is bounded.
func (r *run) settle(ctx context.Context) {
	last, stillSince := r.Scraper.ScrapeNow(ctx), time.Now()
	for deadline := time.Now().Add(r.config.Settle); time.Since(stillSince) < settledAfter; {
		if time.Now().After(deadline) {
			if r.config.Settle >= settledAfter {
				r.console.Note("the counters were still moving " + text.Duration(r.config.Settle) + " after the command; the figures may include other traffic")
			}
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(settlePoll):
		}
		now := r.Scraper.ScrapeNow(ctx)
		row, err := query.Total(ctx, r, query.Query{Span: history.Span{From: last, To: now}, Load: true, Audit: &figure.Audit{}})
		if last = cmp.Or(now, last); err != nil || row.Prompt() > 0 || row.Cached() > 0 || row.Load.Of(engine.Generated) > 0 || row.Load.Of(engine.Waiting) > 0 {
			stillSince = time.Now()
		}
	}
}
