package config

import (
	"cmp"
	"errors"
	"net/url"
	"strings"

	httpconfig "github.com/prometheus/common/config"

	"tierstat/internal/endpoint"
)

func withToken(base *httpconfig.HTTPClientConfig, token, file string) *httpconfig.HTTPClientConfig {
	c := *cmp.Or(base, &httpconfig.DefaultHTTPClientConfig)
	if file != "" {
		token = ""
	}
	if token != "" || file != "" {
		c.Authorization = &httpconfig.Authorization{Type: "Bearer", Credentials: httpconfig.Secret(strings.TrimSpace(token)), CredentialsFile: file}
		c.BasicAuth, c.OAuth2 = nil, nil
	}
	return &c
}

// withCredentials lays the common credential flags and variables over a file's HTTP settings.
func (v *values) withCredentials(base *httpconfig.HTTPClientConfig) *httpconfig.HTTPClientConfig {
	c := withToken(base, v.GetString("token"), v.GetString("token_file"))
	if user := v.GetString("username"); user != "" {
		c.BasicAuth = &httpconfig.BasicAuth{Username: user, Password: httpconfig.Secret(v.GetString("password"))}
		c.Authorization, c.OAuth2 = nil, nil
	}
	tls := &c.TLSConfig
	tls.CAFile, tls.CertFile, tls.KeyFile = cmp.Or(v.GetString("ca_file"), tls.CAFile), cmp.Or(v.GetString("cert_file"), tls.CertFile), cmp.Or(v.GetString("key_file"), tls.KeyFile)
	if proxy := v.address("proxy"); proxy != "" {
		if !strings.Contains(proxy, "://") {
			proxy = "http://" + proxy
		}
		c.ProxyURL.URL, _ = url.Parse(proxy) // address has checked it
	}
	for _, line := range v.list("header") {
		name, value, ok := strings.Cut(line, ":")
		if !ok {
			v.blame("header", errors.New("write it as 'Name: value'"))
		}
		*c = endpoint.WithHeader(*c, strings.TrimSpace(name), strings.TrimSpace(value))
	}
	return c
}
