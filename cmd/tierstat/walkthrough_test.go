package main

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"tierstat/internal/sim"
	kit "tierstat/internal/testkit"
)

var (
	// runnable matches the examples that need no terminal.
	runnable  = regexp.MustCompile(`(?m)^tierstat (record|report|mark|audit|compare|import|export) [^#\n]*`)
	namedHost = regexp.MustCompile(`[a-z][\w.-]*:\d|://| :\d`)
)

// busyServer is a replica on which a second of traffic passes before each scrape.
func busyServer(t *testing.T) string {
	fleet := sim.New(1, 5, sim.Spec{DeviceBlocks: 4000})
	fleet.Advance(5 * time.Minute)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fleet.Advance(time.Second)
		fleet.Replicas[0].ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// TestTheManualCanBeFollowed runs the examples one after another, with the test's own servers and shorter times.
func TestTheManualCanBeFollowed(t *testing.T) {
	t.Parallel()
	h, first, pages := newHome(t), busyServer(t), manual(t)
	local := strings.NewReplacer(
		"localhost:8000", first, "gpu-1:8000", first, "gpu-2:8000", busyServer(t),
		"audit localhost:8000", "audit --duration 1s "+first, "--retention 30d", "--retention 30d --duration 300ms",
		"--duration 10m", "--duration 300ms", "--duration 30s", "--duration 300ms", "--every 10s", "--every 100ms --duration 300ms",
		"--from 14:30 --to 10m", "--from 10m --to 1ms",
	)
	run := func(line string) {
		t.Helper()
		if line = local.Replace(line); namedHost.MatchString(line) {
			t.Fatalf("%s names a server that the test has no stand-in for", line)
		}
		cmd := h.command("sh", "-c", line)
		cmd.Env = append(cmd.Env, "TIERSTAT_INTERVAL=50ms", "TIERSTAT_SETTLE=100ms")
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%s: %v\n%s", line, err, out)
		}
	}
	examples := func(page string) (lines []string) {
		for _, block := range fenced.FindAllStringSubmatch(pages[repository+"/"+page], -1) {
			lines = append(lines, runnable.FindAllString(block[2], -1)...)
		}
		if lines == nil {
			t.Fatalf("%s has no examples", page)
		}
		return lines
	}

	// The page on recording has its marks set while a benchmark runs, and compared afterwards.
	var benchmark, later []string
	for _, line := range examples("docs/recording.md") {
		if strings.HasPrefix(line, "tierstat mark") {
			benchmark = append(benchmark, strings.Replace(line, "14:30", "100ms", 1), "sleep 0.3")
		} else {
			later = append(later, line)
		}
	}
	kit.Must(t, os.WriteFile(filepath.Join(h.dir, "bench.sh"), []byte("#!/bin/sh -e\n"+strings.Join(benchmark, "\n")), 0o755))
	kit.Must(t, os.CopyFS(h.dir, os.DirFS(repository+"/docs/examples")))
	run("cp plain/*.prom . && tar -czf dumps.tar.gz offload")
	for _, lines := range [][]string{later, examples("README.md"), examples("docs/figures.md"), examples("docs/files.md")} {
		for _, line := range lines {
			run(line)
		}
	}
}
