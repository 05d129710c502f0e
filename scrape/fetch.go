package scrape

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"sync"
	"time"

	"tierstat/internal/endpoint"
	"tierstat/internal/history"
	"tierstat/scrape/internal/expo"
)

const (
	timeout = 10 * time.Second
	maxBody = 64 << 20
	maxLine = 128 << 10
	// doubtedRuns is how many odd pages in a row count as failed scrapes.
	doubtedRuns = 2
)

var errNotMetrics = errors.New("the answer is not a metrics page; check the port and the path")

// fetcher reads one target's page. It is not safe for concurrent use.
type fetcher struct {
	client *http.Client
	page   *url.URL
	// alternative is where TensorRT-LLM keeps its page, while that is worth a try.
	alternative *url.URL
	header      http.Header

	decoder expo.Decoder
	builder expo.Builder
	last    history.Page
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
	if f.decoder.Size() > 2*len(page.Values)+1000 {
		f.decoder.Forget()
	}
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
	end, err := f.read(body)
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
	return f.builder.Page()
}

var errTooLarge = fmt.Errorf("the page is over %d MiB, which is the limit; scrape each server itself", maxBody>>20)

var readers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, maxLine) }}

// ending is how a body ended.
type ending struct{ newline, eofMark bool }

// read streams a body into the builder.
func (f *fetcher) read(body io.Reader) (end ending, err error) {
	lines := readers.Get().(*bufio.Reader)
	lines.Reset(body)
	defer func() {
		lines.Reset(nil)
		readers.Put(lines)
	}()
	f.builder.Reset()
	var size int
	var seen [expo.Own + 1]bool
	end.newline = true
	for inLongLine := false; ; {
		line, readErr := lines.ReadSlice('\n')
		last := readErr != nil && errors.Is(readErr, io.EOF)
		if readErr != nil && !last && !errors.Is(readErr, bufio.ErrBufferFull) {
			return end, readErr
		}
		if size == 0 {
			line = bytes.TrimPrefix(line, []byte("\uFEFF"))
		}
		if size += len(line); size > maxBody {
			return end, errTooLarge
		}
		if len(line) > 0 && !inLongLine {
			sample, kind, err := f.decoder.Decode(line)
			if err == nil && kind == expo.Kept {
				err = f.builder.Add(sample)
			}
			if err != nil {
				return end, err
			}
			seen[kind] = true
			end = ending{!last, kind == expo.Comment && bytes.HasPrefix(line, []byte("# EOF")) || kind == expo.Blank && end.eofMark}
		}
		if inLongLine = readErr != nil; last {
			break
		}
	}
	if seen[expo.Junk] && !seen[expo.Kept] && !seen[expo.Other] {
		return end, errNotMetrics
	}
	return end, nil
}
