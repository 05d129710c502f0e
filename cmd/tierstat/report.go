package main

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"tierstat/config"
	"tierstat/internal/figure"
	"tierstat/internal/report"
	"tierstat/internal/session"
	"tierstat/query"
)

func (a *app) reportCommand() *cobra.Command {
	return sourceCommand(&cobra.Command{
		Use:   "report [SOURCE...]",
		Short: "Print per-tier figures as a table, CSV, JSON or Markdown",
		Long: `Print per-tier figures as a table, CSV, JSON or Markdown.

A source is a URL, a store, saved files (dumps of /metrics, AIPerf exports, SGLang
logs, a folder or tar.gz of them, or - for standard input) or --prometheus.
Without one, the store written last is read.`,
		Example: `  tierstat report -o hits.csv --step 1m
  tierstat report before.prom after.prom
  tierstat report localhost:8000 --duration 30s --expect 'hit_rate>=60%'`,
	}, a.report, []string{"by", "step"}, rangeFlags, []string{"ledger", "expect"}, outputFlags)
}

func (a *app) report(ctx context.Context, c config.Config, args []string) error {
	gate := report.Gate{Expectations: c.Expect, Report: a.Note}
	err := a.withSource(ctx, c, args, func(source *session.Source) error {
		return a.WriteTo(c.Output, args, func(out io.Writer) error {
			q := source.Query(c)
			w := report.NewRowWriter(out, c.Format, func() (figure.Row, error) { return query.Total(ctx, source, q) })
			if err := query.Each(ctx, source, q, func(row figure.Row) error {
				gate.Check(row)
				return w.Write(row)
			}); err != nil {
				return err
			}
			return w.Close()
		})
	})
	if err == nil && gate.Rows() == 0 {
		a.Note("no target was watched in that range")
	}
	if err == nil && !gate.Passed() {
		return checkFailed
	}
	return err
}
