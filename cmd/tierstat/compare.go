package main

import (
	"context"
	"io"
	"math"

	"github.com/spf13/cobra"

	"tierstat/config"
	"tierstat/internal/figure"
	"tierstat/internal/report"
	"tierstat/internal/session"
	"tierstat/query"
)

func (a *app) compareCommand() *cobra.Command {
	return sourceCommand(&cobra.Command{
		Use:   "compare SOURCE[@PHASE] SOURCE[@PHASE]...",
		Short: "Set runs side by side",
		Long: `Set runs side by side, each against the first.

A side is one source; put a pair of dumps in a folder. NAME=SOURCE heads its column.
@PHASE alone is a phase of the default store, and "prometheus" is --prometheus.`,
		Example: `  tierstat compare plain/ offload/
  tierstat compare run@cold run@warm --format markdown`,
		Args: takes(2, math.MaxInt, "two or more sources"),
	}, a.compare, rangeFlags, []string{"ledger"}, outputFlags)
}

func (a *app) compare(ctx context.Context, c config.Config, args []string) error {
	var sides []report.Side
	for _, run := range session.ParseRuns(args, c) {
		side := report.Side{Name: run.Name}
		err := a.withSource(ctx, run.Config, run.Sources, func(source *session.Source) (err error) {
			q := source.Query(run.Config)
			q.By, q.Step, q.Load = figure.ByTarget, 0, true
			if side.Targets, err = query.Rows(ctx, source, q); err == nil {
				side.Total, err = query.Total(ctx, source, q)
			}
			return err
		})
		if err != nil {
			return err
		}
		sides = append(sides, side)
	}
	if c.Format == report.CSV {
		for _, warning := range report.CompareWarnings(sides) {
			a.Note(warning)
		}
	}
	return a.WriteTo(c.Output, args, func(out io.Writer) error { return report.WriteComparison(out, c.Format, sides) })
}
