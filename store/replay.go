package store

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/storage"
	"github.com/prometheus/prometheus/tsdb"
	"github.com/prometheus/prometheus/tsdb/chunks"
	"github.com/prometheus/prometheus/tsdb/record"
	"github.com/prometheus/prometheus/tsdb/wlog"

	"tierstat/internal/history"
)

// loss is a span of scrapes that a damaged log has cost.
type loss struct {
	From history.Time `json:"from_ms"`
	To   history.Time `json:"to_ms"`
}

func (l loss) String() string {
	return fmt.Sprintf("the store's write-ahead log was damaged: scrapes between %s and %s were lost",
		l.From.Std().UTC().Format(time.RFC3339), l.To.Std().UTC().Format(time.RFC3339))
}

// Facts of the log's format, from Prometheus's tsdb/docs/format/wal.md.
const (
	walPageSize   = 32 << 10
	walTypeMask   = 7
	walWhole      = 1
	walFirstPiece = 2
)

// replayer reads a write-ahead log into a head. The library's own replay
// drops everything after a damaged record, writes to the disk, and can panic.
type replayer struct {
	head    *tsdb.Head
	decoder record.Decoder
	series  map[chunks.HeadSeriesRef]*replayed
	samples []record.RefSample
	latest  history.Time
	losses  []loss
	losing  bool
}

type replayed struct {
	labels labels.Labels
	ref    storage.SeriesRef
}

func replay(dir string) (*part, []loss, error) {
	head, err := newHead(nil, "")
	if err != nil {
		return nil, nil, err
	}
	r := &replayer{head: head, decoder: record.NewDecoder(nil, quiet), series: map[chunks.HeadSeriesRef]*replayed{}, latest: startOf(dir)}
	first, last, err := wlog.Segments(dir)
	for i := first; err == nil && first >= 0 && i <= last; i++ {
		err = r.segment(wlog.SegmentName(dir, i))
	}
	p := &part{dir: dir, head: head, damaged: r.losses != nil}
	return p, r.losses, p.blame(err)
}

func (r *replayer) lose() {
	if !r.losing {
		r.losses, r.losing = append(r.losses, loss{From: r.latest}), true
	}
}

func (r *replayer) segment(path string) (err error) {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	for offset := int64(0); offset < info.Size(); {
		rest := bufio.NewReaderSize(io.NewSectionReader(f, offset, info.Size()), 1<<20)
		kind, err := rest.ReadByte()
		if err != nil {
			return err
		}
		// After damage, a page usually opens with the tail of a lost record.
		// Relabelled as a whole one, it passes its checksum and can be stepped over.
		tail := offset > 0 && kind&walTypeMask > walFirstPiece
		if tail {
			kind = walWhole
		}
		records := wlog.NewReader(io.MultiReader(bytes.NewReader([]byte{kind}), rest))
		for ; records.Next(); tail = false {
			if !tail {
				r.record(records.Record())
			}
		}
		if records.Err() == nil {
			break
		}
		r.lose()
		offset += max(1, (records.Offset()+walPageSize-1)/walPageSize) * walPageSize
	}
	if r.losing {
		r.losses[len(r.losses)-1].To = max(r.latest, history.TimeOf(info.ModTime()))
	}
	return nil
}

func (r *replayer) record(rec []byte) {
	var err error
	switch r.decoder.Type(rec) {
	case record.Series:
		var series []record.RefSeries
		series, err = r.decoder.Series(rec, nil)
		for _, s := range series {
			r.series[s.Ref] = &replayed{labels: s.Labels}
		}
	case record.Samples:
		if r.samples, err = r.decoder.Samples(rec, r.samples[:0]); err == nil && len(r.samples) > 0 {
			err = r.commit()
		}
	default:
	}
	if err != nil {
		r.lose()
	}
}

// commit takes one scrape whole or not at all.
func (r *replayer) commit() error {
	app := r.head.Appender(context.Background())
	for _, s := range r.samples {
		known := r.series[s.Ref]
		if known == nil {
			return errors.Join(errors.New("a series record is lost"), app.Rollback())
		}
		var err error
		if known.ref, err = app.Append(known.ref, known.labels, s.T, s.V); err != nil {
			return errors.Join(err, app.Rollback())
		}
	}
	r.latest = history.Time(r.samples[0].T)
	if r.losing {
		r.losses[len(r.losses)-1].To, r.losing = r.latest, false
	}
	return app.Commit()
}
