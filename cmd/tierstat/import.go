package main

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/spf13/cobra"

	"tierstat/config"
	"tierstat/internal/session"
	"tierstat/internal/text"
	"tierstat/store"
)

func (a *app) importCommand() *cobra.Command {
	return command(&cobra.Command{
		Use:   "import FILE... --store DIR",
		Short: "Keep saved files in a store",
		Long: `Keep saved files in a store, beside what it holds.

Every command reads saved files directly; a store only makes large ones quick to open again.`,
		Example: `  tierstat import dumps.tar.gz --store runs`,
		Args:    takes(1, math.MaxInt, "the files to import"),
	}, a.importFiles)
}

func (a *app) importFiles(ctx context.Context, c config.Config, args []string) error {
	if c.Store == "" {
		return errors.New("import needs --store DIR")
	}
	return a.withSource(ctx, c, args, func(source *session.Source) error {
		into, err := store.Open(ctx, c.Store, store.Options{Warn: a.Note})
		if err != nil {
			return err
		}
		added, err := into.Import(ctx, source)
		held, _ := into.Catalog(ctx) // a store's own catalog cannot fail
		if err := errors.Join(err, into.Close()); err != nil {
			return err
		}
		session.Remember(c.Store)
		if added == nil {
			a.Note(c.Store + " has these files already")
		} else {
			a.Note(fmt.Sprintf("imported %s into %s", text.List(added), c.Store))
		}
		if others := len(held.Targets) - len(added); added != nil && others > 0 {
			a.Note("totals add this to the " + text.Plural(others, "other target") + " there, so it should not be another record of their traffic")
		}
		return nil
	})
}
