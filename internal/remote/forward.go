package remote

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/exp/api/remote"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/prompb"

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
	maxRedirects = 10
)

// Forwarder sends scrapes to a remote-write receiver, in order, without ever holding up the recording.
type Forwarder struct {
	api   *remote.API
	where string
	warn  func(string)

	mu      sync.Mutex
	queue   []queued
	samples int
	dropped int

	// These belong to the sending goroutine.
	labels     map[string]*targetLabels
	lastStatus int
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

// NewForwarder starts sending. Warn is told when the receiver fails, and when it is back.
func NewForwarder(server Server, warn func(string)) (*Forwarder, error) {
	address, client, err := server.client()
	if err != nil {
		return nil, err
	}
	if address.Path == "/" {
		address.Path = "/api/v1/write"
	}
	f := &Forwarder{
		where: endpoint.Redact(address.String()), warn: warn,
		labels: map[string]*targetLabels{}, closing: make(chan struct{}), closed: make(chan struct{}),
	}
	// The library keeps the status to itself, and quotes the body in its errors.
	watched := &http.Client{Timeout: sendTimeout, Transport: promhttp.RoundTripperFunc(func(r *http.Request) (*http.Response, error) {
		f.lastStatus = 0
		response, err := client.Transport.RoundTrip(r)
		if err == nil {
			f.lastStatus = response.StatusCode
		}
		return response, err
	})}
	// After a 301, 302 or 303 the request would be a GET without its samples, whose success says nothing.
	watched.CheckRedirect = func(next *http.Request, via []*http.Request) error {
		if next.Method != http.MethodPost || len(via) >= maxRedirects || client.CheckRedirect != nil {
			return http.ErrUseLastResponse
		}
		return nil
	}
	f.api, err = remote.NewAPI(address.String(), remote.WithAPIPath(""), remote.WithAPIHTTPClient(watched),
		remote.WithAPIBackoff(remote.BackoffConfig{Min: firstBackoff, Max: 4 * time.Second}))
	if err != nil {
		return nil, err
	}
	var ctx context.Context
	ctx, f.abandon = context.WithCancel(context.Background())
	go func() {
		defer close(f.closed)
		defer client.CloseIdleConnections()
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

// send returns once the batch is delivered or refused. The library retries a network error, a 5xx and a 429.
func (f *Forwarder) send(ctx context.Context, batch []queued) (delivered bool) {
	_, err := f.api.Write(ctx, remote.WriteV1MessageType, f.request(batch),
		remote.WithWriteRetryCallback(func(err error) { f.report(err, "scrapes are queued and sent again") }))
	if ctx.Err() == nil {
		f.report(err, "those scrapes are not sent again")
	}
	return err == nil
}

func (f *Forwarder) report(err error, consequence string) {
	trouble := ""
	switch {
	case err == nil:
	case f.lastStatus == http.StatusNotFound:
		trouble = endpoint.Status(f.lastStatus) + "; Prometheus needs --web.enable-remote-write-receiver, Mimir the path /api/v1/push, and Thanos /api/v1/receive"
	case f.lastStatus == http.StatusUnauthorized || f.lastStatus == http.StatusForbidden:
		trouble = fmt.Sprintf("HTTP %d; set TIERSTAT_REMOTE_WRITE_TOKEN", f.lastStatus)
	case f.lastStatus/100 == 3:
		trouble = endpoint.Status(f.lastStatus) + "; give the address that it redirects to"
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

func (f *Forwarder) request(batch []queued) *prompb.WriteRequest {
	request := &prompb.WriteRequest{}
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
	return request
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
