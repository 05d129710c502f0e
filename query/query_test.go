package query_test

import (
	"math"
	"os"
	"strings"
	"testing"
	"time"

	"tierstat/internal/engine"
	"tierstat/internal/figure"
	"tierstat/internal/history"
	kit "tierstat/internal/testkit"
	"tierstat/query"
)

func TestMain(m *testing.M) {
	kit.SeedProperties()
	os.Exit(m.Run())
}

func rows(t *testing.T, source history.Source, q query.Query) []figure.Row {
	t.Helper()
	all, err := query.Rows(t.Context(), source, q)
	kit.Must(t, err)
	return all
}

func expectRows(t *testing.T, got []figure.Row, want ...string) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%d rows, want %d: %v", len(got), len(want), got)
	}
	for i := range got {
		kit.Expect(t, got[i], want[i])
	}
}

// plain is a vLLM page with a device cache alone.
func plain(computed, device int) kit.Page {
	return kit.Lookup(kit.Traffic{Computed: computed, Device: device}).Without("external")
}

func TestRates(t *testing.T) {
	row := kit.Total(t, kit.Record(t, []kit.Page{kit.Source(kit.Traffic{}), kit.Down, kit.Source(kit.Traffic{Computed: 200, Device: 600, External: 200})}))
	got := [...]float64{row.HitRate(), row.Share(engine.External), row.TierHitRate(engine.External), row.PerSecond(row.Prompt()), row.Coverage()}
	if want := [...]float64{0.8, 0.2, 0.5, 500, 2.0 / 3}; got != want {
		t.Errorf("got %v, want %v", got, want)
	}
	if !math.IsNaN(row.Share(engine.Host)) {
		t.Error("a tier that the ledger cannot see has a share")
	}
}

func TestIncreases(t *testing.T) {
	started := func(p kit.Page, at float64) kit.Page { return p.With("process_start_time_seconds", at) }
	rank1 := func(computed, device int) kit.Page {
		return plain(computed, device).Replace(`engine="0"`, `engine="1"`)
	}
	sglang := func(computed, host int) kit.Page { return kit.SGLang(kit.Traffic{Computed: computed, Host: host}, "") }
	for name, c := range map[string]struct {
		pages []kit.Page
		want  string
	}{
		"the first scrape is the baseline": {[]kit.Page{plain(900, 900), plain(910, 930)}, "ok vllm/lookup device=30 computed=10"},
		"one scrape":                       {[]kit.Page{plain(900, 900)}, "idle vllm/lookup device=0 computed=0"},
		"no good scrape":                   {[]kit.Page{kit.Down, kit.Down}, "down gap"},
		"a failure is not zero":            {[]kit.Page{plain(10, 10), kit.Down, plain(20, 40)}, "ok vllm/lookup device=30 computed=10 gap"},
		"a counter passes its old value":   {[]kit.Page{plain(900, 0), plain(990, 10), plain(5, 50)}, "ok vllm/lookup device=60 computed=95 restarts=1"},
		"only the start time tells":        {[]kit.Page{started(plain(10, 10), 1), started(plain(30, 50), 2)}, "ok vllm/lookup device=50 computed=30 restarts=1"},
		"one rank restarts":                {[]kit.Page{plain(900, 900) + rank1(500, 500), plain(1, 2) + rank1(510, 520)}, "ok vllm/lookup device=22 computed=11 restarts=1"},
		"two ranks are one restart":        {[]kit.Page{plain(900, 900) + rank1(500, 500), plain(1, 2) + rank1(1, 2)}, "ok vllm/lookup device=4 computed=2 restarts=1"},
		"a late rank starts from zero":     {[]kit.Page{plain(9, 9), plain(9, 9) + rank1(3, 4)}, "ok vllm/lookup device=4 computed=3"},
		"a series comes back":              {[]kit.Page{plain(100, 100), plain(110, 100).Without("hits"), plain(120, 130)}, "ok vllm/lookup device=30 computed=20"},
		"a lazy series is gone":            {[]kit.Page{sglang(10, 50), sglang(200, 0)}, "ok sglang/request device=0 host=0 disk=0 external=0 computed=200 restarts=1"},
		"an upgrade changes the ledger": {
			[]kit.Page{plain(100, 100), plain(110, 140), kit.Tiers(kit.Traffic{Computed: 1, Host: 7})},
			"ok vllm/lookup vllm/tiers device=40 host=7 p2p=0 disk=0 external=0 computed=11 restarts=1"},
		"nothing is clamped": {[]kit.Page{plain(0, 0), plain(100, 0).With("hits", 150)}, "ok vllm/lookup device=150 computed=-50 suspect"},
	} {
		t.Run(name, func(t *testing.T) { kit.Expect(t, kit.Total(t, kit.Record(t, c.pages)), c.want) })
	}
}

func TestSilenceMakesANewBaselineInARecordingOnly(t *testing.T) {
	scrapes := kit.Scrapes(t, plain(0, 0), plain(10, 10), plain(5000, 5000), plain(5001, 5002))
	scrapes[2].At, scrapes[3].At = kit.Second(400), kit.Second(401)
	recording, files := &history.Memory{}, &history.Memory{}
	recording.Fill(kit.Target("a"), scrapes)
	files.Fill(history.Target{Name: "a", Origin: history.Dumps}, scrapes)

	total := kit.Total(t, recording)
	kit.Expect(t, total, "ok vllm/lookup device=12 computed=11 gap")
	if rate := total.PerSecond(total.Prompt()); rate != 11.5 {
		t.Errorf("%v tokens a second, want 23 over the 2 s that were watched", rate)
	}
	kit.Expect(t, kit.Total(t, files), "ok vllm/lookup device=5002 computed=5001")
}

func TestRangeTakesTheLastSampleAtOrBeforeEachEnd(t *testing.T) {
	source := kit.Record(t, kit.Script(func(i int) kit.Page { return plain(i*i, 0) }))
	span := history.Span{From: kit.Second(2) + 999, To: kit.Second(5)}
	expectRows(t, rows(t, source, query.Query{Span: span}), "ok vllm/lookup device=0 computed=21")
}

func TestGroups(t *testing.T) {
	grow := func(page func(kit.Traffic) kit.Page, traffic kit.Traffic) []kit.Page {
		return []kit.Page{page(kit.Traffic{}), page(traffic)}
	}
	decode := func(t kit.Traffic) kit.Page { return kit.SGLang(t, engine.Decode) }
	source := kit.Record(t,
		grow(kit.Tiers, kit.Traffic{Computed: 100, Host: 800}),
		grow(kit.Source, kit.Traffic{Computed: 50, External: 50}),
		grow(decode, kit.Traffic{Device: 1000}),
		[]kit.Page{kit.Down, kit.Down})
	fleet := kit.Total(t, source)
	kit.Expect(t, fleet, "ok vllm/source vllm/tiers device=0 host=800 p2p=0 disk=0 external=50 computed=150 gap")
	if fleet.HitRate() != 0.85 || !strings.Contains(fleet.Note(), "1 decode stream") {
		t.Errorf("hit rate %v with note %q", fleet.HitRate(), fleet.Note())
	}
	kit.Expect(t, rows(t, source, query.Query{By: figure.ByTarget})[2], "ok sglang/request device=1000 host=0 disk=0 external=0 computed=0")

	kit.Must(t, source.Register(history.Target{Name: "t1", Origin: history.Scraped, ExternalTier: "disk"}))
	expectRows(t, rows(t, source, query.Query{Only: figure.Group{Target: "t1"}}), "ok vllm/source device=0 disk=50 external=0 computed=50")
	expectRows(t, rows(t, source, query.Query{Only: figure.Group{Target: "t0"}, Ledger: "vllm/lookup"}), "ok vllm/lookup device=0 external=800 computed=100")
}

func TestOverlappingEngineGetsItsOwnRow(t *testing.T) {
	page := plain(1, 2).With(`lmcache:num_lookup_tokens_total{model_name="m"}`, 3)
	expectRows(t, rows(t, kit.Record(t, []kit.Page{page}).SinceStart(), query.Query{By: figure.ByTarget}),
		"ok vllm/lookup device=2 computed=1", "ok lmcache/lookup external=0 computed=3")
}

func TestPhases(t *testing.T) {
	source := kit.Record(t, kit.Script(func(i int) kit.Page { return plain(i, 0) }))
	for second, name := range map[int]string{1: "run", 3: "rest", 6: "run"} {
		kit.Must(t, source.AddMark(history.Mark{Name: name, At: kit.Second(second)}))
	}
	var got []string
	for _, row := range rows(t, source, query.Query{By: figure.ByPhase}) {
		got = append(got, row.Phase+":"+strings.TrimPrefix(kit.Describe(row), "ok vllm/lookup device=0 computed="))
	}
	if want := ":1 run:2 rest:3 run:4"; strings.Join(got, " ") != want {
		t.Errorf("got %v, want %s", got, want)
	}
	both, err := query.Total(t.Context(), source, query.Query{Phase: "run"})
	kit.Must(t, err)
	kit.Expect(t, both, "ok vllm/lookup device=0 computed=6")
	if _, err := query.Rows(t.Context(), source, query.Query{Phase: "rnu"}); err == nil || !strings.Contains(err.Error(), "run, rest") {
		t.Errorf("the error does not list the phases: %v", err)
	}
}

func TestPercentilesComeFromMergedBuckets(t *testing.T) {
	script := func(fast, slow float64) []kit.Page {
		page := plain(1, 1)
		return []kit.Page{page, page.Plus(`time_to_first_token_seconds_bucket le="1"`, fast).
			Plus(`time_to_first_token_seconds_bucket le="11"`, fast+slow).Plus(`time_to_first_token_seconds_bucket le="+Inf"`, fast+slow)}
	}
	// The two servers' own medians are 0.5 s and 6 s.
	if median := kit.Load(t, kit.Record(t, script(80, 0), script(0, 20))).TimeToFirstToken(0.5); median != 0.625 {
		t.Errorf("median %v, want 0.625", median)
	}
}

func TestEstimatedTiersAddUpOverSteps(t *testing.T) {
	const config = kit.Page(`vllm:cache_config_info{block_size="10",engine="0"} 1` + "\n")
	// The hints run a scrape ahead of the tokens.
	source := kit.Record(t, kit.Script(func(i int) kit.Page {
		ahead := float64(min(10, i+min(i, 1)))
		return kit.Source(kit.Traffic{External: 70 * i}) + config.
			Plus(`kv_offload_tiering_block_hits_total tier="0:primary"`, 3*ahead).Plus(`kv_offload_tiering_block_hits_total tier="1:fs"`, 4*ahead)
	}))
	var sum engine.Breakdown
	for _, step := range rows(t, source, query.Query{Step: time.Second}) {
		if sum.Add(step.Breakdown); step.Tokens(engine.External) != 0 || step.Tokens(engine.Disk) < 0 {
			t.Errorf("a step is %s", kit.Describe(step))
		}
	}
	if total := kit.Total(t, source); sum != total.Breakdown || total.Tokens(engine.Host) != 300 {
		t.Errorf("the steps give %v and the range %s", sum, kit.Describe(total))
	}
}
