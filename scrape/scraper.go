// Package scrape gets samples: from live targets on aligned ticks, and from files that people have saved.
package scrape

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/common/config"

	"tierstat/internal/endpoint"
	"tierstat/internal/history"
	"tierstat/scrape/internal/discover"
)

// Options say what to scrape.
type Options struct {
	Targets     []endpoint.Spec
	TargetsFile string
	// HTTP serves targets that have no settings of their own.
	HTTP     *config.HTTPClientConfig
	Interval time.Duration
	// Changed is told when a target comes up, goes down or leaves; Warn, of other trouble and its end.
	Changed func(Status)
	Warn    func(string)
}

// Status is the outcome of a target's last scrape.
type Status struct {
	Target string
	// URL has no password or query.
	URL string
	// Failure is empty if the scrape was good.
	Failure string
	// Answered is set once any scrape has been good; Left, once the target is no longer watched.
	Answered, Left bool
}

// Scraper writes its targets' scrapes to a recording.
type Scraper struct {
	opts      Options
	recording *history.Recording
	finder    *discover.Finder
	client    *http.Client // shared by the targets with the default settings

	tick                          atomic.Int64 // the time of the latest tick
	ticks                         atomic.Int64 // and its number
	unwritten, stopping, answered atomic.Bool

	stop    context.CancelFunc
	running sync.WaitGroup

	mu    sync.Mutex
	loops map[string]*loop
}

// Start finds the targets and scrapes them, at once and then on each tick, until Stop.
func Start(ctx context.Context, recording *history.Recording, opts Options) (*Scraper, error) {
	if opts.Changed == nil {
		opts.Changed = func(Status) {}
	}
	if opts.Warn == nil {
		opts.Warn = func(string) {}
	}
	s := &Scraper{opts: opts, recording: recording, loops: map[string]*loop{}}
	var err error
	if s.client, err = endpoint.NewClient(*cmp.Or(opts.HTTP, &config.DefaultHTTPClientConfig)); err != nil {
		return nil, err
	}
	s.finder = &discover.Finder{Specs: opts.Targets, File: opts.TargetsFile, HTTP: opts.HTTP, Warn: opts.Warn}
	specs, err := s.finder.First(ctx)
	if err != nil {
		return nil, err
	}
	ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	if err := s.watch(ctx, specs); err != nil {
		s.Stop()
		return nil, err
	}
	s.running.Go(func() { s.beat(ctx) })
	s.running.Go(func() {
		s.finder.Follow(ctx, func(specs []endpoint.Spec) error { return s.watch(ctx, specs) })
	})
	return s, nil
}

// Stop abandons the scrapes under way, and notes that the targets are no longer watched.
func (s *Scraper) Stop() {
	s.stopping.Store(true)
	s.stop()
	s.running.Wait()
	s.client.CloseIdleConnections()
}

func (s *Scraper) current() []*loop {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.loops))
}

// watch makes the scraper's targets those given.
func (s *Scraper) watch(ctx context.Context, specs []endpoint.Spec) error {
	wanted := map[string]endpoint.Spec{}
	for _, spec := range specs {
		wanted[spec.Label()] = spec
	}
	for _, l := range s.current() {
		spec := wanted[l.name]
		if spec.URL == l.spec.URL && spec.Role == l.spec.Role && spec.ExternalTier == l.spec.ExternalTier {
			delete(wanted, l.name)
			continue
		}
		l.stop()
		<-l.stopped
		s.mu.Lock()
		delete(s.loops, l.name)
		s.mu.Unlock()
		if spec.URL == "" {
			s.opts.Changed(Status{Target: l.name, Left: true})
		}
	}
	var loops []*loop
	var targets []history.Target
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		l, err := s.newLoop(wanted[name])
		if err != nil {
			return err
		}
		loops = append(loops, l)
		targets = append(targets, history.Target{
			Name: name, Origin: history.Scraped, Address: l.status.Load().URL,
			Role: l.spec.Role, ExternalTier: l.spec.ExternalTier, Interval: s.opts.Interval,
		})
	}
	writers, err := s.recording.Open(ctx, targets...)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, l := range loops {
		var own context.Context
		own, l.stop = context.WithCancel(ctx)
		l.writer, s.loops[l.name] = writers[i], l
		s.running.Go(func() { l.run(own) })
	}
	return nil
}

// beat wakes every target on each multiple of the interval. Scraping in one burst costs half as much as spreading out.
func (s *Scraper) beat(ctx context.Context) {
	interval := s.opts.Interval
	timer := time.NewTimer(interval)
	defer timer.Stop()
	for last := time.Now(); ; {
		now := s.recording.Now()
		timer.Reset(now.Add(interval / 20).Floor(interval).Add(interval).Sub(now))
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		}
		s.tick.Store(int64(s.recording.Now().Add(interval / 20).Floor(interval)))
		s.ticks.Add(max(1, int64(time.Since(last).Round(interval)/interval)))
		last = time.Now()
		for _, l := range s.current() {
			if l.busy.CompareAndSwap(false, true) {
				l.ticked <- struct{}{}
			}
		}
	}
}

// downGrace is how long an extra scrape waits for a target that is down.
const downGrace = time.Second

// ScrapeNow scrapes every target once more, and returns the time of the last of those scrapes.
func (s *Scraper) ScrapeNow(ctx context.Context) history.Time {
	var all sync.WaitGroup
	for _, l := range s.current() {
		all.Go(func() { l.scrapeNow(ctx) })
	}
	all.Wait()
	return s.recording.Settle()
}

// AwaitFirst waits for every target's first scrape, and returns the time of the last of them.
func (s *Scraper) AwaitFirst(ctx context.Context) history.Time {
	for _, l := range s.current() {
		select {
		case <-l.tried:
		case <-l.stopped:
		case <-ctx.Done():
		}
	}
	return s.recording.Settle()
}

// Mark takes a scrape and sets a mark at its time, so that the phases on both sides are exact.
func (s *Scraper) Mark(ctx context.Context, name string) (history.Mark, error) {
	mark := history.Mark{Name: name, At: cmp.Or(s.ScrapeNow(ctx), s.recording.Now())}
	return mark, s.recording.AddMark(mark)
}

// Statuses lists the targets by name.
func (s *Scraper) Statuses() []Status {
	statuses := []Status{}
	for _, l := range s.current() {
		statuses = append(statuses, *l.status.Load())
	}
	slices.SortFunc(statuses, func(a, b Status) int { return cmp.Compare(a.Target, b.Target) })
	return statuses
}

// Waiting lists the targets while none has ever answered. After that, it is nil.
func (s *Scraper) Waiting() []Status {
	if s.answered.Load() {
		return nil
	}
	return s.Statuses()
}
