package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/storage"
	"github.com/prometheus/prometheus/tsdb"
	"github.com/prometheus/prometheus/tsdb/fileutil"

	"tierstat/internal/board"
	"tierstat/internal/engine"
	"tierstat/internal/figure"
	"tierstat/internal/history"
	"tierstat/internal/report"
	"tierstat/internal/text"
	"tierstat/query"
	"tierstat/store"
)

const (
	day        = 24 * time.Hour
	dayTargets = 100
	chartSteps = 200
)

func queries(pages []history.Page) (sum float64) {
	i := slices.IndexFunc(pages[0].Series(), func(s *engine.Series) bool { return s.Metric.Family == "vllm:prefix_cache_queries" })
	for _, page := range pages {
		sum += page.Values[i]
	}
	return sum
}

func (b *bench) day() {
	var truth float64
	var peaks [4]float64
	dir := b.feed("day", dayTargets, day, func(elapsed time.Duration, pages []history.Page) {
		switch {
		case elapsed == 0:
			truth = -queries(pages)
		case elapsed == day:
			truth += queries(pages)
		case elapsed%(20*time.Second) == 0:
			quarter := &peaks[elapsed/(day/4)]
			*quarter = max(*quarter, memory(os.Getpid(), "RssAnon"))
		}
	})
	result("a day of 100 targets, fed at full speed: peak memory of each 6 hours", "%.0f MiB", peaks)
	var samples, bytes float64
	for _, path := range must(filepath.Glob(filepath.Join(dir, "*", "meta.json"))) {
		var meta tsdb.BlockMeta
		check(json.Unmarshal(must(os.ReadFile(path)), &meta))
		samples, bytes = samples+float64(meta.Stats.NumSamples), bytes+float64(must(fileutil.DirSize(filepath.Dir(path))))
	}
	result("that day in blocks, index included", "%s samples, %s, %.2f bytes a sample", text.Short(samples), text.Bytes(bytes), bytes/samples)

	b.besidePromQL(dir, truth)
	for _, step := range []time.Duration{86400 * time.Millisecond, 8640 * time.Millisecond} {
		took, peak := runToEnd(b.command(b.tierstat, "report", dir, "--step", step.String(), "--format", "csv"))
		result("CSV of "+text.Count(float64(day/step*dayTargets))+" rows", "%s, %.0f MiB", took, peak)
	}
}

// besidePromQL runs Prometheus's own engine on the same blocks, already open, over the six series that each target's figures need.
func (b *bench) besidePromQL(dir string, truth float64) {
	db := must(tsdb.OpenDBReadOnly(dir, b.dir, nil))
	blocks := must(db.Blocks())
	open := storage.QueryableFunc(func(from, to int64) (storage.Querier, error) {
		var all []storage.Querier
		for _, block := range blocks {
			all = append(all, must(tsdb.NewBlockQuerier(block, from, to)))
		}
		return storage.NewMergeQuerier(all, nil, storage.ChainedSeriesMerge), nil
	})
	prometheus := promql.NewEngine(promql.EngineOpts{MaxSamples: 1e9, Timeout: time.Hour})
	evaluate := func(step time.Duration) {
		for _, selector := range []string{"vllm:prefix_cache_queries_total", "vllm:prompt_tokens_cached_by_source_total"} {
			expression := fmt.Sprintf("sum by (source) (increase(%s[%ds]))", selector, int(step.Seconds()))
			q := must(prometheus.NewRangeQuery(b.ctx, open, nil, expression, start.Add(step).Std(), start.Add(day).Std(), step))
			check(q.Exec(b.ctx).Err)
			q.Close()
		}
	}
	reader := must(store.OpenReader(dir))
	for _, step := range []time.Duration{day, day / chartSteps} {
		var sum figure.Row
		own := median(11, func() {
			sum = figure.Row{}
			for _, row := range must(query.Rows(b.ctx, reader, query.Query{Step: step})) {
				sum.Add(row)
			}
		})
		peer := median(3, func() { evaluate(step) })
		result("that day in "+text.Plural(int(day/step), "step"), "tierstat %s, PromQL %s: %.0f times faster; off by %.0f tokens",
			own, peer.Round(10*time.Millisecond), float64(peer)/float64(own), sum.Prompt()-truth)
	}
	check(errors.Join(reader.Close(), db.Close()))
}

func (b *bench) month() {
	const targets = 2
	var times []time.Duration
	for _, length := range []time.Duration{time.Hour, 30 * day} {
		dir := b.feed(text.Duration(length), targets, length, func(time.Duration, []history.Page) {})
		times = append(times, median(41, func() {
			check(b.command(b.tierstat, "report", dir, "--from", report.Timestamp(start.Add(length-time.Minute))).Run())
		}))
	}
	result("the last minute of 2 targets, from the program's start to its exit", "%s in a store of 1 hour, %s in one of 30 days: %.2f times",
		times[0], times[1], float64(times[1])/float64(times[0]))
}

// week times the queries behind the dashboard's keys. A key's own frame does not wait for them.
func (b *bench) week() {
	reader := must(store.OpenReader(b.feed("week", 8, 7*day, func(time.Duration, []history.Page) {})))
	request := board.Request{Columns: 200, Window: time.Hour}
	var shown *board.Board
	var screen *board.Screen
	first := median(11, func() {
		shown = board.New(board.Options{Source: reader})
		screen = must(shown.Load(b.ctx, request))
	})
	request.At = screen.Held.To
	cursor := median(41, func() {
		request.At = request.At.Add(-screen.Step)
		must(shown.Load(b.ctx, request))
	})
	request.Step = screen.Step
	zoom := median(9, func() {
		request.Step = (request.Step / 2).Round(time.Second)
		must(shown.Load(b.ctx, request))
	})
	result("the dashboard's figures on a week of 8 targets, 200 columns", "the whole week %s, a move of the cursor %s, a zoom %s", first, cursor, zoom)
	check(reader.Close())
}
