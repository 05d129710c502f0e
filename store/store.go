// Package store keeps scrapes in a folder of Prometheus TSDB blocks.
//
// It drives the library's head, log and compactor itself, not through tsdb.DB,
// whose defaults and background work can lose data (see docs/store.md). One
// process owns a store; others read it through that process's socket.
package store

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"tierstat/internal/history"
	"tierstat/internal/text"
)

// syncEvery leaves a slow disk a second within the promised five.
const syncEvery = 4 * time.Second

// Options are an owner's settings.
type Options struct {
	// Retention is the age at which data is deleted. Zero keeps everything.
	Retention time.Duration
	// Warn is told of trouble that the store lives through.
	Warn func(string)
	// Now is the wall clock; nil is time.Now.
	Now func() time.Time
}

// Store is a store that this process owns.
type Store struct {
	*shelf
	opts    Options
	clock   *clock
	release func() error
	opened  time.Time
	began   history.Time

	// writing is shared by commits, and excludes them while the generation changes.
	writing    sync.RWMutex
	live       *generation
	unwritable error
	retryAt    time.Time

	editing sync.Mutex // the manifest
	unsaved bool

	syncs atomic.Int64 // how often the log has been synced

	wake    chan struct{}
	stop    context.CancelFunc
	workers sync.WaitGroup
	hangUp  func() error
}

// Open creates a store or takes one over. If another process is recording to it, the error is an *OwnedError.
func Open(ctx context.Context, dir string, opts Options) (*Store, error) {
	if err := checkWritable(dir); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, fmt.Errorf("cannot create the store: %w", err)
	}
	if opts.Warn == nil {
		opts.Warn = func(string) {}
	}
	if opts.Now == nil {
		opts.Now = time.Now
	}
	release, err := own(ctx, dir)
	if err != nil {
		return nil, err
	}
	s := &Store{opts: opts, release: release, opened: time.Now(), wake: make(chan struct{}, 1)}
	if err := s.load(dir); err != nil {
		return nil, errors.Join(explainWrite(dir, err), release())
	}
	s.clock = &clock{wall: opts.Now, held: s.spans, silence: s.longestSilence}
	s.began = s.Now()
	work, stop := context.WithCancel(context.WithoutCancel(ctx))
	s.stop = stop
	s.workers.Go(func() { s.syncLoop(work) })
	s.workers.Go(func() { s.tidyLoop(work) })
	return s, nil
}

func (s *Store) load(dir string) (err error) {
	if !Exists(dir) {
		if err := (manifest{Format: formatVersion}).write(dir); err != nil {
			return err
		}
	}
	// promtool opens a folder only if it has this one.
	if err := os.MkdirAll(filepath.Join(dir, "wal"), 0o755); err != nil {
		return err
	}
	if err := removeLeftovers(dir); err != nil {
		return err
	}
	var fresh []loss
	if s.shelf, fresh, err = openShelf(dir); err != nil {
		return err
	}
	for _, l := range fresh {
		s.opts.Warn(l.String())
	}
	s.unsaved = fresh != nil
	return nil
}

// explainWrite names the likeliest cause of a failed write, and its fix.
func explainWrite(dir string, err error) error {
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EFBIG) {
		return fmt.Errorf("the disk that holds %s is full; free some space", dir)
	}
	return err
}

// Now implements history.Keeper.
func (s *Store) Now() history.Time { return s.clock.now() }

// Keep implements history.Keeper.
func (s *Store) Keep(target string, e history.Entry) error {
	at := e.Tried
	if at == 0 {
		at = e.Events[0].At
	}
	s.writing.RLock()
	for !s.live.takes(at) {
		s.writing.RUnlock()
		if err := s.rotate(at); err != nil {
			return err
		}
		s.writing.RLock()
	}
	defer s.writing.RUnlock()
	err := s.live.commit(target, e)
	if err != nil {
		// What follows a failed write in a log cannot be read back, so nothing may follow.
		s.live.failure.Store(new(err))
	}
	return explainWrite(s.dir, err)
}

// rotate starts a generation for a scrape. The last one stays readable until it is sealed.
func (s *Store) rotate(at history.Time) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	if s.live.takes(at) {
		return nil
	}
	if time.Now().Before(s.retryAt) {
		return s.unwritable
	}
	if s.live != nil {
		if failure := s.live.failure.Load(); failure != nil {
			s.retryAt, s.unwritable = time.Now().Add(time.Second), explainWrite(s.dir, *failure)
		}
		_ = s.live.wal.Sync() // sealing follows at once
	}
	s.live = nil
	s.nudge()
	next, err := newGeneration(s.dir, at)
	if err != nil {
		s.retryAt, s.unwritable = time.Now().Add(time.Second), explainWrite(s.dir, err)
		return s.unwritable
	}
	s.live = next
	s.replace(nil, next.part)
	return nil
}

func (s *Store) nudge() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (s *Store) syncLoop(ctx context.Context) {
	ticker := time.NewTicker(syncEvery)
	defer ticker.Stop()
	warnedOfClock := false
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		s.writing.RLock()
		live := s.live
		s.writing.RUnlock()
		if live != nil {
			if err := live.wal.Sync(); err != nil && !errors.Is(err, os.ErrClosed) {
				live.failure.Store(&err)
				s.opts.Warn("cannot sync the store: " + explainWrite(s.dir, err).Error())
			}
		}
		s.syncs.Add(1)
		if ahead := s.clock.ahead(); ahead > time.Second && !warnedOfClock {
			s.opts.Warn("the clock is " + text.Duration(ahead) + " behind what the store holds; scrapes are stamped that much later than it shows")
			warnedOfClock = true
		}
	}
}

// edit changes the manifest. If it cannot be saved, the change holds in memory and is saved later.
func (s *Store) edit(change func(manifest) manifest) error {
	s.editing.Lock()
	defer s.editing.Unlock()
	m := *s.manifest.Load()
	if change != nil {
		m, s.unsaved = change(m), true
		s.manifest.Store(&m)
	}
	if !s.unsaved {
		return nil
	}
	err := m.write(s.dir)
	s.unsaved = err != nil
	return explainWrite(s.dir, err)
}

// Register implements history.Keeper.
func (s *Store) Register(targets ...history.Target) error {
	known := s.manifest.Load()
	if slices.Equal(known.withTargets(targets).Targets, known.Targets) {
		return nil
	}
	return s.edit(func(m manifest) manifest { return m.withTargets(targets) })
}

// AddMark implements history.Keeper.
func (s *Store) AddMark(mark history.Mark) error {
	return s.edit(func(m manifest) manifest {
		m.Marks = history.WithMark(m.Marks, mark)
		return m
	})
}

// Close seals what was recorded into a block and gives the store up.
// If sealing fails, the log stays, and the next process reads that.
func (s *Store) Close() error {
	var err error
	if s.hangUp != nil {
		err = s.hangUp()
	}
	s.stop()
	s.workers.Wait()
	s.writing.Lock()
	live := s.live
	s.live, s.retryAt, s.unwritable = nil, time.Now().Add(1<<62), errors.New("the store is closed")
	s.writing.Unlock()
	if live != nil {
		_ = live.wal.Sync() // it matters only if sealing fails, which is reported
	}
	if sealErr := s.sealRetired(); sealErr != nil {
		s.opts.Warn("the last scrapes stay in the store's log, where tierstat can read them: " + explainWrite(s.dir, sealErr).Error())
	}
	return errors.Join(err, s.edit(nil), s.expire(), s.close(), s.release())
}
