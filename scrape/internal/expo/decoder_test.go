package expo

import (
	"bytes"
	"math"
	"testing"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/textparse"

	"tierstat/internal/engine"
	"tierstat/internal/history"
)

// FuzzDecoder holds the filter against Prometheus's parser: whatever that finds and tierstat keeps, the decoder must find too.
func FuzzDecoder(f *testing.F) {
	for _, seed := range []string{
		`vllm:prompt_tokens_total{model_name="a} \"b\" # c",engine="0",} 1.5e3 1772445600000`, "vllm_prompt_tokens 7", "other_total 1",
		`{"vllm:prompt_tokens_total","odd name"="x"} 2`, `vllm:prompt_tokens_total { a = "b" }	3`, `vllm:kv_cache_usage_perc{a="b"}4`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, line []byte) {
		if bytes.ContainsAny(line, "\n\x00") {
			return
		}
		var decoder Decoder
		_, _, _ = decoder.Decode(line) // the second reading takes the quick way
		got, kind, err := decoder.Decode(line)

		parser := textparse.NewPromParser(append(bytes.Clone(line), '\n'), labels.NewSymbolTable(), false)
		if entry, err := parser.Next(); err != nil || entry != textparse.EntrySeries {
			return
		}
		var ls labels.Labels
		parser.Labels(&ls)
		_, at, value := parser.Series()
		_, twice := ls.HasDuplicateLabelNames()
		want := engine.Identify(ls.WithoutEmpty())
		if want == nil || twice || ls.Has(history.TargetLabel) || value < 0 || !(math.Abs(value) < maxCount) || at != nil && (*at <= 0 || *at >= 1e14) {
			return
		}
		if err != nil || kind != Kept || got.Series.Key != want.Key || got.Value != value {
			t.Errorf("got %v %v of kind %d (%v), want %v %v", got.Name, got.Value, kind, err, ls, value)
		}
	})
}
