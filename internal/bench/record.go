package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/creack/pty"

	"tierstat/internal/engine"
	"tierstat/internal/sim"
)

const (
	warmUp   = 15 * time.Second
	measured = 45 * time.Second
	models   = 8
)

func simulated(replicas int, padded bool) *sim.Fleet {
	specs := make([]sim.Spec, replicas)
	for i := range specs {
		specs[i] = sim.Spec{DeviceBlocks: 420, HostBlocks: 2000, DiskBlocks: 6000, Peers: true, Remote: true, Padded: padded}
	}
	fleet := sim.New(1, 5*float64(replicas), specs...)
	fleet.Advance(5 * time.Minute)
	return fleet
}

// fleet serves moving pages on a port for each target. The targets share a few simulated replicas.
type fleet struct {
	addresses []string
	scrapes   atomic.Int64
	pages     [models]atomic.Pointer[[]byte]
}

func (b *bench) serve(targets int) (f *fleet, stop func()) {
	f, replicas := &fleet{}, simulated(models, true)
	render := func() {
		replicas.Advance(time.Second)
		for i, r := range replicas.Replicas {
			f.pages[i].Store(new(r.Page()))
		}
	}
	render()
	ctx, cancel := context.WithCancel(b.ctx)
	go func() {
		for ticks := time.Tick(time.Second); ctx.Err() == nil; <-ticks {
			render()
		}
	}()
	for i := range targets {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			page := *f.pages[i%models].Load()
			f.scrapes.Add(1)
			w.Header().Set("Content-Type", "text/plain; version=0.0.4")
			w.Header().Set("Content-Length", strconv.Itoa(len(page)))
			_, _ = w.Write(page) // a scraper that is being stopped may hang up
		}))
		context.AfterFunc(ctx, server.Close)
		f.addresses = append(f.addresses, server.Listener.Addr().String())
	}
	check(os.WriteFile(filepath.Join(b.dir, "targets.json"), must(json.Marshal([]map[string][]string{{"targets": f.addresses}})), 0o644))
	return f, cancel
}

type cost struct {
	cpu     time.Duration
	peak    float64
	scrapes int64
}

func (c cost) String() string {
	return fmt.Sprintf("%.1f%% of a core (%d µs a scrape), %.0f MiB", 100*c.cpu.Seconds()/measured.Seconds(), c.cpu.Microseconds()/c.scrapes, c.peak)
}

// watch measures a scraper that has been started, and stops it.
func (f *fleet) watch(cmd *exec.Cmd) cost {
	time.Sleep(warmUp)
	pid := cmd.Process.Pid
	cpu, scrapes := cpuTime(pid), f.scrapes.Load()
	time.Sleep(measured)
	c := cost{cpuTime(pid) - cpu, memory(pid, "VmHWM"), f.scrapes.Load() - scrapes}
	check(cmd.Process.Signal(os.Interrupt))
	check(cmd.Wait())
	return c
}

func (b *bench) started(name string, args ...string) *exec.Cmd {
	cmd := b.command(name, args...)
	check(cmd.Start())
	return cmd
}

func (b *bench) recordWithTierstat(f *fleet) cost {
	store := fmt.Sprint("store-", len(f.addresses))
	c := f.watch(b.started(b.tierstat, "record", "--targets-file", "targets.json", "--store", store))
	var report struct{ Rows []struct{ Coverage float64 } }
	check(json.Unmarshal(must(b.command(b.tierstat, "report", store, "--by", "fleet", "--format", "json").Output()), &report))
	result(fmt.Sprintf("record %d targets: tierstat", len(f.addresses)), "%s, coverage %.6f", c, report.Rows[0].Coverage)
	return c
}

func (b *bench) record() {
	f, stop := b.serve(200)
	result("one page", "%d kB", len(*f.pages[0].Load())/1000)
	own := b.recordWithTierstat(f)
	prometheus := f.watch(b.prometheus(f))
	result("record 200 targets: Prometheus", "%s", prometheus)
	victoria := f.watch(b.victoria(f))
	result("record 200 targets: VictoriaMetrics", "%s", victoria)
	result("record 200 targets: the better peer over tierstat", "%.1f times the CPU, %.1f times the memory",
		float64(min(prometheus.cpu, victoria.cpu))/float64(own.cpu), min(prometheus.peak, victoria.peak)/own.peak)
	stop()
	for _, targets := range []int{100, 1000} {
		f, stop := b.serve(targets)
		b.recordWithTierstat(f)
		stop()
	}
}

// steady runs the three scrapers side by side, until tierstat has sealed two blocks.
func (b *bench) steady() {
	const length = 25 * time.Minute
	f, stop := b.serve(200)
	defer stop()
	scrapers := []*exec.Cmd{b.started(b.tierstat, "record", "--targets-file", "targets.json", "--store", "steady"), b.prometheus(f), b.victoria(f)}
	resident := make([][]float64, len(scrapers))
	for end := time.Now().Add(length); time.Now().Before(end); time.Sleep(time.Second) {
		for i, cmd := range scrapers {
			resident[i] = append(resident[i], memory(cmd.Process.Pid, "VmRSS"))
		}
	}
	for i, cmd := range scrapers {
		slices.Sort(resident[i])
		result("record 200 targets for 25 minutes: "+filepath.Base(cmd.Path), "%.1f%% of a core, median %.0f MiB, peak %.0f MiB",
			100*cpuTime(cmd.Process.Pid).Seconds()/length.Seconds(), resident[i][len(resident[i])/2], memory(cmd.Process.Pid, "VmHWM"))
		check(cmd.Process.Signal(os.Interrupt))
		check(cmd.Wait())
	}
}

func (b *bench) prometheus(f *fleet) *exec.Cmd {
	return b.started("prometheus", "--config.file="+b.peerConfig(f), "--storage.tsdb.path="+must(os.MkdirTemp(b.dir, "")), "--web.listen-address=127.0.0.1:0")
}

func (b *bench) victoria(f *fleet) *exec.Cmd {
	return b.started("victoria-metrics", "-promscrape.config="+b.peerConfig(f), "-storageDataPath="+must(os.MkdirTemp(b.dir, "")), "-httpListenAddr=127.0.0.1:0")
}

// peerConfig writes a file of its own for each peer, since one may be reading while the next is started.
func (b *bench) peerConfig(f *fleet) (path string) {
	file := must(os.CreateTemp(b.dir, "*.yml"))
	must(fmt.Fprintf(file, `scrape_configs:
  - job_name: llm
    scrape_interval: 1s
    file_sd_configs: [{files: [targets.json]}]
    metric_relabel_configs: [{source_labels: [__name__], action: keep, regex: '%s'}]
`, keptNames(*f.pages[0].Load())))
	check(file.Close())
	return file.Name()
}

// keptNames is the shortest keep-list that gives a peer the series that tierstat keeps of a page.
func keptNames(page []byte) string {
	var names []string
	for line := range strings.Lines(string(page)) {
		if name := line[:strings.IndexAny(line, "{ ")]; engine.Kept([]byte(name)) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return strings.Join(names, "|")
}

func (b *bench) dashboard() {
	f, stop := b.serve(8)
	defer stop()
	cmd := b.command(b.tierstat, f.addresses...)
	screen := must(pty.StartWithSize(cmd, &pty.Winsize{Cols: 120, Rows: 40}))
	go func() { _, _ = io.Copy(io.Discard, screen) }() // it ends with an error when the program does
	c := f.watch(cmd)
	result("dashboard on 8 targets at 120x40", "%.1f%% of a core, %.0f MiB", 100*c.cpu.Seconds()/measured.Seconds(), c.peak)
	check(screen.Close())
}

func (b *bench) log() {
	path := filepath.Join(b.dir, "server.log")
	for _, mebibytes := range []int64{102, 1024} {
		f := must(os.Create(path))
		out := bufio.NewWriterSize(f, 1<<20)
		for i, size := 0, int64(0); size < mebibytes<<20; i++ {
			size += int64(must(fmt.Fprintf(out, "[%s DP%d TP%[2]d] Prefill batch, #new-seq: 1, #new-token: %d, #cached-token: %d, token usage: 0.02, "+
				"#running-req: 3, #queue-req: 0, cuda graph: False, input throughput (token/s): 9120.55\n",
				time.Unix(1.79e9+int64(i/10), 0).Format(time.DateTime), i%8, i%4096, i%30000)))
		}
		check(errors.Join(out.Flush(), f.Close()))
		took, peak := runToEnd(b.command(b.tierstat, "report", path))
		result(fmt.Sprintf("report on an SGLang log of %d MiB", mebibytes), "%s, %.0f MiB", took, peak)
	}
}
