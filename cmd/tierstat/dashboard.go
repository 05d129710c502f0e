package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/spf13/cobra"

	"tierstat/config"
	"tierstat/internal/board"
	"tierstat/internal/endpoint"
	"tierstat/internal/history"
	"tierstat/internal/session"
	"tierstat/internal/text"
	"tierstat/store"
	"tierstat/tui"
)

var dashboardFlags = []string{"window", "ledger", "ascii"}

func (a *app) dashboardCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tierstat [URL...]",
		Short: "Where do an LLM server's prompt tokens come from?",
		Long: `tierstat shows where an LLM server's prompt tokens come from (device, host, p2p, disk,
external, or computed), and whether the server's counters can be trusted.

Without a command it opens the live dashboard, and records as it goes. A target is a
URL, HOST:PORT, :PORT or NAME=URL; the default is localhost:8000 and localhost:30000.

Exit status: 0 done, 1 a check failed, 2 could not do the job.`,
		Example: `  tierstat localhost:8000
  tierstat a=gpu-1:8000 b=gpu-2:30000 --window 5m
  tierstat demo`,
		SuggestionsMinimumDistance: 2,
		Args: func(cmd *cobra.Command, args []string) error {
			for _, arg := range args {
				if meant := cmd.SuggestionsFor(arg); len(meant) > 0 && !strings.ContainsAny(arg, ":.=") {
					return fmt.Errorf("unknown command %q; did you mean %s? For a host of that name, add its port", arg, meant[0])
				}
			}
			return nil
		},
	}
	return command(cmd, a.dashboard, dashboardFlags, scrapeFlags, []string{"retention", "remote-write", "from", "to"}, prometheusFlags, credentialFlags)
}

func (a *app) needTerminal(instead string) error {
	if !session.IsTerminal(a.Out) {
		return errors.New("the dashboard needs a terminal; without one, use " + instead)
	}
	return nil
}

func (a *app) dashboard(ctx context.Context, c config.Config, args []string) error {
	if len(args) == 0 && c.Prometheus != "" || len(args) > 0 && !slices.ContainsFunc(args, func(arg string) bool { return !session.IsSaved(arg) }) {
		return a.view(ctx, c, args)
	}
	if err := a.needTerminal("tierstat record URL or tierstat report URL"); err != nil {
		return err
	}
	c, err := session.WithTargets(c, args)
	if err != nil {
		return err
	}
	if len(c.Targets) == 0 && c.TargetsFile == "" {
		c.Targets = []endpoint.Spec{{URL: "localhost:8000", Tentative: true}, {URL: "localhost:30000", Tentative: true}}
	}
	warnings := &relay{}
	live, err := session.Record(ctx, c, session.Hooks{Warn: warnings.warn})
	if owned, ok := errors.AsType[*store.OwnedError](err); ok && session.Holds(ctx, owned.Dir, c.Targets) {
		return a.view(ctx, c, []string{owned.Dir})
	} else if err != nil {
		return err
	}
	err = a.showLive(ctx, c, live, warnings, tui.Options{Title: targetNames(c)})
	warnings.to.Store(new(a.Note))
	if live.Unanswered() == nil {
		a.Note("recorded to " + live.Dir + "; tierstat report reads it")
	}
	return errors.Join(err, live.Close())
}

func targetNames(c config.Config) string {
	var names []string
	for _, t := range c.Targets {
		if !t.Tentative {
			names = append(names, t.Label())
		}
	}
	return text.List(names)
}

// relay passes warnings to a listener that does not exist yet when the first may come.
type relay struct {
	to    atomic.Pointer[func(string)]
	early atomic.Pointer[string]
}

func (r *relay) warn(warning string) {
	if to := r.to.Load(); to != nil {
		(*to)(warning)
	} else {
		r.early.Store(&warning)
	}
}

func (a *app) showLive(ctx context.Context, c config.Config, live *session.Live, warnings *relay, opts tui.Options) error {
	b := board.New(board.Options{Source: live, Ledger: c.Ledger, Waiting: live.Scraper.Waiting, Mark: func(ctx context.Context, m history.Mark) error {
		if m.At != 0 {
			return live.AddMark(m)
		}
		_, err := live.Scraper.Mark(ctx, m.Name)
		return err
	}})
	warnings.to.Store(new(b.Warn))
	if early := warnings.early.Load(); early != nil {
		b.Warn(*early)
	}
	return a.show(ctx, c, b, opts)
}

func (a *app) show(ctx context.Context, c config.Config, b *board.Board, opts tui.Options) error {
	opts.Board, opts.Out, opts.ASCII, opts.Window, opts.Interval = b, a.Out, c.ASCII, c.Window, c.Interval
	if session.IsTerminal(a.In) {
		opts.In = a.In
	}
	return tui.Run(ctx, opts)
}
