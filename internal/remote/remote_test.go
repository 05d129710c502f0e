package remote_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"tierstat/internal/engine"
	"tierstat/internal/figure"
	"tierstat/internal/history"
	"tierstat/internal/remote"
	"tierstat/internal/report"
	"tierstat/internal/sim"
	kit "tierstat/internal/testkit"
	"tierstat/query"
	"tierstat/scrape"
	"tierstat/store"
)

func answers(t *testing.T, url string) bool {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	kit.Must(t, err)
	response, err := http.DefaultClient.Do(request)
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
}

// launch starts a real server on a free loopback port. ADDR and DIR in its arguments are filled in.
func launch(t *testing.T, name, ready string, args ...string) string {
	program, dir := kit.Program(t, name), t.TempDir()
	spare := httptest.NewServer(nil)
	spare.Close()
	kit.Must(t, os.WriteFile(filepath.Join(dir, "empty.yml"), nil, 0o644))
	for i := range args {
		args[i] = strings.NewReplacer("ADDR", spare.Listener.Addr().String(), "DIR", dir).Replace(args[i])
	}
	server := exec.CommandContext(t.Context(), program, args...)
	kit.Must(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() }) // it is killed as the test ends
	kit.Eventually(t, name, func() bool { return answers(t, spare.URL+ready) })
	return spare.URL
}

const interval = 15 * time.Second

// recordFleet simulates the last 50 minutes into a store, and forwards them.
func recordFleet(t *testing.T, receivers ...string) (local history.Source, span history.Span) {
	spec := func(dialect sim.Dialect) sim.Spec {
		return sim.Spec{Dialect: dialect, DeviceBlocks: 60, HostBlocks: 200, DiskBlocks: 400, Peers: true, Remote: true}
	}
	fleet := sim.New(3, 1, spec(sim.VLLMTiers), spec(sim.VLLMSource), spec(sim.SGLangRequest), spec(sim.SGLangPrefill))
	targets := []history.Target{{Name: "tiers"}, {Name: "source.1", ExternalTier: "host"}, {Name: "request"}, {Name: "decode", Role: engine.Decode}}
	for i := range targets {
		targets[i].Origin, targets[i].Interval = history.Scraped, interval
	}
	kept, err := store.Open(t.Context(), t.TempDir(), store.Options{})
	kit.Must(t, err)
	t.Cleanup(func() { kit.Must(t, kept.Close()) })
	var forwarders []*remote.Forwarder
	for _, receiver := range receivers {
		f, err := remote.NewForwarder(remote.Server{URL: receiver}, func(warning string) { t.Error(warning) })
		kit.Must(t, err)
		defer f.Close()
		forwarders = append(forwarders, f)
	}
	writers, err := (&history.Recording{Keeper: kept, Kept: func(target history.Target, e history.Entry) {
		for _, f := range forwarders {
			f.Add(target, e)
		}
	}}).Open(t.Context(), targets...)
	kit.Must(t, err)

	const scrapes = 200
	span.To = history.TimeOf(time.Now()).Floor(5 * time.Minute).Add(-time.Minute)
	span.From = span.To.Add(-scrapes * interval)
	parsers := make([]scrape.Parser, len(targets))
	for n := range scrapes + 1 {
		switch n {
		case 83:
			fleet.Replicas[0].Restart(40 * time.Second)
		case 104: // between two scrapes, and on the edge of a tile
			fleet.Replicas[2].Restart(0)
		case 120: // long enough for a new baseline
			fleet.Replicas[1].Restart(6 * time.Minute)
		}
		fleet.Advance(interval)
		for i, r := range fleet.Replicas {
			s := history.Scrape{At: span.From.Add(time.Duration(n) * interval), Failure: "down"}
			if page := r.Page(); page != nil {
				s.Page, err = parsers[i].Parse(bytes.NewReader(page))
				s.Failure = ""
			}
			kit.Must(t, errors.Join(err, writers[i].Write(s)))
		}
	}
	return kept, span
}

// figures describes a source's rows for several queries.
func figures(t *testing.T, source history.Source, span history.Span) (lines []string) {
	t.Helper()
	inner := history.Span{From: span.From.Add(7*time.Minute + time.Second), To: span.To.Add(-11 * time.Minute)}
	for _, q := range []query.Query{{Span: span}, {Span: span, By: figure.ByTarget, Step: 7 * time.Minute}, {Span: inner, By: figure.ByStream, Load: true}} {
		rows, err := query.Rows(t.Context(), source, q)
		kit.Must(t, err)
		for _, r := range rows {
			lines = append(lines, fmt.Sprintln(r.Target, r.Role, r.Span, kit.Describe(r), r.Coverage(), r.Load.TimeToFirstToken(0.9)))
		}
	}
	return lines
}

func expectSame(t *testing.T, got, want []string) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%d rows, want %d", len(got), len(want))
	}
	for i := range got {
		if got[i] != want[i] {
			t.Errorf("\n got %swant %s", got[i], want[i])
		}
	}
}

func TestRealServersGiveTheStoresFigures(t *testing.T) {
	// The limit on samples is far below what one query for everything would need.
	prometheus := launch(t, "prometheus", "/-/ready", "--config.file=DIR/empty.yml", "--storage.tsdb.path=DIR/data",
		"--web.listen-address=ADDR", "--web.enable-remote-write-receiver", "--query.max-samples=1500")
	victoria := launch(t, "victoria-metrics", "/health", "-storageDataPath=DIR/data", "-httpListenAddr=ADDR")
	local, span := recordFleet(t, prometheus, victoria+"/api/v1/write")
	want := figures(t, local, span)
	if total := kit.Total(t, local); total.Restarts != 3 || total.DecodeLeftOut != 1 || !total.Gap {
		t.Fatalf("the recording lacks what the test is about: %+v", total)
	}

	open := func(t *testing.T, server string, match ...string) history.Source {
		source, err := remote.Open(t.Context(), remote.Options{Server: remote.Server{URL: server}, Span: span, Match: match})
		kit.Must(t, err)
		return source
	}
	kit.Eventually(t, "VictoriaMetrics to show the samples", func() bool {
		answers(t, victoria+"/internal/force_flush")
		catalog, err := open(t, victoria).Catalog(t.Context())
		return err == nil && len(catalog.Targets) == 4 && catalog.Span.To == span.To
	})
	for name, server := range map[string]string{"Prometheus": prometheus, "VictoriaMetrics": victoria} {
		t.Run(name, func(t *testing.T) {
			source := open(t, server)
			expectSame(t, figures(t, source, span), want)

			var exported bytes.Buffer
			kit.Must(t, report.WriteOpenMetrics(t.Context(), &exported, source, history.Span{}))
			again, err := scrape.Files{Stdin: &exported}.Read(t.Context(), "-")
			kit.Must(t, err)
			expectSame(t, figures(t, again, span), want)

			if total := kit.Total(t, open(t, server, `{job=tierstat, instance=~"tiers|request"}`)); total.Targets != 2 {
				t.Errorf("--match left %d targets", total.Targets)
			}
		})
	}

	t.Run("the latest role label holds", func(t *testing.T) {
		f, err := remote.NewForwarder(remote.Server{URL: prometheus}, func(warning string) { t.Error(warning) })
		kit.Must(t, err)
		for i, s := range kit.Scrapes(t, kit.Script(func(i int) kit.Page { return kit.Lookup(kit.Traffic{Device: 100 + i}) })...) {
			role := map[bool]string{true: engine.Decode, false: engine.Prefill}[i < 5]
			f.Add(history.Target{Name: "turncoat", Role: role}, history.Entry{Point: history.Point{Tried: span.To.Add(time.Duration(i-14) * interval), Page: s.Page}})
		}
		f.Close()
		source := open(t, prometheus, "instance=turncoat")
		catalog, err := source.Catalog(t.Context())
		kit.Must(t, err)
		if total := kit.Total(t, source); total.Role != engine.Prefill || total.Prompt() != 10 || !strings.Contains(fmt.Sprint(catalog.Warnings), "role label of turncoat changes") {
			t.Errorf("%s as %s, with warnings %q", kit.Describe(total), total.Role, catalog.Warnings)
		}
	})

	t.Run("quiet stretches are not read", func(t *testing.T) {
		upstream, err := url.Parse(victoria)
		kit.Must(t, err)
		var rawSeconds atomic.Int64
		proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			form, _ := url.ParseQuery(string(body))
			var seconds int64
			if _, window, raw := strings.Cut(form.Get("query"), "}["); raw && r.URL.Path == "/api/v1/query" {
				_, _ = fmt.Sscan(strings.TrimSuffix(window, "s]"), &seconds)
			}
			rawSeconds.Add(seconds)
			r.Body = io.NopCloser(bytes.NewReader(body))
			httputil.NewSingleHostReverseProxy(upstream).ServeHTTP(w, r)
		}))
		defer proxy.Close()
		open(t, proxy.URL, "instance=decode")
		if read := time.Duration(rawSeconds.Load()) * time.Second; read == 0 || read > span.Length()*2/3 {
			t.Errorf("read %s of raw samples in a range of %s", read, span.Length())
		}
	})
}

func TestPromtoolAcceptsAnExport(t *testing.T) {
	promtool, dir := kit.Program(t, "promtool"), t.TempDir()
	source := kit.Record(t, []kit.Page{kit.Tiers(kit.Traffic{}), kit.Down, kit.Tiers(kit.Traffic{Host: 4242})})
	var exported bytes.Buffer
	kit.Must(t, source.AddMark(history.Mark{Name: "a", At: kit.Second(1)}))
	kit.Must(t, report.WriteOpenMetrics(t.Context(), &exported, source, history.Span{}))
	kit.Must(t, os.WriteFile(filepath.Join(dir, "run.om"), exported.Bytes(), 0o644))
	script := exec.CommandContext(t.Context(), "sh", "-c", `$0 tsdb create-blocks-from openmetrics run.om data && mkdir data/wal && $0 tsdb dump data`, promtool)
	script.Dir = dir
	if out, err := script.CombinedOutput(); err != nil || !bytes.Contains(out, fmt.Appendf(nil, `source="host"} 4242 %d`, kit.Second(2))) {
		t.Errorf("%v\n%s", err, out)
	}
}

// scripted answers with each of the replies in turn, then with the last, and keeps the requests.
type scripted struct {
	mu       sync.Mutex
	replies  []string // a status, then the body
	requests []*http.Request
}

func (s *scripted) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	reply := s.replies[min(len(s.requests), len(s.replies)-1)]
	s.requests = append(s.requests, r)
	status, _ := strconv.Atoi(reply[:3])
	w.Header().Set("Location", "/elsewhere")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, reply[3:])
}

func (s *scripted) start(t *testing.T) remote.Server {
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	return remote.Server{URL: server.URL + "?key=s%2Fecret", Tenant: "team-a"}
}

func TestQueriesFollowTheProtocol(t *testing.T) {
	const none = `200{"status":"success","data":[]}`
	for want, replies := range map[string][]string{
		"store-2 is away":                {"503", "429", `200{"status":"success","data":[],"warnings":["store-2 is away"]}`},
		"partial answer":                 {`200{"status":"success","isPartial":true,"data":[]}`},
		"HTTP 401":                       {"401", none},
		"/api/v1/query":                  {"404"},
		"not JSON":                       {"200vllm:prompt_tokens_total 1"},
		"no key <secret>":                {`422{"status":"error","errorType":"execution","error":"no key s/ecret"}`},
		"Server Error: the disk is gone": {`500{"status":"error","errorType":"internal","error":"the disk is gone"}`},
		"bad <secret> here":              {`400{"status":"error","errorType":"bad_data","error":"bad team-a here"}`},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			server := &scripted{replies: replies}
			source, err := remote.Open(t.Context(), remote.Options{Server: server.start(t), Span: history.Span{From: kit.Start, To: kit.Second(60)}})
			got := fmt.Sprint(err)
			if err == nil {
				catalog, err := source.Catalog(t.Context())
				got = fmt.Sprint(catalog.Warnings, err)
			}
			first := server.requests[0]
			if !strings.Contains(got, want) || first.Header.Get("X-Scope-OrgID") != "team-a" || first.URL.Query().Get("max_source_resolution") != "0s" {
				t.Errorf("got %s after %s with headers %v", got, first.URL, first.Header)
			}
		})
	}
}

func TestForwardingFollowsTheProtocol(t *testing.T) {
	for name, c := range map[string]struct {
		replies  []string
		requests int
		warnings string
	}{
		"an outage is retried":              {[]string{"503", "429", "204"}, 3, "HTTP 503.*HTTP 429.*works again$"},
		"a redirect that keeps the samples": {[]string{"307", "204"}, 2, "^$"},
		"one that would drop them":          {[]string{"302", "200"}, 1, "HTTP 302.*redirects to.*1 scrape did not reach"},
		"a refusal is not":                  {[]string{"400"}, 1, "HTTP 400.*1 scrape did not reach"},
		"a receiver that is off":            {[]string{"404"}, 1, "enable-remote-write-receiver"},
	} {
		t.Run(name, func(t *testing.T) {
			server, warnings := &scripted{replies: c.replies}, ""
			f, err := remote.NewForwarder(server.start(t), func(warning string) { warnings += warning })
			kit.Must(t, err)
			f.Add(kit.Target("a"), history.Entry{Point: history.Point{Tried: kit.Start, Page: kit.Scrapes(t, kit.Tiers(kit.Traffic{}))[0].Page}})
			f.Close()
			if len(server.requests) != c.requests || !regexp.MustCompile(c.warnings).MatchString(warnings) {
				t.Errorf("%d requests, with warnings %q", len(server.requests), warnings)
			}
		})
	}
}
