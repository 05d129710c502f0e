package store

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/storage"
	"github.com/prometheus/prometheus/tsdb"
	"github.com/prometheus/prometheus/tsdb/chunkenc"
	"golang.org/x/sync/errgroup"

	"tierstat/internal/engine"
	"tierstat/internal/history"
)

// shelf reads a store's parts as one source. Parts may overlap in time.
type shelf struct {
	dir        string
	manifest   atomic.Pointer[manifest]
	identities engine.Identities

	mu    sync.Mutex
	parts []*part
	// reading is shared by every read, so that a part is closed only after the last has let go of it.
	reading sync.RWMutex
}

// openShelf also returns the losses that the manifest on disk does not hold yet.
func openShelf(dir string) (*shelf, []loss, error) {
	m, err := readManifest(dir)
	if err != nil {
		return nil, nil, err
	}
	parts, losses, err := loadParts(dir)
	if err != nil {
		return nil, nil, err
	}
	losses = slices.DeleteFunc(losses, func(l loss) bool { return slices.Contains(m.Losses, l) })
	m.Losses = append(m.Losses, losses...)
	s := &shelf{dir: dir, parts: parts}
	s.manifest.Store(&m)
	return s, losses, nil
}

func (s *shelf) list() []*part {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.parts
}

func (s *shelf) replace(old []*part, fresh ...*part) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.parts = append(slices.DeleteFunc(slices.Clone(s.parts), func(p *part) bool { return slices.Contains(old, p) }), fresh...)
}

func (s *shelf) awaitReaders() {
	s.reading.Lock()
	defer s.reading.Unlock()
}

func (s *shelf) close() error {
	parts := s.list()
	s.replace(parts)
	s.awaitReaders()
	var errs []error
	for _, p := range parts {
		errs = append(errs, p.close())
	}
	return errors.Join(errs...)
}

func (s *shelf) spans() []history.Span {
	var spans []history.Span
	for _, p := range s.list() {
		if span := p.span(); span != (history.Span{}) {
			spans = append(spans, span)
		}
	}
	return spans
}

func (s *shelf) longestSilence() (longest history.Time) {
	for _, t := range s.manifest.Load().Targets {
		if t.Interval > 0 {
			longest = max(longest, t.Silence())
		}
	}
	return longest
}

// Catalog implements history.Source.
func (s *shelf) Catalog(context.Context) (history.Catalog, error) {
	m := s.manifest.Load()
	c := history.Catalog{Targets: m.Targets, Marks: m.Marks}
	for _, span := range s.spans() {
		c.Cover(span)
	}
	for _, l := range m.Losses {
		if l.To >= c.Span.From {
			c.Warnings = append(c.Warnings, l.String())
		}
	}
	return c, nil
}

// scan visits every sample that the matchers select in a span.
func (s *shelf) scan(ctx context.Context, span history.Span, visit func(labels.Labels, history.Time), name string, more ...*labels.Matcher) error {
	s.reading.RLock()
	defer s.reading.RUnlock()
	more = append(more, labels.MustNewMatcher(labels.MatchEqual, model.MetricNameLabel, name))
	for _, p := range s.list() {
		if held := p.span(); held.To <= span.From || held.From > span.To {
			continue
		}
		reader, err := p.reader()
		if err != nil {
			return err
		}
		querier, err := tsdb.NewBlockQuerier(reader, int64(span.From)+1, int64(span.To))
		if err != nil {
			return p.blame(err)
		}
		if err := errors.Join(visitSamples(querier.Select(ctx, false, nil, more...), visit), querier.Close()); err != nil {
			return cmp.Or(ctx.Err(), p.blame(err))
		}
	}
	return nil
}

func visitSamples(set storage.SeriesSet, visit func(labels.Labels, history.Time)) error {
	var it chunkenc.Iterator
	for set.Next() {
		for it = set.At().Iterator(it); it.Next() != chunkenc.ValNone; {
			visit(set.At().Labels(), history.Time(it.AtT()))
		}
		if it.Err() != nil {
			return it.Err()
		}
	}
	return set.Err()
}

// Events implements history.Source.
func (s *shelf) Events(ctx context.Context, span history.Span) ([]history.Event, error) {
	seen := map[history.Event]bool{}
	var events []history.Event
	err := s.scan(ctx, span, func(ls labels.Labels, t history.Time) {
		if e := history.EventOf(ls, t); !seen[e] {
			seen[e], events = true, append(events, e)
		}
	}, history.EventSeries)
	history.SortEvents(events)
	return events, err
}

// Attempts implements history.Source.
func (s *shelf) Attempts(ctx context.Context, target string, span history.Span) ([]history.Time, error) {
	var times []history.Time
	err := s.scan(ctx, span, func(_ labels.Labels, t history.Time) { times = append(times, t) },
		history.FailedSeries, labels.MustNewMatcher(labels.MatchEqual, history.TargetLabel, target))
	slices.Sort(times)
	return slices.Compact(times), err
}

// Read implements history.Source.
func (s *shelf) Read(ctx context.Context, requests []history.Request) (results [][]history.Point, err error) {
	s.reading.RLock()
	defer s.reading.RUnlock()
	var newestFirst []*lookup
	for _, p := range s.list() {
		newestFirst = append(newestFirst, &lookup{part: p, held: p.span(), identities: &s.identities})
	}
	slices.SortFunc(newestFirst, func(a, b *lookup) int { return cmp.Compare(b.held.To, a.held.To) })
	defer func() {
		for _, l := range newestFirst {
			err = errors.Join(err, l.close())
		}
	}()

	results = make([][]history.Point, len(requests))
	read := func(w *workspace, i int) error {
		results[i] = make([]history.Point, len(requests[i].Times))
		for _, l := range newestFirst {
			if err := l.improve(ctx, w, requests[i], results[i]); err != nil {
				return err
			}
		}
		return ctx.Err()
	}
	var group errgroup.Group
	var next atomic.Int64
	for range min(runtime.GOMAXPROCS(0), 1+len(requests)/16) {
		group.Go(func() error {
			w := &workspace{}
			for i := int(next.Add(1)) - 1; i < len(requests); i = int(next.Add(1)) - 1 {
				if err := read(w, i); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return results, group.Wait()
}
