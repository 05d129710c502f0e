package main

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"tierstat/config"
	"tierstat/internal/report"
	"tierstat/internal/session"
)

func (a *app) exportCommand() *cobra.Command {
	return sourceCommand(&cobra.Command{
		Use:   "export [SOURCE...] -o FILE",
		Short: "Write a source as one OpenMetrics file",
		Long: `Write a source as one OpenMetrics file, with its marks and target settings.

tierstat reads it back to the same figures. A name that ends in .gz is compressed.`,
		Example: `  tierstat export -o run.om.gz
  tierstat export --prometheus http://prometheus:9090 --from 2h -o fleet.om.gz`,
	}, a.export, []string{"output", "from", "to"})
}

func (a *app) export(ctx context.Context, c config.Config, args []string) error {
	return a.withSource(ctx, c, args, func(source *session.Source) error {
		return a.WriteTo(c.Output, args, func(out io.Writer) error { return report.WriteOpenMetrics(ctx, out, source, source.Span) })
	})
}
