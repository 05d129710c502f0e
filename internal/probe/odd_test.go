package probe

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"tierstat/internal/endpoint"
	kit "tierstat/internal/testkit"
)

// oddServer is a vLLM whose responses leave out cached tokens, with one oddity switched on.
type oddServer struct {
	context      int
	hitsInBlocks bool
	// extraTokens are counted, in usage too, beyond those sent. Half of a prompt is counted lateScrapes later.
	extraTokens, lateScrapes int
	refusal                  string

	mu            sync.Mutex
	first         []int
	traffic       kit.Traffic
	pending, wait int
}

func (s *oddServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	const block = 16
	var call struct{ Prompt []int }
	switch {
	case r.URL.Path == "/metrics":
		if s.wait--; s.wait < 0 {
			s.traffic.Computed, s.pending = s.traffic.Computed+s.pending, 0
		}
		_, _ = io.WriteString(w, string(kit.Lookup(s.traffic).With(`vllm:cache_config_info{block_size="16",engine="0"}`, 1)))
	case r.URL.Path == "/v1/models":
		_, _ = fmt.Fprintf(w, `{"data": [{"id": "m", "max_model_len": %d}]}`, s.context)
	case s.refusal != "" || json.NewDecoder(r.Body).Decode(&call) != nil:
		http.Error(w, fmt.Sprintf(`{"error": {"message": "%s for %s"}}`, s.refusal, r.Header.Get("Authorization")), http.StatusBadRequest)
	default:
		shared := 0
		for shared < min(len(s.first), len(call.Prompt)-1) && s.first[shared] == call.Prompt[shared] {
			shared++
		}
		hits, tokens := shared/block, len(call.Prompt)+s.extraTokens
		if !s.hitsInBlocks {
			hits *= block
		}
		if s.first == nil {
			s.first = call.Prompt
		}
		late := (tokens - hits) / 2
		s.traffic.Device, s.traffic.Computed = s.traffic.Device+hits, s.traffic.Computed+tokens-hits-late
		s.pending, s.wait = s.pending+late, s.lateScrapes
		_, _ = fmt.Fprintf(w, `{"usage": {"prompt_tokens": %d}}`, tokens)
	}
}

func TestOddServers(t *testing.T) {
	for want, odd := range map[string]*oddServer{
		"pass[] pass[] pass[] pass[] pass[] pass[]":                       {context: 4096, lateScrapes: 4},
		"63 cached tokens where 1,024 were sent before: it counts blocks": {context: 4096, hitsInBlocks: true},
		"the responses say 1,124 prompt tokens where 1,024 were sent":     {context: 4096, extraTokens: 100},
		"context is 1 token, and the probe needs 64":                      {context: 1},
		"HTTP 400 Bad Request: no completions for Bearer <secret>":        {context: 4096, refusal: "no completions"},
	} {
		server := httptest.NewServer(odd)
		steps, err := Run(t.Context(), Options{Target: endpoint.Spec{URL: server.URL}, APIKey: "sk-hush", Settle: time.Minute, Poll: time.Millisecond, Say: func(string) {}})
		server.Close()
		got := fmt.Sprint(err)
		for _, s := range steps {
			got += fmt.Sprintf(" %s%v", s.Outcome, s.Remarks)
		}
		if !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
