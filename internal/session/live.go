package session

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"tierstat/config"
	"tierstat/internal/endpoint"
	"tierstat/internal/history"
	"tierstat/internal/remote"
	"tierstat/scrape"
	"tierstat/store"
)

// WithTargets returns the settings with the command line's targets, if it has any, in place of the file's.
func WithTargets(c config.Config, args []string) (config.Config, error) {
	if len(args) == 0 {
		return c, nil
	}
	known := c.Targets
	c.Targets = nil
	for _, arg := range args {
		spec := endpoint.FromArg(arg)
		// A target of the file keeps its settings when it is picked by name or address.
		if i := slices.IndexFunc(known, func(k endpoint.Spec) bool { return k.Name == arg || spec.Name == "" && k.Page() == spec.Page() }); i >= 0 {
			spec = known[i]
		}
		c.Targets = append(c.Targets, spec)
	}
	return c, endpoint.CheckAll(c.Targets)
}

// Hooks hear of what happens during a recording. Either may be nil.
type Hooks struct {
	Changed func(scrape.Status)
	Warn    func(string)
}

// Live is a recording in progress.
type Live struct {
	*history.Recording
	Scraper *scrape.Scraper
	// Dir is the store's folder; empty for a recording in memory.
	Dir string
	// Began is just before the first scrape. Resumed is set if the store held scrapes by then.
	Began   history.Time
	Resumed bool

	store     *store.Store
	forwarder *remote.Forwarder
}

// Watch scrapes the targets into a recording that the caller has made.
func Watch(ctx context.Context, c config.Config, recording *history.Recording, hooks Hooks) (*Live, error) {
	l := &Live{Recording: recording}
	return l, l.start(ctx, c, hooks)
}

func (l *Live) start(ctx context.Context, c config.Config, hooks Hooks) (err error) {
	l.Began = l.Now() - 1
	l.Scraper, err = scrape.Start(ctx, l.Recording, scrape.Options{
		Targets: c.Targets, TargetsFile: c.TargetsFile, HTTP: c.HTTP, Interval: c.Interval, Changed: hooks.Changed, Warn: hooks.Warn,
	})
	return err
}

// Record scrapes the targets into their store, and lets other processes read it.
func Record(ctx context.Context, c config.Config, hooks Hooks) (_ *Live, err error) {
	if !hasTargets(c) {
		return nil, errors.New("nothing to record: give a URL such as localhost:8000, --targets-file, or targets in --config")
	}
	l := &Live{}
	if l.Dir, err = storeFor(c); err != nil {
		return nil, err
	}
	if l.store, err = store.Open(ctx, l.Dir, store.Options{Retention: c.Retention, Warn: hooks.Warn}); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, l.Close())
		}
	}()
	held, err := l.store.Catalog(ctx)
	if err != nil {
		return nil, err
	}
	l.Resumed = held.Span.To != 0
	warnOfNewSettings(held.Targets, c.Targets, hooks.Warn)
	if c.RemoteWrite != "" {
		if l.forwarder, err = remote.NewForwarder(remote.Server{URL: c.RemoteWrite, HTTP: c.RemoteWriteHTTP, Tenant: c.Tenant}, hooks.Warn); err != nil {
			return nil, err
		}
	}
	remember := sync.OnceFunc(func() { Remember(l.Dir) })
	l.Recording = &history.Recording{Keeper: l.store, Kept: func(t history.Target, e history.Entry) {
		if e.Failure == "" {
			remember()
		}
		if l.forwarder != nil {
			l.forwarder.Add(t, e)
		}
	}}
	if err := l.start(ctx, c, hooks); err != nil {
		return nil, err
	}
	return l, l.store.Serve(l.Recording, l.Scraper.Mark)
}

// warnOfNewSettings says when a setting, which holds for a target's whole history, is about to change.
func warnOfNewSettings(held []history.Target, specs []endpoint.Spec, warn func(string)) {
	for _, spec := range specs {
		i, found := history.FindTarget(held, spec.Label())
		if !found || warn == nil {
			continue
		}
		for _, s := range []struct{ name, was, is string }{{"role", held[i].Role, spec.Role}, {"external_tier", held[i].ExternalTier, spec.ExternalTier}} {
			if s.was != "" && s.is != "" && s.was != s.is {
				warn(fmt.Sprintf("the %s of %s changes from %s to %s, for its earlier runs in this store too; a new target name or --store keeps runs apart",
					s.name, spec.Label(), s.was, s.is))
			}
		}
	}
}

// Close stops scraping and seals the store.
func (l *Live) Close() (err error) {
	if l.Scraper != nil {
		l.Scraper.Stop()
	}
	if l.store != nil {
		err = l.store.Close()
	}
	if l.forwarder != nil {
		l.forwarder.Close()
	}
	return err
}

// Unanswered says what was tried, if no target has ever answered.
func (l *Live) Unanswered() error {
	const mostShown = 10
	waiting := l.Scraper.Waiting()
	if waiting == nil {
		return nil
	}
	var lines []string
	for _, s := range waiting[:min(len(waiting), mostShown)] {
		lines = append(lines, fmt.Sprintf("  %s: %s", s.URL, s.Failure))
	}
	if lines == nil {
		return errors.New("no target was found")
	}
	return errors.New("no target answered:\n" + strings.Join(lines, "\n"))
}
