// Package probe sends a server a small known workload, and checks what its counters make of it.
package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/config"
	"golang.org/x/sync/errgroup"

	"tierstat/internal/endpoint"
	"tierstat/internal/engine"
	"tierstat/internal/figure"
	"tierstat/internal/history"
	"tierstat/internal/text"
	"tierstat/query"
	"tierstat/scrape"
)

// Options say which server to probe.
type Options struct {
	Target endpoint.Spec
	HTTP   *config.HTTPClientConfig
	APIKey config.Secret
	Model  string
	// Settle is the longest wait for the counters after a step; Poll, the time between looks.
	Settle, Poll time.Duration
	// Say is told what is about to be sent.
	Say func(string)
}

// step is requests that are sent at once.
type step struct {
	name    string
	prompts []prompt
	output  int
	// reusable is how many of their tokens an earlier step has sent.
	reusable int
}

const (
	burstSize  = 12
	longPrompt = 10_000 // past the usual chunk of 8,192
)

func workload(context, block int) []step {
	length := min(context/2, max(1024, 4*block))
	first, shared, small := fresh(length), length*3/4, min(context/4, 512)
	burst := make([]prompt, burstSize)
	for i := range burst {
		burst[i] = fresh(small)
	}
	return []step{
		{"cold", []prompt{first}, 1, 0},
		{"repeated", []prompt{first}, 1, length},
		{"shared prefix", []prompt{slices.Concat(first[:shared], fresh(length-shared))}, 1, shared},
		{"long prompt", []prompt{fresh(min(context-context/32-2, longPrompt))}, 1, 0},
		{"long decode", []prompt{fresh(small)}, min(context/4, 256), 0},
		{"burst", burst, min(context/8, 64), 0},
	}
}

type prober struct {
	Options
	client    *client
	recording *history.Recording
	scraper   *scrape.Scraper
	// toldCached is set once a response has given its cached tokens. Servers leave a zero out.
	toldCached bool
}

// Run probes a server. If it is stopped, it returns the steps so far.
func Run(ctx context.Context, opts Options) ([]figure.ProbeStep, error) {
	p := &prober{Options: opts, recording: &history.Recording{Keeper: &history.Memory{}}}
	if err := p.connect(ctx); err != nil {
		return nil, err
	}
	defer p.client.http.CloseIdleConnections()
	var err error
	p.scraper, err = scrape.Start(ctx, p.recording, scrape.Options{Targets: []endpoint.Spec{opts.Target}, HTTP: opts.HTTP, Interval: time.Hour})
	if err != nil {
		return nil, err
	}
	defer p.scraper.Stop()
	p.scraper.AwaitFirst(ctx)
	state, err := query.Total(ctx, p.recording, query.Query{Load: true})
	if err != nil {
		return nil, err
	}
	if state.State == figure.Down || state.State == figure.GaugeOnly {
		return nil, fmt.Errorf("there are no counters to probe at %s: %s", opts.Target.Label(), state.Note())
	}
	steps := workload(p.client.context, int(engine.OrZero(state.Load.Of(engine.BlockSize))))
	var requests, tokens, output int
	for _, s := range steps {
		requests, tokens, output = requests+len(s.prompts), tokens+len(s.prompts)*len(s.prompts[0]), output+len(s.prompts)*s.output
	}
	p.Say(fmt.Sprintf("sending %d requests to %s on %s: at most %s prompt and %s output tokens",
		requests, p.client.model, opts.Target.Label(), text.Count(float64(tokens)), text.Count(float64(output))))

	var results []figure.ProbeStep
	for _, s := range steps {
		result, err := p.run(ctx, s, state.Load.Of(engine.BlockSize))
		if err != nil {
			return results, fmt.Errorf("step %q: %w", s.name, err)
		}
		results = append(results, result)
	}
	return results, nil
}

func (p *prober) connect(ctx context.Context) error {
	address, err := endpoint.Parse(p.Target.URL)
	if err != nil {
		return err
	}
	if address.Lookup != "" {
		return errors.New("probe takes one server, not a DNS name for several")
	}
	settings := address.WithUser(cmp.Or(p.Target.HTTP, p.HTTP))
	if p.APIKey != "" {
		settings.Authorization, settings.BasicAuth = &config.Authorization{Type: "Bearer", Credentials: p.APIKey}, nil
	}
	p.client = &client{address: address, base: strings.TrimSuffix(strings.TrimSuffix(strings.TrimRight(address.MetricsPath(), "/"), "/metrics"), "/prometheus")}
	if p.client.http, err = endpoint.NewClient(settings); err != nil {
		return err
	}
	if err := p.client.findModel(ctx, p.Model); err != nil {
		return fmt.Errorf("%s: %w", address.Host+p.client.base, err)
	}
	return nil
}

func (p *prober) run(ctx context.Context, s step, block float64) (figure.ProbeStep, error) {
	result := figure.ProbeStep{Name: s.name, Requests: len(s.prompts)}
	earlier := p.scraper.ScrapeNow(ctx)
	before, from, err := p.lookAgain(ctx, earlier)
	if err != nil {
		return result, err
	}
	if err := p.send(ctx, s, &result); err != nil {
		return result, err
	}
	// Counters lag a response. They have settled when they have caught up with it and then stand still.
	var during, last figure.Row
	sent, to := result, from
	for deadline := time.Now().Add(p.Settle); ; {
		if last, to, err = p.lookAgain(ctx, to); err != nil {
			return result, err
		}
		span := history.Span{From: from, To: to}
		if during, err = query.Total(ctx, p.recording, query.Query{Span: span, Load: true}); err != nil {
			return result, err
		}
		accounts, err := p.accounts(ctx, span)
		if err != nil {
			return result, err
		}
		result = judge(sent, accounts, float64(s.reusable), engine.OrZero(block))
		if during.Prompt() > 0 && !(last.Prompt() > 0) && !lags(result) || time.Now().After(deadline) {
			if accounts == nil {
				return result, errors.New("the server exports no prefix-cache counters; SGLang needs --enable-metrics")
			}
			break
		}
	}
	if why := disturbance(result, before, during, last); why != "" {
		result.Outcome, result.Remarks = figure.Inconclusive, []string{why}
	}
	return result, nil
}

// lookAgain waits a little, scrapes, and returns what happened since an earlier scrape.
func (p *prober) lookAgain(ctx context.Context, since history.Time) (figure.Row, history.Time, error) {
	select {
	case <-ctx.Done():
		return figure.Row{}, since, ctx.Err()
	case <-time.After(p.Poll):
	}
	now := p.scraper.ScrapeNow(ctx)
	row, err := query.Total(ctx, p.recording, query.Query{Span: history.Span{From: since, To: now}, Load: true})
	return row, now, err
}

func (p *prober) send(ctx context.Context, s step, result *figure.ProbeStep) error {
	usages := make([]usage, len(s.prompts))
	group, together := errgroup.WithContext(ctx)
	for i, prompt := range s.prompts {
		group.Go(func() (err error) {
			usages[i], err = p.client.complete(together, prompt, s.output)
			return err
		})
	}
	err := group.Wait()
	if r, ok := errors.AsType[refusal](err); ok && s.name == "cold" && !p.client.words && r.invalid() {
		p.client.words = true
		return p.send(ctx, s, result)
	} else if err != nil {
		return err
	}
	for i, u := range usages {
		result.Sent += float64(len(s.prompts[i]))
		result.UsagePrompt += u.Prompt
		if u.Details != nil && u.Details.Cached != nil {
			result.UsageCached, p.toldCached = result.UsageCached+*u.Details.Cached, true
		}
	}
	if p.client.words {
		result.Sent = math.NaN()
	}
	if !p.toldCached {
		result.UsageCached = math.NaN()
	}
	return nil
}

// accounts gives every exported ledger's working, not only that of the ledger that reports use.
func (p *prober) accounts(ctx context.Context, span history.Span) (all []figure.Working, err error) {
	for _, ledger := range engine.LedgerNames() {
		workings, err := query.Explain(ctx, p.recording, query.Query{Span: span, Ledger: ledger, Audit: &figure.Audit{}})
		if err != nil {
			return nil, err
		}
		all = append(all, slices.DeleteFunc(workings, func(w figure.Working) bool { return w.Ledger.Name != ledger })...)
	}
	return all, nil
}
