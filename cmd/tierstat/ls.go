package main

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"tierstat/config"
	"tierstat/internal/report"
	"tierstat/internal/session"
)

func (a *app) lsCommand() *cobra.Command {
	return command(&cobra.Command{
		Use:     "ls [STORE...]",
		Short:   "List stores with their targets, span and size",
		Example: `  tierstat ls`,
	}, a.ls, outputFlags)
}

func (a *app) ls(ctx context.Context, c config.Config, args []string) error {
	if len(args) == 0 && c.Store != "" {
		args = []string{c.Store}
	}
	listings := session.List(ctx, args)
	if len(listings) == 0 {
		a.Note("there are no stores yet; tierstat URL or tierstat record URL makes one")
	}
	return a.WriteTo(c.Output, nil, func(out io.Writer) error { return report.WriteListings(out, c.Format, listings) })
}
