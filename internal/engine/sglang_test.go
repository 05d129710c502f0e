package engine_test

import (
	"fmt"
	"testing"

	"tierstat/internal/engine"
	kit "tierstat/internal/testkit"
)

func prefillRank(dp, pp, tp, input, device, host int) (page kit.Page) {
	for mode, tokens := range map[string]int{"input": input, "device_hit": device, "host_hit": host, "storage_hit": 0} {
		page += kit.Page(fmt.Sprintf("sglang:prefill_effective_tokens_total{dp_rank=\"%d\",mode=%q,model_name=\"m\",pp_rank=\"%d\",tp_rank=\"%d\"} %d\n", dp, mode, pp, tp, tokens))
	}
	return page
}

func TestSGLang(t *testing.T) {
	traffic := kit.Traffic{Computed: 100, Device: 400, Host: 300, Disk: 150, External: 50}
	const old = kit.Page("sglang:prompt_tokens_total{model_name=\"m\"} 900\n")
	checkPages(t, map[string]pageCase{
		"requests":         {kit.SGLang(traffic, ""), "ok sglang/request device=400 host=300 disk=150 external=50 computed=100"},
		"no hit yet":       {kit.SGLang(kit.Traffic{Computed: 70}, ""), "ok sglang/request device=0 host=0 disk=0 external=0 computed=70"},
		"total is no sum":  {kit.SGLang(traffic, "").Replace(`"host"`, `"total"`), "ok sglang/request device=400 host=0 disk=150 external=50 unattributed=300 computed=100"},
		"no source label":  {old.With(`sglang:cached_tokens_total{model_name="m"}`, 600), "ok sglang/request unattributed=600 computed=300"},
		"gauge shows hits": {old.With(`sglang:cache_hit_rate{model_name="m"}`, 0.3), "gauge-only"},
		"unused server":    {kit.Page("").With(`sglang:max_total_num_tokens{model_name="m"}`, 8192).With(`sglang:cache_hit_rate{model_name="m"}`, 0), "idle sglang/request device=0 host=0 disk=0 external=0 computed=0"},
		"streaming and not": {
			old.Replace("}", `,is_streaming="true"}`) + old.Replace("}", `,is_streaming="false"}`), "ok sglang/request device=0 host=0 disk=0 external=0 computed=1800"},
		"ranks count once": {
			kit.SGLang(traffic, "") + prefillRank(0, 0, 0, 10, 20, 30) + prefillRank(0, 1, 0, 10, 20, 30) + prefillRank(0, 0, 1, 0, 0, 0) + prefillRank(1, 0, 2, 1, 2, 3),
			"ok sglang/prefill device=22 host=33 external=0 computed=11"},
		"prefill ledger at rest": {kit.SGLang(traffic, "") + prefillRank(0, 0, 0, 0, 0, 0), "ok sglang/request device=400 host=300 disk=150 external=50 computed=100"},
	})
}

func TestSGLangGaugesCountOnce(t *testing.T) {
	page := kit.SGLang(kit.Traffic{Computed: 5}, "")
	for dp := range 2 {
		for tp := range 4 {
			page = page.With(fmt.Sprintf(`sglang:max_total_num_tokens{dp_rank="%d",model_name="m",tp_rank="%d"}`, dp, tp), 1000)
		}
		for priority, waiting := range map[string]float64{"": 3, "1": 1, "2": 2} {
			page = page.With(fmt.Sprintf(`sglang:num_queue_reqs{dp_rank="%d",model_name="m",priority=%q}`, dp, priority), waiting)
		}
	}
	load := kit.Load(t, kit.Record(t, []kit.Page{page, page}))
	if capacity, waiting := load.Of(engine.DeviceCapacity), load.Of(engine.Waiting); capacity != 2000 || waiting != 6 {
		t.Errorf("capacity %v and %v waiting, want 2000 and 6", capacity, waiting)
	}
}
