package scrape_test

import (
	"bytes"
	"compress/gzip"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/common/config"
	"go.uber.org/goleak"

	"tierstat/internal/endpoint"
	"tierstat/internal/figure"
	"tierstat/internal/history"
	"tierstat/internal/sim"
	kit "tierstat/internal/testkit"
	"tierstat/query"
	"tierstat/scrape"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func page(n int) kit.Page {
	return kit.Lookup(kit.Traffic{Computed: n, Device: 3 * n}).Without("external")
}

func want(n int, more ...string) string {
	return strings.Join(append([]string{fmt.Sprintf("ok vllm/lookup device=%d computed=%d", 3*n, n)}, more...), " ")
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// start scrapes into memory. Without an interval, it scrapes only when it is asked to.
func start(t *testing.T, opts scrape.Options, urls ...string) (*scrape.Scraper, *history.Recording) {
	t.Helper()
	for i, url := range urls {
		opts.Targets = append(opts.Targets, endpoint.Spec{URL: url, Name: fmt.Sprint("t", i)})
	}
	if opts.Interval == 0 {
		opts.Interval = time.Hour
	}
	recording := &history.Recording{Keeper: &history.Memory{}}
	scraper, err := scrape.Start(t.Context(), recording, opts)
	kit.Must(t, err)
	t.Cleanup(scraper.Stop)
	return scraper, recording
}

func firstFailure(t *testing.T, opts scrape.Options, urls ...string) string {
	t.Helper()
	scraper, _ := start(t, opts, urls...)
	scraper.AwaitFirst(t.Context())
	return scraper.Statuses()[0].Failure
}

func TestBadTargetsGetAClearStatus(t *testing.T) {
	status := func(code int) string {
		return serve(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) })
	}
	closed := httptest.NewServer(nil)
	closed.Close()
	var many strings.Builder
	for i := range 10_001 {
		fmt.Fprintf(&many, "vllm:prompt_tokens_total{user=\"%d\"} 1\n", i)
	}
	for cause, url := range map[string]string{
		"connection refused":        closed.URL,
		"HTTP 401":                  status(http.StatusUnauthorized),
		"--enable-metrics":          status(http.StatusNotFound),
		"HTTP 503":                  status(http.StatusServiceUnavailable),
		"not a metrics page":        kit.Serve(t, "<html>\n<body>Sign in</body>\n</html>\n").URL,
		"hits_total is NaN":         kit.Serve(t, page(1).Replace(" 3\n", " NaN\n")).URL,
		"is on the page twice":      kit.Serve(t, page(1)+page(1)).URL,
		"over 10,000 cache-related": kit.Serve(t, kit.Page(many.String())).URL,
		"cut short or malformed":    kit.Serve(t, "vllm:prompt_tokens_total{model_name=\"m 4\n").URL,
		"the answer was cut short": serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "9999")
			_, _ = io.WriteString(w, string(page(1)))
		}),
		"over 64 MiB": serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", "gzip")
			zipped, _ := gzip.NewWriterLevel(w, gzip.BestSpeed)
			for filler, err := bytes.Repeat([]byte("# filler\n"), 10_000), error(nil); err == nil; {
				_, err = zipped.Write(filler)
			}
		}),
	} {
		t.Run(cause, func(t *testing.T) {
			scraper, recording := start(t, scrape.Options{}, url, kit.Serve(t, page(0), page(5)).URL)
			scraper.AwaitFirst(t.Context())
			scraper.ScrapeNow(t.Context())
			if failure := scraper.Statuses()[0].Failure; !strings.Contains(failure, cause) {
				t.Errorf("the status is %q", failure)
			}
			kit.Expect(t, kit.Total(t, recording), want(5, "gap"))
		})
	}
}

func TestAPageCutShortIsNoRestart(t *testing.T) {
	whole := page(1000).Without("num_requests")
	for name, cut := range map[string]kit.Page{"in a number": whole[:len(whole)-3], "at a line's end": whole.Without("prompt_tokens"), "to nothing": ""} {
		t.Run(name, func(t *testing.T) {
			scraper, recording := start(t, scrape.Options{}, kit.Serve(t, page(900).Without("num_requests"), cut, whole).URL)
			scraper.AwaitFirst(t.Context())
			scraper.ScrapeNow(t.Context())
			scraper.ScrapeNow(t.Context())
			kit.Expect(t, kit.Total(t, recording), want(100, "gap"))
		})
	}
}

func TestASlowTargetSkipsTicksAndDelaysNoOther(t *testing.T) {
	release, quick := make(chan struct{}), kit.Serve(t, page(0), page(7))
	var calls, overlaps, active atomic.Int64
	slow := serve(t, func(w http.ResponseWriter, r *http.Request) {
		overlaps.Add(active.Add(1) - 1)
		defer active.Add(-1)
		if calls.Add(1) == 2 {
			select {
			case <-release:
			case <-r.Context().Done():
			}
		}
		_, _ = io.WriteString(w, string(page(1)))
	})
	const interval = 20 * time.Millisecond
	_, recording := start(t, scrape.Options{Interval: interval}, slow, quick.URL)
	quick.AwaitScrapes(t, 12)
	close(release)
	kit.Eventually(t, "the slow target", func() bool { return calls.Load() > 3 })

	rows, err := query.Rows(t.Context(), recording, query.Query{By: figure.ByTarget})
	kit.Must(t, err)
	if kit.Expect(t, rows[1], want(7)); rows[0].Gap || rows[0].Due-rows[0].Good < 5 || overlaps.Load() > 0 {
		t.Errorf("the slow target has %v of %v scrapes, %d overlaps: %s", rows[0].Good, rows[0].Due, overlaps.Load(), kit.Describe(rows[0]))
	}
	times, err := recording.Attempts(t.Context(), "t1", history.Span{To: history.Forever})
	kit.Must(t, err)
	if aligned := slices.DeleteFunc(slices.Clone(times), func(at history.Time) bool { return at != at.Floor(interval) }); 2*len(aligned) < len(times) {
		t.Errorf("the scrapes are not on ticks: %v", times)
	}
}

func TestTensorRTLLMsPageIsFound(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/prometheus/metrics" {
			_, _ = io.WriteString(w, "trtllm_prompt_tokens_total 9\n")
		} else {
			_, _ = io.WriteString(w, `[{"iter": 1}]`)
		}
	})
	if failure := firstFailure(t, scrape.Options{}, url+"/v1"); failure != "" {
		t.Error(failure)
	}
}

func TestCredentialsStayWithTheirHost(t *testing.T) {
	var elsewhere atomic.Pointer[http.Header]
	other := serve(t, func(w http.ResponseWriter, r *http.Request) {
		elsewhere.Store(&r.Header)
		_, _ = io.WriteString(w, string(page(1)))
	})
	own := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch _, password, _ := r.BasicAuth(); {
		case password != "s3cret" || r.Header.Get("X-Key") != "s3cret":
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == "/metrics":
			http.Redirect(w, r, "/moved?key=s3cret", http.StatusFound)
		default:
			http.Redirect(w, r, other, http.StatusFound)
		}
	})
	settings := endpoint.WithHeader(config.DefaultHTTPClientConfig, "X-Key", "s3cret")
	scraper, _ := start(t, scrape.Options{HTTP: &settings}, strings.Replace(own, "//", "//me:s3cret@", 1)+"?key=s3cret")
	scraper.AwaitFirst(t.Context())
	if status := scraper.Statuses()[0]; !status.Answered || strings.Contains(fmt.Sprint(status, elsewhere.Load()), "s3cret") || elsewhere.Load().Get("Authorization") != "" {
		t.Errorf("the status is %+v, and the other host saw %v", status, elsewhere.Load())
	}
}

func TestTLS(t *testing.T) {
	server := httptest.NewUnstartedServer(kit.Serve(t, page(1)))
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	kit.Must(t, err)
	certificate := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	with := func(settings config.TLSConfig) string {
		return firstFailure(t, scrape.Options{HTTP: &config.HTTPClientConfig{TLSConfig: settings}}, server.URL)
	}
	untrusted, anonymous := with(config.TLSConfig{}), with(config.TLSConfig{CA: certificate})
	known := with(config.TLSConfig{CA: certificate, Cert: certificate, Key: config.Secret(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))})
	if !strings.Contains(untrusted, "--ca-file") || anonymous == "" || known != "" {
		t.Errorf("without the CA: %q; without a certificate: %q; with both: %q", untrusted, anonymous, known)
	}
}

func TestTargetsFileIsFollowed(t *testing.T) {
	first, second, third := kit.Serve(t, page(0), page(10)), kit.Serve(t, page(0), page(200)), kit.Serve(t, page(9000))
	file := filepath.Join(t.TempDir(), "targets.json")
	publish := func(s *kit.Server, labels map[string]string) {
		list, err := json.Marshal([]map[string]any{{"targets": []string{strings.TrimPrefix(s.URL, "http://")}, "labels": labels}})
		kit.Must(t, errors.Join(err, os.WriteFile(file, list, 0o644)))
	}
	publish(first, nil)
	var warned atomic.Bool
	_, recording := start(t, scrape.Options{TargetsFile: file, Interval: 20 * time.Millisecond, Warn: func(string) { warned.Store(true) }})

	kit.Must(t, os.WriteFile(file, []byte(`[{"targets": ["127.`), 0o644))
	kit.Eventually(t, "a warning", warned.Load)
	first.AwaitScrapes(t, 2)

	publish(second, map[string]string{"instance": "pod", "role": "Prefill"})
	second.AwaitScrapes(t, 3)
	since := recording.Settle()
	publish(third, map[string]string{"instance": "pod"}) // the name moves to a server with a history of its own
	third.AwaitScrapes(t, 3)

	kit.Expect(t, kit.Total(t, recording), want(210, "gap"))
	rows, err := query.Rows(t.Context(), recording, query.Query{Span: history.Span{From: since}, By: figure.ByTarget})
	kit.Must(t, err)
	if len(rows) != 1 || rows[0].Target != "pod" || rows[0].Role != "prefill" {
		t.Errorf("after the first target left, the rows are %+v", rows)
	}
}

func TestANameThatMovesBetweenRunsStartsAfresh(t *testing.T) {
	first, second := kit.Serve(t, page(0), page(10), page(15), page(17)), kit.Serve(t, page(9000), page(9100))
	recording := &history.Recording{Keeper: &history.Memory{}}
	for _, server := range []*kit.Server{first, first, second} {
		scraper, err := scrape.Start(t.Context(), recording, scrape.Options{Targets: []endpoint.Spec{{URL: server.URL, Name: "gpu"}}, Interval: time.Hour})
		kit.Must(t, err)
		scraper.AwaitFirst(t.Context())
		scraper.ScrapeNow(t.Context())
		scraper.Stop()
		time.Sleep(5 * time.Millisecond) // a gap needs a length
	}
	kit.Expect(t, kit.Total(t, recording), want(117, "gap"))
}

func TestABalancedFleetIsRecognised(t *testing.T) {
	spec := sim.Spec{Dialect: sim.SGLangRequest, DeviceBlocks: 100}
	fleet := sim.New(1, 20, spec, spec, spec)
	fleet.Advance(time.Minute)
	scraper, recording := start(t, scrape.Options{}, serve(t, fleet.Balanced().ServeHTTP))
	for range 20 {
		fleet.Advance(time.Second)
		scraper.ScrapeNow(t.Context())
	}
	audit, err := query.Audit(t.Context(), recording, query.Query{})
	kit.Must(t, err)
	if len(audit.Findings) == 0 || audit.Findings[0].Rule != "load-balanced-url" || !kit.Total(t, recording).Suspect {
		t.Errorf("found %+v", audit.Findings)
	}
}

func BenchmarkParse(b *testing.B) {
	fleet := sim.New(1, 20, sim.Spec{DeviceBlocks: 100, HostBlocks: 200, Padded: true})
	fleet.Advance(time.Minute)
	body := fleet.Replicas[0].Page()
	var parser scrape.Parser
	b.SetBytes(int64(len(body)))
	b.ReportAllocs()
	for b.Loop() {
		_, err := parser.Parse(bytes.NewReader(body))
		kit.Must(b, err)
	}
}
