package history

import (
	"context"
	"sync"
	"sync/atomic"
)

// Keeper is a source that can be written to: a store, or memory.
type Keeper interface {
	Source
	Register(...Target) error
	// Keep commits an entry. One with events alone, and no attempt, is allowed.
	Keep(target string, e Entry) error
	AddMark(Mark) error
	// Now is the time to stamp scrapes with. If it runs backwards, it does so by minutes at least.
	Now() Time
}

// Recording writes live scrapes to a keeper while others read it. What a reader
// has seen is final: a scrape that arrives late is stamped after it.
type Recording struct {
	Keeper
	// Kept, if set, is told of every entry that was committed.
	Kept func(Target, Entry)

	mu      sync.RWMutex // writers share it; a reader that settles the past excludes them
	settled Time
	latest  atomic.Int64
}

// Writer writes the scrapes of one target. It is not safe for concurrent use.
type Writer struct {
	recording *Recording
	target    Target
	tracker   Tracker
	unkept    int // scrapes that could not be written
}

// Open registers targets and returns their writers, which carry on from what the keeper holds.
func (r *Recording) Open(ctx context.Context, targets ...Target) ([]*Writer, error) {
	known, err := r.Keeper.Catalog(ctx)
	if err != nil {
		return nil, err
	}
	addresses := map[string]string{}
	for _, t := range known.Targets {
		addresses[t.Name] = t.Address
	}
	if err := r.Register(targets...); err != nil {
		return nil, err
	}
	now := r.Now()
	requests := make([]Request, len(targets))
	for i, t := range targets {
		requests[i] = Request{Target: t.Name, Times: []Time{now}, NotBefore: now - t.Silence()}
	}
	last, err := r.Read(ctx, requests)
	if err != nil {
		return nil, err
	}
	writers := make([]*Writer, len(targets))
	for i, t := range targets {
		if addresses[t.Name] != t.Address { // the name has passed to another server, whose first scrape is a baseline
			last[i][0].At = 0
		}
		writers[i] = &Writer{recording: r, target: t, tracker: NewTracker(t, last[i][0])}
	}
	return writers, nil
}

// Catalog implements Source.
func (r *Recording) Catalog(ctx context.Context) (Catalog, error) {
	end := r.Settle()
	c, err := r.Keeper.Catalog(ctx)
	if end != 0 {
		c.Span.To = end
		c.Span.From = min(c.Span.From, end)
	}
	c.Live = true
	return c, err
}

// Settle makes everything written so far final, and returns the time of the last scrape.
func (r *Recording) Settle() Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.settled = Time(r.latest.Load())
	return r.settled
}

// clockStep is the least by which a keeper's clock runs backwards.
const clockStep = 2 * 60 * 1000

// Write commits a scrape, at its own time unless that is already settled.
func (w *Writer) Write(s Scrape) error {
	r := w.recording
	r.mu.RLock()
	defer r.mu.RUnlock()
	now := r.Now()
	if s.At > now+clockStep {
		s.At = now
	}
	if w.tracker.last.Tried > now+clockStep {
		w.tracker = NewTracker(w.target, Point{})
	}
	s.At = w.stamp(s.At, now)
	s.Unkept = w.unkept
	entry, next := w.tracker.Next(s)
	if err := r.Keep(w.target.Name, entry); err != nil {
		w.unkept++
		return err
	}
	w.tracker, w.unkept = next, 0
	r.advance(s.At, now)
	if r.Kept != nil {
		r.Kept(w.target, entry)
	}
	return nil
}

func (w *Writer) stamp(wanted, now Time) Time {
	if settled := w.recording.settled; settled <= now+clockStep {
		wanted = max(wanted, settled+1)
	}
	return max(wanted, w.tracker.last.Tried+1)
}

func (r *Recording) advance(to, now Time) {
	for {
		latest := r.latest.Load()
		if Time(latest) >= to && Time(latest) <= now+clockStep || r.latest.CompareAndSwap(latest, int64(to)) {
			return
		}
	}
}

// Leave notes that the target is no longer watched. If the recording goes on, its readers must come upon that as news.
func (w *Writer) Leave(recordingGoesOn bool) error {
	r := w.recording
	r.mu.RLock()
	defer r.mu.RUnlock()
	if !w.tracker.began {
		return nil
	}
	event := Event{Target: w.target.Name, At: w.tracker.last.Tried, Kind: Leave}
	if recordingGoesOn {
		event.At, event.Kind = max(event.At, r.settled+1), Quit
	}
	return r.Keep(w.target.Name, Entry{Events: []Event{event}})
}
