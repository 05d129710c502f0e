// Package board answers the dashboard's questions from a source, so that the dashboard does no arithmetic and no I/O.
package board

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"tierstat/internal/figure"
	"tierstat/internal/history"
	"tierstat/internal/report"
	"tierstat/query"
	"tierstat/scrape"
)

// Options describe what a board shows.
type Options struct {
	Source history.Source
	// Span, if it has ends, narrows the source.
	Span   history.Span
	Ledger string
	// Selection is how a Prometheus source was narrowed, for the PromQL of explanations.
	Selection report.Selection
	// Mark is nil where the source cannot keep marks; Waiting, where this process does not scrape.
	Mark    func(context.Context, history.Mark) error
	Waiting func() []scrape.Status
	// ExportDir is where CSV files go.
	ExportDir string
}

// Board is safe for concurrent use.
type Board struct {
	opts    Options
	cache   *cache
	audit   atomic.Pointer[figure.Audit]
	trouble atomic.Pointer[Notice]

	loading         sync.Mutex
	history, trends timeline
}

// Notice is a warning, with the time at which it was given.
type Notice struct {
	Text string
	At   time.Time
}

// New returns a board.
func New(opts Options) *Board {
	b := &Board{opts: opts, cache: newCache(opts.Source)}
	b.audit.Store(&figure.Audit{})
	b.trouble.Store(&Notice{})
	return b
}

// Warn shows a warning on the next screen.
func (b *Board) Warn(warning string) { b.trouble.Store(&Notice{warning, time.Now()}) }

// Everything is the window that starts with the source.
const Everything = time.Duration(1<<63 - 1)

// Request says what is to be shown.
type Request struct {
	// At is where the window ends, and ChartEnd where the chart does. Zero is the latest scrape.
	At, ChartEnd history.Time
	// Window and Step are chosen to suit the source if they are zero.
	Window, Step time.Duration
	Columns      int
	Only         figure.Group
	// By asks for a row for each group; Latency, for the load of each column.
	By      figure.By
	Latency bool
}

// Screen is the answer to a request. It is never changed.
type Screen struct {
	Request
	// Held is the span of the source. Timed is false for files without times.
	Held        history.Span
	Live, Timed bool
	// Spacing is about the time between two scrapes of a target.
	Spacing time.Duration
	// Range is the window's span, and Figures its row. Phase and Whole end where it does.
	Range                 history.Span
	Figures, Phase, Whole figure.Row
	Axis                  Axis
	// History has a row for each column, or nil before the source begins.
	History  []*figure.Row
	Marks    []history.Mark
	Restarts []history.Time
	Groups   []Group
	// Waiting lists what was tried, while no target has answered.
	Waiting []scrape.Status
	Notice  Notice
}

// Group is a row of the fleet, with its past.
type Group struct {
	figure.Row
	Trend     []*figure.Row
	TrendAxis Axis
}

const (
	liveWindow = time.Minute
	liveReach  = 10 * time.Minute
)

// snapshot fixes the source, so that all figures on a screen agree.
func (b *Board) snapshot(ctx context.Context) (*history.Frozen, error) {
	catalog, err := b.cache.refresh(ctx)
	return &history.Frozen{Source: b.cache, Snapshot: catalog}, err
}

// Load answers a request.
func (b *Board) Load(ctx context.Context, r Request) (*Screen, error) {
	b.loading.Lock()
	defer b.loading.Unlock()
	source, err := b.snapshot(ctx)
	if err != nil {
		return nil, err
	}
	s := b.frame(source.Snapshot, r)
	if s.Held.To == 0 {
		return s, nil
	}
	q := query.Query{Span: s.Range, Only: r.Only, Ledger: b.opts.Ledger, Audit: b.audit.Load()}
	whole := q
	whole.Span.From = s.Held.From
	if s.Whole, err = query.Total(ctx, source, whole); err != nil {
		return nil, err
	}
	s.settleTimes(source.Snapshot)
	if q.Span = s.Range; s.Timed {
		if err := b.loadPast(ctx, source, q, s); err != nil {
			return nil, err
		}
	}
	if q.Load = true; !s.Live {
		q.Audit = nil // there is time to flag the window exactly as a report would
	}
	if s.Figures, err = query.Total(ctx, source, q); err != nil || r.By == "" {
		return s, err
	}
	return s, b.loadGroups(ctx, source, q, s)
}

// frame fills in what the catalog alone tells.
func (b *Board) frame(c history.Catalog, r Request) *Screen {
	s := &Screen{Request: r, Held: c.Span, Live: c.Live && b.opts.Span.To == 0, Marks: c.Marks, Notice: *b.trouble.Load()}
	s.Timed = c.RealFrom != 0 && !slices.ContainsFunc(c.Targets, func(t history.Target) bool { return t.Origin == history.Lifetime && len(c.Targets) == 1 })
	if c.RealFrom != 0 {
		s.Held = history.Span{From: max(c.RealFrom, b.opts.Span.From), To: min(c.Span.To, cmp.Or(b.opts.Span.To, history.Forever))}
	}
	s.Range = history.Span{From: s.Held.From, To: max(s.Held.From, min(s.Held.To, cmp.Or(r.At, history.Forever)))}
	if len(c.Warnings) > 0 && s.Notice.Text == "" {
		s.Notice = Notice{Text: c.Warnings[len(c.Warnings)-1]}
	}
	if b.opts.Waiting != nil {
		s.Waiting = b.opts.Waiting()
	}
	return s
}

// settleTimes chooses the window and the chart's step, which must each hold a few scrapes.
func (s *Screen) settleTimes(c history.Catalog) {
	for _, t := range c.Targets {
		if t.Interval > 0 {
			s.Spacing = min(cmp.Or(s.Spacing, t.Interval), t.Interval)
		}
	}
	if s.Spacing == 0 && s.Whole.Good > 0 {
		s.Spacing = time.Duration(float64(s.Whole.Observed.Length()) * float64(s.Whole.Targets) / s.Whole.Due / 2)
	}
	if s.Window == 0 {
		if s.Window = Everything; s.Live {
			s.Window = max(liveWindow, stepFor(4*s.Spacing))
		}
	}
	if !s.Timed {
		s.Window = Everything
	}
	if s.Window != Everything {
		s.Range.From = max(s.Range.From, s.Range.To.Add(-s.Window))
	}
	if columns := time.Duration(max(2, s.Columns) - 1); s.Step == 0 && s.Live {
		s.Step = stepFor(max(s.Spacing, min(s.Held.Length(), max(liveReach, 60*s.Spacing))/columns))
	} else if s.Step == 0 {
		s.Step = stepFor(s.Held.Length() / columns)
	}
	s.Axis = newAxis(min(s.Held.To, cmp.Or(s.ChartEnd, history.Forever)), s.Step, s.Columns)
}

func (b *Board) loadPast(ctx context.Context, source *history.Frozen, q query.Query, s *Screen) (err error) {
	if i, _ := slices.BinarySearchFunc(s.Marks, s.Range.To, func(m history.Mark, t history.Time) int { return int(m.At - t) }); i > 0 {
		phase := q
		phase.Span.From = max(s.Held.From, s.Marks[i-1].At)
		if s.Phase, err = query.Total(ctx, source, phase); err != nil {
			return err
		}
		s.Phase.Phase = s.Marks[i-1].Name
	}
	events, err := source.Events(ctx, s.Held)
	if err != nil {
		return err
	}
	for _, e := range events {
		if e.Kind == history.Restart && (s.Only.Target == "" || s.Only.Target == e.Target) {
			s.Restarts = append(s.Restarts, e.At)
		}
	}
	q.Span, q.By, q.Load, q.Audit = history.Span{}, figure.ByFleet, s.Latency, unaudited
	columns, err := b.history.rows(ctx, source, q, s.Held, s.Axis)
	if s.History = byGroup(columns)[figure.Group{}]; s.History == nil {
		s.History = make([]*figure.Row, s.Columns)
	}
	return err
}

// unaudited keeps a chart's columns from being read again after each audit.
var unaudited = &figure.Audit{}

func (b *Board) loadGroups(ctx context.Context, source *history.Frozen, q query.Query, s *Screen) error {
	q.By = s.By
	rows, err := query.Rows(ctx, source, q)
	if err != nil {
		return err
	}
	var trends map[figure.Group][]*figure.Row
	axis := s.Axis
	if s.Timed {
		const mostCells = 16_000
		if columns := max(12, mostCells/max(1, s.Whole.Targets)); columns < axis.Columns {
			axis = newAxis(min(axis.End, s.Held.To), stepFor(axis.Span().Length()/time.Duration(columns)), columns)
		}
		q.Span, q.Load, q.Audit = history.Span{}, false, unaudited
		columns, err := b.trends.rows(ctx, source, q, s.Held, axis)
		if err != nil {
			return err
		}
		trends = byGroup(columns)
	}
	s.Groups = make([]Group, len(rows))
	for i, row := range rows {
		s.Groups[i] = Group{row, trends[row.Key], axis}
	}
	return nil
}

// Audit audits what a screen's chart covers. Later screens flag their rows by it.
func (b *Board) Audit(ctx context.Context, s *Screen) (figure.Audit, error) {
	source, err := b.snapshot(ctx)
	if err != nil {
		return figure.Audit{}, err
	}
	q := query.Query{Span: s.Held, Ledger: b.opts.Ledger}
	if s.Timed {
		chart := s.Axis.Span()
		q.Span = history.Span{From: max(s.Held.From, min(chart.From, s.Range.From)), To: min(s.Held.To, chart.To)}
	}
	result, err := query.Audit(ctx, source, q)
	if err == nil {
		b.audit.Store(&result)
	}
	return result, err
}
