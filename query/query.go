// Package query turns the samples of a source into exact per-tier figures and findings.
//
// A query reads each target twice. The first pass visits the range's ends and
// both sides of its events, and settles each stream's ledger. The second adds
// the cuts between steps. Neither passes over the samples in between.
package query

import (
	"context"
	"slices"
	"time"

	"tierstat/internal/figure"
	"tierstat/internal/history"
)

// Query says which figures are wanted. Its zero value gives one row for the whole source.
type Query struct {
	// Span is open at a zero end.
	Span history.Span
	// NotBefore keeps earlier scrapes from serving as a baseline.
	NotBefore history.Time
	Step      time.Duration
	// Phase keeps the phases of that name.
	Phase string
	// CutAtMarks ends a step at each mark.
	CutAtMarks bool
	By         figure.By
	Only       figure.Group
	// Ledger overrides the choice for its engine.
	Ledger string
	// Load also reads queues, latencies and offload traffic.
	Load bool
	// Audit, if set, supplies the faults that make rows suspect, in place of a fresh audit.
	Audit *figure.Audit
}

// cellsPerBatch bounds the memory of a query, whatever its number of steps.
const cellsPerBatch = 20_000

// Each calls yield for every row, step by step.
func Each(ctx context.Context, source history.Source, q Query, yield func(figure.Row) error) error {
	p, err := prepare(ctx, source, q)
	if err != nil {
		return err
	}
	if err := p.markSuspects(ctx); err != nil {
		return err
	}
	groups := newGrouper(q, p.targets)
	batch := make([]step, 0, max(1, cellsPerBatch/max(1, len(p.targets))))
	flush := func() error {
		cells, err := p.cells(ctx, batch)
		if err != nil {
			return err
		}
		for i, s := range batch {
			for _, row := range groups.rows(s, cells[i]) {
				if err := yield(row); err != nil {
					return err
				}
			}
		}
		batch = batch[:0]
		return nil
	}
	for s := range p.steps {
		if batch = append(batch, s); len(batch) == cap(batch) {
			if err := flush(); err != nil {
				return err
			}
		}
	}
	return flush()
}

// Rows collects the rows of a query.
func Rows(ctx context.Context, source history.Source, q Query) ([]figure.Row, error) {
	var rows []figure.Row
	err := Each(ctx, source, q, func(r figure.Row) error {
		rows = append(rows, r)
		return nil
	})
	return rows, err
}

// Total is the one row for all streams and steps of a query.
func Total(ctx context.Context, source history.Source, q Query) (figure.Row, error) {
	q.By, q.Step = figure.ByFleet, 0
	rows, err := Rows(ctx, source, q)
	if len(rows) == 0 {
		return figure.Row{}, err
	}
	total := rows[0]
	for _, repeat := range rows[1:] { // a phase name can be used more than once
		between := repeat.Observed.From.Sub(total.Observed.To)
		silent := total.Silent + repeat.Silent + max(0, between)
		repeat.Load = repeat.Load.Counters()
		total.Add(repeat)
		total.Silent = silent
	}
	return total, err
}

// Explain shows the arithmetic behind the total of a query.
func Explain(ctx context.Context, source history.Source, q Query) ([]figure.Working, error) {
	q.By = figure.ByFleet
	p, err := prepare(ctx, source, q)
	if err != nil {
		return nil, err
	}
	groups := newGrouper(q, p.targets)
	var workings []figure.Working
	for _, t := range p.targets {
		for plan := range t.plans {
			if plan.recipe == nil || !q.Only.Matches(plan.group) || groups.leavesOut(plan.group) {
				continue
			}
			i := slices.IndexFunc(workings, func(w figure.Working) bool {
				return w.Ledger == plan.ledger && w.Narrowed == plan.narrowed && w.Recipe.Equal(plan.recipe)
			})
			if i < 0 {
				i = len(workings)
				workings = append(workings, figure.Working{
					Ledger: plan.ledger, Why: plan.why, Recipe: plan.recipe, Narrowed: plan.narrowed, ExternalTier: t.ExternalTier,
					Off: plan.level.Off(), Rise: plan.rise.Engine().NewValues(),
				})
			}
			workings[i].Rise.AddAll(plan.rise)
			if !slices.Contains(workings[i].Targets, t.Name) {
				workings[i].Targets = append(workings[i].Targets, t.Name)
			}
		}
	}
	return workings, nil
}
