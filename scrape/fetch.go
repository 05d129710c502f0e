package scrape

import (
	"compress/gzip"
	"context"
	"errors"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"time"

	"tierstat/internal/endpoint"
	"tierstat/internal/history"
)

const (
	timeout = 10 * time.Second
	// doubtedRuns is how many odd pages in a row count as failed scrapes.
	doubtedRuns = 2
)

// fetcher reads one target's page. It is not safe for concurrent use.
type fetcher struct {
	client *http.Client
	page   *url.URL
	// alternative is where TensorRT-LLM keeps its page, while that is worth a try.
	alternative *url.URL
	header      http.Header

	parser Parser
	last   history.Page
	// usualEnd is how the server's last whole page ended.
	usualEnd ending
	doubts   int
}

func newFetcher(address endpoint.Address, client *http.Client) *fetcher {
	f := &fetcher{client: client, page: address.At(address.MetricsPath()), header: http.Header{
		// Asked for OpenMetrics, Python servers rename their series.
		"Accept":     {"text/plain;version=0.0.4,*/*;q=0.1"},
		"User-Agent": {"tierstat"},
	}}
	if base, isBase := address.Base(); isBase {
		f.alternative = address.At(base + "/prometheus/metrics")
	}
	// On the server's own machine, compression would cost the very host that is being measured.
	if ip, _ := netip.ParseAddr(address.Hostname()); !ip.IsLoopback() && address.Hostname() != "localhost" {
		f.header.Set("Accept-Encoding", "gzip")
	}
	return f
}

// fetch returns a page, or why there is none.
func (f *fetcher) fetch(ctx context.Context) (page history.Page, failure string) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	page, err := f.get(ctx, f.page)
	if f.alternative != nil && (errors.Is(err, errNotMetrics) || errors.Is(err, errNotFound)) {
		if other, otherErr := f.get(ctx, f.alternative); otherErr == nil {
			page, err, f.page = other, nil, f.alternative
		}
	}
	if err != nil {
		return history.Page{}, endpoint.Describe(err)
	}
	f.alternative = nil
	// A page cut at the end of a line cannot be told from one that has lost counters, except by the next.
	if page.Lacks(f.last) && f.doubts < doubtedRuns {
		f.doubts++
		return history.Page{}, "the page lacks counters that it had"
	}
	f.last, f.doubts = page, 0
	return page, ""
}

var errNotFound = errors.New(endpoint.Status(http.StatusNotFound) + "; SGLang needs --enable-metrics")

func (f *fetcher) get(ctx context.Context, page *url.URL) (history.Page, error) {
	request := &http.Request{Method: http.MethodGet, URL: page, Header: f.header}
	response, err := f.client.Do(request.WithContext(ctx))
	if err != nil {
		return history.Page{}, err
	}
	defer func() { _ = response.Body.Close() }()
	body := io.Reader(response.Body)
	switch {
	case response.StatusCode == http.StatusNotFound:
		return history.Page{}, errNotFound
	case response.StatusCode != http.StatusOK:
		return history.Page{}, errors.New(endpoint.Status(response.StatusCode))
	case response.ContentLength > maxBody:
		return history.Page{}, errTooLarge
	case response.Header.Get("Content-Encoding") == "gzip":
		if body, err = gzip.NewReader(body); err != nil {
			return history.Page{}, err
		}
	}
	samples, end, err := f.parser.parse(body)
	if err != nil {
		return history.Page{}, err
	}
	// Without a length or chunks, the connection's end is the body's, and a cut gives no error.
	delimited := response.ContentLength >= 0 || len(response.TransferEncoding) > 0 || response.ProtoMajor > 1
	if !end.eofMark && !end.newline && !delimited {
		return history.Page{}, io.ErrUnexpectedEOF
	}
	// A proxy can pass a cut body on as a whole one. A server that has changed its ways is believed in the end.
	if !end.eofMark && (f.usualEnd.eofMark || f.usualEnd.newline && !end.newline) && f.doubts < doubtedRuns {
		f.doubts++
		return history.Page{}, io.ErrUnexpectedEOF
	}
	f.usualEnd = end
	return samples, nil
}
