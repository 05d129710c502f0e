package main

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"tierstat/config"
	"tierstat/internal/board"
	"tierstat/internal/endpoint"
	"tierstat/internal/history"
	"tierstat/internal/remote"
	"tierstat/internal/session"
	"tierstat/internal/text"
	"tierstat/tui"
)

func (a *app) viewCommand() *cobra.Command {
	return sourceCommand(&cobra.Command{
		Use:   "view [SOURCE...]",
		Short: "Open the dashboard on a recording, saved files or Prometheus",
		Long: `Open the dashboard on a recording, saved files or Prometheus.

A store that is being recorded is followed live. URLs are watched without a store.`,
		Example: `  tierstat view
  tierstat view dumps.tar.gz
  tierstat view --prometheus http://prometheus:9090 --match job=vllm`,
	}, a.view, dashboardFlags, []string{"from", "to"})
}

// watchWindow bounds the memory of a dashboard that has no store.
const watchWindow = 6 * time.Hour

func (a *app) view(ctx context.Context, c config.Config, args []string) error {
	if err := a.needTerminal("tierstat report"); err != nil {
		return err
	}
	if len(args) > 0 && !slices.ContainsFunc(args, func(arg string) bool { return !session.IsURL(arg) }) {
		c, err := session.WithTargets(c, args)
		if err != nil {
			return err
		}
		return a.watch(ctx, c, &history.Recording{Keeper: &history.Memory{Window: watchWindow}}, tui.Options{Title: targetNames(c)})
	}
	source, err := session.Opener{Config: c, Console: a.Console, Follow: true}.Open(ctx, args)
	if err != nil {
		return err
	}
	opts := board.Options{Source: source, Span: source.Span, Ledger: c.Ledger}
	if len(args) == 0 && c.Prometheus != "" {
		opts.Selection.TargetLabel = c.TargetLabel
		opts.Selection.Matchers, _ = remote.ParseMatchers(c.Match) // opening the source has checked them
	}
	if source.Store != nil {
		opts.Mark = func(ctx context.Context, m history.Mark) error {
			_, _, err := source.Store.Mark(ctx, m)
			return err
		}
	}
	var names []string
	for _, arg := range args {
		names = append(names, filepath.Base(endpoint.Redact(arg)))
	}
	err = a.show(ctx, c, board.New(opts), tui.Options{Title: cmp.Or(text.List(names), endpoint.Redact(c.Prometheus))})
	return errors.Join(err, source.Close())
}

// watch shows the dashboard on targets that are recorded to memory.
func (a *app) watch(ctx context.Context, c config.Config, recording *history.Recording, opts tui.Options) error {
	warnings := &relay{}
	live, err := session.Watch(ctx, c, recording, session.Hooks{Warn: warnings.warn})
	if err != nil {
		return err
	}
	err = a.showLive(ctx, c, live, warnings, opts)
	return errors.Join(err, live.Close())
}
