package store

import (
	"math"
	"sort"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/storage"
	"github.com/prometheus/prometheus/tsdb"
	"github.com/prometheus/prometheus/tsdb/chunkenc"

	"tierstat/internal/history"
)

// cursor moves forward through one series. It is valid until the workspace's next one.
type cursor struct {
	*workspace
	chunks  tsdb.ChunkReader
	current int
	t       history.Time
	value   float64
	more    bool // the iterator stands on a sample
	err     error
}

func (l *lookup) cursor(w *workspace, ref storage.SeriesRef) (cursor, labels.Labels, error) {
	err := l.index.Series(ref, &w.builder, &w.metas)
	return cursor{workspace: w, chunks: l.chunks, current: -1}, w.builder.Labels(), err
}

// reach opens the last chunk that starts by t.
func (c *cursor) reach(t history.Time) {
	i := sort.Search(len(c.metas), func(i int) bool { return c.metas[i].MinTime > int64(t) }) - 1
	if i <= c.current || c.err != nil {
		return
	}
	var chunk chunkenc.Chunk
	if chunk, _, c.err = c.chunks.ChunkOrIterable(c.metas[i]); c.err != nil {
		c.more = false
		return
	}
	c.current, c.it = i, chunk.Iterator(c.it)
	c.moved(c.it.Next())
}

func (c *cursor) moved(to chunkenc.ValueType) {
	if c.more = to != chunkenc.ValNone; !c.more {
		c.err = c.it.Err()
	}
}

// at returns the value at exactly t, or NaN. It is quicker than lastUpTo, and a cursor serves only one of them.
func (c *cursor) at(t history.Time) float64 {
	if c.reach(t); c.more {
		c.moved(c.it.Seek(int64(t)))
	}
	if c.more {
		if found, value := c.it.At(); found == int64(t) {
			return value
		}
	}
	return math.NaN()
}

// lastUpTo returns the last sample at or before t; its time is zero if there is none.
func (c *cursor) lastUpTo(t history.Time) (history.Time, float64) {
	for c.reach(t); c.more; c.moved(c.it.Next()) {
		next, value := c.it.At()
		if next > int64(t) {
			break
		}
		c.t, c.value = history.Time(next), value
	}
	return c.t, c.value
}
