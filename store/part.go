package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/oklog/ulid/v2"
	"github.com/prometheus/prometheus/tsdb"
	"github.com/prometheus/prometheus/tsdb/chunks"
	"github.com/prometheus/prometheus/tsdb/wlog"

	"tierstat/internal/history"
)

const (
	livePrefix     = "live-"
	deletingSuffix = ".tmp-for-deletion"
)

var quiet = slog.New(slog.DiscardHandler)

// part is a finished TSDB block, opened when it is first read, or a head with its write-ahead log.
type part struct {
	dir string

	meta  tsdb.BlockMeta
	once  sync.Once
	block *tsdb.Block
	err   error

	head *tsdb.Head
	wal  *wlog.WL
	// damaged is set if the log could not be read whole. It is then kept.
	damaged bool
}

// span runs from the part's first sample to its last, both included.
func (p *part) span() history.Span {
	if p.head == nil {
		return history.Span{From: history.Time(p.meta.MinTime), To: history.Time(p.meta.MaxTime - 1)}
	}
	if from, to := p.head.MinTime(), p.head.MaxTime(); from <= to {
		return history.Span{From: history.Time(from), To: history.Time(to)}
	}
	return history.Span{}
}

func (p *part) reader() (tsdb.BlockReader, error) {
	if p.head != nil {
		return p.head, nil
	}
	p.once.Do(func() { p.block, p.err = tsdb.OpenBlock(quiet, p.dir, nil, nil) })
	return p.block, p.blame(p.err)
}

func (p *part) blame(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot read %s (%w): restore it from a copy, or move it out of the store to read the rest", p.dir, err)
}

// close frees the part. A head is left to the collector: closing it would
// write its chunks out, and the library panics if the disk is full.
func (p *part) close() error {
	if p.block == nil {
		return nil
	}
	return p.block.Close()
}

// remove deletes the part's folder, which first gets a name that readers pass over.
func (p *part) remove() error {
	if p.wal != nil {
		_ = p.wal.Close() // its samples are in a block by now
	}
	if p.damaged {
		return os.Rename(p.dir, filepath.Join(filepath.Dir(p.dir), "damaged-"+filepath.Base(p.dir)))
	}
	if err := errors.Join(p.close(), os.Rename(p.dir, p.dir+deletingSuffix)); err != nil {
		return err
	}
	return os.RemoveAll(p.dir + deletingSuffix)
}

func blockPart(dir string) (*part, error) {
	p := &part{dir: dir}
	data, err := os.ReadFile(filepath.Join(dir, "meta.json"))
	if err == nil {
		err = json.Unmarshal(data, &p.meta)
	}
	return p, p.blame(err)
}

// loadParts lists a store's blocks, and replays the logs that an owner left unsealed.
func loadParts(dir string) (parts []*part, losses []loss, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, nil, err
	}
	for _, e := range entries {
		id, live := strings.CutPrefix(e.Name(), livePrefix)
		if _, err := ulid.ParseStrict(id); err != nil {
			continue
		}
		var p *part
		var lost []loss
		if live {
			p, lost, err = replay(filepath.Join(dir, e.Name()))
		} else {
			p, err = blockPart(filepath.Join(dir, e.Name()))
		}
		if err != nil {
			return nil, nil, err
		}
		parts, losses = append(parts, p), append(losses, lost...)
	}
	return parts, losses, nil
}

// newHead returns a head that takes samples of any age and keeps them in memory.
// The library wants a folder for chunks, which is made in scratch and never used.
func newHead(wal *wlog.WL, scratch string) (*tsdb.Head, error) {
	unused, err := os.MkdirTemp(scratch, "tierstat-*"+deletingSuffix)
	if err != nil {
		return nil, err
	}
	opts := tsdb.DefaultHeadOptions()
	opts.ChunkDirRoot = unused
	opts.ChunkRange = 1 << 44
	opts.ChunkWriteBufferSize = chunks.MinWriteBufferSize
	opts.StripeSize = 256
	opts.IsolationDisabled = true // readers stay behind the settled time instead
	head, err := tsdb.NewHead(nil, quiet, wal, nil, opts, nil)
	if err == nil {
		err = head.Init(math.MinInt64)
	}
	return head, errors.Join(err, os.RemoveAll(unused))
}
