// Package report writes figures and findings as tables, CSV, JSON and Markdown.
package report

import (
	"math"
	"strconv"

	"tierstat/internal/engine"
	"tierstat/internal/figure"
	"tierstat/internal/history"
	"tierstat/internal/text"
)

// column is one field of CSV and JSON. It has words or a number.
type column struct {
	name     string
	words    func(*figure.Row) string
	number   func(*figure.Row) float64
	decimals int
}

const rateDecimals = 6

// columns are a contract: a new one goes at the end.
var columns = func() (all []column) {
	words := func(name string, of func(*figure.Row) string) { all = append(all, column{name: name, words: of}) }
	number := func(name string, decimals int, of func(*figure.Row) float64) {
		all = append(all, column{name: name, number: of, decimals: decimals})
	}
	perTier := func(tiers []engine.Tier, suffix string, decimals int, of func(figure.Row, engine.Tier) float64) {
		for _, t := range tiers {
			number(t.String()+suffix, decimals, func(r *figure.Row) float64 { return of(*r, t) })
		}
	}
	words("from", func(r *figure.Row) string { return Timestamp(r.Span.From) })
	words("to", func(r *figure.Row) string { return Timestamp(r.Span.To) })
	words("phase", func(r *figure.Row) string { return r.Phase })
	words("target", func(r *figure.Row) string { return r.Target })
	words("model", func(r *figure.Row) string { return r.Model })
	words("rank", func(r *figure.Row) string { return r.Rank })
	words("engine", func(r *figure.Row) string { return r.Engine })
	words("role", func(r *figure.Row) string { return r.Role })
	words("ledger", func(r *figure.Row) string { return r.Ledger })
	words("state", func(r *figure.Row) string { return r.State.String() })
	words("flags", (*figure.Row).Flags)
	number("prompt_tokens", 0, (*figure.Row).Prompt)
	perTier(engine.Bands, "_tokens", 0, figure.Row.Tokens)
	number("hit_rate", rateDecimals, (*figure.Row).HitRate)
	perTier(engine.Tiers, "_share", rateDecimals, figure.Row.Share)
	perTier(engine.Tiers, "_hit_rate", rateDecimals, figure.Row.TierHitRate)
	number("prompt_tokens_per_second", rateDecimals, func(r *figure.Row) float64 { return r.PerSecond(r.Prompt()) })
	number("restarts", 0, func(r *figure.Row) float64 { return float64(r.Restarts) })
	number("coverage", rateDecimals, (*figure.Row).Coverage)
	number("cached_tokens", 0, (*figure.Row).Cached)
	perTier([]engine.Tier{engine.Unattributed, engine.Computed}, "_share", rateDecimals, figure.Row.Share)
	number("gauge_hit_rate", rateDecimals, func(r *figure.Row) float64 {
		if r.State != figure.GaugeOnly {
			return math.NaN()
		}
		return r.Gauge
	})
	words("note", (*figure.Row).Note)
	return all
}()

// of is the column's value, or empty if that is unknown.
func (c column) of(r *figure.Row) string {
	if c.words != nil {
		return text.Clean(c.words(r))
	}
	return decimal(c.number(r), c.decimals)
}

func decimal(x float64, decimals int) string {
	switch {
	case math.IsNaN(x) || math.IsInf(x, 0):
		return ""
	case x == 0: // which may be negative
		x = 0
	case decimals == 0 && math.Abs(x) < 1e18:
		return strconv.FormatInt(int64(math.Round(x)), 10)
	}
	return strconv.FormatFloat(x, 'f', decimals, 64)
}

// Timestamp is RFC 3339 in UTC, or empty if the time is unknown.
func Timestamp(t history.Time) string {
	if !t.Real() {
		return ""
	}
	return t.Std().UTC().Format("2006-01-02T15:04:05.000Z")
}
