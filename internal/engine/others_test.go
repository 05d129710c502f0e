package engine_test

import (
	"testing"

	kit "tierstat/internal/testkit"
)

func TestTensorRTLLM(t *testing.T) {
	const totals = kit.Page(`trtllm_prompt_tokens_total{engine_type="pytorch",model_name="m"} 1000
trtllm_prompt_cached_tokens_total{engine_type="pytorch",model_name="m"} 700
`)
	const tiers = kit.Page(`trtllm_prompt_cache_hit_tokens_total{cache_level="0",cache_tier="gpu",model_name="m"} 300
trtllm_prompt_cache_hit_tokens_total{cache_level="1",cache_tier="gpu",model_name="m"} 100
trtllm_prompt_cache_hit_tokens_total{cache_level="2",cache_tier="host",model_name="m"} 200
trtllm_prompt_cache_hit_tokens_total{cache_tier="connector",model_name="m"} 60
`)
	checkPages(t, map[string]pageCase{
		"totals":            {totals, "ok trtllm/request unattributed=700 computed=300"},
		"tiers":             {totals + tiers, "ok trtllm/request device=400 host=200 disk=0 external=60 unattributed=40 computed=300 estimated"},
		"tiers by DP rank":  {totals + tiers.Replace(`",model_name`, `",dp_rank="1",model_name`), "ok trtllm/request device=400 host=200 disk=0 external=60 unattributed=40 computed=300 estimated"},
		"tiers, no total":   {totals.Without("cached") + tiers, "ok trtllm/request device=400 host=200 disk=0 external=60 computed=340 estimated"},
		"only a rate gauge": {`trtllm_kv_cache_hit_rate{model_name="m"} 0.5` + "\n", "gauge-only"},
	})
}

func TestLlamaCpp(t *testing.T) {
	checkPages(t, map[string]pageCase{
		"prompt leaves cached out": {"llamacpp:prompt_tokens_total 200\nllamacpp:prompt_tokens_cached_total 800\n", "ok llamacpp/prompt unattributed=800 computed=200"},
		"no cached counter":        {"llamacpp:prompt_tokens_total 200\n", "unsupported"},
	})
}

func TestLMDeploy(t *testing.T) {
	checkPages(t, map[string]pageCase{
		"both sides at finish": {`lmdeploy:prompt_tokens_total{engine="0",model_name="m"} 5000
lmdeploy:request_prompt_tokens_sum{engine="0",model_name="m"} 1000
lmdeploy:cached_tokens_total{engine="0",model_name="m"} 250
`, "ok lmdeploy/request unattributed=250 computed=750"},
		"before 0.14": {`lmdeploy:prefix_cache_hit_rate{engine="0",model_name="m"} 0.2` + "\n", "gauge-only"},
	})
}

func TestDynamo(t *testing.T) {
	const frontend = kit.Page("dynamo_frontend_input_sequence_tokens_sum{model=\"m\"} 900\ndynamo_frontend_cached_tokens_sum{model=\"m\"} 300\n")
	checkPages(t, map[string]pageCase{
		"alone":            {frontend, "ok dynamo/frontend unattributed=300 computed=600"},
		"beside an engine": {frontend + kit.Source(kit.Traffic{Computed: 1, Device: 2}), "ok vllm/source device=2 external=0 computed=1"},
	})
}

func TestLMCache(t *testing.T) {
	const worker = kit.Page(`lmcache:num_lookup_tokens_total{model_name="m",worker_id="0"} 1000
lmcache:num_lookup_hits_total{model_name="m",worker_id="0"} 600
lmcache:num_hit_tokens_total{model_name="m",worker_id="0"} 77
`)
	const server = kit.Page(`lmcache_mp_lookup_requested_tokens_total{cache_salt="a",model_name="m"} 600
lmcache_mp_lookup_requested_tokens_total{cache_salt="b",model_name="m"} 400
lmcache_mp_lookup_hit_tokens_total{cache_salt="a",model_name="m"} 500
`)
	checkPages(t, map[string]pageCase{
		"workers count once": {worker + worker.Replace(`"0"`, `"1"`), "ok lmcache/lookup external=600 computed=400"},
		"beside an engine":   {worker + kit.Source(kit.Traffic{Computed: 1, Device: 2}), "ok vllm/source device=2 external=0 computed=1"},
		"its own server":     {server, "ok lmcache/mp external=500 computed=500"},
		"levels": {server.With(`lmcache_mp_lookup_hit_l1_tokens_total{model_name="m"}`, 380).With(`lmcache_mp_lookup_hit_l2_tokens_total{model_name="m"}`, 120),
			"ok lmcache/mp host=380 external=120 computed=500"},
	})
}
