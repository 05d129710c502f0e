package query_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	"tierstat/internal/engine"
	"tierstat/internal/figure"
	"tierstat/internal/history"
	"tierstat/internal/sim"
	kit "tierstat/internal/testkit"
	"tierstat/query"
	"tierstat/scrape"
)

func audit(t *testing.T, source history.Source) figure.Audit {
	t.Helper()
	result, err := query.Audit(t.Context(), source, query.Query{})
	kit.Must(t, err)
	return result
}

func rulesFound(a figure.Audit) string {
	var rules []string
	for _, f := range a.Findings {
		rules = append(rules, f.Rule)
	}
	slices.Sort(rules)
	return strings.Join(slices.Compact(rules), " ")
}

type auditCase struct {
	pages []kit.Page
	want  string
}

func checkAudits(t *testing.T, cases map[string]auditCase) {
	t.Helper()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			if got := rulesFound(audit(t, kit.Record(t, c.pages))); got != c.want {
				t.Errorf("found %q, want %q", got, c.want)
			}
		})
	}
}

var mixed = kit.Traffic{Computed: 2000, Device: 6000, Host: 2000}

// broken is sound traffic in which one series goes its own way.
func broken(page func(kit.Traffic) kit.Page, series string, perScrape float64) []kit.Page {
	return kit.Script(func(i int) kit.Page { return page(mixed.Times(i)).With(series, perScrape*float64(i)) })
}

func sglang(t kit.Traffic) kit.Page { return kit.SGLang(t, "") }

func TestRulesFire(t *testing.T) {
	lost := func(page func(kit.Traffic) kit.Page, later func(i int) kit.Page) []kit.Page {
		return kit.Script(func(i int) kit.Page {
			if i <= 4 {
				return page(mixed.Times(i))
			}
			return later(i)
		})
	}
	checkAudits(t, map[string]auditCase{
		"queries in requests":      {broken(kit.Source, "vllm:prefix_cache_queries", 1), "cached-exceeds-prompt hits-exceed-queries"},
		"external hits too many":   {broken(kit.Source, "external_prefix_cache_queries", 1999), "hits-exceed-queries"},
		"hidden by a long history": {kit.Script(func(i int) kit.Page { return plain(1e9+10*i, 0).With("hits", float64(20*i)) }), "cached-exceeds-prompt hits-exceed-queries"},
		"prefix counted twice":     {broken(sglang, `"device"`, 12000), "cached-exceeds-prompt tiers-do-not-sum"},
		"recounted":                {broken(kit.Source, "vllm:prefix_cache_queries", 30000), "queries-recounted"},
		"recounted before a restart": {
			append(broken(kit.Source, "vllm:prefix_cache_queries", 30000), kit.Script(func(i int) kit.Page { return kit.Source(mixed.Times(i)) })...), "queries-recounted"},
		"external recounted": {broken(kit.Lookup, "external_prefix_cache_queries", 20000), "external-queries-recounted"},
		"a tier too high":    {broken(kit.Tiers, `source="host"`, 2001), "tiers-do-not-sum"},
		"a source too low":   {broken(kit.Source, "local_compute", 1000), "tiers-do-not-sum"},
		"SGLang's histogram": {broken(sglang, `"host"`, 1000), "tiers-do-not-sum"},
		"not wired":          {broken(kit.Source, "prefix_cache_", 0), "counters-not-wired"},
		"whole prompts":      {broken(kit.Lookup, "external_prefix_cache_queries", 10000), "external-queries-include-local"},
		"gauge":              {[]kit.Page{kit.Page("").Plus("gpu_prefix_cache_hit_rate", 0.4)}, "gauge-only"},
		"vLLM loses its split": {lost(kit.Tiers, func(i int) kit.Page {
			return kit.Tiers(kit.Traffic{Computed: 2000 * i, Device: 6000 * i, Host: 8000, External: 2000 * (i - 4)})
		}), "attribution-lost"},
		"SGLang loses its split": {lost(sglang, func(i int) kit.Page {
			return sglang(kit.Traffic{Computed: 2000 * i, Device: 24000, Host: 8000, Disk: 8000 * (i - 4)}).Replace("storage_HiCacheFile", "total")
		}), "attribution-lost"},
		"a balancer": {kit.Script(func(i int) kit.Page { return plain(1000+4000*(i%2)+10*i, 0) }), "load-balanced-url"},
	})
}

func TestSoundServersRaiseNoAlarm(t *testing.T) {
	sound := func(page func(kit.Traffic) kit.Page) []kit.Page {
		return kit.Script(func(i int) kit.Page { return page(mixed.Times(i)) })
	}
	torn := func(at ...int) []kit.Page {
		pages := sound(kit.Tiers)
		for _, i := range at {
			pages[i] = kit.Tiers(mixed.Times(i)).With("vllm:prefix_cache_hits", float64(6000*(i+1)))
		}
		return pages
	}
	withQueries := func(extra func(i int) float64, running float64) []kit.Page {
		return kit.Script(func(i int) kit.Page {
			return kit.Source(mixed.Times(i)).With("vllm:prefix_cache_queries", float64(10000*i)+extra(i)).With("num_requests_running", running).
				Plus("request_prompt_tokens_sum", float64(10000*i)).Plus("request_prompt_tokens_count", float64(5*i))
		})
	}
	inFlight := withQueries(func(i int) float64 { return float64(min(i, 1) * 200_000) }, 1)
	for i := range inFlight {
		inFlight[i] += `vllm:cache_config_info{engine="0",kv_cache_size_tokens="500000"} 1` + "\n"
	}
	var crashLoop []kit.Page
	for range 6 {
		crashLoop = append(crashLoop, plain(100, 0), plain(900, 0), kit.Down)
	}
	checkAudits(t, map[string]auditCase{
		"five tiers":              {sound(kit.Tiers), ""},
		"SGLang":                  {sound(sglang), ""},
		"two torn scrapes":        {torn(4, 5), ""},
		"torn at both ends":       {torn(0, 13), ""},
		"a long prompt in flight": {inFlight, ""},
		"a long prompt that ends": {append(withQueries(func(i int) float64 { return float64(min(i, 1) * 200_000) }, 1), kit.Source(mixed.Times(30))), ""},
		"a few aborts":            {withQueries(func(i int) float64 { return float64(2000 * min(i, 3)) }, 0), ""},
		"restarts":                {slices.Concat(sound(kit.Tiers), sound(kit.Tiers), sound(kit.Tiers)), ""},
		"a crash loop":            {crashLoop, ""},
		"always unspecified":      {kit.Script(func(i int) kit.Page { return kit.Tiers(kit.Traffic{Computed: 90 * i, Host: 9 * i, External: 50 * i}) }), ""},
		"page rounding": {kit.Script(func(i int) kit.Page {
			return sglang(kit.Traffic{Computed: i, Device: 640 * i}).
				With(`sglang:prefill_effective_tokens_total{mode="input",model_name="m"}`, float64(64*i)).
				With(`sglang:prefill_effective_tokens_total{mode="device_hit",model_name="m"}`, float64(640*i)).
				With(`sglang:realtime_tokens_total{mode="prefill_cache",model_name="m"}`, float64(640*i))
		}), ""},
	})
}

func TestATargetWithoutCountersIsNotJudged(t *testing.T) {
	result, err := query.Audit(t.Context(), kit.Record(t, []kit.Page{kit.Down}, []kit.Page{"process_start_time_seconds 1\n"}), query.Query{})
	kit.Must(t, err)
	want := []figure.Check{{Rule: "all", Target: "t0", Unjudged: "no good scrape: HTTP 503"}, {Rule: "all", Target: "t1", Unjudged: "the page has no prefix-cache series"}}
	if !slices.Equal(result.Checks, want) {
		t.Errorf("got %+v", result)
	}
}

func TestOnlyRowsThatRestOnAFaultAreSuspect(t *testing.T) {
	scripts := [][]kit.Page{broken(kit.Source, "vllm:prefix_cache_queries", 30000), broken(kit.Lookup, "vllm:prefix_cache_queries", 30000)}
	for range 20 { // too many to be audited in depth without cause
		scripts = append(scripts, kit.Script(func(i int) kit.Page { return kit.Lookup(mixed.Times(i)) }))
	}
	source := kit.Record(t, scripts...)
	for _, row := range rows(t, source, query.Query{By: figure.ByTarget, Step: 5 * time.Second}) {
		if row.Suspect != (row.Target == "t1") {
			t.Errorf("%s is %s", row.Target, kit.Describe(row))
		}
	}
	f := audit(t, source).Findings[0]
	if f.Left.Tokens != 300_000 || f.Right.Tokens != 100_000 || f.Since != kit.Second(2) || f.Link == "" || !strings.Contains(f.Effect, "vllm/source") {
		t.Errorf("the evidence is %+v", f)
	}
}

func TestAdvice(t *testing.T) {
	with := func(traffic kit.Traffic, more func(p kit.Page, i float64) kit.Page) []kit.Page {
		return kit.Script(func(i int) kit.Page { return more(kit.Source(traffic.Times(i)), float64(i)) })
	}
	config := func(labels string) kit.Page { return kit.Page(`vllm:cache_config_info{engine="0",` + labels + "} 1\n") }
	cold := kit.Traffic{Computed: 1000}
	stores := func(loaded float64) func(kit.Page, float64) kit.Page {
		return func(p kit.Page, i float64) kit.Page {
			return p.Plus("kv_offload_store_bytes_total", 1e9*i).Plus("kv_offload_load_bytes_total", loaded*i)
		}
	}
	prompts := func(length float64) func(kit.Page, float64) kit.Page {
		return func(p kit.Page, i float64) kit.Page {
			return p.Plus("request_prompt_tokens_sum", 1000*i).Plus("request_prompt_tokens_count", 1000*i/length) + config(`block_size="784"`)
		}
	}
	host := func(tokens float64) []kit.Page {
		return []kit.Page{sglang(cold).With(`sglang:max_total_num_tokens{model_name="m"}`, 9000).With(`sglang:hicache_host_total_tokens{model_name="m"}`, tokens)}
	}
	run := func(earlier int) []kit.Page {
		return kit.Script(func(i int) kit.Page { return plain(earlier+100*i, 900*i) })
	}
	checkAudits(t, map[string]auditCase{
		"never read":      {with(cold, stores(0)), "tier-never-read"},
		"read":            {with(cold, stores(1)), ""},
		"small host":      {host(4000), "host-smaller-than-device"},
		"large host":      {host(40000), ""},
		"off":             {with(cold, func(p kit.Page, _ float64) kit.Page { return p + config(`enable_prefix_caching="False"`) }), "caching-off"},
		"short prompts":   {with(cold, prompts(250)), "prompts-shorter-than-block"},
		"long prompts":    {with(cold, prompts(1000)), ""},
		"started warm":    {run(50_000), "started-warm"},
		"on a new server": {run(0), ""},
		"decode":          {kit.Script(func(i int) kit.Page { return kit.Tiers(kit.Traffic{Computed: i, P2P: 1000 * i}) }), "looks-like-decode"},
	})
	warm := run(0)
	if got := audit(t, kit.Record(t, warm, warm, kit.Script(func(i int) kit.Page { return plain(800*i, 200*i) }))); rulesFound(got) != "cold-replica" || got.Findings[0].Target != "t2" {
		t.Errorf("found %+v, want t2 to be cold", got.Findings)
	}
}

// watch scrapes a simulated fleet every second. Before each scrape, it lets the test step in.
func watch(t *testing.T, fleet *sim.Fleet, seconds int, before func(second int)) *history.Memory {
	t.Helper()
	pages := make([][]kit.Page, len(fleet.Replicas))
	for second := range seconds {
		before(second)
		for i, r := range fleet.Replicas {
			if pages[i] = append(pages[i], kit.Page(r.Page())); pages[i][second] == "" {
				pages[i][second] = kit.Down
			}
		}
		fleet.Advance(time.Second)
	}
	return kit.Record(t, pages...)
}

func replica(dialect sim.Dialect) sim.Spec {
	return sim.Spec{Dialect: dialect, DeviceBlocks: 60, HostBlocks: 300, DiskBlocks: 900, Peers: true, Remote: true}
}

func TestEachSimulatedFaultIsFound(t *testing.T) {
	for _, c := range []struct {
		dialect sim.Dialect
		fault   sim.Fault
		from    int
		rule    string
	}{
		{sim.VLLMLookup, sim.QueriesInRequests, 0, "hits-exceed-queries"},
		{sim.SGLangRequest, sim.PrefixCountedTwice, 0, "cached-exceeds-prompt"},
		{sim.VLLMLookup, sim.WaitingRecounted, 30, "queries-recounted"},
		{sim.VLLMSource, sim.CountsDuringDecode, 30, "queries-recounted"},
		{sim.VLLMLookup, sim.AsyncLoadRecounted, 0, "external-queries-recounted"},
		{sim.VLLMTiers, sim.HostCountedTwice, 30, "tiers-do-not-sum"},
		{sim.SGLangPrefill, sim.HostCountedTwice, 30, "tiers-do-not-sum"},
		{sim.VLLMSource, sim.LookupsNotWired, 0, "counters-not-wired"},
		{sim.VLLMTiers, sim.SplitLost, 30, "attribution-lost"},
		{sim.VLLMLookup, sim.ExternalIncludesHits, 0, "external-queries-include-local"},
		{sim.VLLMGauge, sim.Sound, 0, "gauge-only"},
	} {
		fleet := sim.New(1, 10, replica(c.dialect))
		found := rulesFound(audit(t, watch(t, fleet, 60, func(second int) {
			if second == c.from {
				fleet.Replicas[0].SetFault(c.fault)
			}
		})))
		if !slices.Contains(strings.Fields(found), c.rule) {
			t.Errorf("fault %d gave %q, want %s", c.fault, found, c.rule)
		}
	}
}

func TestRepeatedSplitInASimulatedLog(t *testing.T) {
	for fault, want := range map[sim.Fault]string{sim.Sound: "", sim.SplitRepeatedInLog: "tier-split-repeated"} {
		fleet := sim.New(1, 10, replica(sim.SGLangPrefill))
		fleet.SetNovelty(0.3)
		fleet.Replicas[0].SetFault(fault)
		fleet.Advance(time.Minute)
		log, err := scrape.Files{Stdin: bytes.NewReader(fleet.Replicas[0].Log())}.Read(t.Context(), "-")
		kit.Must(t, err)
		if got, total := rulesFound(audit(t, log)), kit.Total(t, log); got != want || total.Cached() != fleet.Replicas[0].Truth().Cached() {
			t.Errorf("found %q in %s, want %q in %v", got, kit.Describe(total), want, fleet.Replicas[0].Truth())
		}
	}
}

func TestLongSoundRunsHaveNoFault(t *testing.T) {
	for seed := range uint64(20) {
		fleet := sim.New(seed, 2+float64(seed), replica(sim.VLLMTiers), replica(sim.VLLMSource), replica(sim.VLLMLookup), replica(sim.SGLangPrefill), replica(sim.SGLangRequest))
		source := watch(t, fleet, 300, func(second int) {
			if second%70 == 69 {
				fleet.Replicas[(int(seed)+second)%5].Restart(3 * time.Second)
			}
		})
		for _, f := range audit(t, source).Findings {
			if f.Severity > engine.Note {
				t.Errorf("seed %d: %s on %s: %s", seed, f.Rule, f.Target, f.Message)
			}
		}
	}
}
