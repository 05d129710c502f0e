package probe

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"tierstat/internal/endpoint"
	"tierstat/internal/figure"
	"tierstat/internal/sim"
	kit "tierstat/internal/testkit"
)

// probeReplica returns each step's outcome and remarks, from a simulated server that wants an API key.
func probeReplica(t *testing.T, dialect sim.Dialect, fault sim.Fault, otherTraffic float64) map[string]string {
	t.Helper()
	fleet := sim.New(1, otherTraffic, sim.Spec{Dialect: dialect, Fault: fault, DeviceBlocks: 2, HostBlocks: 500})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/metrics" && r.Header.Get("Authorization") != "Bearer key" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		fleet.Replicas[0].ServeHTTP(w, r)
	}))
	defer server.Close()
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { fleet.Run(ctx, time.Millisecond) })
	defer running.Wait()
	defer stop()

	var said string
	steps, err := Run(ctx, Options{
		Target: endpoint.Spec{URL: server.URL + "/v1"}, APIKey: "key", Settle: 200 * time.Millisecond, Poll: 10 * time.Millisecond, Say: func(s string) { said = s },
	})
	if kit.Must(t, err); !strings.Contains(said, "17 requests") || len(steps) != 6 {
		t.Fatalf("said %q, and made %d steps", said, len(steps))
	}
	outcomes := map[string]string{}
	for _, s := range steps {
		outcomes[s.Name] = strings.Join(append([]string{string(s.Outcome)}, s.Remarks...), "; ")
	}
	return outcomes
}

func TestSoundServersPass(t *testing.T) {
	for _, dialect := range []sim.Dialect{sim.VLLMTiers, sim.VLLMLookup, sim.SGLangPrefill, sim.SGLangRequest} {
		for step, outcome := range probeReplica(t, dialect, sim.Sound, 0) {
			if outcome != string(figure.Passed) {
				t.Errorf("dialect %d, %s: %s", dialect, step, outcome)
			}
		}
	}
}

func TestFaultsAreCaught(t *testing.T) {
	for _, c := range []struct {
		dialect      sim.Dialect
		fault        sim.Fault
		step, remark string
	}{
		{sim.VLLMLookup, sim.QueriesInRequests, "cold", "it counts requests"},
		{sim.VLLMLookup, sim.CountsDuringDecode, "long decode", "grows while a request decodes"},
		{sim.VLLMSource, sim.WaitingRecounted, "burst", "counts a request again"},
		{sim.VLLMSource, sim.AsyncLoadRecounted, "burst", "external-queries-recounted"},
		{sim.VLLMSource, sim.LookupsNotWired, "cold", "nothing feeds it"},
		{sim.VLLMTiers, sim.HostCountedTwice, "repeated", "tiers-do-not-sum"},
		{sim.SGLangRequest, sim.PrefixCountedTwice, "repeated", "1,536 cached tokens where the responses say 768"},
	} {
		if outcome := probeReplica(t, c.dialect, c.fault, 0)[c.step]; !strings.HasPrefix(outcome, "fail") || !strings.Contains(outcome, c.remark) {
			t.Errorf("fault %d, %s: %s", c.fault, c.step, outcome)
		}
	}
}

func TestOtherTrafficMakesStepsInconclusive(t *testing.T) {
	for step, outcome := range probeReplica(t, sim.VLLMSource, sim.Sound, 10) {
		if !strings.HasPrefix(outcome, "inconclusive") {
			t.Errorf("%s: %s", step, outcome)
		}
	}
}

func TestTheWorkloadFitsTheContext(t *testing.T) {
	for _, context := range []int{128, 1024, 131072} {
		for _, s := range workload(context, 784) {
			if length := len(s.prompts[0]); length == 0 || length+s.output > context {
				t.Errorf("%s needs %d and %d of %d tokens", s.name, length, s.output, context)
			}
		}
	}
}
