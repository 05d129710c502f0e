package endpoint

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"syscall"

	"github.com/prometheus/common/config"
)

// WithUser returns the settings with the address's own user and password, if it has them.
func (a Address) WithUser(settings *config.HTTPClientConfig) config.HTTPClientConfig {
	s := config.DefaultHTTPClientConfig
	if settings != nil {
		s = *settings
	}
	if a.User != nil {
		password, _ := a.User.Password()
		s.BasicAuth, s.Authorization, s.OAuth2 = &config.BasicAuth{Username: a.User.Username(), Password: config.Secret(password)}, nil, nil
	}
	return s
}

// NewClient returns a client that gives credentials only to the server that a request first names.
func NewClient(settings config.HTTPClientConfig) (*http.Client, error) {
	trusted, err := config.NewRoundTripperFromConfig(settings, "tierstat")
	if err != nil {
		return nil, err
	}
	client := &http.Client{Transport: &guard{trusted, settings}}
	if !settings.FollowRedirects {
		client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	}
	return client, nil
}

type guard struct {
	trusted  http.RoundTripper
	settings config.HTTPClientConfig
}

func (g *guard) RoundTrip(r *http.Request) (*http.Response, error) {
	first := r
	for first.Response != nil {
		first = first.Response.Request
	}
	if first.URL.Host == r.URL.Host && (first.URL.Scheme == "http" || r.URL.Scheme == "https") {
		return g.trusted.RoundTrip(r)
	}
	given := g.settings.TLSConfig
	anonymous, err := config.NewRoundTripperFromConfig(config.HTTPClientConfig{
		ProxyConfig: g.settings.ProxyConfig,
		TLSConfig:   config.TLSConfig{CA: given.CA, CAFile: given.CAFile, InsecureSkipVerify: given.InsecureSkipVerify},
	}, "tierstat", config.WithKeepAlivesDisabled())
	if err != nil {
		return nil, err
	}
	r = r.Clone(r.Context())
	r.Header.Del("Authorization")
	r.Header.Del("Referer") // it repeats the first URL's query
	return anonymous.RoundTrip(r)
}

func (g *guard) CloseIdleConnections() {
	(&http.Client{Transport: g.trusted}).CloseIdleConnections()
}

// Describe says why a request failed, without its URL and in the same words each time.
func Describe(err error) string {
	if e, ok := errors.AsType[*url.Error](err); ok {
		err = e.Err
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	lookup, notResolved := errors.AsType[*net.DNSError](err)
	op, network := errors.AsType[*net.OpError](err)
	switch {
	case network && op.Op == "proxyconnect":
		return "the proxy fails: " + Describe(op.Err)
	case strings.Contains(err.Error(), "Location header"): // the library quotes it, secrets and all
		return "the server redirects to a malformed address"
	case errors.Is(err, syscall.ECONNREFUSED):
		return "connection refused"
	case errors.Is(err, context.DeadlineExceeded) || network && op.Timeout():
		return "no answer in time"
	case errors.Is(err, io.ErrUnexpectedEOF):
		return "the answer was cut short"
	case errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET):
		return "the connection was closed"
	case errors.Is(err, http.ErrSchemeMismatch):
		return "the server speaks plain HTTP; use http://"
	case untrusted:
		return err.Error() + "; give the right CA with --ca-file"
	case notResolved:
		return "cannot look up " + lookup.Name
	case network:
		return op.Err.Error()
	}
	return err.Error()
}

// Status describes an HTTP status other than success. The body is left out: it may echo a secret.
func Status(code int) string {
	status := fmt.Sprintf("HTTP %d %s", code, http.StatusText(code))
	if code == http.StatusUnauthorized || code == http.StatusForbidden {
		return status + "; give credentials, such as TIERSTAT_TOKEN"
	}
	return status
}

// WithHeader returns the settings with one more header, whose value is kept secret.
func WithHeader(settings config.HTTPClientConfig, name, value string) config.HTTPClientConfig {
	headers := map[string]config.Header{}
	if settings.HTTPHeaders != nil {
		maps.Copy(headers, settings.HTTPHeaders.Headers)
	}
	headers[name] = config.Header{Secrets: append(slices.Clip(headers[name].Secrets), config.Secret(value))}
	settings.HTTPHeaders = &config.Headers{Headers: headers}
	return settings
}
