package sim

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"sync"
	"time"

	"tierstat/internal/engine"
)

// Model is the name of the simulated model.
const Model = "sim-70b"

const bytesPerToken = 160 << 10

var firstTokenBounds = [...]float64{
	0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10, 20, 40, 80, 160, 640, 2560, math.Inf(1),
}

type page struct {
	out            []byte
	prefix, labels string
}

func (p *page) put(name string, value float64, label ...string) {
	for _, part := range []string{p.prefix, name, "{", p.labels} {
		p.out = append(p.out, part...)
	}
	if label != nil {
		p.out = strconv.AppendQuote(append(append(append(p.out, ','), label[0]...), '='), label[1])
	}
	p.out = append(strconv.AppendFloat(append(p.out, "} "...), value, 'f', -1, 64), '\n')
}

// Page is the replica's /metrics, or nil while it is down.
func (r *Replica) Page() []byte {
	r.fleet.mu.Lock()
	defer r.fleet.mu.Unlock()
	if r.down() {
		return nil
	}
	p := &page{out: make([]byte, 0, 6<<10), prefix: "vllm:", labels: `engine="0",model_name="` + Model + `"`}
	if r.Dialect >= SGLangPrefill {
		p.prefix, p.labels = "sglang:", `engine_type="unified",model_name="`+Model+`"`
		r.sglang(p)
	} else {
		r.vllm(p)
	}
	var count float64
	for i, bound := range firstTokenBounds {
		count += r.firstTokens[i]
		p.put("time_to_first_token_seconds_bucket", count, "le", strconv.FormatFloat(bound, 'f', -1, 64))
	}
	p.put("time_to_first_token_seconds_count", count)
	p.put("time_to_first_token_seconds_sum", r.firstTokenSum)
	p.put("generation_tokens_total", r.generated)
	if r.Padded {
		p.out = append(p.out, padding()...)
	}
	return p.out
}

func (r *Replica) queues() (running, waiting, heldTokens float64) {
	for _, q := range r.inFlight {
		if q.decoding {
			running++
		} else {
			waiting++
		}
		heldTokens += float64(q.tokens)
	}
	return running, waiting, min(heldTokens, float64(r.device.used()*blockTokens))
}

func (r *Replica) vllm(p *page) {
	running, waiting, held := r.queues()
	p.out = fmt.Appendf(p.out, "process_start_time_seconds %.3f\n", 1.79e9+r.startedAt.Seconds())
	p.out = fmt.Appendf(p.out, `vllm:cache_config_info{block_size="%d",enable_prefix_caching="True",engine="0",kv_cache_size_tokens="%d"} 1`+"\n",
		blockTokens, r.DeviceBlocks*blockTokens)
	p.put("num_requests_running", running)
	p.put("num_requests_waiting", waiting)
	p.put("kv_cache_usage_perc", held/float64(r.DeviceBlocks*blockTokens))
	p.put("num_preemptions_total", 0)
	p.put("prompt_tokens_total", r.firstToken.Prompt())
	p.put("request_prompt_tokens_count", r.requests)
	p.put("request_prompt_tokens_sum", r.finished.Prompt())
	if r.Dialect == VLLMGauge {
		p.put("gpu_prefix_cache_hit_rate", r.hits/max(1, r.queries))
		return
	}
	p.put("prefix_cache_queries_total", r.queries)
	p.put("prefix_cache_hits_total", r.hits)
	p.put("external_prefix_cache_queries_total", r.externalQueries)
	p.put("external_prefix_cache_hits_total", min(r.admitted.offDevice(), r.externalQueries))
	if r.host != nil {
		flow := func(name string, tokens, bytesPerSecond float64) {
			p.put("kv_offload_"+name+"_bytes_total", tokens*bytesPerToken)
			p.put("kv_offload_"+name+"_time_total", tokens*bytesPerToken/bytesPerSecond)
		}
		flow("store", r.storedBlocks*blockTokens, 24e9)
		flow("load", r.admitted.offDevice(), 48e9)
		if r.disk != nil {
			flow("tiering_write", r.diskBlocks*blockTokens, 4e9)
			flow("tiering_read", r.admitted[engine.Disk], 9e9)
		}
	}
	if r.Dialect == VLLMLookup {
		return
	}
	p.put("prompt_tokens_cached_total", r.firstToken.Cached())
	p.put("prompt_tokens_by_source_total", r.firstToken[engine.Computed], "source", "local_compute")
	p.put("prompt_tokens_by_source_total", r.firstToken[engine.Device], "source", "local_cache_hit")
	p.put("prompt_tokens_by_source_total", r.firstToken.offDevice(), "source", "external_kv_transfer")
	if r.Dialect == VLLMTiers {
		for tier, source := range []string{"device", "host", "p2p", "disk", "external_unspecified"} {
			p.put("prompt_tokens_cached_by_source_total", r.reported[tier], "source", source)
		}
	}
}

func (r *Replica) sglang(p *page) {
	running, waiting, held := r.queues()
	p.put("num_running_reqs", running)
	p.put("num_queue_reqs", waiting)
	p.put("page_size", blockTokens)
	p.put("max_total_num_tokens", float64(r.DeviceBlocks*blockTokens))
	p.put("token_usage", held/float64(r.DeviceBlocks*blockTokens))
	p.put("kv_used_tokens", held)
	p.put("kv_evictable_tokens", float64(r.device.used()*blockTokens)-held)
	if r.host != nil {
		p.put("hicache_host_total_tokens", float64(r.HostBlocks*blockTokens))
		p.put("hicache_host_used_tokens", float64(r.host.used()*blockTokens))
	}
	// SGLang creates most series at their first use.
	lazy := func(name string, value float64, label ...string) {
		if value > 0 {
			p.put(name, value, label...)
		}
	}
	lazy("hicache_backup_tokens_total", r.storedBlocks*blockTokens, "pool", "kv")
	lazy("hicache_backup_bytes_total", r.storedBlocks*blockTokens*bytesPerToken)
	lazy("hicache_backup_duration_seconds_sum", r.storedBlocks*blockTokens*bytesPerToken/24e9)
	lazy("load_back_tokens_total", r.admitted.offDevice(), "pool", "kv")
	lazy("load_back_bytes_total", r.admitted.offDevice()*bytesPerToken)
	lazy("load_back_duration_seconds_sum", r.admitted.offDevice()*bytesPerToken/48e9)
	lazy("prompt_tokens_total", r.finished.Prompt())
	lazy("prompt_tokens_histogram_sum", r.finished.Prompt())
	lazy("prompt_tokens_histogram_count", r.requests)
	lazy("uncached_prompt_tokens_histogram_sum", r.finished[engine.Computed])
	cached := r.finished
	if r.Fault == PrefixCountedTwice {
		cached[engine.Device] += cached.Cached()
	}
	lazy("cached_tokens_total", cached[engine.Device], "cache_source", "device")
	lazy("cached_tokens_total", cached[engine.Host], "cache_source", "host")
	lazy("cached_tokens_total", cached[engine.Disk], "cache_source", "storage_HiCacheFile")
	lazy("cached_tokens_total", cached[engine.P2P]+cached[engine.External], "cache_source", "storage_MooncakeStore")
	if r.Dialect == SGLangPrefill {
		a := r.reported
		lazy("realtime_tokens_total", r.admitted.Cached(), "mode", "prefill_cache")
		p.put("prefill_effective_tokens_total", a[engine.Computed], "mode", "input")
		p.put("prefill_effective_tokens_total", a[engine.Device], "mode", "device_hit")
		p.put("prefill_effective_tokens_total", a[engine.Host], "mode", "host_hit")
		p.put("prefill_effective_tokens_total", a.offDevice()-a[engine.Host], "mode", "storage_hit")
	}
}

// padding stands for the histograms that fill a real page, and that tierstat does not keep.
var padding = sync.OnceValue(func() []byte {
	p := &page{prefix: "vllm:", labels: `engine="0",model_name="` + Model + `"`}
	for family := range 28 {
		name := fmt.Sprintf("request_%s_stage_%d_seconds", strings.Repeat("x", family%7), family)
		p.out = fmt.Appendf(p.out, "# HELP vllm:%s Histogram of the time that requests spend in one stage.\n# TYPE vllm:%[1]s histogram\n", name)
		for i, bound := range firstTokenBounds[2:] {
			p.put(name+"_bucket", float64(1000+137*i), "le", strconv.FormatFloat(bound, 'f', -1, 64))
		}
		p.put(name+"_count", 3740)
		p.put(name+"_sum", 912.4)
	}
	return p.out
})

const (
	chunkTokens = 2048
	maxLog      = 1 << 20
)

// logBatches writes the lines of SGLang's log with per-tier fields, one for each chunk of the prompt.
func (r *Replica) logBatches(q *request) {
	split, cached := q.split, q.split.Cached()
	for left := split[engine.Computed]; left > 0 && r.Dialect >= SGLangPrefill && len(r.log) < maxLog; left -= chunkTokens {
		r.log = fmt.Appendf(r.log, "[%s] Prefill batch, #new-seq: 1, #new-token: %.0f, #cached-token: %.0f, #cached-token-device: %.0f, "+
			"#cached-token-host: %.0f, #cached-token-storage: %.0f, token usage: 0.10, #running-req: %d, #queue-req: 0\n",
			time.Unix(1.79e9, 0).Add(r.fleet.now).Format(time.DateTime), min(left, chunkTokens), cached,
			split[engine.Device], split[engine.Host], split.offDevice()-split[engine.Host], len(r.inFlight))
		if cached = 0; r.Fault != SplitRepeatedInLog {
			split = Tokens{}
		}
	}
}

// Log is the first mebibyte of an SGLang replica's log.
func (r *Replica) Log() []byte {
	r.fleet.mu.Lock()
	defer r.fleet.mu.Unlock()
	return r.log
}
