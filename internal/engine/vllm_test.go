package engine_test

import (
	"testing"

	kit "tierstat/internal/testkit"
)

type pageCase struct {
	page kit.Page
	want string
}

func checkPages(t *testing.T, cases map[string]pageCase) {
	t.Helper()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) { kit.Expect(t, kit.SinceStart(t, c.page), c.want) })
	}
}

func TestVLLM(t *testing.T) {
	all := kit.Traffic{Computed: 100, Device: 500, Host: 200, P2P: 30, Disk: 70, External: 100}
	local := kit.Traffic{Computed: 300, Device: 700}
	const (
		config    = kit.Page(`vllm:cache_config_info{block_size="16",enable_prefix_caching="True",engine="0"} 1` + "\n")
		oldBlocks = kit.Page("# HELP vllm:gpu_prefix_cache_queries_total Queries, in blocks.\n" +
			"vllm:gpu_prefix_cache_queries_total{model_name=\"m\"} 10\nvllm:gpu_prefix_cache_hits_total{model_name=\"m\"} 4\n")
	)
	off := config.Replace("True", "False")
	hints := func(primary, files float64) kit.Page {
		return config.Plus(`kv_offload_tiering_chunk_hits_total tier="0:primary"`, primary).Plus(`kv_offload_tiering_chunk_hits_total tier="1:fs"`, files)
	}
	offloaded := kit.Source(kit.Traffic{Computed: 400, External: 1600})
	checkPages(t, map[string]pageCase{
		"five tiers":            {kit.Tiers(all), "ok vllm/tiers device=500 host=200 p2p=30 disk=70 external=100 computed=100"},
		"draft names for tiers": {kit.Tiers(all).Replace(`"host"`, `"cpu"`).Replace(`"p2p"`, `"tape"`), "ok vllm/tiers device=500 host=200 p2p=0 disk=70 external=130 computed=100"},
		"tiers miss some hits":  {kit.Tiers(all).With(`source="host"`, 50), "ok vllm/tiers device=500 host=50 p2p=30 disk=70 external=100 unattributed=150 computed=100 suspect"},
		"by source":             {kit.Source(all), "ok vllm/source device=500 external=400 computed=100"},
		"lookups":               {kit.Lookup(all), "ok vllm/lookup device=500 external=400 computed=100"},
		"underscores":           {kit.Lookup(local).Without("external").Replace("vllm:", "vllm_"), "ok vllm/lookup device=700 computed=300"},
		"without _total":        {kit.Lookup(local).Without("external").Replace("_total", ""), "ok vllm/lookup device=700 computed=300"},
		"both spellings":        {kit.Source(local) + kit.Source(local).Replace("vllm:", "vllm_"), "ok vllm/source device=700 external=0 computed=300"},
		"Ray drops zeros":       {kit.Lookup(kit.Traffic{Computed: 9}).Without("hits").Replace("vllm:", "ray_vllm_"), "ok vllm/lookup device=0 computed=9"},
		"pegainfer":             {kit.Source(local).With("prefix_cache_", 0), "ok vllm/source device=700 external=0 computed=300"},
		"tiers at zero":         {kit.Tiers(local).With("prefix_cache_", 0).With("cached_by_source", 0), "ok vllm/source device=700 external=0 computed=300"},
		"in flight, no first token": {
			kit.Source(kit.Traffic{}).With("vllm:prefix_cache_queries", 900), "idle vllm/source device=0 external=0 computed=0"},
		"recomputed off device": {
			kit.Source(local).With("local_cache_hit", 705).Plus("prompt_tokens_recomputed_total", 5), "ok vllm/source device=700 external=0 computed=300"},
		"recomputed off external": {
			kit.Source(all).With("external_kv_transfer", 405).Plus("prompt_tokens_recomputed_total", 5), "ok vllm/source device=500 external=400 computed=100"},
		"old names beside new": {
			kit.Lookup(local).Without("external").Plus("gpu_prefix_cache_queries_total", 1000).Plus("gpu_prefix_cache_hits_total", 700), "ok vllm/lookup device=700 computed=300"},
		"blocks":                 {oldBlocks + config, "ok vllm/lookup device=64 computed=96"},
		"blocks of unknown size": {oldBlocks, "ok vllm/lookup device=4 computed=6 estimated"},
		"old names in tokens":    {oldBlocks.Replace("blocks.", "tokens.") + config, "ok vllm/lookup device=4 computed=6"},
		"caching off":            {kit.Source(kit.Traffic{Computed: 80}).With("prefix_cache_", 0) + off, "off vllm/source device=0 external=0 computed=80"},
		"caching off, a connector": {
			kit.Tiers(kit.Traffic{Computed: 20, Host: 80}).With("vllm:prefix_cache_", 0) + off, "ok vllm/tiers device=0 host=80 p2p=0 disk=0 external=0 computed=20"},
		"grepped without hits": {kit.Lookup(local).Without("hits"), "unsupported"},
		"cut after one source": {kit.Source(local).Without("cache").Without("transfer"), "ok vllm/source unattributed=700 computed=300"},
		"V0":                   {kit.Page("").Plus("gpu_prefix_cache_hit_rate", 0.4).Plus("prompt_tokens_total", 50), "gauge-only"},
		"V0, caching off":      {kit.Page("").Plus("gpu_prefix_cache_hit_rate", -1), "off"},
		"late V0":              {kit.Page("").Plus("prompt_tokens_total", 50), "unsupported"},
		"hints agree":          {offloaded + hints(25, 75), "ok vllm/source device=0 host=400 p2p=0 disk=1200 external=0 computed=400 estimated"},
		"hints within 5%":      {offloaded + hints(26, 78), "ok vllm/source device=0 host=400 p2p=0 disk=1200 external=0 computed=400 estimated"},
		"hints do not agree":   {offloaded + hints(25, 90), "ok vllm/source device=0 external=1600 computed=400"},
	})
}
