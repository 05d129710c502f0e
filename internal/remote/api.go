// Package remote works with an existing Prometheus, or a server that shares its
// protocols: it reads one as a source, and forwards samples to one.
package remote

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/api"
	v1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/config"

	"tierstat/internal/endpoint"
	"tierstat/internal/text"
)

// Server says how to reach a server.
type Server struct {
	URL    string
	HTTP   *config.HTTPClientConfig
	Tenant string
}

// client returns the server's address, without its password, and a client that has its credentials and tenant.
func (s Server) client() (endpoint.Address, *http.Client, error) {
	address, err := endpoint.Parse(s.URL)
	if err != nil {
		return address, nil, err
	}
	settings := address.WithUser(s.HTTP)
	if s.Tenant != "" {
		// Mimir and Cortex read the first, and Thanos the second.
		settings = endpoint.WithHeader(endpoint.WithHeader(settings, "X-Scope-OrgID", s.Tenant), "THANOS-TENANT", s.Tenant)
	}
	client, err := endpoint.NewClient(settings)
	address.URL = address.At(address.Path)
	return address, client, err
}

const (
	queryTimeout = 2 * time.Minute
	queryTries   = 4
	firstBackoff = 250 * time.Millisecond
	maxBackoff   = 30 * time.Second
)

// retryAfter is how long a server asks to be left alone, or zero.
func retryAfter(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	if at, err := http.ParseTime(value); err == nil {
		return max(0, time.Until(at))
	}
	seconds, _ := strconv.Atoi(value)
	return time.Duration(max(0, seconds)) * time.Second
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

// patient retries a query that the server was too busy for, and notices what the API library does not.
type patient struct {
	api.Client
	address endpoint.Address
	warn    func(string)
}

// overLimit matches how the servers refuse a query that is too large.
var overLimit = regexp.MustCompile(`(?i)too many|exceed|more than|maximum|limit|timed out|timeout|not enough memory`)

var errOverLimit = errors.New("the query is over the server's limits")

func (p patient) Do(ctx context.Context, request *http.Request) (*http.Response, []byte, error) {
	// Thanos may otherwise answer a long step from downsampled data, in which no reset shows. The others ignore this.
	request.URL.RawQuery = strings.TrimPrefix(request.URL.RawQuery+"&max_source_resolution=0s", "&")
	for try := 1; ; try++ {
		response, body, err := p.Client.Do(ctx, request)
		if err != nil {
			return response, body, errors.New(endpoint.Describe(err))
		}
		status := response.StatusCode
		if status/100 != 2 {
			body = p.address.Scrub(body, response.Request.Header)
		}
		switch {
		case status/100 == 2 && !bytes.HasPrefix(bytes.TrimSpace(body), []byte("{")):
			return nil, nil, errors.New("the answer is not JSON; give the URL of a Prometheus server, or scrape this one without --prometheus")
		case status/100 == 2:
			if bytes.Contains(body[:min(len(body), 100)], []byte(`"isPartial":true`)) {
				p.warn("the server gave a partial answer: some of its storage nodes did not reply")
			}
			return response, body, nil
		case status == http.StatusMethodNotAllowed || status == http.StatusNotImplemented:
			return response, body, nil // the library asks again with GET
		case status == http.StatusUnauthorized || status == http.StatusForbidden:
			return nil, nil, errors.New(endpoint.Status(status) + ", and --tenant if the server has tenants")
		case status == http.StatusNotFound:
			return nil, nil, errors.New(endpoint.Status(status) + "; give the URL under which /api/v1/query lies, such as http://mimir:8080/prometheus")
		case status != http.StatusTooManyRequests && (overLimit.Match(body) || status == http.StatusRequestEntityTooLarge):
			return nil, nil, fmt.Errorf("%w: %s", errOverLimit, text.Excerpt(string(body)))
		case status == http.StatusBadRequest || status == http.StatusUnprocessableEntity:
			return response, body, nil // the library reads the server's own error
		case try == queryTries || status != http.StatusTooManyRequests && status < 500:
			return nil, nil, errors.New(endpoint.Status(status) + endpoint.Complaint(body))
		}
		if err := sleep(ctx, min(maxBackoff, cmp.Or(retryAfter(response.Header), firstBackoff<<try))); err != nil {
			return nil, nil, err
		}
		if request.GetBody != nil {
			if request.Body, err = request.GetBody(); err != nil {
				return nil, nil, err
			}
		}
	}
}

func newAPI(s Server, warn func(string)) (v1.API, error) {
	address, client, err := s.client()
	if err != nil {
		return nil, err
	}
	client.Timeout = queryTimeout
	address.Path = strings.TrimSuffix(strings.TrimRight(address.Path, "/"), "/api/v1")
	inner, err := api.NewClient(api.Config{Address: address.String(), Client: client})
	return v1.NewAPI(patient{inner, address, warn}), err
}

var matcher = regexp.MustCompile(`^\s*([a-zA-Z_]\w*)\s*(=~|!~|!=|=)\s*("(?:[^"\\]|\\.)*"|'[^']*'|[^,"']*)\s*(?:,|$)`)

// ParseMatchers rewrites label matchers, with or without braces and quotes, so that their values stay values.
func ParseMatchers(given []string) (matchers []string, err error) {
	for _, whole := range given {
		rest := strings.TrimSpace(whole)
		if strings.HasPrefix(rest, "{") {
			rest = strings.TrimSuffix(rest[1:], "}")
		}
		for strings.TrimSpace(rest) != "" {
			m := matcher.FindStringSubmatch(rest)
			if m == nil {
				return nil, fmt.Errorf(`--match %q is not a label matcher: write it like job=vllm or 'pod=~"llm-.*"'`, whole)
			}
			value, err := strconv.Unquote(m[3])
			if err != nil {
				value = strings.Trim(strings.TrimSpace(m[3]), `'"`)
			}
			matchers, rest = append(matchers, m[1]+m[2]+strconv.Quote(value)), rest[len(m[0]):]
		}
	}
	return matchers, nil
}
