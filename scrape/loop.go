package scrape

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"tierstat/internal/endpoint"
	"tierstat/internal/history"
	"tierstat/internal/text"
)

const untried = "no answer yet"

// loop scrapes one target, one scrape at a time.
type loop struct {
	*Scraper
	name    string
	spec    endpoint.Spec
	fetcher *fetcher
	writer  *history.Writer
	status  atomic.Pointer[Status]

	// busy is set from a tick until its scrape is over. Ticks in between are skipped.
	busy     atomic.Bool
	ticked   chan struct{}
	asked    chan chan struct{}
	lastTick int64

	tried, stopped chan struct{}
	stop           context.CancelFunc
}

func (s *Scraper) newLoop(spec endpoint.Spec) (*loop, error) {
	address, err := endpoint.Parse(spec.URL)
	if err != nil {
		return nil, err
	}
	client := s.client
	if spec.HTTP != nil || address.User != nil {
		settings := spec.HTTP
		if settings == nil {
			settings = s.opts.HTTP
		}
		if client, err = endpoint.NewClient(address.WithUser(settings)); err != nil {
			return nil, fmt.Errorf("%s: %w", spec.Label(), err)
		}
	}
	l := &loop{
		Scraper: s, name: spec.Label(), spec: spec, fetcher: newFetcher(address, client),
		ticked: make(chan struct{}, 1), asked: make(chan chan struct{}), tried: make(chan struct{}), stopped: make(chan struct{}),
	}
	l.busy.Store(true)
	l.status.Store(&Status{Target: l.name, URL: endpoint.Redact(l.fetcher.page.String()), Failure: untried})
	return l, nil
}

func (l *loop) run(ctx context.Context) {
	defer close(l.stopped)
	l.scrape(ctx, false)
	l.lastTick = l.ticks.Load() // the first scrape stands for any tick that passed meanwhile
	l.busy.Store(false)
	close(l.tried)
	for {
		select {
		case <-l.ticked:
			l.scrape(ctx, true)
			l.busy.Store(false)
		case done := <-l.asked:
			l.scrape(ctx, false)
			close(done)
		case <-ctx.Done():
			_ = l.writer.Leave(!l.stopping.Load()) // without it, the target shows as down for a few minutes more
			if l.fetcher.client != l.client {
				l.fetcher.client.CloseIdleConnections()
			}
			return
		}
	}
}

func (l *loop) scrapeNow(ctx context.Context) {
	if failure := l.status.Load().Failure; failure != "" && failure != untried {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, downGrace)
		defer cancel()
	}
	done := make(chan struct{})
	for asked := l.asked; ; asked = nil {
		select {
		case asked <- done:
			continue
		case <-done:
		case <-l.stopped:
		case <-ctx.Done():
		}
		return
	}
}

func (l *loop) scrape(ctx context.Context, onTick bool) {
	var s history.Scrape
	if onTick {
		tick := l.ticks.Load()
		s.Skipped, l.lastTick = int(max(0, tick-l.lastTick-1)), tick
	}
	s.Page, s.Failure = l.fetcher.fetch(ctx)
	if ctx.Err() != nil {
		return
	}
	// A slow scrape takes the latest tick, which is nearer to when the counters were read.
	if s.At = history.Time(l.tick.Load()); !onTick {
		s.At = l.recording.Now()
	}
	s.Failure = text.Clean(s.Failure)
	status := *l.status.Load()
	if s.Failure == "" || status.Answered || !l.spec.Tentative {
		l.write(s)
	}
	if status.Failure != s.Failure {
		changed := status
		changed.Failure, changed.Answered = s.Failure, status.Answered || s.Failure == ""
		if l.status.Store(&changed); changed.Answered {
			l.answered.Store(true)
		}
		if changed.Answered || !l.spec.Tentative {
			l.opts.Changed(changed)
		}
	}
}

func (l *loop) write(s history.Scrape) {
	err := l.writer.Write(s)
	if failed := err != nil; l.unwritten.Load() == failed || !l.unwritten.CompareAndSwap(!failed, failed) {
		return
	}
	if err != nil {
		l.opts.Warn("scrapes are not being saved: " + err.Error() + ". Nothing saved is lost, and recording resumes by itself")
	} else {
		l.opts.Warn("scrapes are being saved again, since " + time.Now().Format(time.TimeOnly))
	}
}
