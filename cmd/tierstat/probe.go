package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"time"

	httpconfig "github.com/prometheus/common/config"
	"github.com/spf13/cobra"

	"tierstat/config"
	"tierstat/internal/figure"
	"tierstat/internal/probe"
	"tierstat/internal/report"
	"tierstat/internal/session"
)

func (a *app) probeCommand() *cobra.Command {
	return command(&cobra.Command{
		Use:   "probe URL",
		Short: "Send a known workload and check what the counters make of it",
		Long: `Send a known workload and check what the counters make of it.

This is the only command that sends requests to a model: 17 of them, through
/v1/completions. The API key comes from TIERSTAT_API_KEY or VLLM_API_KEY.
The exit status is 1 if a step fails, and 2 if other traffic spoils them all.`,
		Example: `  tierstat probe localhost:8000`,
		Args:    takes(1, 1, "one URL"),
	}, a.probe, []string{"model", "settle"}, outputFlags, credentialFlags)
}

func (a *app) probe(ctx context.Context, c config.Config, args []string) error {
	c, err := session.WithTargets(c, args)
	if err != nil {
		return err
	}
	steps, err := probe.Run(ctx, probe.Options{
		Target: c.Targets[0], HTTP: c.HTTP, APIKey: cmp.Or(c.APIKey, httpconfig.Secret(os.Getenv("VLLM_API_KEY"))),
		Model: c.Model, Settle: c.Settle, Poll: 400 * time.Millisecond, Say: a.Note,
	})
	if steps != nil {
		err = errors.Join(err, a.WriteTo(c.Output, nil, func(out io.Writer) error { return report.WriteProbe(out, c.Format, steps) }))
	}
	some := func(o figure.ProbeOutcome) bool {
		return slices.ContainsFunc(steps, func(s figure.ProbeStep) bool { return s.Outcome == o })
	}
	switch {
	case err != nil:
		return err
	case some(figure.Failed):
		return checkFailed
	case !some(figure.Passed):
		return errors.New("every step is inconclusive; probe a server that has no other traffic")
	}
	return nil
}
