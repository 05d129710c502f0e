// Package demo sets up the simulated fleet that tierstat demo shows.
package demo

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"time"

	"tierstat/internal/endpoint"
	"tierstat/internal/history"
	"tierstat/internal/sim"
	"tierstat/scrape"
)

const (
	// Past is how much history the demo opens with.
	Past = 10 * time.Minute
	// The script repeats with that period: a replica restarts, and later a batch job floods the caches.
	restartAt = 3 * time.Minute
	downFor   = 15 * time.Second
	batchAt   = 5*time.Minute + 30*time.Second
	chatAt    = 7 * time.Minute
)

// Demo is the fleet and its script.
type Demo struct {
	fleet   *sim.Fleet
	host    string
	elapsed time.Duration
}

// New returns the fleet, cold, as it will be served at HOST:PORT.
func New(host string) *Demo {
	full := sim.Spec{Dialect: sim.VLLMTiers, DeviceBlocks: 420, HostBlocks: 2000, DiskBlocks: 6000, Peers: true, Remote: true}
	gpu1, gpu2 := full, full
	gpu1.Name, gpu2.Name = "gpu-1", "gpu-2"
	return &Demo{host: host, fleet: sim.New(7, 24, gpu1, gpu2,
		sim.Spec{Name: "gpu-3", Dialect: sim.VLLMSource, Fault: sim.WaitingRecounted, DeviceBlocks: 420, HostBlocks: 2000},
		sim.Spec{Name: "sgl-1", Dialect: sim.SGLangPrefill, DeviceBlocks: 520, HostBlocks: 2400, Remote: true},
		sim.Spec{Name: "sgl-2", Dialect: sim.SGLangRequest, DeviceBlocks: 520, HostBlocks: 400, DiskBlocks: 6000},
	)}
}

func (d *Demo) url(replica string) string { return "http://" + d.host + "/" + replica + "/metrics" }

func (d *Demo) advance(by time.Duration) {
	d.fleet.Advance(by)
	d.elapsed += by
	cue := map[time.Duration]func(){
		restartAt: func() { d.fleet.Replicas[1].Restart(downFor) },
		batchAt:   func() { d.fleet.SetNovelty(0.45) },
		chatAt:    func() { d.fleet.SetNovelty(sim.UsualNovelty) },
	}[d.elapsed%Past]
	if cue != nil {
		cue()
	}
}

// Backfill runs the fleet through the minutes up to now, and records its pages as if they had been scraped.
func (d *Demo) Backfill(ctx context.Context, recording *history.Recording, now func() history.Time) error {
	var targets []history.Target
	for _, r := range d.fleet.Replicas {
		targets = append(targets, history.Target{Name: r.Name, Origin: history.Scraped, Address: d.url(r.Name), Interval: time.Second})
	}
	writers, err := recording.Open(ctx, targets...)
	if err != nil {
		return err
	}
	parsers := make([]scrape.Parser, len(targets))
	start := now().Floor(time.Second).Add(-Past)
	for start.Add(d.elapsed+time.Second) <= now() { // its own time too, or the demo would open with a gap
		d.advance(time.Second)
		for i, r := range d.fleet.Replicas {
			s := history.Scrape{At: start.Add(d.elapsed), Failure: endpoint.Status(http.StatusServiceUnavailable)}
			if page := r.Page(); page != nil {
				if s.Page, err = parsers[i].Parse(bytes.NewReader(page)); err != nil {
					return err
				}
				s.Failure = ""
			}
			if err := writers[i].Write(s); err != nil {
				return err
			}
		}
	}
	return errors.Join(recording.AddMark(history.Mark{Name: "batch", At: start.Add(batchAt)}), recording.AddMark(history.Mark{Name: "chat", At: start.Add(chatAt)}))
}

// Serve runs the fleet in real time behind a listener, until stop is called.
func (d *Demo) Serve(listener net.Listener) (targets []endpoint.Spec, stop func()) {
	server := &http.Server{Handler: d.fleet.Handler(), ReadHeaderTimeout: 10 * time.Second}
	done := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() { _ = server.Serve(listener) }) // it ends with an error when it is closed
	running.Go(func() {
		const period = 5 * sim.Tick
		for ticks := time.Tick(period); ; {
			select {
			case <-done:
				return
			case <-ticks:
				d.advance(period)
			}
		}
	})
	for _, r := range d.fleet.Replicas {
		targets = append(targets, endpoint.Spec{Name: r.Name, URL: d.url(r.Name)})
	}
	return targets, func() {
		close(done)
		_ = server.Close()
		running.Wait()
	}
}
