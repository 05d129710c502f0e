package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"tierstat/config"
	"tierstat/internal/endpoint"
	"tierstat/internal/history"
	"tierstat/internal/remote"
	"tierstat/internal/text"
	"tierstat/internal/when"
	"tierstat/query"
	"tierstat/scrape"
	"tierstat/store"
)

// defaultLookBack is how much of a Prometheus server is read without --from.
const defaultLookBack = time.Hour

// Source is the sources of a command, as one.
type Source struct {
	history.Source
	// Span is what --from and --to ask for. It is open at a zero end.
	Span history.Span
	// Store is set if the source is one store.
	Store *store.Reader

	readers []*store.Reader
}

// Close frees the source.
func (s *Source) Close() (err error) {
	for _, r := range s.readers {
		err = errors.Join(err, r.Close())
	}
	return err
}

// Query is what the settings ask of the source. Its end is fixed, so that every query of a command sees the same data.
func (s *Source) Query(c config.Config) query.Query {
	return query.Query{Span: s.Span, Step: c.Step, Phase: c.Phase, By: c.By, Ledger: c.Ledger}
}

// Opener opens sources.
type Opener struct {
	Config  config.Config
	Console *Console
	// Follow keeps a live source growing. Otherwise it is read up to the moment it was opened.
	Follow bool
}

// IsURL tells a target from a file, which wins if there is one of that name.
func IsURL(arg string) bool {
	_, address := endpoint.CutName(arg)
	return !exists(arg) && endpoint.LooksLikeURL(address)
}

// IsSaved reports whether an argument is a store, a file or standard input.
func IsSaved(arg string) bool { return arg == "-" || exists(arg) }

// Open opens URLs, stores, saved files and --prometheus; without any, the default store.
func (o Opener) Open(ctx context.Context, args []string) (_ *Source, err error) {
	s := &Source{}
	defer func() {
		if err != nil {
			err = errors.Join(err, s.Close())
		}
	}()
	parts, err := o.openParts(ctx, s, args)
	if err != nil {
		return nil, err
	}
	if s.Source, err = history.Unite(ctx, parts); err != nil {
		return nil, err
	}
	if len(parts) == 1 && len(s.readers) == 1 {
		s.Store = s.readers[0]
	}
	catalog, err := s.Catalog(ctx)
	if err != nil {
		return nil, err
	}
	for _, warning := range catalog.Warnings {
		o.Console.Note(warning)
	}
	if catalog.Span.To == 0 && (!o.Follow || !catalog.Live) {
		return nil, errors.New("the recording holds no scrapes")
	}
	if s.Span, err = when.Range(o.Config.From, o.Config.To, catalog.Span, time.Now()); err != nil {
		return nil, err
	}
	if catalog.RealFrom != 0 {
		if err := s.fitSpan(history.Span{From: catalog.RealFrom, To: catalog.Span.To}, catalog.Live && o.Follow); err != nil {
			return nil, err
		}
	}
	if !o.Follow {
		s.Source = &history.Frozen{Source: s.Source, Snapshot: catalog}
	}
	return s, nil
}

// fitSpan keeps the range within what the source holds, so that no row claims a time that nobody watched.
func (s *Source) fitSpan(held history.Span, growing bool) error {
	if s.Span.From >= held.To && !growing || s.Span.To != 0 && s.Span.To < held.From {
		return fmt.Errorf("there is nothing in that range: the data runs from %s to %s",
			held.From.Std().Format(time.DateTime), held.To.Std().Format(time.DateTime+" MST"))
	}
	if s.Span.From != 0 {
		s.Span.From = max(s.Span.From, held.From)
	}
	s.Span.To = min(s.Span.To, held.To)
	return nil
}

func (o Opener) openParts(ctx context.Context, s *Source, args []string) (parts []history.Part, err error) {
	c := o.Config
	if len(args) == 0 && c.Prometheus != "" {
		source, err := o.prometheus(ctx)
		return []history.Part{{Source: source}}, err
	}
	if c.Prometheus != "" {
		o.Console.Note("reading " + endpoint.Redact(args[0]) + ", not --prometheus")
	}
	var urls, files []string
	scrapeOwn := false
	if len(args) == 0 {
		dir, err := DefaultStore(c)
		if err != nil {
			return nil, err
		}
		if scrapeOwn = c.Store == "" && hasTargets(c) && (c.Duration > 0 || !store.Exists(dir)); !scrapeOwn {
			if _, err := store.OpenReader(dir); err != nil {
				return nil, err
			}
			args = []string{dir}
		}
	}
	for _, arg := range args {
		switch {
		case store.Exists(arg):
			reader, err := store.OpenReader(arg)
			if err != nil {
				return nil, err
			}
			s.readers, parts = append(s.readers, reader), append(parts, history.Part{Name: arg, Source: reader})
		case IsURL(arg):
			urls = append(urls, arg)
		default:
			files = append(files, arg)
		}
	}
	if files != nil {
		memory, err := scrape.Files{Stdin: o.Console.In, Note: o.Console.Note, Progress: o.Console.progress}.Read(ctx, files...)
		if o.Console.Status(""); err != nil {
			return nil, err
		}
		parts = append(parts, history.Part{Name: "files", Source: memory})
		if err := applySettings(ctx, memory, c.Targets); err != nil {
			return nil, err
		}
	}
	if urls != nil || scrapeOwn {
		if c, err = WithTargets(c, urls); err != nil {
			return nil, err
		}
		source, err := o.scrape(ctx, c)
		return append(parts, history.Part{Name: "live", Source: source}), err
	}
	return parts, nil
}

// applySettings gives saved targets the role and external tier of the configured targets of the same name.
func applySettings(ctx context.Context, memory *history.Memory, specs []endpoint.Spec) error {
	catalog, err := memory.Catalog(ctx)
	for _, t := range catalog.Targets {
		if i := slices.IndexFunc(specs, func(s endpoint.Spec) bool { return s.Label() == t.Name }); i >= 0 {
			t.Role, t.ExternalTier = specs[i].Role, specs[i].ExternalTier
			err = errors.Join(err, memory.Register(t))
		}
	}
	return err
}

// scrape watches targets for --duration. Without one, it reads their totals since they started.
func (o Opener) scrape(ctx context.Context, c config.Config) (history.Source, error) {
	if c.Duration == 0 {
		c.Interval = time.Hour
	}
	memory := &history.Memory{}
	live, err := Watch(ctx, c, &history.Recording{Keeper: memory}, Hooks{Warn: o.Console.Note})
	if err != nil {
		return nil, err
	}
	defer live.Scraper.Stop()
	live.Scraper.AwaitFirst(ctx)
	if err := cmp.Or(ctx.Err(), live.Unanswered()); err != nil {
		return nil, err
	}
	if c.Duration == 0 {
		o.Console.Note("these are totals since the server started; for a window, add --duration 30s")
		return memory.SinceStart(), nil
	}
	o.Console.Note("watching for " + text.Duration(c.Duration))
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-time.After(c.Duration):
	}
	live.Scraper.ScrapeNow(ctx)
	return memory, nil
}

func (o Opener) prometheus(ctx context.Context) (history.Source, error) {
	c, now := o.Config, time.Now()
	span, err := when.Range(c.From, c.To, history.Span{}, now)
	if err != nil {
		return nil, err
	}
	span.To = min(cmp.Or(span.To, history.Forever), history.TimeOf(now))
	if span.From == 0 {
		span.From = span.To.Add(-cmp.Or(c.Duration, defaultLookBack))
	}
	source, err := remote.Open(ctx, remote.Options{
		Server: remote.Server{URL: c.Prometheus, HTTP: c.PrometheusHTTP, Tenant: c.Tenant},
		Match:  c.Match, TargetLabel: c.TargetLabel, Span: span, Follow: o.Follow && !c.To.IsSet(), Known: c.Targets,
	})
	if err != nil {
		return nil, err
	}
	catalog, err := source.Catalog(ctx)
	if err == nil && len(catalog.Targets) == 0 {
		for _, warning := range catalog.Warnings {
			o.Console.Note(warning)
		}
		err = fmt.Errorf("%s has no prefix-cache series from %s to %s: check --from, --match, --target-label and --tenant",
			endpoint.Redact(c.Prometheus), span.From.Std().Format(time.DateTime), span.To.Std().Format(time.DateTime))
	}
	return source, err
}

// Finish tells of warnings that came up while the source was read.
func (o Opener) Finish(ctx context.Context, s *Source) error {
	if frozen, ok := s.Source.(*history.Frozen); ok && o.Config.Prometheus != "" {
		latest, _ := frozen.Source.Catalog(ctx) // the results are out already
		for _, warning := range latest.Warnings[min(len(latest.Warnings), len(frozen.Snapshot.Warnings)):] {
			o.Console.Note(warning)
		}
	}
	return s.Close()
}
