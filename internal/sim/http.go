package sim

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync/atomic"
)

// Handler serves each replica under its name: /NAME/metrics, /NAME/v1/models and /NAME/v1/completions.
func (f *Fleet) Handler() http.Handler {
	mux := http.NewServeMux()
	for _, r := range f.Replicas {
		mux.Handle("/"+r.Name+"/", http.StripPrefix("/"+r.Name, r))
	}
	return mux
}

// Balanced serves the replicas in turn, as one URL in front of them would.
func (f *Fleet) Balanced() http.Handler {
	var turn atomic.Int64
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		f.Replicas[int(turn.Add(1))%len(f.Replicas)].ServeHTTP(w, request)
	})
}

// A client that has gone away is no concern of the simulation, so errors of writing are dropped.
func (r *Replica) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	switch request.URL.Path {
	case "/metrics":
		page := r.Page()
		if page == nil {
			http.Error(w, "starting", http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Type", "text/plain; version=0.0.4")
		w.Header().Set("Content-Length", strconv.Itoa(len(page)))
		_, _ = w.Write(page)
	case "/v1/models":
		_, _ = fmt.Fprintf(w, `{"data": [{"id": %q, "max_model_len": %d}]}`, Model, contextLength)
	case "/v1/completions":
		r.complete(w, request)
	default:
		http.NotFound(w, request)
	}
}

func (r *Replica) complete(w http.ResponseWriter, call *http.Request) {
	var body struct {
		Prompt    []uint64 `json:"prompt"`
		MaxTokens int      `json:"max_tokens"`
	}
	err := json.NewDecoder(io.LimitReader(call.Body, 1<<20)).Decode(&body)
	if err != nil || len(body.Prompt) == 0 || len(body.Prompt)+body.MaxTokens > contextLength {
		http.Error(w, "the prompt must be token ids that fit the context", http.StatusBadRequest)
		return
	}
	q := &request{tokens: len(body.Prompt), output: body.MaxTokens, done: make(chan struct{})}
	var b block
	for i, token := range body.Prompt {
		if b = b.then(token); (i+1)%blockTokens == 0 {
			q.blocks = append(q.blocks, b)
		}
	}
	r.fleet.mu.Lock()
	r.admit(q)
	r.fleet.mu.Unlock()
	select {
	case <-call.Context().Done():
	case <-q.done:
		_, _ = fmt.Fprintf(w, `{"usage": {"prompt_tokens": %d, "completion_tokens": %d, "prompt_tokens_details": {"cached_tokens": %.0f}}}`,
			q.tokens, q.output, q.split.Cached())
	}
}
