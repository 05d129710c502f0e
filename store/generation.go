package store

import (
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/oklog/ulid/v2"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/storage"
	"github.com/prometheus/prometheus/tsdb/fileutil"
	"github.com/prometheus/prometheus/tsdb/wlog"
	"github.com/prometheus/prometheus/util/compression"

	"tierstat/internal/history"
)

const (
	// generationLength bounds the memory of a recorder and the log that a crash leaves to replay.
	generationLength = 10 * time.Minute
	// generationSamples keeps a generation's log within one segment.
	generationSamples = 30_000_000
	segmentSize       = 1 << 30
)

// generation is the head that takes scrapes, until it is full or a write to it fails.
// It is then sealed into a block, and its log is deleted.
type generation struct {
	*part
	start   history.Time
	samples atomic.Int64
	failure atomic.Pointer[error]

	// The log takes one commit at a time anyway, and each that waited for it would hold 80 kB of the library's buffers.
	committing sync.Mutex
	refs       map[string]*targetRefs
}

// targetRefs spare the head a look-up of each series at each scrape.
type targetRefs struct {
	layout *history.Layout
	page   []storage.SeriesRef
	own    [3]storage.SeriesRef
}

func newGeneration(storeDir string, start history.Time) (*generation, error) {
	id := ulid.MustNew(uint64(max(0, start)), ulid.DefaultEntropy())
	p := &part{dir: filepath.Join(storeDir, livePrefix+id.String())}
	var err error
	if p.wal, err = wlog.NewSize(quiet, nil, p.dir, segmentSize, compression.None); err != nil {
		return nil, errors.Join(err, os.RemoveAll(p.dir))
	}
	if p.head, err = newHead(p.wal, storeDir); err == nil {
		err = errors.Join(syncDir(p.dir), syncDir(storeDir))
	}
	if err != nil {
		return nil, errors.Join(err, p.remove())
	}
	return &generation{part: p, start: start, refs: map[string]*targetRefs{}}, nil
}

// startOf is the time at which the generation in a folder began.
func startOf(dir string) history.Time {
	id, _ := ulid.Parse(strings.TrimPrefix(filepath.Base(dir), livePrefix)) // the name was checked
	return history.Time(id.Time())
}

func syncDir(dir string) error {
	f, err := fileutil.OpenDir(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// takes reports whether a scrape of that time belongs in the generation. One may be a little late.
func (g *generation) takes(t history.Time) bool {
	return g != nil && g.failure.Load() == nil && g.samples.Load() < generationSamples &&
		t > g.start.Add(-generationLength) && t < g.start.Floor(generationLength).Add(generationLength)
}

// commit writes an entry in one piece.
func (g *generation) commit(target string, e history.Entry) error {
	g.committing.Lock()
	defer g.committing.Unlock()
	refs := g.refs[target]
	if refs == nil {
		refs = &targetRefs{}
		g.refs[target] = refs
	}
	app := g.head.Appender(context.Background())
	var err error
	add := func(ref *storage.SeriesRef, series func() labels.Labels, t history.Time, value float64) {
		ls := labels.EmptyLabels()
		if *ref == 0 {
			ls = series()
		}
		if err == nil {
			*ref, err = app.Append(*ref, ls, int64(t), value)
		}
	}
	own := func(ref *storage.SeriesRef, name string, value float64, pairs ...string) {
		add(ref, func() labels.Labels { return history.OwnLabels(name, target, pairs...) }, e.Tried, value)
	}

	if e.Layout != nil && e.Layout != refs.layout {
		refs.layout, refs.page = e.Layout, make([]storage.SeriesRef, len(e.Layout.Series))
	}
	for i, s := range e.Series() {
		if !math.IsNaN(e.Values[i]) {
			add(&refs.page[i], func() labels.Labels { return history.WithTarget(s.Labels, target) }, e.Tried, e.Values[i])
		}
	}
	for _, event := range e.Events {
		add(new(storage.SeriesRef), event.Labels, event.At, 1)
	}
	if e.Tried != 0 {
		own(&refs.own[0], history.FailedSeries, e.Failed)
		own(&refs.own[1], history.SkippedSeries, e.Skipped)
		if e.Failure == "" {
			own(&refs.own[2], history.GoodSeries, e.Good)
		} else {
			own(new(storage.SeriesRef), history.DownSeries, float64(e.DownSince)/1000, history.ReasonLabel, e.Failure)
		}
	}
	if err != nil {
		return errors.Join(err, app.Rollback())
	}
	g.samples.Add(int64(len(e.Values) + len(refs.own)))
	return app.Commit()
}
