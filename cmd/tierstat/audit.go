package main

import (
	"cmp"
	"context"
	"io"
	"time"

	"github.com/spf13/cobra"

	"tierstat/config"
	"tierstat/internal/figure"
	"tierstat/internal/report"
	"tierstat/internal/session"
	"tierstat/query"
)

const auditDuration = 10 * time.Second

func (a *app) auditCommand() *cobra.Command {
	return sourceCommand(&cobra.Command{
		Use:   "audit [SOURCE...]",
		Short: "Check whether the counters can be trusted, and give advice",
		Long: `Check whether the counters can be trusted, and give advice.

A URL is watched for --duration, 10s by default. The exit status is 1 if a finding is an error.`,
		Example: `  tierstat audit localhost:8000
  tierstat audit dumps/ --format markdown`,
	}, a.audit, rangeFlags, []string{"ledger"}, outputFlags)
}

func (a *app) audit(ctx context.Context, c config.Config, args []string) error {
	if len(args) > 0 {
		c.Duration = cmp.Or(c.Duration, auditDuration)
	}
	var result figure.Audit
	err := a.withSource(ctx, c, args, func(source *session.Source) (err error) {
		if result, err = query.Audit(ctx, source, source.Query(c)); err != nil {
			return err
		}
		return a.WriteTo(c.Output, args, func(out io.Writer) error { return report.WriteAudit(out, c.Format, result) })
	})
	if err == nil && result.Failed() {
		return checkFailed
	}
	return err
}
