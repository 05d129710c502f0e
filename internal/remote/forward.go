package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"sync"
	"time"

	"github.com/golang/snappy"
	remoteapi "github.com/prometheus/client_golang/exp/api/remote"
	"github.com/prometheus/common/config"
	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/prompb"
	"github.com/prometheus/prometheus/storage/remote"

	"tierstat/internal/endpoint"
	"tierstat/internal/history"
	"tierstat/internal/text"
)

const (
	samplesPerSend = 2000 // as Prometheus's own queue
	// maxQueued bounds the memory that an outage can take. Past it, the oldest scrapes are dropped.
	maxQueued    = 5_000_000
	sendEvery    = time.Second
	sendTimeout  = 30 * time.Second
	flushTimeout = 5 * time.Second
)

// Forwarder sends scrapes to a remote-write receiver, in order, without ever holding up the recording.
type Forwarder struct {
	client *remote.Client
	where  string
	warn   func(string)

	mu      sync.Mutex
	queue   []queued
	samples int
	dropped int

	// These belong to the sending goroutine.
	labels     map[string]*targetLabels
	lastStatus int
	wait       time.Duration
	trouble    string

	closing, closed chan struct{}
	abandon         context.CancelFunc
}

type queued struct {
	target history.Target
	at     history.Time
	page   history.Page
	up     float64
}

type targetLabels struct {
	target history.Target
	layout *history.Layout
	series [][]prompb.Label
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// NewForwarder starts sending. Warn is told when the receiver fails, and when it is back.
func NewForwarder(server Server, warn func(string)) (*Forwarder, error) {
	address, httpClient, err := server.client()
	if err != nil {
		return nil, err
	}
	if address.Path == "/" {
		address.Path = "/api/v1/write"
	}
	client, err := remote.NewWriteClient("tierstat", &remote.ClientConfig{
		URL: &config.URL{URL: address.URL}, Timeout: model.Duration(sendTimeout), RetryOnRateLimit: true, WriteProtoMsg: remoteapi.WriteV1MessageType,
	})
	if err != nil {
		return nil, err
	}
	f := &Forwarder{
		client: client.(*remote.Client), where: endpoint.Redact(address.String()), warn: warn,
		labels: map[string]*targetLabels{}, closing: make(chan struct{}), closed: make(chan struct{}),
	}
	// The library keeps the status and Retry-After to itself, and quotes the body in its errors.
	f.client.Client = &http.Client{Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
		response, err := httpClient.Transport.RoundTrip(r)
		if err == nil {
			f.lastStatus, f.wait = response.StatusCode, retryAfter(response.Header)
		}
		return response, err
	})}
	var ctx context.Context
	ctx, f.abandon = context.WithCancel(context.Background())
	go func() {
		defer close(f.closed)
		defer httpClient.CloseIdleConnections()
		f.run(ctx)
	}()
	return f, nil
}

// Add queues an entry that the recording has kept.
func (f *Forwarder) Add(target history.Target, e history.Entry) {
	q := queued{target: target, at: e.Tried, page: e.Page}
	if e.Failure == "" {
		q.up = 1
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.queue, f.samples = append(f.queue, q), f.samples+q.size()
	for f.samples > maxQueued {
		f.pop()
		f.dropped++
	}
}

// size counts a queued scrape's own memory as samples too.
func (q queued) size() int { return len(q.page.Values) + 16 }

func (f *Forwarder) pop() queued {
	q := f.queue[0]
	f.queue[0] = queued{}
	f.queue, f.samples = f.queue[1:], f.samples-q.size()
	return q
}

func (f *Forwarder) take() (batch []queued) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for samples := 0; len(f.queue) > 0 && samples < samplesPerSend; samples += len(batch[len(batch)-1].page.Values) + 1 {
		batch = append(batch, f.pop())
	}
	return batch
}

// Close sends what is queued, for a few seconds at most, and reports what never arrived.
func (f *Forwarder) Close() {
	close(f.closing)
	defer time.AfterFunc(flushTimeout, f.abandon).Stop()
	<-f.closed
	f.abandon()
	if lost := f.dropped + len(f.queue); lost > 0 {
		f.warn(fmt.Sprintf("remote write: %s did not reach %s; the local recording has them", text.Plural(lost, "scrape"), f.where))
	}
}

func (f *Forwarder) run(ctx context.Context) {
	for last := false; !last; {
		select {
		case <-f.closing:
			last = true
		case <-time.After(sendEvery):
		}
		for batch := f.take(); batch != nil; batch = f.take() {
			if !f.send(ctx, batch) {
				f.mu.Lock()
				f.dropped += len(batch)
				f.mu.Unlock()
			}
			if ctx.Err() != nil {
				return
			}
		}
	}
}

// send retries on a network error, a 5xx or a 429, as the protocol asks, and on nothing else.
func (f *Forwarder) send(ctx context.Context, batch []queued) (delivered bool) {
	body, err := f.encode(batch)
	for attempt := 0; body != nil; attempt++ {
		f.lastStatus, f.wait = 0, 0
		if _, err = f.client.Store(ctx, body, attempt); ctx.Err() != nil {
			return err == nil
		}
		if _, recoverable := errors.AsType[remote.RecoverableError](err); !recoverable {
			break
		}
		f.report(err, "scrapes are queued and sent again")
		if sleep(ctx, min(maxBackoff, cmp.Or(f.wait, firstBackoff<<min(attempt, 4)))) != nil {
			return false
		}
	}
	f.report(err, "those scrapes are not sent again")
	return err == nil
}

func (f *Forwarder) report(err error, consequence string) {
	trouble := ""
	switch {
	case err == nil:
	case f.lastStatus == http.StatusNotFound:
		trouble = endpoint.Status(f.lastStatus) + "; Prometheus needs --web.enable-remote-write-receiver"
	case f.lastStatus == http.StatusUnauthorized || f.lastStatus == http.StatusForbidden:
		trouble = fmt.Sprintf("HTTP %d; set TIERSTAT_REMOTE_WRITE_TOKEN", f.lastStatus)
	case f.lastStatus != 0:
		trouble = endpoint.Status(f.lastStatus)
	default:
		trouble = "no answer"
	}
	if trouble != f.trouble && trouble != "" {
		f.warn(fmt.Sprintf("remote write to %s fails (%s); %s, and the local recording goes on", f.where, trouble, consequence))
	} else if trouble != f.trouble {
		f.warn("remote write to " + f.where + " works again")
	}
	f.trouble = trouble
}

func (f *Forwarder) encode(batch []queued) ([]byte, error) {
	var request prompb.WriteRequest
	for _, q := range batch {
		add := func(ls []prompb.Label, value float64) {
			request.Timeseries = append(request.Timeseries, prompb.TimeSeries{Labels: ls, Samples: []prompb.Sample{{Value: value, Timestamp: int64(q.at)}}})
		}
		for i, ls := range f.labelsOf(q) {
			if !math.IsNaN(q.page.Values[i]) {
				add(ls, q.page.Values[i])
			}
		}
		add(wireLabels(labels.FromStrings(model.MetricNameLabel, upSeries), q.target), q.up)
	}
	plain, err := request.Marshal()
	if err != nil {
		return nil, err
	}
	return snappy.Encode(nil, plain), nil
}

func (f *Forwarder) labelsOf(q queued) [][]prompb.Label {
	if q.page.Layout == nil {
		return nil
	}
	known := f.labels[q.target.Name]
	if known == nil || known.layout != q.page.Layout || known.target != q.target {
		known = &targetLabels{target: q.target, layout: q.page.Layout}
		for _, s := range q.page.Series() {
			known.series = append(known.series, wireLabels(s.Labels, q.target))
		}
		f.labels[q.target.Name] = known
	}
	return known.series
}

// wireLabels adds the labels that Prometheus would have given the target.
func wireLabels(ls labels.Labels, t history.Target) []prompb.Label {
	b := labels.NewBuilder(ls).Set(history.TargetLabel, t.Name).Set("job", "tierstat").Set("external_tier", t.ExternalTier)
	if !ls.Has("role") {
		b.Set("role", t.Role)
	}
	return prompb.FromLabels(b.Labels(), nil)
}
