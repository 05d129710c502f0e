package board

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"tierstat/internal/figure"
	"tierstat/internal/history"
	"tierstat/internal/report"
	"tierstat/query"
)

// Explain shows how a number follows from the counters of a group, over a screen's window.
func (b *Board) Explain(ctx context.Context, s *Screen, group figure.Group, subject report.Subject) ([]report.Section, error) {
	source, err := b.snapshot(ctx)
	if err != nil {
		return nil, err
	}
	q := query.Query{Span: s.Range, Only: group, Ledger: b.opts.Ledger}
	row, err := query.Total(ctx, source, q)
	if err != nil {
		return nil, err
	}
	workings, err := query.Explain(ctx, source, q)
	selection := b.opts.Selection
	selection.Only = group
	return report.Explain(subject, row, workings, selection), err
}

// CanMark reports whether the source keeps marks.
func (b *Board) CanMark() bool { return b.opts.Mark != nil }

// Mark sets a mark at a time, or with a scrape of its own if that is zero.
func (b *Board) Mark(ctx context.Context, mark history.Mark) error {
	if err := history.CheckMarkName(mark.Name); err != nil {
		return err
	}
	return b.opts.Mark(ctx, mark)
}

// ExportRows writes rows to a new CSV file, and returns its path.
func (b *Board) ExportRows(what string, rows []figure.Row) (string, error) {
	return b.export(what, func(w io.Writer) error { return report.WriteRows(report.NewRowWriter(w, report.CSV, nil), rows...) })
}

// ExportHistory writes the steps of a screen's chart, flagged as a report would flag them.
func (b *Board) ExportHistory(ctx context.Context, s *Screen) (string, error) {
	source, err := b.snapshot(ctx)
	if err != nil {
		return "", err
	}
	first := max(0, slices.IndexFunc(s.History, func(r *figure.Row) bool { return r != nil }))
	span := history.Span{From: s.Axis.EndOf(first - 1), To: min(s.Axis.End, s.Held.To)}
	rows, err := query.Rows(ctx, source, query.Query{Span: span, Step: s.Axis.Step, By: figure.ByFleet, Only: s.Only, Ledger: b.opts.Ledger})
	if err != nil {
		return "", err
	}
	return b.ExportRows("history", rows)
}

// ExportAudit writes findings to a new CSV file, and returns its path.
func (b *Board) ExportAudit(a figure.Audit) (string, error) {
	return b.export("findings", func(w io.Writer) error { return report.WriteAudit(w, report.CSV, a) })
}

func (b *Board) export(what string, write func(io.Writer) error) (string, error) {
	name := "tierstat-" + what + "-" + time.Now().Format("150405")
	for n, suffix := 2, ""; ; n++ {
		path := filepath.Join(b.opts.ExportDir, name+suffix+".csv")
		f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		if errors.Is(err, fs.ErrExist) {
			suffix = fmt.Sprint("-", n)
			continue
		} else if err != nil {
			return "", err
		}
		return path, errors.Join(write(f), f.Close())
	}
}
