// Package testkit builds the pages, servers and recordings that tests share. Only tests import it.
package testkit

import (
	"cmp"
	"fmt"
	"strings"
)

// Traffic is the prompt tokens that an idle server has handled, by where they came from.
type Traffic struct{ Computed, Device, Host, P2P, Disk, External int }

// Times scales the traffic.
func (t Traffic) Times(n int) Traffic {
	return Traffic{n * t.Computed, n * t.Device, n * t.Host, n * t.P2P, n * t.Disk, n * t.External}
}

func (t Traffic) offDevice() int { return t.Host + t.P2P + t.Disk + t.External }

// Prompt is all of its tokens.
func (t Traffic) Prompt() int { return t.Computed + t.Device + t.offDevice() }

// Page is a metrics page under construction.
type Page string

// With sets the value of every series whose line holds the text. If none does, the text is added as a series.
func (p Page) With(series string, value float64) Page {
	lines, found := strings.SplitAfter(string(p), "\n"), false
	for i, line := range lines {
		if strings.Contains(line, series) {
			lines[i], found = fmt.Sprintf("%s %v\n", line[:strings.LastIndexByte(line, ' ')], value), true
		}
	}
	if !found {
		lines = append(lines, fmt.Sprintf("%s %v\n", series, value))
	}
	return Page(strings.Join(lines, ""))
}

// Plus adds a series with the labels of a vLLM page.
func (p Page) Plus(name string, value float64) Page {
	name, label, _ := strings.Cut(name, " ")
	return p + Page(fmt.Sprintf("vllm:%s{%s} %v\n", name, strings.Trim(vllmLabels+","+label, ","), value))
}

// Without drops the lines that hold the text.
func (p Page) Without(text string) (rest Page) {
	for line := range strings.Lines(string(p)) {
		if !strings.Contains(line, text) {
			rest += Page(line)
		}
	}
	return rest
}

// Replace replaces text throughout.
func (p Page) Replace(old, with string) Page { return Page(strings.ReplaceAll(string(p), old, with)) }

const vllmLabels = `engine="0",model_name="m"`

// Lookup is the page of a vLLM whose best ledger is vllm/lookup.
func Lookup(t Traffic) Page {
	return Page("").Plus("prefix_cache_queries_total", float64(t.Prompt())).Plus("prefix_cache_hits_total", float64(t.Device)).
		Plus("external_prefix_cache_queries_total", float64(t.Prompt()-t.Device)).Plus("external_prefix_cache_hits_total", float64(t.offDevice())).
		Plus("prompt_tokens_total", float64(t.Prompt())).Plus("num_requests_running", 0).Plus("num_requests_waiting", 0)
}

// Source is the page of a vLLM whose best ledger is vllm/source.
func Source(t Traffic) Page {
	return Lookup(t).Plus("prompt_tokens_cached_total", float64(t.Prompt()-t.Computed)).
		Plus(`prompt_tokens_by_source_total source="local_compute"`, float64(t.Computed)).
		Plus(`prompt_tokens_by_source_total source="local_cache_hit"`, float64(t.Device)).
		Plus(`prompt_tokens_by_source_total source="external_kv_transfer"`, float64(t.offDevice()))
}

// Tiers is the page of a vLLM with the five-tier counter.
func Tiers(t Traffic) Page {
	p := Source(t)
	for i, tokens := range []int{t.Device, t.Host, t.P2P, t.Disk, t.External} {
		p = p.Plus(fmt.Sprintf("prompt_tokens_cached_by_source_total source=%q", []string{"device", "host", "p2p", "disk", "external_unspecified"}[i]), float64(tokens))
	}
	return p
}

// SGLang is the page of an SGLang with its request ledger. A tier's series appears at its first hit.
func SGLang(t Traffic, role string) Page {
	labels := fmt.Sprintf(`engine_type=%q,model_name="m"`, cmp.Or(role, "unified"))
	p := Page(fmt.Sprintf("sglang:prompt_tokens_total{%s} %d\nsglang:uncached_prompt_tokens_histogram_sum{%[1]s} %[3]d\n", labels, t.Prompt(), t.Computed))
	for i, tokens := range []int{t.Device, t.Host, t.Disk, t.External} {
		if source := []string{"device", "host", "storage_HiCacheFile", "storage_MooncakeStore"}[i]; tokens > 0 {
			p += Page(fmt.Sprintf("sglang:cached_tokens_total{cache_source=%q,%s} %d\n", source, labels, tokens))
		}
	}
	return p
}

// Down stands for a scrape that fails.
const Down Page = "down"

// Script is a page for each i from 0 to 10, and the last one three times more.
func Script(page func(i int) Page) (pages []Page) {
	for i := range 14 {
		pages = append(pages, page(min(i, 10)))
	}
	return pages
}
