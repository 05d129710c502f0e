package query_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"testing"
	"time"

	"pgregory.net/rapid"

	"tierstat/internal/engine"
	"tierstat/internal/figure"
	"tierstat/internal/history"
	"tierstat/internal/sim"
	kit "tierstat/internal/testkit"
	"tierstat/query"
	"tierstat/scrape"
	"tierstat/store"
)

// simulation is a simulated fleet that was scraped into a real store, and what truly happened in it.
type simulation struct {
	source   history.Source
	truth    map[string]sim.Tokens
	restarts map[string]int
	span     history.Span
}

// simulate lets replicas restart and be unreachable at random. Scrapes are far enough apart to cross several blocks.
func simulate(t *rapid.T) simulation {
	dialects := []sim.Dialect{sim.VLLMTiers, sim.VLLMSource, sim.VLLMLookup, sim.SGLangPrefill, sim.SGLangRequest}
	var specs []sim.Spec
	var targets []history.Target
	for i := range rapid.IntRange(1, 3).Draw(t, "replicas") {
		specs = append(specs, sim.Spec{
			Name: fmt.Sprint("r", i), Dialect: rapid.SampledFrom(dialects).Draw(t, "dialect"),
			DeviceBlocks: 20, HostBlocks: 40, DiskBlocks: 80, Peers: true, Remote: true,
		})
		targets = append(targets, history.Target{Name: specs[i].Name, Origin: history.Scraped, Interval: 10 * time.Minute})
	}
	fleet := sim.New(rapid.Uint64().Draw(t, "seed"), 12, specs...)

	dir, err := os.MkdirTemp("", "tierstat-test")
	kit.Must(t, err)
	t.Cleanup(func() { kit.Must(t, os.RemoveAll(dir)) })
	kept, err := store.Open(t.Context(), dir, store.Options{})
	kit.Must(t, err)
	t.Cleanup(func() { kit.Must(t, kept.Close()) })
	writers, err := (&history.Recording{Keeper: kept}).Open(t.Context(), targets...)
	kit.Must(t, err)

	s := simulation{kept, map[string]sim.Tokens{}, map[string]int{}, history.Span{From: kit.Start}}
	parsers := make([]scrape.Parser, len(specs))
	counted, mustAnswer := make([]float64, len(specs)), make([]bool, len(specs))
	rounds, spacing := rapid.IntRange(2, 30).Draw(t, "rounds"), rapid.SampledFrom([]int{1, 47}).Draw(t, "spacing")
	for round := range rounds + 1 {
		s.span.To = kit.Second(round * spacing)
		for i, r := range fleet.Replicas {
			got, page := history.Scrape{At: s.span.To, Failure: "unreachable"}, r.Page()
			if page != nil && (mustAnswer[i] || round == 0 || round == rounds || rapid.IntRange(0, 4).Draw(t, "outage") > 0) {
				got.Page, err = parsers[i].Parse(bytes.NewReader(page))
				kit.Must(t, err)
				got.Failure, mustAnswer[i] = "", false
			}
			kit.Must(t, writers[i].Write(got))
			// Tokens between a last scrape and a crash are lost to any observer, so a restart follows a good scrape.
			if got.Failure == "" && round < rounds-2 && rapid.IntRange(0, 9).Draw(t, "restart") == 0 && restartShows(r, &counted[i]) {
				r.Restart(rapid.SampledFrom([]time.Duration{time.Second, 2 * time.Second}).Draw(t, "downtime"))
				mustAnswer[i] = true
				s.restarts[r.Name]++
			}
			s.truth[r.Name] = r.Truth()
		}
		fleet.Advance(time.Second)
	}
	return s
}

// restartShows reports whether a restart now could be seen. SGLang has no start
// time, so its counters must stand well above where they will be at the next scrape.
func restartShows(r *sim.Replica, atLastRestart *float64) bool {
	if r.Dialect >= sim.SGLangPrefill && r.Truth().Prompt()-*atLastRestart < 60_000 {
		return false
	}
	*atLastRestart = r.Truth().Prompt()
	return true
}

func mustRows(ctx context.Context, t *rapid.T, source history.Source, q query.Query) []figure.Row {
	all, err := query.Rows(ctx, source, q)
	kit.Must(t, err)
	return all
}

func TestTotalsMatchTheSimulatorsTruth(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := simulate(t)
		for _, row := range mustRows(t.Context(), t, s.source, query.Query{By: figure.ByTarget}) {
			truth := s.truth[row.Target]
			if row.Prompt() != truth.Prompt() || row.Cached() != truth.Cached() || row.Tokens(engine.Device) != truth[engine.Device] ||
				row.Restarts != s.restarts[row.Target] || row.Suspect {
				t.Fatalf("%s is %s, but the truth is %v with %d restarts", row.Target, kit.Describe(row), truth, s.restarts[row.Target])
			}
			for _, tier := range engine.Tiers {
				if row.Ledger == "vllm/tiers" && row.Tokens(tier) != truth[tier] {
					t.Fatalf("%s is %s, but the truth is %v", row.Target, kit.Describe(row), truth)
				}
			}
		}
	})
}

func TestTiersAddUpToThePromptAndStepsToTheRange(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := simulate(t)
		moment := rapid.Int64Range(int64(s.span.From), int64(s.span.To))
		a, b := history.Time(moment.Draw(t, "one end")), history.Time(moment.Draw(t, "other end"))
		q := query.Query{Span: history.Span{From: min(a, b), To: max(a, b)}, By: rapid.SampledFrom([]figure.By{figure.ByFleet, figure.ByStream}).Draw(t, "by")}
		total, err := query.Total(t.Context(), s.source, q)
		kit.Must(t, err)

		q.Step = max(time.Millisecond, q.Span.Length()/time.Duration(rapid.IntRange(1, 50).Draw(t, "steps")))
		var sum figure.Row
		for _, step := range mustRows(t.Context(), t, s.source, q) {
			var bands float64
			for _, band := range engine.Bands {
				bands += engine.OrZero(step.Tokens(band))
			}
			if bands != engine.OrZero(step.Prompt()) {
				t.Fatalf("the bands of %s do not add up to %v", kit.Describe(step), step.Prompt())
			}
			sum.Add(step)
		}
		for _, band := range engine.Bands {
			if engine.OrZero(sum.Tokens(band)) != engine.OrZero(total.Tokens(band)) || sum.Restarts != total.Restarts || sum.Good != total.Good || sum.Due != total.Due {
				t.Fatalf("the steps give %s (%v of %v), the range %s (%v of %v)", kit.Describe(sum), sum.Good, sum.Due, kit.Describe(total), total.Good, total.Due)
			}
		}
	})
}
