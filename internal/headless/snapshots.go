package headless

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"time"

	"tierstat/config"
	"tierstat/internal/history"
	"tierstat/internal/report"
	"tierstat/internal/session"
	"tierstat/query"
)

// snapshots appends report rows as a recording goes on. A nil one does nothing.
type snapshots struct {
	out    io.Writer
	file   *os.File
	format report.Format
	headed bool

	run *run
	// written is where the rows so far end.
	written, notBefore history.Time
	failure            error
	stop               context.CancelFunc
	running            sync.WaitGroup
	// abandoned is closed when a reader that has stalled is no longer waited for.
	abandoned chan struct{}
}

func openSnapshots(c config.Config, console *session.Console) (*snapshots, error) {
	if c.Snapshots == "" {
		return nil, nil
	}
	if strings.HasSuffix(c.Snapshots, ".gz") {
		return nil, fmt.Errorf("snapshots are appended, so they are not compressed: give --snapshots %s", strings.TrimSuffix(c.Snapshots, ".gz"))
	}
	s := &snapshots{out: console.Out, format: report.CSV, stop: func() {}, abandoned: make(chan struct{})}
	named := report.FormatOf(c.Snapshots)
	if named == "" {
		named = c.Format
	}
	if named == report.JSON || named == report.JSONLines {
		s.format = report.JSONLines
	}
	if c.Snapshots == "-" {
		return s, nil
	}
	var err error
	if s.file, err = os.OpenFile(c.Snapshots, os.O_CREATE|os.O_RDWR|os.O_APPEND, 0o666); err != nil {
		return nil, fmt.Errorf("cannot write snapshots: %w", err)
	}
	if s.out = s.file; s.resume() != nil {
		return nil, errors.Join(fmt.Errorf("%s holds something other than whole tierstat rows: give --snapshots a new file", c.Snapshots), s.file.Close())
	}
	return s, nil
}

var rowEnd = regexp.MustCompile(`(?m)^(?:[^,\n]*,|\{"from": [^,]*, "to": ")([\dT:.-]+Z)`)

// resume checks that an existing file can be appended to.
func (s *snapshots) resume() error {
	info, err := s.file.Stat()
	if err != nil || info.Size() == 0 {
		return err
	}
	var opening bytes.Buffer
	if opening.WriteString(`{"from": `); s.format == report.CSV {
		opening.Reset()
		err = report.WriteRows(report.NewRowWriter(&opening, report.CSV, nil))
	}
	first, _ := bufio.NewReader(io.NewSectionReader(s.file, 0, 64<<10)).ReadString('\n')
	tail, readErr := io.ReadAll(io.NewSectionReader(s.file, max(0, info.Size()-64<<10), 64<<10))
	if errors.Join(err, readErr) != nil || !bytes.HasSuffix(tail, []byte("\n")) || !strings.HasPrefix(first, opening.String()) {
		return errors.ErrUnsupported
	}
	if ends := rowEnd.FindAllSubmatch(tail, -1); ends != nil {
		end, _ := time.Parse(time.RFC3339, string(ends[len(ends)-1][1])) // one that is no time is before every store
		s.written = history.TimeOf(end)
	}
	return nil
}

func (s *snapshots) start(ctx context.Context, r *run) {
	if s == nil {
		return
	}
	// A file that goes on from an earlier run, even a killed one, gets all that the store has since its last row.
	if s.run = r; !r.Resumed || s.written <= 0 || s.written > r.Began {
		s.written, s.notBefore = r.from, r.Began
	}
	ticking, stop := context.WithCancel(ctx)
	s.stop = stop
	s.running.Go(func() {
		every := r.config.Every
		for {
			// Rows end on multiples of the period, and are written once that tick's scrapes are in.
			now := r.Now()
			end := now.Floor(every).Add(every)
			select {
			case <-ticking.Done():
				return
			case <-time.After(end.Sub(now) + min(r.config.Interval, every)/2):
			}
			s.write(ctx, min(end, r.Settle()))
		}
	})
}

// write appends the rows up to a time, all or none. Rows that fail are part of the next attempt.
func (s *snapshots) write(ctx context.Context, to history.Time) {
	if to < s.written.Add(-time.Minute) { // the clock has gone back
		s.written = to
	}
	if to <= s.written {
		return
	}
	before, err := s.file.Stat()
	regular := err == nil && before.Mode().IsRegular()
	if regular { // it may have been rotated by truncation
		s.headed = before.Size() > 0
	}
	c := s.run.config
	var rows bytes.Buffer
	w := report.NewRowWriter(&rows, s.format, nil)
	if s.headed && s.format == report.CSV {
		rows.Reset()
		w = report.NewCSVAppender(&rows)
	}
	q := query.Query{Span: history.Span{From: s.written, To: to}, NotBefore: s.notBefore, By: c.By, Ledger: c.Ledger, CutAtMarks: true}
	err = errors.Join(query.Each(ctx, s.run, q, w.Write), w.Close())
	if err == nil {
		if err = s.send(rows.Bytes()); err != nil && regular {
			_ = s.file.Truncate(before.Size()) // no half row; a pipe has no length to mend
		}
	}
	if errors.Is(err, syscall.EPIPE) { // the reader has had enough
		s.out, err = io.Discard, nil
	}
	if err == nil {
		s.written, s.headed = to, true
	} else if s.failure == nil && !errors.Is(err, errStalled) {
		s.run.console.Note("cannot write snapshots, and will try again: " + err.Error())
	}
	s.failure = err
}

var errStalled = errors.New("their reader has stopped reading")

// send writes, unless a full pipe blocks it for longer than the recording will wait.
func (s *snapshots) send(rows []byte) error {
	if errors.Is(s.failure, errStalled) {
		return errStalled
	}
	written := make(chan error, 1)
	go func() {
		_, err := s.out.Write(rows)
		written <- err
	}()
	select {
	case err := <-written:
		return err
	case <-s.abandoned:
		return errStalled
	}
}

// stalledAfter is how long the last rows may take once the recording has been interrupted.
const stalledAfter = 5 * time.Second

// finish writes the last, shorter step.
func (s *snapshots) finish(ctx context.Context, to history.Time) {
	if s == nil {
		return
	}
	defer context.AfterFunc(ctx, func() { time.AfterFunc(stalledAfter, func() { close(s.abandoned) }) })()
	s.stop()
	s.running.Wait()
	s.write(context.WithoutCancel(ctx), to)
}

func (s *snapshots) close() (err error) {
	if s == nil {
		return nil
	}
	s.stop()
	s.running.Wait()
	if s.failure != nil {
		err = fmt.Errorf("the last snapshots were not written (%w); tierstat report --step has them", s.failure)
	}
	if s.file != nil {
		err = errors.Join(err, s.file.Close())
	}
	return err
}
