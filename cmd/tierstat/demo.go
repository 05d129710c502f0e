package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/spf13/cobra"

	"tierstat/config"
	"tierstat/internal/demo"
	"tierstat/internal/history"
	"tierstat/tui"
)

func (a *app) demoCommand() *cobra.Command {
	return command(&cobra.Command{
		Use:   "demo",
		Short: "Open the dashboard on a simulated fleet",
		Long: `Open the dashboard on a simulated fleet of vLLM and SGLang replicas. One of them
restarts and one miscounts. Nothing is written to disk.`,
		Example: `  tierstat demo
  tierstat demo --listen 127.0.0.1:9400`,
		Args: takes(0, 0, "no arguments"),
	}, a.demo, dashboardFlags, []string{"listen"})
}

func (a *app) demo(ctx context.Context, c config.Config, _ []string) error {
	if err := a.needTerminal("tierstat demo --listen 127.0.0.1:9400, and then record or report"); err != nil && c.Listen == "" {
		return err
	}
	listener, err := (&net.ListenConfig{}).Listen(ctx, "tcp", cmp.Or(c.Listen, "127.0.0.1:0"))
	if err != nil {
		return fmt.Errorf("%w; give --listen a free HOST:PORT", err)
	}
	fleet := demo.New(listener.Addr().String())
	recording := &history.Recording{Keeper: &history.Memory{Window: watchWindow}}
	if err := fleet.Backfill(ctx, recording, recording.Now); err != nil {
		return errors.Join(err, listener.Close())
	}
	targets, stop := fleet.Serve(listener)
	defer stop()
	if c.Listen == "" {
		c.Targets, c.TargetsFile, c.HTTP, c.Interval = targets, "", nil, time.Second
		return a.watch(ctx, c, recording, tui.Options{Simulated: true})
	}
	a.Note("serving a simulated fleet until interrupted; these are its targets:")
	for _, t := range targets {
		if _, err := fmt.Fprintf(a.Out, "%s=%s\n", t.Name, t.URL); err != nil {
			return err
		}
	}
	<-ctx.Done()
	return nil
}
