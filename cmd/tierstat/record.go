package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"tierstat/config"
	"tierstat/internal/headless"
	"tierstat/internal/session"
)

func (a *app) recordCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "record URL... [-- COMMAND...]",
		Short: "Record without the dashboard, or around a command",
		Long: `Record without the dashboard: until interrupted, for --duration, or while a command runs.

The run's breakdown goes to standard error, or to -o. A command's exit status is passed
on, and it finds the store in TIERSTAT_STORE, so that it can call tierstat mark.`,
		Example: `  tierstat record localhost:8000 -- ./benchmark.sh
  tierstat record gpu-1:8000 gpu-2:8000 --snapshots hits.csv --every 10s`,
	}
	return command(cmd, func(ctx context.Context, c config.Config, args []string) error {
		dash := cmd.ArgsLenAtDash()
		if dash == len(args) {
			return errors.New("there is no command after --")
		} else if dash < 0 {
			dash = len(args)
		}
		return a.record(ctx, c, args[:dash], args[dash:])
	}, []string{"duration", "snapshots", "every", "format", "output", "by", "ledger", "expect", "settle", "retention", "remote-write", "tenant"}, scrapeFlags, credentialFlags)
}

func (a *app) record(ctx context.Context, c config.Config, targets, command []string) error {
	c, err := session.WithTargets(c, targets)
	if err != nil {
		return err
	}
	result, err := headless.Record(ctx, c, a.Console, command)
	switch {
	case result.CommandStatus != 0:
		if err != nil {
			a.Note(err.Error())
		}
		return exitStatus(result.CommandStatus)
	case err == nil && !result.Expected:
		return checkFailed
	}
	return err
}
