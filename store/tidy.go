package store

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"time"

	"github.com/oklog/ulid/v2"
	"github.com/prometheus/prometheus/tsdb"
	"github.com/prometheus/prometheus/tsdb/fileutil"

	"tierstat/internal/history"
)

// mergedLengths are the periods whose blocks are merged into one, once the period is over.
// Longer blocks would make every look-up decode a longer list of chunks.
var mergedLengths = []time.Duration{time.Hour, 12 * time.Hour}

// tidyLoop seals, expires and merges: at the start, after each generation, and again after a failure.
func (s *Store) tidyLoop(ctx context.Context) {
	var complaint string
	for {
		err := errors.Join(s.edit(nil), s.expire())
		if err = errors.Join(err, s.sealRetired()); err == nil {
			err = s.merge(ctx)
		}
		debug.FreeOSMemory() // or the heap would first grow to fit the block writer's buffers
		retry := time.Hour
		if err != nil && ctx.Err() == nil {
			retry = 5 * time.Second
			if message := "cannot finish a block yet: " + explainWrite(s.dir, err).Error(); complaint == "" {
				complaint = message
				s.opts.Warn(message)
			}
		} else {
			complaint = ""
		}
		select {
		case <-ctx.Done():
			return
		case <-s.wake:
		case <-time.After(retry):
		}
	}
}

// compactor reserves about the room that a block will take, where the library would reserve 512 MiB.
func compactor(ctx context.Context, expectedBytes int64) (*tsdb.LeveledCompactor, error) {
	debug.FreeOSMemory() // it takes 29 MiB of buffers for each block, which need not come on top of the last one's
	return tsdb.NewLeveledCompactorWithOptions(ctx, nil, quiet, []int64{1}, nil, tsdb.LeveledCompactorOptions{
		MaxBlockChunkSegmentSize: min(max(expectedBytes, 64<<10), 256<<20), EnableOverlappingCompaction: true,
	})
}

// sealRetired turns each head that no longer takes scrapes into a block.
func (s *Store) sealRetired() error {
	s.writing.RLock()
	parts, live := s.list(), s.live
	s.writing.RUnlock()
	var errs []error
	for _, p := range parts {
		if p.head == nil || live != nil && p == live.part {
			continue
		}
		logSize, _ := fileutil.DirSize(p.dir) // only an estimate
		blocks, err := s.writeBlock(p, logSize/3)
		if err == nil && p.damaged {
			err = s.edit(nil) // the loss must be on record before the evidence moves
		}
		if err == nil {
			err = s.retire([]*part{p}, blocks)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func (s *Store) writeBlock(p *part, expectedBytes int64) ([]ulid.ULID, error) {
	span := p.span()
	if span == (history.Span{}) {
		return nil, nil
	}
	c, err := compactor(context.Background(), expectedBytes)
	if err != nil {
		return nil, err
	}
	return c.Write(s.dir, p.head, int64(span.From), int64(span.To)+1, nil)
}

// retire puts new blocks in the place of old parts. A crash in between leaves both, and readers take each sample once.
func (s *Store) retire(old []*part, blocks []ulid.ULID) error {
	var fresh []*part
	for _, id := range blocks {
		p, err := blockPart(filepath.Join(s.dir, id.String()))
		if err != nil {
			return err
		}
		fresh = append(fresh, p)
	}
	s.replace(old, fresh...)
	s.awaitReaders()
	var errs []error
	for _, p := range old {
		errs = append(errs, p.remove())
	}
	return errors.Join(errs...)
}

func (s *Store) merge(ctx context.Context) error {
	for _, length := range mergedLengths {
		if s.opts.Retention > 0 && length > s.opts.Retention/4 {
			break // a block is deleted whole, so it must stay short beside the retention
		}
		periods, now := map[history.Time][]*part{}, s.Now()
		for _, p := range s.list() {
			span := p.span()
			period := ((span.From + span.To) / 2).Floor(length)
			if p.head == nil && span.Length() <= length+time.Minute && period.Add(length) <= now {
				periods[period] = append(periods[period], p)
			}
		}
		for _, parts := range periods {
			if len(parts) < 2 {
				continue
			}
			if err := s.mergeParts(ctx, parts); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Store) mergeParts(ctx context.Context, parts []*part) error {
	var dirs []string
	var bytes int64
	for _, p := range parts {
		size, err := fileutil.DirSize(p.dir)
		if err != nil {
			return err
		}
		dirs, bytes = append(dirs, p.dir), bytes+size
	}
	c, err := compactor(ctx, bytes)
	if err != nil {
		return err
	}
	blocks, err := c.Compact(s.dir, dirs, nil)
	if err != nil {
		return err
	}
	return s.retire(parts, blocks)
}

// expire deletes the blocks that have outlived the retention.
func (s *Store) expire() error {
	if s.opts.Retention == 0 {
		return nil
	}
	// A clock that jumps forward must not age the store.
	cutoff := min(s.Now(), s.began.Add(time.Since(s.opened))).Add(-s.opts.Retention)
	var old []*part
	for _, p := range s.list() {
		if end := p.span().To; p.head == nil && end.Real() && end < cutoff {
			old = append(old, p)
		}
	}
	if old == nil {
		return nil
	}
	return s.retire(old, nil)
}

// removeLeftovers deletes what a crash left half made or half deleted.
func removeLeftovers(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, e := range entries {
		if strings.HasSuffix(e.Name(), deletingSuffix) || strings.HasSuffix(e.Name(), ".tmp-for-creation") {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, e.Name())))
		}
	}
	return err
}
