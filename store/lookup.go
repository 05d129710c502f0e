package store

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"sync"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/storage"
	"github.com/prometheus/prometheus/tsdb"
	"github.com/prometheus/prometheus/tsdb/chunkenc"
	"github.com/prometheus/prometheus/tsdb/chunks"
	"github.com/prometheus/prometheus/tsdb/index"

	"tierstat/internal/engine"
	"tierstat/internal/history"
)

// lookup finds points in one part, for the length of one read. It decodes one chunk for each series and time.
type lookup struct {
	*part
	held       history.Span
	identities *engine.Identities

	mu     sync.Mutex
	index  tsdb.IndexReader
	chunks tsdb.ChunkReader
	own    []storage.SeriesRef
	named  []namedSeries
}

// namedSeries are the series of some families, whatever their target.
type namedSeries struct {
	families []string
	refs     []storage.SeriesRef
}

// workspace holds one goroutine's buffers.
type workspace struct {
	builder labels.ScratchBuilder
	metas   []chunks.Meta
	it      chunkenc.Iterator
}

var ownNames = []string{history.DownSeries, history.FailedSeries, history.GoodSeries, history.SkippedSeries}

func (l *lookup) postings(ctx context.Context, name string, values ...string) ([]storage.SeriesRef, error) {
	postings, err := l.index.Postings(ctx, name, values...)
	if err != nil {
		return nil, err
	}
	return index.ExpandPostings(postings)
}

// open returns the series of the families, or nil for all of them.
func (l *lookup) open(ctx context.Context, families []string) (refs []storage.SeriesRef, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.own == nil {
		reader, err := l.reader()
		if err != nil {
			return nil, err
		}
		if l.index, err = reader.Index(); err != nil {
			return nil, l.blame(err)
		}
		if l.chunks, err = reader.Chunks(); err != nil {
			return nil, l.blame(err)
		}
		if l.own, err = l.postings(ctx, model.MetricNameLabel, slices.Clone(ownNames)...); err != nil {
			return nil, l.blame(err)
		}
		l.own = append(l.own, math.MaxUint64)
	}
	if families == nil {
		return nil, nil
	}
	for _, n := range l.named {
		if slices.Equal(n.families, families) {
			return n.refs, nil
		}
	}
	refs, err = l.postings(ctx, model.MetricNameLabel, engine.Spellings(families)...)
	l.named = append(l.named, namedSeries{families, append(refs, math.MaxUint64)})
	return l.named[len(l.named)-1].refs, l.blame(err)
}

func (l *lookup) close() (err error) {
	if l.index != nil {
		err = l.index.Close()
	}
	if l.chunks != nil {
		err = errors.Join(err, l.chunks.Close())
	}
	return err
}

func holds(sorted []storage.SeriesRef, ref storage.SeriesRef) bool {
	_, found := slices.BinarySearch(sorted, ref)
	return found
}

// improve replaces each point for which this part holds a later scrape.
func (l *lookup) improve(ctx context.Context, w *workspace, r history.Request, points []history.Point) error {
	var open []int
	for i, t := range r.Times {
		if t >= l.held.From && l.held.To >= r.NotBefore && l.held.To > points[i].At {
			open = append(open, i)
		}
	}
	if open == nil {
		return nil
	}
	wanted, err := l.open(ctx, r.Families)
	if err != nil {
		return err
	}
	refs, err := l.postings(ctx, history.TargetLabel, r.Target)
	var own, page []storage.SeriesRef
	for _, ref := range refs {
		if holds(l.own, ref) {
			own = append(own, ref)
		} else if wanted == nil || holds(wanted, ref) {
			page = append(page, ref)
		}
	}
	if err == nil {
		open, err = l.findScrapes(w, own, r, open, points)
	}
	if err == nil && open != nil {
		err = l.fillPages(w, page, r, open, points)
	}
	if err != nil {
		return cmp.Or(ctx.Err(), l.blame(err))
	}
	return nil
}

// findScrapes reads tierstat's own series, and returns the points that have a new good scrape.
func (l *lookup) findScrapes(w *workspace, own []storage.SeriesRef, r history.Request, open []int, points []history.Point) (found []int, err error) {
	for _, ref := range own {
		c, ls, err := l.cursor(w, ref)
		if err != nil {
			return nil, err
		}
		name := ls.Get(model.MetricNameLabel)
		for _, i := range open {
			p := &points[i]
			t, value := c.lastUpTo(r.Times[i])
			if t == 0 || t < r.NotBefore {
				continue
			}
			if t > p.Tried {
				p.Tried, p.Failure, p.DownSince = t, "", 0
			}
			switch {
			case name == history.GoodSeries && t > p.At:
				p.At, p.Good, found = t, value, append(found, i)
			case t < p.Tried:
			case name == history.FailedSeries:
				p.Failed = value
			case name == history.SkippedSeries:
				p.Skipped = value
			case name == history.DownSeries:
				p.Failure, p.DownSince = ls.Get(history.ReasonLabel), history.Time(math.Round(value*1000))
			}
		}
		if c.err != nil {
			return nil, c.err
		}
	}
	return found, nil
}

func (l *lookup) fillPages(w *workspace, refs []storage.SeriesRef, r history.Request, open []int, points []history.Point) error {
	layout := &history.Layout{Series: make([]*engine.Series, 0, len(refs))}
	width := len(refs)
	if r.Key != 0 {
		width = min(width, 8) // one series, in each of its spellings
	}
	values := make([]float64, width*len(open))
	for _, ref := range refs {
		c, ls, err := l.cursor(w, ref)
		if err != nil {
			return err
		}
		series := l.identities.Of(history.WithoutTarget(ls))
		if series == nil || r.Key != 0 && series.Key != r.Key || len(layout.Series) == width {
			continue
		}
		for row, i := range open {
			values[row*width+len(layout.Series)] = c.at(points[i].At)
		}
		if c.err != nil {
			return c.err
		}
		layout.Series = append(layout.Series, series)
	}
	for row, i := range open {
		points[i].Page = history.Page{Layout: layout, Values: values[row*width:][:len(layout.Series)]}
	}
	return nil
}
