package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"tierstat/config"
	"tierstat/internal/history"
	"tierstat/internal/session"
	"tierstat/store"
)

func (a *app) markCommand() *cobra.Command {
	return command(&cobra.Command{
		Use:   "mark NAME",
		Short: "Start a named phase in a recording",
		Long: `Start a named phase in a recording. It lasts until the next mark.

The recorder takes a scrape for the mark, so the phases on both sides are exact.`,
		Example: `  tierstat mark warmup
  tierstat mark steady --at 14:30`,
		Args: takes(1, 1, "one name"),
	}, a.mark, []string{"at"})
}

func (a *app) mark(ctx context.Context, c config.Config, args []string) (err error) {
	if err := history.CheckMarkName(args[0]); err != nil {
		return err
	}
	dir, err := session.DefaultStore(c)
	if err != nil {
		return err
	}
	reader, err := store.OpenReader(dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, reader.Close()) }()
	mark := history.Mark{Name: args[0]}
	if c.At.IsSet() {
		catalog, err := reader.Catalog(ctx)
		if err != nil {
			return err
		}
		now := time.Now()
		if mark.At = c.At.In(catalog.Span, now); mark.At > max(history.TimeOf(now), catalog.Span.To) {
			return fmt.Errorf("--at is %s, which has not come yet", mark.At.Std().Format(time.DateTime))
		}
	}
	mark, scraped, err := reader.Mark(ctx, mark)
	if err != nil {
		return err
	}
	note := fmt.Sprintf("marked %s at %s", mark.Name, mark.At.Std().Format(time.DateTime))
	if !scraped && !c.At.IsSet() {
		note += "; nothing is recording to " + dir + ", so its phase begins with the next run"
	}
	a.Note(note)
	return nil
}
