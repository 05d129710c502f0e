package query

import (
	"context"
	"slices"

	"tierstat/internal/engine"
	"tierstat/internal/figure"
	"tierstat/internal/history"
	"tierstat/query/internal/advice"
	"tierstat/query/internal/audit"
)

// Audit applies every rule to the range of a query, and adds advice.
func Audit(ctx context.Context, source history.Source, q Query) (figure.Audit, error) {
	q.Step, q.By = 0, figure.ByStream
	p, err := prepare(ctx, source, q)
	if err != nil {
		return figure.Audit{}, err
	}
	result, err := p.audit(ctx, p.targets)
	if err != nil {
		return result, err
	}
	q.Load, q.Audit, q.Span, q.Phase = true, &result, p.span, ""
	rows, err := Rows(ctx, source, q)
	if err != nil {
		return result, err
	}
	for _, row := range rows {
		if !advice.MayHaveStartedWarm(row) {
			continue
		}
		q.Load, q.Only, q.Step = false, row.Group, max(1, p.span.Length()/200/1e6)*1e6
		steps, err := Rows(ctx, source, q)
		if err != nil {
			return result, err
		}
		result.Findings = append(result.Findings, advice.StartedWarm(row, steps)...)
	}
	result.Findings = append(result.Findings, advice.For(rows)...)
	// A rank is worth naming only where there are several.
	ranks := map[string]string{}
	for _, row := range rows {
		ranks[row.Target] = figure.JoinWords(ranks[row.Target], row.Rank)
	}
	for i, f := range result.Findings {
		if ranks[f.Target] == f.Rank {
			result.Findings[i].Rank = ""
		}
	}
	result.Sort()
	return result, nil
}

func (p *prepared) audit(ctx context.Context, targets []*target) (figure.Audit, error) {
	var all figure.Audit
	for chunk := range slices.Chunk(targets, 32) {
		subjects := make([]audit.Subject, len(chunk))
		for i, t := range chunk {
			subjects[i] = audit.Subject{Target: t.Target, Events: t.eventsIn(p.start, p.span.To), Failure: t.last.Failure}
			for _, e := range t.epochs {
				subjects[i].Epochs = append(subjects[i].Epochs, e.span)
			}
		}
		result, err := audit.Run(ctx, p.source, subjects, essentials)
		if err != nil {
			return all, err
		}
		for _, f := range result.Findings {
			t := chunk[slices.IndexFunc(chunk, func(t *target) bool { return t.Name == f.Target })]
			all.Findings = append(all.Findings, t.withLedgerInUse(f))
		}
		all.Checks = append(all.Checks, result.Checks...)
	}
	return all, nil
}

// withLedgerInUse tells whether a fault reaches tierstat's own figures.
func (t *target) withLedgerInUse(f figure.Finding) figure.Finding {
	var safe string
	for _, fault := range f.Faults {
		for p, affected := range t.under(fault) {
			if affected {
				f.Effect += " Figures from " + p.ledger.Name + " rest on these counters and are flagged suspect."
				return f
			}
			safe = p.ledger.Name
		}
	}
	if safe != "" {
		f.Effect += " tierstat's figures come from " + safe + ", which does not rest on the faulty counter."
	}
	return f
}

// under yields the plans in the place and time of a fault, and whether each rests on it.
func (t *target) under(f figure.Fault) func(yield func(*plan, bool) bool) {
	return func(yield func(*plan, bool) bool) {
		for _, e := range t.epochs {
			if e.span.From > f.Span.To || e.span.To < f.Span.From {
				continue
			}
			for _, p := range e.plans {
				if p.recipe == nil || f.Metrics != nil && p.scope != f.Scope {
					continue
				}
				rests := f.Metrics == nil || slices.ContainsFunc(p.recipe.Metrics(), func(m *engine.Metric) bool { return slices.Contains(f.Metrics, m) })
				if !yield(p, rests) {
					return
				}
			}
		}
	}
}

// fewTargets are all audited in depth for a report. Of more, only those that gave cause for doubt.
const fewTargets = 16

func (p *prepared) markSuspects(ctx context.Context) error {
	known := p.query.Audit
	if known == nil {
		doubtful := slices.DeleteFunc(slices.Clone(p.targets), func(t *target) bool { return !t.doubtful && len(p.targets) > fewTargets })
		fresh, err := p.audit(ctx, doubtful)
		if err != nil {
			return err
		}
		known = &fresh
	}
	faults := map[string][]figure.Fault{}
	for _, f := range known.Findings {
		faults[f.Target] = append(faults[f.Target], f.Faults...)
	}
	for _, t := range p.targets {
		for _, fault := range faults[t.Name] {
			for plan, rests := range t.under(fault) {
				plan.suspect = plan.suspect || rests
			}
		}
	}
	return nil
}
